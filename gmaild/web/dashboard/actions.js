// Buttons that change something, and the dialogs that they open.

import { el, remedy, update } from "./dom.js";

let toastTimer;
export function toast(text) {
  const box = document.querySelector(".toast");
  update(box, remedy(text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(clearToast, 6000);
}

export const clearToast = () => document.querySelector(".toast").replaceChildren();

/** A button whose `work` returns what to tell the user. With a `question`, it asks first. */
export function action(label, subject, work, { key = label, question = "", style = "" } = {}) {
  async function onclick({ currentTarget: button, detail: clicks }) {
    if (button.ariaBusy || clicks > 1) return; // by a double click's second half, something else may lie here
    button.ariaBusy = "true";
    const outcome = (!question || (await confirmed(question, label))) && (await work().catch((error) => error.message));
    if (outcome) toast(outcome);
    button.ariaBusy = null;
  }
  const name = subject && `${label} ${subject}`;
  return el("button", { type: "button", class: style || null, "aria-label": name || null, "data-key": `${key} ${subject}`, onclick }, label);
}

function closeButton(label) {
  const onclick = ({ target }) => target.closest("dialog").ariaBusy || target.closest("dialog").close();
  return el("button", { type: "button", autofocus: label === "No", onclick }, label);
}

/** Resolves when it closes: with what `submit` gave, or with nothing. A failure is shown, and it stays open.
 * `submit` is given the form as it is, and as it was at first. */
function dialog(title, body, buttons, submit) {
  const problem = el("p", { class: "error", role: "alert" });
  let outcome, saving;
  async function save() {
    problem.replaceChildren();
    try {
      outcome = await submit(new FormData(form), untouched);
      box.close();
    } catch (error) {
      box.open ? update(problem, remedy(error.message)) : toast(error.message);
      problem.scrollIntoView({ block: "center" });
    }
    box.ariaBusy = null;
  }
  function onsubmit(event) {
    event.preventDefault();
    if (box.ariaBusy || !submit) return;
    box.ariaBusy = "true";
    saving = save();
  }
  const form = el("form", { onsubmit }, el("h2", {}, title), body, problem, el("footer", {}, buttons));
  const [box, untouched] = [el("dialog", { class: "card", "aria-label": title }, form), new FormData(form)];
  box.hasEdits = () => Boolean(submit) && String([...new FormData(form)]) !== String([...untouched]);
  async function dismiss(event) {
    event.preventDefault();
    if (box.ariaBusy) return; // what has been sent cannot be called back
    if (!box.hasEdits() || (await confirmed("What you have typed will be lost.", "Discard"))) box.close();
  }
  box.oncancel = dismiss;
  box.addEventListener("keydown", (event) => event.key === "Escape" && dismiss(event)); // a browser lets only the first `cancel` be prevented
  document.body.append(box);
  box.showModal();
  return new Promise((resolve) => (box.onclose = async () => (box.remove(), await saving, resolve(outcome))));
}

export const confirmed = (question, label) =>
  dialog("Are you sure?", el("p", {}, question), [closeButton("No"), el("button", { class: "danger" }, label)], () => true);

export const askFor = (title, label, fields, submit, otherButtons) =>
  dialog(title, fields, [closeButton("Cancel"), otherButtons, el("button", { class: "primary" }, label)], submit);

/** The body of a PATCH: only what was changed, so that it undoes nothing else. A null takes a setting away. */
export function changes(before, after) {
  const names = Object.keys({ ...before, ...after }).filter((name) => JSON.stringify(before[name]) !== JSON.stringify(after[name]));
  return Object.fromEntries(names.map((name) => [name, after[name] ?? null]));
}

export function showOnce(title, advice, secret, warnings = []) {
  const input = el("input", { readonly: true, value: secret, "aria-label": title });
  async function onclick({ target }) {
    input.select();
    const isCopied = await navigator.clipboard?.writeText(secret).then(
      () => true,
      () => false,
    ); // only on https or loopback
    target.textContent = isCopied ? "Copied" : "Press Ctrl+C";
  }
  return dialog(title, [el("p", {}, advice), input, warningNotes(warnings)], [el("button", { type: "button", onclick }, "Copy"), closeButton("Done")]);
}

export const field = (label, control, hint) =>
  el("label", { class: "field" }, el("span", {}, label), control, hint && el("small", { class: "muted" }, remedy(hint)));

export const textField = (label, name, { hint, ...attributes } = {}) =>
  field(label, el("input", { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes }), hint);

export const textArea = (label, name, value, hint) =>
  field(label, el("textarea", { name, rows: value ? 6 : 3, spellcheck: "false", autocapitalize: "off" }, value), hint);

export const select = (attributes, choices, chosen) =>
  el(
    "select",
    attributes,
    Object.entries(choices).map(([value, text]) => el("option", { value, selected: value === chosen }, text)),
  );

export const checkbox = (label, name, value, checked) => el("label", {}, el("input", { type: "checkbox", name, value, checked }), label);

export const warningNotes = (warnings) => warnings.map((text) => el("p", { class: "note" }, text));

/** Only commas separate, so that a name with a space is refused, and not taken for two. */
export const commaList = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);
export const SELECTOR_HINT = "Addresses, `tag:sales` or `*@acme.com`, separated by commas";
