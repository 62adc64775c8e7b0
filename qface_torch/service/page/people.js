// Who is enrolled, what `check` says of them, and renaming or removing them.

import * as api from "./api.js";
import { ask, isOpen } from "./dialog.js";
import { byId, count, fromTemplate, sentence, write } from "./dom.js";

const MOST_SHOWN = 100;
const FEW = 8; // people, who need no search field
const alphabet = new Intl.Collator(undefined, { numeric: true });

let people = [];
let findings = null; // until the check has answered
let drawn = "";
let latest = 0;

export const isEnrolled = (name) => people.some(({ person }) => person === name);

/** The names come first, since checking a large gallery takes longer. */
export async function refresh() {
  const turn = ++latest;
  try {
    const enrolled = await api.people();
    if (turn !== latest) return;
    enrolled.sort((a, b) => alphabet.compare(a.person, b.person));
    if (JSON.stringify(enrolled) !== JSON.stringify(people)) findings = null;
    people = enrolled;
    draw();
    const found = await api.check();
    if (turn !== latest) return;
    findings = found;
    draw();
    write(byId("people-error"), "");
  } catch (error) {
    if (turn === latest && api.hasToken()) write(byId("people-error"), sentence(error.message));
    if (!drawn) write(byId("totals"), "");
  }
}

function draw() {
  if (isOpen()) return; // the dialog hands the focus back to its button, which must still be there
  const filter = byId("filter");
  const state = JSON.stringify([people, findings, filter.value]);
  if (state === drawn) return;
  drawn = state;

  const photos = people.reduce((sum, person) => sum + person.photos, 0);
  const totals = `${count(people.length, "person", "people")}, ${count(photos, "photo")}`;
  write(byId("totals"), people.length ? totals : "");
  byId("nobody").hidden = people.length > 0;
  filter.hidden = people.length <= FEW && !filter.value;
  byId("names").replaceChildren(...people.map(({ person }) => new Option("", person)));

  const wanted = filter.value.trim().toLowerCase();
  const matching = people.filter(({ person }) => person.toLowerCase().includes(wanted));
  keepingFocus(() => byId("people").replaceChildren(...matching.slice(0, MOST_SHOWN).map(row)));
  let more = "";
  if (matching.length > MOST_SHOWN) more = `And ${matching.length - MOST_SHOWN} more: search above.`;
  if (wanted && !matching.length) more = "Nobody has that name.";
  write(byId("more"), more);
}

function keepingFocus(redraw) {
  const list = byId("people");
  const label = list.contains(document.activeElement) && document.activeElement.ariaLabel;
  redraw();
  if (!label) return;
  const same = [...list.querySelectorAll("button")].find((button) => button.ariaLabel === label);
  (same ?? byId("people-title")).focus();
}

function row({ person, photos }) {
  const item = fromTemplate("person");
  const own = findingsOf(person);
  const verdict = findings && !own.length ? " · nothing to fix" : "";
  item.querySelector(".name").textContent = person;
  item.querySelector(".quiet").textContent = count(photos, "photo") + verdict;
  item.querySelector(".findings").append(...own);
  for (const [button, action] of [
    [item.querySelector(".rename"), rename],
    [item.querySelector(".remove"), remove],
  ]) {
    button.ariaLabel = `${button.textContent} ${person}`;
    button.onclick = () => action(person, photos);
  }
  return item;
}

// A misfiled photo is its owner's matter. Two people who are alike are both told.
const isAbout = (finding, person) =>
  finding.person === person || (finding.other === person && !finding.photo);

function findingsOf(person) {
  const own = (findings ?? []).filter((finding) => isAbout(finding, person));
  return own.map(({ message, advice }) => {
    const item = fromTemplate("finding");
    item.querySelector(".message").textContent = message;
    advice.split("`").forEach((text, place) => {
      const part = document.createElement(place % 2 ? "code" : "span");
      part.textContent = text;
      item.querySelector(".advice").append(part);
    });
    return item;
  });
}

function rename(person) {
  let joins = false; // as the dialog last said, whatever has been enrolled since
  ask({
    title: `Rename ${person}`,
    name: person,
    wording(name) {
      joins = name !== person && isEnrolled(name);
      if (!joins) return { text: "Their photos stay enrolled.", action: "Rename" };
      const text = `${name} is already enrolled. Joining makes the two one person, for good.`;
      return { text, action: "Join them", danger: true };
    },
    async act(name) {
      await api.rename(person, name, joins);
      return `${person} is now ${name}.`;
    },
  });
}

function remove(person, photos) {
  const text = `The gallery will forget them and their ${count(photos, "photo")}, for good.`;
  ask({
    title: `Remove ${person}?`,
    wording: () => ({ text, action: "Remove", danger: true }),
    async act() {
      await api.remove(person);
      return `Removed ${person}.`;
    },
  });
}

byId("filter").oninput = draw;
byId("dialog").addEventListener("close", draw);
