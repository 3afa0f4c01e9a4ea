// Erases stored mail by a search: first a dry run, and then exactly what that asked for.

import { action, checkbox, SELECTOR_HINT, textField, words } from "./actions.js";
import { announceErasure, route, send } from "./api.js";
import { card, el, empty, pageHeading, remedy, tag, update } from "./dom.js";
import { number, plural } from "./format.js";
import { queryFault, result } from "./search.js";

export function showErase(root, { query }) {
  const outcome = el("div", { class: "view", role: "status" });

  async function onsubmit(event) {
    event.preventDefault();
    const form = new FormData(event.target);
    const mailboxes = words(form.get("mailboxes"));
    const asked = { q: form.get("q"), mailboxes: mailboxes.length ? mailboxes : null, archives: form.has("archives") };
    try {
      const receipt = await send("POST", route("erasures"), { ...asked, dry_run: true });
      const amount = plural(receipt.messages, "message");
      const files = receipt.archive_files ? ` Its ${plural(receipt.archive_files, "archived file")} ${asked.archives ? "will be deleted" : "will stay"}.` : "";
      const question = `All stored mail that matches ${asked.q}, now ${amount}, is erased for good.${files} Gmail is not changed.`;
      const what = receipt.messages ? amount : "archived files";
      const button = receipt.messages + receipt.erased_before > 0 && action("Erase", what, () => erase(asked), { question, style: "danger" });
      const examples = el("ol", { class: "results rows" }, receipt.examples.map((message) => result(message)));
      update(outcome, card(`${amount} would be erased`, button, details(receipt), receipt.messages ? examples : empty("Nothing matches.")));
    } catch (error) {
      update(outcome, el("div", { class: "card" }, queryFault(error, asked.q)));
    }
  }

  async function erase(asked) {
    const receipt = await send("POST", route("erasures"), asked).finally(announceErasure);
    const files = asked.archives ? `, and ${plural(receipt.archive_files, "archived file")}` : "";
    update(outcome, card(`Erased ${plural(receipt.messages, "message")}${files}${receipt.is_finished ? "" : ". It is not finished, and gmaild goes on trying"}`, null, details(receipt)));
  }

  const form = el(
    "form",
    { class: "card view padded", onsubmit, oninput: () => outcome.replaceChildren() },
    textField("Search", "q", { required: true, value: query.get("q"), placeholder: "with:pat@example.org" }),
    textField("Mailboxes", "mailboxes", { value: query.get("mailbox"), hint: `${SELECTOR_HINT}. Empty means all` }),
    checkbox("Also delete its files from archives", "archives", "yes", true),
    el("div", {}, el("button", { class: "primary" }, "Show what would be erased")),
  );
  root.replaceChildren(pageHeading("Erase mail"), form, outcome);
}

const details = ({ mailboxes, senders, not_reached: beyond }) => [
  el("p", { class: "tags" }, Object.entries(mailboxes).map(([address, count]) => tag(`${address}: ${number(count)}`))),
  el("p", { class: "tags" }, Object.entries(senders).map(([address, count]) => tag(`From ${address}: ${number(count)}`))),
  beyond.length > 0 && el("p", { class: "note idle" }, el("strong", {}, "Not reached"), beyond.map((text) => [el("br"), remedy(text)])),
];
