// Search in Gmail's syntax. The query is in the page's address.

import { action, warningNotes } from "./actions.js";
import { patiently, queryString, route } from "./api.js";
import { badge, card, el, empty, failure, focusOn, update } from "./dom.js";
import { date, forgeryBadge, labelName, messageLink, sender, subject, whereabouts } from "./format.js";

const EXAMPLES = ["has:attachment", "is:unread newer_than:1d", "invoice is:verified", "is:bounce"];

const link = (query) => `#/search?${queryString(query)}`;

export function showSearch(root, { query, signal, canAct }) {
  const asked = { q: query.get("q") ?? "", mailbox: query.get("mailbox") };
  const input = el("input", {
    type: "search",
    value: asked.q,
    placeholder: "from:@vendor.com has:attachment",
    "aria-label": "Search mail",
  });
  const [list, ending] = [el("ol", { class: "results rows" }), el("div", {}, empty("Searching…"))];
  const remarks = el("div", { class: "notes" });
  let latest = 0;

  function onsubmit(event) {
    event.preventDefault();
    if (input.value === asked.q) return load();
    location.hash = link({ ...asked, q: input.value });
    input.value = asked.q; // for Back
  }

  async function load(page) {
    const turn = ++latest;
    try {
      const { messages, next_page: next, hint, notes, found_in: foundIn } = await patiently(signal, route("search"), { ...asked, page });
      if (turn !== latest) return;
      const rows = messages.map((message) => result(message, foundIn[`${message.mailbox}/${message.id}`], asked.q));
      update(remarks, warningNotes(notes.filter((text) => text !== hint)));
      page ? list.append(...rows) : list.replaceChildren(...rows);
      if (page && rows.length) focusOn(rows[0]); // and not on its link, which a second Enter would open
      const nothing = !list.children.length && empty(asked.q ? ["Nothing matches. ", hint] : "No mail is stored yet.");
      update(
        ending,
        next
          ? el(
              "footer",
              {},
              action("Show more", "", () => load(next)),
            )
          : nothing,
      );
    } catch (error) {
      if (page) throw error;
      update(ending, queryFault(error, asked.q));
    }
  }

  const examples = EXAMPLES.map((q) => el("a", { class: "tag", href: link({ ...asked, q }) }, q));
  root.replaceChildren(
    el("h1", { class: "unseen" }, "Search"),
    el("form", { class: "search", role: "search", onsubmit }, input, el("button", { class: "primary" }, "Search")),
    el("p", { class: "examples muted" }, "Try", examples),
    card(
      (asked.q ? "Results" : "Newest mail") + (asked.mailbox ? ` in ${asked.mailbox}` : ""),
      el(
        "div",
        { class: "buttons" },
        asked.mailbox && el("a", { href: link({ q: asked.q }) }, "All mailboxes"),
        canAct && el("a", { href: `#/erase?${queryString(asked)}` }, "Erase…"),
      ),
      remarks,
      list,
      ending,
    ),
  );
  if (matchMedia("(pointer: fine)").matches) input.focus(); // on a phone, the keyboard would cover the results
  input.setSelectionRange(asked.q.length, asked.q.length);
  load();
}

export function queryFault({ message, position }, query) {
  if (position == null) return failure(message);
  const characters = [...query]; // as the daemon counts them
  const [, word, rest] = characters
    .slice(position)
    .join("")
    .match(/^(\S*)(.*)$/s);
  return failure(el("samp", {}, characters.slice(0, position).join(""), el("mark", {}, word || " "), rest), message);
}

/** `foundIn` are the indexes of the attachments in which the words were found. */
export function result(message, foundIn = [], q = "") {
  const tags = Object.keys(message.label_names).map((id) => labelName(message, id));
  const [file, place] = [message.attachments.find((one) => !one.inline), whereabouts(message)];
  const nameOf = ({ filename, save_as: safeName }) => filename || safeName;
  const matching = message.attachments.filter(({ index }) => foundIn.includes(index));
  if (file && !matching.length) tags.push(nameOf(file));
  return el(
    "li",
    {},
    el(
      "a",
      { href: messageLink(message) + (matching.length ? `?${queryString({ file: matching[0].index, q })}` : ""), class: message.labels.includes("UNREAD") && "unread" },
      el("bdi", { class: "from clipped" }, sender(message)),
      el(
        "span",
        { class: "subject" },
        place && badge(place, "warn"),
        forgeryBadge(message),
        el("bdi", { class: "clipped" }, subject(message)),
        tags.map((tag) => el("bdi", { class: "tag clipped" }, tag)),
      ),
      el("time", { class: "muted", datetime: message.received_at }, date(message.received_at)),
      el("span", { class: "mailbox muted clipped" }, message.mailbox),
      el(
        "span",
        { class: "snippet muted clipped" },
        matching.length > 0 && el("strong", {}, "Found in ", el("bdi", {}, matching.map(nameOf).join(", ")), " · "),
        el("bdi", {}, message.snippet),
      ),
    ),
  );
}
