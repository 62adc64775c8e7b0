// The faces of one picture: a box over each, a card for each, and naming one.

import * as api from "./api.js";
import { ask } from "./dialog.js";
import { byId, count, resize, sentence, write } from "./dom.js";
import { isEnrolled } from "./people.js";

const MARGIN = 1.3; // of a thumbnail, against its face

/**
 * Show identify's `rows` for the file `photo`.
 *
 * `picture` has its upright pixels, or is null if the browser cannot decode them.
 */
export function showFaces(rows, photo, picture) {
  const faces = rows.filter((row) => row.box).sort((a, b) => a.box[0] - b.box[0]);
  resize(byId("boxes"), picture ? faces.length : 0, "box");
  resize(byId("faces"), faces.length, "face");
  faces.forEach((face, place) => {
    const thumbnail = picture && ((canvas) => drawFace(canvas, picture, face.box));
    const label = face.person
      ? `Add this photo to ${face.person}`
      : `Name unknown face ${place + 1}`;
    const card = byId("faces").children[place];
    const buttons = [card.querySelector("button")];
    fillCard(card, face, thumbnail);
    if (picture) buttons.push(placeBox(byId("boxes").children[place], face, picture));
    for (const button of buttons) {
      button.ariaLabel = label;
      button.onclick = () => name(face, photo, thumbnail);
    }
  });
  return summary(faces);
}

export function clearFaces() {
  byId("boxes").replaceChildren();
  byId("faces").replaceChildren();
}

function summary(faces) {
  if (!faces.length) return "No face was found.";
  const names = faces.filter((face) => face.person).map((face) => face.person);
  const unknown = faces.length - names.length;
  if (unknown) names.push(`${unknown} unknown`);
  const hint = unknown ? " Click an unknown face to name it." : "";
  return `${count(faces.length, "face")}: ${names.join(", ")}.${hint}`;
}

function placeBox(box, face, { width, height }) {
  const [x, y, across, down] = face.box;
  const share = (part, whole) => `${(100 * part) / whole}%`;
  box.style.left = share(x, width);
  box.style.top = share(y, height);
  box.style.width = share(across, width);
  box.style.height = share(down, height);
  box.classList.toggle("unknown", !face.person);
  box.classList.toggle("at-bottom", y + down > 0.88 * height);
  write(box.firstElementChild, face.person ?? "Unknown");
  return box;
}

function fillCard(card, face, thumbnail) {
  const canvas = card.querySelector("canvas");
  canvas.hidden = !thumbnail;
  thumbnail?.(canvas);
  card.classList.toggle("unknown", !face.person);
  write(card.querySelector(".name"), face.person ?? "Unknown");
  write(card.querySelector(".quiet"), evidence(face));
  write(card.querySelector("button"), face.person ? "Add" : "Name");
}

function evidence({ score, threshold, indistinct }) {
  if (score === null) return "Nobody to compare";
  const figures = `Score ${score.toFixed(1)}, needs ${threshold.toFixed(1)}`;
  return indistinct ? `${figures}. Too like many faces to tell; more photos help` : figures;
}

function drawFace(canvas, picture, [x, y, across, down]) {
  const side = Math.min(MARGIN * Math.max(across, down), picture.width, picture.height);
  const start = (centre, whole) => Math.max(0, Math.min(centre - side / 2, whole - side));
  const left = start(x + across / 2, picture.width);
  const top = start(y + down / 2, picture.height);
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.drawImage(picture, left, top, side, side, 0, 0, canvas.width, canvas.height);
}

function name(face, photo, thumbnail) {
  ask({
    title: face.person ? "Add this photo" : "Name this face",
    name: face.person ?? "",
    face: thumbnail,
    wording: (person) =>
      isEnrolled(person)
        ? { text: `It joins the photos of ${person}, who is enrolled already.`, action: "Add" }
        : { text: "Enrol only someone who has agreed to it.", action: "Enrol" },
    async act(person) {
      const { added, photos, warnings } = await api.enroll(person, photo, face.box);
      const outcome = added
        ? `${person} now has ${count(photos, "photo")}.`
        : `${person} has this photo already.`;
      return [outcome, ...warnings.map(sentence)].join(" ");
    },
  });
}
