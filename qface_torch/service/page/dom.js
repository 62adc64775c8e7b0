// Text reaches the page only through textContent, so a name is never read as markup.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (name) =>
  byId(`${name}-template`).content.firstElementChild.cloneNode(true);

export const count = (number, one, many = `${one}s`) => `${number} ${number === 1 ? one : many}`;

/** A screen reader repeats a live region that is written again, even with the same text. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** It gets no capital, since it may begin with the name of a person or a file. */
export const sentence = (text) => (/[.?!]$/.test(text) ? text : `${text}.`);

/** Give `list` this many children, keeping those that it has, and so the keyboard's focus. */
export function resize(list, length, template) {
  while (list.children.length > length) list.lastElementChild.remove();
  while (list.children.length < length) list.append(fromTemplate(template));
}
