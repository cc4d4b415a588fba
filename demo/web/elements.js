// Finds and makes the page's elements.
export const byId = (id) => document.getElementById(id);

/** A copy of a template, with these texts in its first children. */
export function fromTemplate(id, ...texts) {
  const element = byId(id).content.firstElementChild.cloneNode(true);
  texts.forEach((text, at) => (element.children[at].textContent = text));
  return element;
}
