// Events as they happen, newest first.

import { follow } from "./api.js";
import { badge, card, el, empty, remedy, update } from "./dom.js";
import { clock, date, labelName, messageLink, sender, subject } from "./format.js";

const KEPT = 200;
const TONES = {
  "message.added": "info",
  "message.fetched": "info",
  "mailbox.gap": "warn",
  "mailbox.degraded": "warn",
  "mailbox.failed": "bad",
  "mailbox.resynced": "good",
  "mailbox.recovered": "good",
};
const MEANINGS = {
  "mailbox.gap": "Gmail no longer had the cursor, so a resync has begun.",
  "mailbox.resynced": "The store matches Gmail again.",
  "mailbox.recovered": "The trouble has ended.",
};

export function showEvents(root, { signal }) {
  const state = el("span", { role: "status" }, badge("connecting", "idle"));
  const list = el("ol", { class: "events rows" });
  const nothing = empty("Loading…");
  root.replaceChildren(card("Events", state, list, nothing));
  let newest = 0;
  follow(signal, { last: 50 }, {
    onState: (name) => update(state, badge(name, name === "live" ? "good" : "warn")),
    onEvents(events) {
      const fresh = events.filter((event) => event.seq > newest).slice(-KEPT);
      newest = fresh.at(-1)?.seq ?? newest;
      list.prepend(...fresh.reverse().map((event) => el("li", {}, eventParts(event))));
      while (list.children.length > KEPT) list.lastChild.remove();
      nothing.textContent = "No events yet. Each will appear here as it happens.";
      nothing.hidden = newest > 0;
    },
  });
}

export const eventParts = (event) => [
  el("time", { class: "muted", datetime: event.timestamp, title: date(event.timestamp) }, clock(event.timestamp, true)),
  el("span", {}, badge(event.type, TONES[event.type] ?? "idle")),
  el("span", { class: "muted clipped" }, event.data.mailbox),
  el("span", { class: "detail" }, detail(event)),
];

function detail({ type, data: { message, error, reason, added = [], removed = [] } }) {
  if (!message) return remedy(error ?? MEANINGS[type] ?? "");
  if (type === "message.deleted") return el("span", { class: "muted" }, `${message.id} was deleted for good.`);
  const notes = [
    ...added.map((id) => `+ ${labelName(message, id)}`),
    ...removed.map((id) => `− ${labelName(message, id)}`),
    ...(reason && reason !== "arrived" ? [reason.replace("_", " ")] : []),
  ];
  return [
    el("a", { href: messageLink(message) }, el("bdi", {}, subject(message))),
    el("bdi", { class: "muted" }, sender(message)),
    notes.map((note) => el("bdi", { class: "tag" }, note)),
  ];
}
