// The table of mailboxes. It sorts and filters them all, and draws one page, so thousands stay quick.

import { card, el, empty, muted, pageButton, update } from "./dom.js";
import { mailboxLink, number, relative } from "./format.js";
import { addButton, connectButton, progress, stateBadge, stateOf, syncButtons, TONES } from "./mailbox.js";

const PAGE = 50;
const byTime = (field) => ({ value: (box) => box[field] ?? "", cell: (box) => relative(box[field]) });
const COLUMNS = {
  Mailbox: { value: (box) => box.address, cell: ({ address }) => el("a", { href: mailboxLink(address) }, address) },
  State: { value: (box) => Object.keys(TONES).indexOf(stateOf(box)), cell: stateBadge },
  "Last mail": byTime("last_mail_at"),
  "Last sync": byTime("synced_at"),
  "Watch expires": byTime("watch_expires_at"),
  Backfill: { value: (box) => box.backfill?.seconds_left ?? -1, cell: progress },
};

export function mailboxTable(canAct, refresh) {
  let [boxes, places, sortedBy, direction, page] = [[], new Map(), "State", 1, 0];
  const body = el("div");
  const filter = el("input", {
    type: "search",
    placeholder: "Address, tag or “failing”",
    "aria-label": "Filter mailboxes",
    oninput: () => (sort(), turnTo(0)),
  });

  function sort() {
    const [words, { value }] = [filter.value.trim().toLowerCase(), COLUMNS[sortedBy]];
    const trouble = (box) => (["bad", "warn"].includes(TONES[stateOf(box)]) ? "failing" : "");
    const matching = boxes.filter((box) => [box.address, stateOf(box), trouble(box), ...box.tags].some((text) => text.toLowerCase().includes(words)));
    matching.sort((a, b) => direction * ((value(a) > value(b)) - (value(a) < value(b))));
    places = new Map(matching.map((box, place) => [box.address, place]));
  }

  function turnTo(wanted) {
    const shown = boxes.filter((box) => places.has(box.address)).sort((a, b) => places.get(a.address) - places.get(b.address));
    page = Math.max(0, Math.min(wanted, Math.ceil(shown.length / PAGE) - 1));
    if (!shown.length) return update(body, empty(boxes.length ? "No mailbox matches." : "There are no mailboxes yet."));
    const head = el("tr", {}, Object.keys(COLUMNS).map(heading), canAct && el("td"));
    const rows = shown.slice(page * PAGE, (page + 1) * PAGE).map(row);
    update(body, el("table", {}, el("thead", {}, head), el("tbody", {}, rows)), shown.length > PAGE && pager(shown.length));
  }

  function heading(name) {
    function onclick() {
      [sortedBy, direction] = [name, name === sortedBy ? -direction : 1];
      sort();
      turnTo(0);
    }
    const order = name === sortedBy && (direction > 0 ? "ascending" : "descending");
    return el("th", { scope: "col", "aria-sort": order }, el("button", { type: "button", onclick }, name));
  }

  function row(box) {
    const cells = Object.entries(COLUMNS).map(([name, { cell }]) => el("td", { "data-label": name }, cell(box)));
    return el("tr", { "data-key": box.address }, cells, canAct && el("td", { class: "actions" }, syncButtons(box, refresh)));
  }

  function pager(total) {
    const last = Math.min((page + 1) * PAGE, total);
    const turn = (label, step, isAtEnd) => pageButton(label, !isAtEnd, () => turnTo(page + step));
    return el(
      "footer",
      {},
      muted(`${number(page * PAGE + 1)}–${number(last)} of ${number(total)}`),
      turn("Previous", -1, page === 0),
      turn("Next", 1, last === total),
    );
  }

  function show(latest) {
    const pointedAt = matchMedia("(hover: hover)").matches ? "tbody:hover, " : ""; // after a tap, :hover never ends
    const isInUse = latest.length === boxes.length && body.querySelector(`${pointedAt}tbody :focus-visible`);
    boxes = latest;
    if (!isInUse) sort(); // or another mailbox would slide under the pointer
    turnTo(page);
  }

  const tools = el("div", { class: "buttons" }, filter, canAct && [addButton(), connectButton()]);
  return { element: card("Mailboxes", tools, body), show };
}
