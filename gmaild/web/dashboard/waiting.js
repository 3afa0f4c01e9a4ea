// @ts-check
// The people outside whom no one has answered, with the longest wait first.

import { warningNotes } from "./actions.js";
import { get, route } from "./api.js";
import { card, el, empty, muted, pageHeading, update } from "./dom.js";
import { messageLink, person, plural, relative, subject } from "./format.js";

/** @typedef {import("api").components["schemas"]} Schemas */

const MOST_MAIL = 500;
const REFRESH_MS = 30_000; // each is a search, and an entry in the audit log

/** @param {HTMLElement} root
 * @param {{refreshing: (refresh: () => Promise<number>) => void}} context */
export function showWaiting(root, { refreshing }) {
  refreshing(async () => {
    /** @type {[{messages: Schemas["Message"][], next_page: string | null}, Schemas["MailboxList"]]} */
    const [found, { mailboxes }] = await Promise.all([get(route("search"), { q: "is:unanswered", limit: MOST_MAIL }), get(route("mailboxes"))]);
    const firstOfEach = new Map(found.messages.map((message) => [message.conversation_id, message])); // the oldest comes last
    const rows = [...firstOfEach.values()].sort((a, b) => Date.parse(a.received_at) - Date.parse(b.received_at)).map(row);
    const blind = mailboxes.filter(({ labels }) => labels.length && !labels.some((label) => label.toUpperCase() === "SENT"));
    const notes = [
      blind.length > 0 && `Sent mail is not stored for ${plural(blind.length, "mailbox", "mailboxes")}, so answers from there are not seen. Add SENT to the labels.`,
      found.next_page && "Only the newest unanswered mail is shown, so others have waited longer.",
    ];
    const list = rows.length ? el("ol", { class: "keys rows" }, rows) : empty("No one is waiting.");
    update(root, pageHeading("Waiting for an answer"), card(plural(rows.length, "conversation"), null, warningNotes(notes.filter(Boolean)), list));
    return REFRESH_MS;
  });
}

/** @param {Schemas["Message"]} message */
const row = (message) =>
  el(
    "li",
    { "data-key": message.conversation_id },
    el("span", { class: "tags" }, el("a", { href: messageLink(message) }, el("bdi", {}, subject(message))), muted(message.correspondent && person(message.correspondent))),
    muted(`wrote to ${message.mailbox} `, relative(message.received_at)),
  );
