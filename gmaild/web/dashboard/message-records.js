// What gmaild knows about a message beyond the mail itself: the text in its files, and what each destination did.

import { get, route } from "./api.js";
import { badge, el, empty, failure, muted, remedy, update } from "./dom.js";
import { auditLink, destinationLink, moment } from "./format.js";
import { marked } from "./marking.js";

const TONES = {
  dead_letter: "bad",
  waiting: "warn",
  withheld: "warn",
  discarded: "warn",
  delivered: "good",
  duplicate: "idle",
  nothing_to_send: "idle",
  filtered: "idle",
  not_announced: "idle",
}; // in the order shown
const TEXT_STATES = {
  cut: "Only part of this file was read.",
  empty: "This file has no text. It may be a scan.",
  encrypted: "This file is encrypted.",
  unsupported: "gmaild cannot read files of this type.",
};

export const pathOf = (message, ...parts) => route("mailboxes", message.mailbox, "messages", message.id, ...parts);

/** It asks for its contents each time that it is opened. With `refreshers`, it adds a way to ask again to that list. */
function drawer(title, open, load, refreshers) {
  const body = el("div", {}, empty("Loading…"));
  async function fill() {
    if (!element.open) return;
    update(body, await load().catch((error) => failure(error.message)));
    body.querySelector("mark")?.scrollIntoView({ block: "center" });
  }
  const element = el("details", { class: "drawer", open, ontoggle: fill }, el("summary", {}, title), body);
  refreshers?.push(fill);
  return element;
}

export const fileTexts = (message, openedIndex, query) =>
  message.attachments
    .filter(({ inline, detected_type: type }) => !inline && !/^(image|audio|video)\//.test(type))
    .map(({ index, save_as: name }) =>
      drawer(["Text of ", el("bdi", {}, name)], String(index) === openedIndex, async () => {
        const { text, state } = await get(pathOf(message, "attachments", index, "text"));
        const note = state !== "read" && el("p", { class: "note idle" }, TEXT_STATES[state] ?? "gmaild could not read this file.");
        return [note, text && el("pre", { dir: "auto" }, marked(text, query))];
      }),
    );

export const deliveries = (message, open, refreshers) =>
  drawer("What became of this mail", open, async () => {
    const { deliveries: told } = await get(pathOf(message, "deliveries"));
    const rank = ({ state }) => Object.keys(TONES).indexOf(state);
    return el(
      "ol",
      { class: "attempts rows" },
      told.sort((a, b) => rank(a) - rank(b)).map(delivery),
      el("li", {}, !told.length && muted("There are no destinations."), auditLink({ mailbox: message.mailbox, message: message.id })),
    );
  }, refreshers);

const delivery = ({ destination, state, reason, at, is_of_a_change: isOfChange }) =>
  el(
    "li",
    {},
    el("a", { href: destinationLink(destination) }, destination),
    isOfChange && state === "delivered" ? badge("only a change was sent", "idle") : badge(state.replaceAll("_", " "), TONES[state]),
    at && moment(at),
    el("p", {}, remedy(reason)),
  );
