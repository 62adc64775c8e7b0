// The one dialog, in which every change to the gallery is confirmed.

import { byId, sentence } from "./dom.js";

const dialog = byId("dialog");
const field = byId("name");
const confirm = byId("confirm");
let saving = false;

export const isOpen = () => dialog.open;
export const close = () => dialog.close();

/**
 * Ask before a change. It stays open, with the reason, if the change fails.
 *
 * `wording(name)` gives the `text`, the `action` and whether it is a `danger`, for the name typed.
 * `act(name)` makes the change, and says what it did. Without `name`, there is no field.
 */
export function ask({ title, name, face, wording, act }) {
  const typed = () => field.value.trim().normalize("NFC");
  byId("dialog-title").textContent = title;
  byId("dialog-field").hidden = field.disabled = name === undefined;
  byId("dialog-face").hidden = !face;
  face?.(byId("dialog-face"));
  field.value = name ?? "";
  field.oninput = () => {
    const { text, action, danger } = wording(typed());
    byId("dialog-text").textContent = text;
    byId("dialog-error").textContent = "";
    confirm.textContent = action;
    confirm.className = danger ? "danger" : "primary";
  };
  field.oninput();
  dialog.firstElementChild.onsubmit = async (event) => {
    event.preventDefault();
    if (saving) return;
    setSaving(true);
    try {
      if (!field.disabled && !typed()) throw new Error("Type a name.");
      byId("done").textContent = await act(typed());
      dialog.close();
    } catch (error) {
      byId("dialog-error").textContent = sentence(error.message);
    } finally {
      setSaving(false);
    }
  };
  byId("done").textContent = "";
  dialog.showModal();
  field.select();
}

function setSaving(value) {
  saving = value;
  confirm.ariaBusy = String(value);
  byId("cancel").disabled = value;
}

byId("cancel").onclick = close;
dialog.oncancel = (event) => {
  if (saving) event.preventDefault();
};
