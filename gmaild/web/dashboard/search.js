// Search in Gmail's syntax. The query is in the page's address, so Back returns to its results.

import { get, route } from "./api.js";
import { card, el, empty, update } from "./dom.js";
import { date, labelName, messageLink, sender, subject } from "./format.js";

const EXAMPLES = ["has:attachment", "is:unread newer_than:1d", "invoice OR order", "larger:1M"];

const link = (query) => `#/search?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

export function showSearch(root, { query }) {
  const asked = { q: query.get("q") ?? "", mailbox: query.get("mailbox") };
  const input = el("input", { type: "search", value: asked.q, placeholder: "from:vendor.com has:attachment", "aria-label": "Search mail" });
  const [list, ending] = [el("ol", { class: "results rows" }), el("div", {}, empty("Searching…"))];

  function onsubmit(event) {
    event.preventDefault();
    if (input.value !== asked.q) return (location.hash = link({ ...asked, q: input.value }));
    list.replaceChildren();
    return load();
  }

  async function load(page) {
    try {
      const { messages, next_page: next } = await get(route("search"), { ...asked, page });
      list.append(...messages.map(result));
      const more = next && el("footer", {}, el("button", { type: "button", onclick: () => load(next) }, "Show more"));
      ending.replaceChildren(more || (list.children.length ? "" : empty(asked.q ? "Nothing matches." : "No mail is stored yet.")));
    } catch (error) {
      update(ending, el("p", { class: "empty error", role: "alert" }, error.message));
      if (error.position != null) input.setSelectionRange(error.position, error.position + 1);
    }
  }

  const examples = EXAMPLES.map((q) => el("a", { class: "tag", href: link({ ...asked, q }) }, q));
  root.replaceChildren(
    el("form", { class: "search", role: "search", onsubmit }, input, el("button", { class: "primary" }, "Search")),
    el("p", { class: "examples muted" }, "Try", examples),
    card(
      (asked.q ? "Results" : "Newest mail") + (asked.mailbox ? ` in ${asked.mailbox}` : ""),
      asked.mailbox && el("a", { href: link({ q: asked.q }) }, "All mailboxes"),
      list,
      ending,
    ),
  );
  if (matchMedia("(pointer: fine)").matches) input.focus(); // on a phone, the keyboard would cover the results
  input.setSelectionRange(asked.q.length, asked.q.length);
  load();
}

function result(message) {
  const tags = Object.keys(message.label_names).map((id) => labelName(message, id));
  if (message.attachments.length) tags.push(message.attachments[0].filename || "attachment");
  return el(
    "li",
    {},
    el(
      "a",
      { href: messageLink(message), class: message.labels.includes("UNREAD") && "unread" },
      el("bdi", { class: "from clipped" }, sender(message)),
      el("span", { class: "subject" }, el("bdi", { class: "clipped" }, subject(message)), tags.map((tag) => el("bdi", { class: "tag clipped" }, tag))),
      el("time", { class: "muted", datetime: message.received_at }, date(message.received_at)),
      el("span", { class: "mailbox muted clipped" }, message.mailbox),
      el("bdi", { class: "snippet muted clipped" }, message.snippet),
    ),
  );
}
