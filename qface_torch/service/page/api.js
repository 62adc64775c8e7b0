// Calls to the service. The token stays in this tab, and is sent only in a header.

const TOKEN = "qface-token";

/** Fires "refused" when the token is wrong, and "changed" once the gallery has been. */
export const events = new EventTarget();

export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));

// A header cannot carry other characters, and no token has any.
export const setToken = (token) =>
  sessionStorage.setItem(TOKEN, token.trim().replace(/[^!-~]/g, "?"));

async function call(method, route, query = {}, body = undefined) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` };
  if (typeof body === "string") headers["Content-Type"] = "application/json";
  let response, answer;
  try {
    response = await fetch(`api/${route}?${new URLSearchParams(query)}`, { method, headers, body });
    answer = await response.json();
  } catch {
    throw new Error("The service does not answer. Is qface serve still running?");
  }
  if (response.status === 401) {
    sessionStorage.removeItem(TOKEN);
    events.dispatchEvent(new Event("refused"));
  }
  if (!response.ok) throw new Error(answer.error, { cause: answer.cause });
  return answer;
}

async function change(...request) {
  const answer = await call(...request);
  events.dispatchEvent(new Event("changed"));
  return answer;
}

const LONGEST_NAME = 200;
const nameOf = (photo) => photo.name.slice(-LONGEST_NAME);

export const people = () => call("GET", "people");
export const check = () => call("GET", "check");
export const identify = (photo) => call("POST", "identify", { name: nameOf(photo) }, photo);
export const enroll = (person, photo, box) =>
  change("POST", "enroll", { person, box, name: nameOf(photo) }, photo);
export const remove = (person) => change("DELETE", "people", { person });
export const rename = (person, name, join) =>
  change("PATCH", "people", { person }, JSON.stringify({ name, join }));
