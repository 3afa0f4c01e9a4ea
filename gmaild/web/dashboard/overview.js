// Is mail flowing? One verdict, then what is wrong, then the pictures, then every mailbox.

import { connection, get, route } from "./api.js";
import { charts } from "./charts.js";
import { decisionsCard } from "./decisions.js";
import { destinationsCard } from "./destinations.js";
import { badge, card, el, muted, remedy, update } from "./dom.js";
import { destinationLink, mailboxLink, number, plural } from "./format.js";
import { openLinks } from "./links.js";
import { problemsOf } from "./mailbox.js";
import { mailboxTable } from "./mailboxes.js";
import { concernText, noteText } from "./remedies.js";

const PROBLEMS_SHOWN = 8;

export function showOverview(root, { signal, canAct, refreshing }) {
  const [summary, pictures] = [el("div", { class: "view" }), el("div", { class: "charts", hidden: !canAct })];
  const table = mailboxTable(canAct, refresh);
  const waiting = el("div");
  let draw = () => {};

  async function refresh() {
    const [health, { mailboxes }, stats, { links = [] }, { destinations = [] }] = await Promise.all([
      get(route("health")),
      get(route("mailboxes")),
      canAct && get(route("stats")),
      canAct && get(route("connect-links")),
      canAct && get(route("destinations")),
    ]);
    if (!summary.parentNode) root.replaceChildren(summary, pictures, table.element, waiting);
    update(waiting, openLinks(links, refresh));
    table.show(mailboxes);
    draw = () => {
      update(summary, verdict(health, mailboxes, canAct), problems(health, mailboxes, canAct), canAct && decisionsCard(mailboxes, destinations), destinationsCard(destinations));
      if (stats && root.isConnected) charts(pictures, stats, mailboxes);
    };
    draw();
    return Math.max(3000, 2 * mailboxes.length); // a large fleet's list costs the daemon more
  }

  addEventListener("resize", () => draw(), { signal });
  connection.addEventListener("change", () => draw(), { signal });
  refreshing(refresh);
}

function verdict(health, mailboxes, canAct) {
  const counts = health.mailboxes;
  const [tone, headline] = judge(health, mailboxes);
  const states = Object.entries(counts)
    .filter(([, count]) => count)
    .map(([state, count]) => `${number(count)} ${state}`);
  const total = mailboxes.filter((box) => box.configured).length;
  const size = plural(total, "mailbox", "mailboxes");
  const counted = total > 1 && counts.live === total ? `${size}, all live` : `${size}: ${states.join(", ")}`;
  const detail = total ? counted : canAct ? "Add a mailbox below, or in the config file." : "This key covers no mailbox yet.";
  return el("section", { class: `verdict ${tone}` }, el("h1", {}, headline), el("p", {}, detail));
}

function judge({ status, mailboxes: counts, concerns }, mailboxes) {
  const retrying = mailboxes.filter((box) => box.state !== "stopped" && (box.last_error || box.fetches_failing)).length;
  if (!connection.isUp) return ["bad", "No answer from gmaild"];
  if (concerns.some(({ source }) => source === "storage")) return ["bad", "Mail is waiting, since the database cannot be written"];
  if (status === "failing") return ["bad", `${plural(counts.failed, "mailbox is", "mailboxes are")} not syncing`];
  if (retrying) return ["warn", `Calls to Gmail are failing for ${plural(retrying, "mailbox", "mailboxes")}`];
  if (counts.degraded) return ["warn", "Some mail is arriving late"];
  if (status === "degraded") return ["warn", "Mail is syncing, but something needs a look"];
  if (counts.live && counts.stopped) return ["warn", `${plural(counts.stopped, "mailbox is", "mailboxes are")} stopped`];
  if (counts.live) return ["good", "Mail is flowing"];
  return ["idle", counts.starting ? "Starting" : "No mailbox is syncing"];
}

function problems(health, mailboxes, canAct) {
  const alike = new Map(); // one cause, such as a missing subscription, is one problem however many it touches
  for (const box of mailboxes) {
    for (const text of problemsOf(box, canAct)) {
      if (!alike.has(text)) alike.set(text, { text, isBad: box.state === "failed", addresses: [] });
      alike.get(text).addresses.push(box.address);
    }
  }
  const found = [
    ...health.concerns.map((concern) => ({
      who: concern.destination ? el("a", { href: destinationLink(concern.destination) }, concern.destination) : concern.source,
      text: concernText(concern),
      isBad: concern.source === "storage",
    })),
    ...[...alike.values()].map(({ addresses: [first, ...others], ...problem }) => ({
      who: [el("a", { href: mailboxLink(first) }, first), others.length > 0 && ` and ${number(others.length)} more`],
      ...problem,
    })),
    ...health.coded_notes.map((note) => ({ who: "", text: noteText(note), isBad: false, isNote: true })),
  ].sort((a, b) => b.isBad - a.isBad);
  if (!found.length) return null;
  const item = ({ who, text, isBad, isNote }) =>
    el(
      "li",
      {},
      el("div", {}, isBad ? badge("failed", "bad") : isNote ? badge("note", "idle") : badge("warning", "warn"), el("strong", {}, who)),
      el("p", {}, remedy(text)),
    );
  const more = found.length - PROBLEMS_SHOWN;
  return card(
    "Problems",
    more > 0 && muted(`${number(more)} more, on the mailboxes' pages`),
    el("ul", { class: "problems rows" }, found.slice(0, PROBLEMS_SHOWN).map(item)),
  );
}
