// The table of mailboxes. It sorts and filters them all, and draws one page, so thousands stay quick.

import { post, route } from "./api.js";
import { action, badge, card, el, empty, update } from "./dom.js";
import { number, relative, span } from "./format.js";

const PAGE = 50;
const TONES = { failed: "bad", degraded: "warn", starting: "idle", live: "good", stopped: "idle" }; // worst first
const stateOf = (box) => (box.state === "live" && box.error ? "degraded" : box.state);
const byTime = (field) => ({ value: (box) => box[field] ?? "", cell: (box) => relative(box[field]) });
const COLUMNS = {
  Mailbox: {
    value: (box) => box.address,
    cell: ({ address }) => el("a", { href: `#/search?${new URLSearchParams({ mailbox: address })}`, "data-key": address }, address),
  },
  State: { value: (box) => Object.keys(TONES).indexOf(stateOf(box)), cell: (box) => badge(stateOf(box), TONES[stateOf(box)]) },
  "Last mail": byTime("last_mail_at"),
  "Last sync": byTime("synced_at"),
  "Watch expires": byTime("watch_expires_at"),
  Backfill: { value: (box) => box.backfill?.seconds_left ?? -1, cell: work },
};

export function mailboxTable(canAct, refresh) {
  let [boxes, sortedBy, direction, page] = [[], "State", 1, 0];
  const body = el("div");
  const filter = el("input", {
    type: "search",
    placeholder: "Filter by address or state",
    "aria-label": "Filter mailboxes",
    oninput: () => turnTo(0),
  });

  function turnTo(wanted) {
    const words = filter.value.trim().toLowerCase();
    const { value } = COLUMNS[sortedBy];
    const matching = boxes.filter((box) => box.address.includes(words) || stateOf(box) === words);
    matching.sort((a, b) => direction * ((value(a) > value(b)) - (value(a) < value(b))));
    page = Math.max(0, Math.min(wanted, Math.ceil(matching.length / PAGE) - 1));
    if (!matching.length) return update(body, empty(boxes.length ? "No mailbox matches." : "There are no mailboxes yet."));
    const head = el("tr", {}, Object.keys(COLUMNS).map(heading), canAct && el("th", { "aria-label": "Actions" }));
    const rows = matching.slice(page * PAGE, (page + 1) * PAGE).map(row);
    update(body, el("table", {}, el("thead", {}, head), el("tbody", {}, rows)), matching.length > PAGE && pager(matching.length));
  }

  function heading(name) {
    function onclick() {
      [sortedBy, direction] = [name, name === sortedBy ? -direction : 1];
      turnTo(0);
    }
    const order = name === sortedBy && (direction > 0 ? "ascending" : "descending");
    return el("th", { scope: "col", "aria-sort": order }, el("button", { type: "button", "data-key": name, onclick }, name));
  }

  function row(box) {
    const cells = Object.entries(COLUMNS).map(([name, { cell }]) => el("td", { "data-label": name }, cell(box)));
    return el("tr", {}, cells, canAct && el("td", { class: "actions" }, box.configured && buttons(box)));
  }

  function buttons({ address, state }) {
    const ask = (verb, outcome) => async () => {
      await post(route("mailboxes", address, verb));
      await refresh();
      return `${address} ${outcome}.`;
    };
    if (state === "stopped") return action("Start", address, ask("start", "is started"), "toggle");
    return [
      state === "failed" && action("Retry", address, ask("start", "is being tried again")),
      state === "live" && action("Resync", address, ask("resync", "is being compared with Gmail")),
      action("Stop", address, ask("stop", "is stopped. Its mail stays"), "toggle"),
    ];
  }

  function pager(total) {
    const last = Math.min((page + 1) * PAGE, total);
    const turn = (label, step, disabled) =>
      el("button", { type: "button", disabled, "data-key": label, onclick: () => turnTo(page + step) }, label);
    const place = el("span", { class: "muted" }, `${number(page * PAGE + 1)}–${number(last)} of ${number(total)}`);
    return el("footer", {}, place, turn("Previous", -1, page === 0), turn("Next", 1, last === total));
  }

  function show(latest) {
    boxes = latest;
    turnTo(page);
  }

  return { element: card("Mailboxes", filter, body), show };
}

function work({ backfill, resyncing, configured }) {
  if (!configured) return "not in the config";
  if (resyncing) return "resyncing";
  if (!backfill) return "–";
  const left = backfill.listing ? "listing" : `${span(backfill.seconds_left)} left`;
  return [
    el("progress", { max: backfill.total || 1, value: backfill.done, "aria-label": "Backfill" }),
    el("small", { class: "muted" }, `${number(backfill.done)} of ${number(backfill.total)}, ${left}`),
  ];
}
