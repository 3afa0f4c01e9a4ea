// Is mail flowing? One verdict, then what is wrong, then the pictures, then every mailbox.

import { get, keepFresh, route } from "./api.js";
import { charts } from "./charts.js";
import { badge, card, el, remedy, update } from "./dom.js";
import { number, plural } from "./format.js";
import { mailboxTable } from "./mailboxes.js";

const PROBLEMS_SHOWN = 8;

export function showOverview(root, { signal, canAct }) {
  const [summary, pictures] = [el("div", { class: "view" }), el("div", { class: "charts", hidden: !canAct })];
  const table = mailboxTable(canAct, refresh);
  let draw = () => {};

  async function refresh() {
    const [health, { mailboxes }, stats] = await Promise.all([
      get(route("health")),
      get(route("mailboxes")),
      canAct && get(route("stats")),
    ]);
    if (!summary.isConnected) root.replaceChildren(summary, pictures, table.element);
    update(summary, verdict(health, mailboxes), problems(health, mailboxes));
    table.show(mailboxes);
    draw = () => stats && charts(pictures, stats, mailboxes);
    draw();
    return Math.max(3000, 2 * mailboxes.length); // a large fleet's list costs the daemon more
  }

  addEventListener("resize", () => draw(), { signal });
  keepFresh(signal, refresh);
}

function verdict(health, mailboxes) {
  const counts = health.mailboxes;
  const [tone, headline] = judge(health);
  const states = Object.entries(counts).filter(([, count]) => count).map(([state, count]) => `${number(count)} ${state}`);
  const total = mailboxes.filter((box) => box.configured).length;
  const size = plural(total, "mailbox", "mailboxes");
  const counted = total > 1 && counts.live === total ? `${size}, all live` : `${size}: ${states.join(", ")}`;
  const detail = total ? counted : remedy("Add a `[[mailbox]]` to the config, and reload.");
  return el("section", { class: `verdict ${tone}` }, el("h1", {}, headline), el("p", {}, detail));
}

function judge({ status, mailboxes: counts, concerns }) {
  if (concerns.some(({ source }) => source === "storage")) return ["bad", "Mail is waiting for disk space"];
  if (status === "failing") return ["bad", `${plural(counts.failed, "mailbox is", "mailboxes are")} not syncing`];
  if (counts.degraded) return ["warn", "Some mail is arriving late"];
  if (status === "degraded") return ["warn", "Mail is syncing, but something needs a look"];
  if (counts.live) return ["good", "Mail is flowing"];
  return ["idle", counts.starting ? "Starting" : "No mailbox is syncing"];
}

function problems(health, mailboxes) {
  const alike = new Map(); // one cause, such as a missing subscription, is one problem however many it touches
  for (const box of mailboxes) {
    const retried = box.fetch_errors.length && `Some mail cannot be fetched yet, and is retried: ${box.fetch_errors[0].error}`;
    for (const text of [box.error ?? box.last_error ?? box.watch_error, box.warning, retried].filter(Boolean)) {
      if (!alike.has(text)) alike.set(text, { text, isBad: box.state === "failed", addresses: [] });
      alike.get(text).addresses.push(box.address);
    }
  }
  const found = [
    ...health.concerns.map(({ source, error }) => ({ who: source, text: error, isBad: source === "storage" })),
    ...[...alike.values()].map(({ addresses: [first, ...others], ...problem }) => ({
      who: others.length ? `${first} and ${number(others.length)} more` : first,
      ...problem,
    })),
  ].sort((a, b) => b.isBad - a.isBad);
  if (!found.length) return null;
  const item = ({ who, text, isBad }) =>
    el("li", {}, el("div", {}, badge(isBad ? "failed" : "warning", isBad ? "bad" : "warn"), el("strong", {}, who)), el("p", {}, remedy(text)));
  const more = found.length - PROBLEMS_SHOWN;
  return card(
    "Problems",
    more > 0 && el("span", { class: "muted" }, remedy(`${number(more)} more in \`gmaild status\``)),
    el("ul", { class: "problems rows" }, found.slice(0, PROBLEMS_SHOWN).map(item)),
  );
}
