// Builds elements. Strings become text nodes and nothing here parses HTML, so mail stays text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces the children if they differ, and keeps the keyboard on the control with the same `data-key`. */
export function update(parent, ...children) {
  const next = present(children);
  const before = [...parent.childNodes];
  if (next.length === before.length && next.every((node, index) => node.isEqualNode?.(before[index]))) return;
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...next);
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const empty = (...text) => el("p", { class: "empty" }, text);
export const badge = (text, tone) => el("span", { class: `badge ${tone}` }, text);

/** The daemon's remedies put commands in `backticks`. */
export const remedy = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));

export const card = (title, aside, ...body) =>
  el("section", { class: "card" }, el("header", {}, el("h2", {}, title), aside), body);

let toastTimer;
export function toast(text) {
  const box = document.querySelector(".toast");
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), 5000);
}

/** A button whose `work` returns what to tell the user. */
export function action(label, subject, work, key = label) {
  async function run({ currentTarget: button }) {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    toast(await work().catch((error) => error.message));
    button.ariaBusy = null;
  }
  const attributes = { type: "button", "aria-label": `${label} ${subject}`, "data-key": `${key} ${subject}` };
  return el("button", { ...attributes, onclick: run }, label);
}
