// Events as they happen, newest first. The filters are in the page's address.

import { action, select } from "./actions.js";
import { follow, get, route } from "./api.js";
import { badge, card, el, empty, focusOn, isAimingAtRow, muted, pageHeading, remedy, tag, update } from "./dom.js";
import { filterBox, filterForm } from "./filters.js";
import { destinationLink, forgeryBadge, labelName, mailboxLink, messageLink, sender, subject, moment } from "./format.js";
import { queryFault } from "./search.js";

const PAGE = 50;
const HOLD_MS = 300;
const KEPT = 200; // while nobody is looking further down
const ABOUT_CONTENT = ["message.added", "message.changed", "message.fetched"]; // the feed lets other types pass any query
const TONES = {
  "message.added": "info",
  "message.changed": "idle",
  "message.deleted": "idle",
  "message.fetched": "info",
  "message.erased": "warn",
  "mailbox.backfilled": "info",
  "mailbox.purged": "warn",
  "mailbox.connected": "good",
  "mailbox.gap": "warn",
  "mailbox.resynced": "good",
  "mailbox.degraded": "warn",
  "mailbox.failed": "bad",
  "mailbox.recovered": "good",
  "destination.failing": "warn",
  "destination.recovered": "good",
  "destination.dead_letter": "bad",
};
const MEANINGS = {
  "mailbox.connected": "Its owner connected it with a link.",
  "mailbox.gap": "Gmail no longer had the cursor, so a resync has begun.",
  "mailbox.resynced": "The store matches Gmail again.",
  "mailbox.recovered": "The problem has ended.",
  "destination.recovered": "It takes its events again.",
};
export const EVENT_TYPES = Object.keys(TONES);

export function showEvents(root, { canAct, query, whileShown }) {
  const types = EVENT_TYPES.filter((type) => canAct || !type.startsWith("destination."));
  const asked = Object.fromEntries(["mailbox", "type", "q"].map((name) => [name, query.get(name) ?? ""]));
  const filter = { ...asked, type: asked.type || (asked.q ? ABOUT_CONTENT : types.filter((type) => !asked.mailbox || !type.startsWith("destination."))) };
  const [state, list, ending] = [el("span", { role: "status" }), el("ol", { class: "events rows" }), el("div", {}, empty("Loading…"))];
  const place = { after: null };
  const held = []; // while the pointer is on the list
  let [hasOlder, hasGoneBack, holding] = [false, false, 0];
  const seqOf = (row) => Number(row?.dataset.key ?? 0);

  function showEnding() {
    const nothing =
      asked.mailbox || asked.type || asked.q ? "No event matches yet." : "No events yet. Each will appear here as it happens.";
    if (!list.children.length) return update(ending, empty(nothing));
    update(ending, el("footer", {}, hasOlder ? action("Show older", "", showOlder) : muted("There are no older events.")));
  }

  async function showOlder() {
    hasGoneBack = true;
    const [before, older] = [seqOf(list.lastChild), []];
    for (let from = { last: PAGE }, isWhole = false; !isWhole;) {
      const { events, next_after: after } = await get(route("events"), { ...filter, ...from, before });
      older.unshift(...events.reverse()); // a reply may stop short, if its events are large or a query is slow
      [isWhole, from] = [after >= before - 1 || older.length >= PAGE || after === from.after, { after }];
    }
    const rows = older.map(eventRow);
    list.append(...rows);
    hasOlder = older.length >= PAGE;
    showEnding();
    if (rows.length) focusOn(rows[0]);
  }

  function onEvents(events = []) {
    held.push(...events);
    clearTimeout(holding);
    if (isAimingAtRow() && held.length < KEPT) return void (holding = setTimeout(onEvents, HOLD_MS));
    const fresh = held.splice(0).filter((event) => event.seq > seqOf(list.firstChild));
    list.prepend(...fresh.reverse().map(eventRow));
    hasOlder ||= !hasGoneBack && list.children.length >= PAGE;
    while (list.children.length > KEPT && !hasGoneBack && scrollY < innerHeight && !list.matches(":focus-within")) list.lastChild.remove();
    showEnding();
  }

  function onState(name, error) {
    update(state, badge(name, name === "live" ? "good" : "warn"));
    if (error) update(ending, queryFault(error, asked.q));
  }

  root.replaceChildren(pageHeading("Events"), filters(asked, types), card("Newest first", state, list, ending));
  whileShown((signal) => follow(signal, { ...filter, last: PAGE }, place, { onEvents, onState }));
}

function filters(asked, types) {
  const choices = { "": "Every type", ...Object.fromEntries(types.map((type) => [type, type])) };
  const controls = [
    filterBox("mailbox", "Mailbox address", asked),
    select({ name: "type", "aria-label": "Type" }, choices, asked.type),
    filterBox("q", "Query", asked),
  ];
  return filterForm("events", controls);
}

export const eventRow = (event) => el("li", { "data-key": event.seq }, eventParts(event));

export function eventParts(event) {
  const { mailbox, destination } = event.data;
  return [
    moment(event.timestamp),
    el("span", {}, badge(event.type, TONES[event.type] ?? "idle")),
    el("a", { class: "muted clipped", href: mailbox ? mailboxLink(mailbox) : destinationLink(destination) }, mailbox ?? destination),
    el("span", { class: "detail" }, detail(event)),
  ];
}

function detail({ type, data: { message, error, reason, added = [], removed = [] } }) {
  if (!message) return remedy(error ?? MEANINGS[type] ?? "");
  if (type === "message.deleted") return muted(`${message.id} was deleted for good.`);
  if (type === "message.erased") return muted(`${message.id} was erased from gmaild.`);
  const notes = [
    ...added.map((id) => `+ ${labelName(message, id)}`),
    ...removed.map((id) => `− ${labelName(message, id)}`),
    ...(reason && reason !== "arrived" ? [reason.replace("_", " ")] : []),
  ];
  return [
    el("a", { href: messageLink(message) }, el("bdi", {}, subject(message))),
    el("bdi", { class: "muted" }, sender(message)),
    forgeryBadge(message),
    notes.map(tag),
  ];
}
