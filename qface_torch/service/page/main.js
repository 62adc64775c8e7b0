// Getting the token, and keeping the page's two halves up to date.

import * as api from "./api.js";
import * as dialog from "./dialog.js";
import { byId } from "./dom.js";
import * as look from "./look.js";
import * as people from "./people.js";

const POLL = 10_000; // milliseconds between looks for what other programs have changed

function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    api.setToken(token);
    history.replaceState(null, "", location.pathname); // out of the address bar
  }
  byId("main").hidden = !api.hasToken();
  byId("sign-in").hidden = api.hasToken();
  if (api.hasToken()) people.refresh();
  else byId("token").focus();
}

function poll() {
  if (api.hasToken() && !document.hidden && !dialog.isOpen()) people.refresh();
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  api.setToken(byId("token").value);
  byId("token").value = "";
  byId("token-error").textContent = "";
  start();
  byId("choose").focus();
};
api.events.addEventListener("refused", () => {
  dialog.close();
  look.reset();
  byId("token-error").textContent = "That token is wrong. A service that restarts may make a new one.";
  start();
});
api.events.addEventListener("changed", () => {
  people.refresh();
  look.identifyShown();
});
addEventListener("hashchange", start);
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL);
start();
