// @ts-check
// Mail that gmaild would not decide on alone: dead letters, and what a never_store rule refused only from doubt.

import { action } from "./actions.js";
import { post, route } from "./api.js";
import { card, el, muted } from "./dom.js";
import { destinationLink, mailboxLink, plural } from "./format.js";

/** @typedef {import("api").components["schemas"]} Schemas */

const ROWS_SHOWN = 8;

/** @param {Schemas["MailboxStatus"][]} mailboxes
 * @param {Schemas["DestinationStatus"][]} destinations */
export function decisionsCard(mailboxes, destinations) {
  /** @type {(name: string, href: string, text: string) => HTMLElement} */
  const row = (name, href, text) => el("li", { "data-key": href }, el("a", { href }, name), muted(text));
  const rows = [
    ...destinations
      .filter((one) => one.dead_letters)
      .map((one) => row(one.name, destinationLink(one.name), `${plural(one.dead_letters, "dead letter")} to resend or discard`)),
    ...mailboxes
      .filter((box) => box.refused_in_doubt)
      .map((box) => row(box.address, mailboxLink(box.address), `${plural(box.refused_in_doubt, "mail")} kept out in doubt`)),
  ];
  const more = rows.length > ROWS_SHOWN && muted(`${rows.length - ROWS_SHOWN} more`);
  return rows.length > 0 && card("Waiting for a decision", more, el("ul", { class: "keys rows" }, rows.slice(0, ROWS_SHOWN)));
}

/** @param {Schemas["MailboxStatus"]} mailbox
 * @param {() => Promise<unknown>} refresh */
export function doubtedMailCard({ address, refused_in_doubt: count, refused_in_doubt_ids: ids }, refresh) {
  /** @param {string} id */
  function row(id) {
    async function letIn() {
      const reply = await post(route("mailboxes", address, "let-in"), { id });
      await refresh();
      return `${plural(reply.count, "mail is", "mails are")} being fetched again.`;
    }
    const href = `https://mail.google.com/mail/u/${encodeURIComponent(address)}/#all/${encodeURIComponent(id)}`;
    return el(
      "li",
      { "data-key": id },
      el("span", { class: "tags" }, el("a", { href, target: "_blank", rel: "noopener noreferrer" }, `Message ${id} in Gmail`)),
      action("Let in", `message ${id}`, letIn, { question: "It is stored and delivered, though the rule may be meant for it." }),
    );
  }
  const why = el("p", { class: "note idle" }, "A never-store rule could not be judged on this mail, so nothing of it is stored.");
  const more = count > ids.length && muted(`${count - ids.length} more`);
  return count > 0 && card("Waiting for a decision", more, why, el("ul", { class: "keys rows" }, ids.map(row)));
}
