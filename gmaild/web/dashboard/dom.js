// Builds elements. Strings become text nodes and nothing here parses HTML, so mail stays text.

const HANDLERS = ["onclick", "onsubmit", "oninput", "onchange", "ontoggle", "onload"];
const THE_USERS = ["open", "aria-busy"]; // attributes that a refresh must leave as they are

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Makes the children look like these by changing the nodes in place, so that focus, selection and scroll stay.
 * A node with a `data-key` is only ever changed into one with the same key. */
export function update(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  const surroundings = focused && focused.parentElement.closest("section, .view");
  patchChildren(
    parent,
    present(children).map((child) => (child instanceof Node ? child : new Text(child))),
  );
  // Its neighbour would act on something else at the next Enter.
  if (focused && !focused.isConnected) focusOn(surroundings?.isConnected ? surroundings : parent);
}

export function focusOn(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
  const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const given = new Set(wanted);
  const spare = Map.groupBy(
    [...parent.childNodes].filter((node) => !given.has(node)),
    kindOf,
  );
  const next = wanted.map((node) => (node.parentNode === parent ? node : patch(spare.get(kindOf(node))?.shift(), node)));
  for (const node of [...spare.values()].flat()) node.remove();
  next.forEach((node, index) => {
    const holdsFocus = node.parentNode === parent && node.contains(document.activeElement); // moving it would lose that
    while (holdsFocus && parent.childNodes[index] !== node) parent.childNodes[index].remove();
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

function patch(old, node) {
  if (!old) return node;
  if (old instanceof Text) return old.data === node.data ? old : Object.assign(old, { data: node.data });
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    if (THE_USERS.includes(name) || (name === "tabindex" && old === document.activeElement)) continue;
    if (!node.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== node.getAttribute(name)) old.setAttribute(name, node.getAttribute(name));
  }
  for (const name of HANDLERS) old[name] = node[name];
  patchChildren(old, [...node.childNodes]);
  return old;
}

export const empty = (...text) => el("p", { class: "empty" }, text);
export const failure = (...text) => el("p", { class: "empty error", role: "alert" }, text.map((part) => (part instanceof Node ? part : remedy(part))));
export const badge = (text, tone) => el("span", { class: `badge ${tone}` }, text);
export const tag = (text) => el("bdi", { class: "tag" }, text);
export const muted = (...text) => el("span", { class: "muted" }, text);

export const remedy = (text) =>
  text
    .split("`")
    .map((part, index) => (index % 2 ? el("code", {}, part) : part));

const AIMING_MS = 4000;
let movedAt = -AIMING_MS;
addEventListener("pointermove", ({ pointerType }) => pointerType === "mouse" && (movedAt = performance.now()));

/** Then a list must stay as it is, or another row would slide under the pointer. */
export const isAimingAtRow = () => performance.now() - movedAt < AIMING_MS && Boolean(document.querySelector(".rows:hover"));

export const card = (title, aside, ...body) =>
  el("section", { class: "card", "data-key": [title].flat()[0] }, el("header", {}, el("h2", {}, title), aside), body);

export const facts = (values) =>
  el(
    "dl",
    { class: "facts" },
    Object.entries(values).map(([term, value]) => value !== false && el("div", {}, el("dt", {}, term), el("dd", {}, value))),
  );

export const pageHeading = (title, ...buttons) =>
  el("header", { class: "heading" }, el("h1", {}, title), el("div", { class: "buttons" }, buttons));


export function pageButton(label, isPossible, turn) {
  async function onclick({ target }) {
    const list = target.closest(".card");
    if (isPossible) (await turn(), list.scrollIntoView());
  }
  return el("button", { type: "button", "aria-disabled": !isPossible && "true", onclick }, label);
}
