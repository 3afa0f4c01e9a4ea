// One mailbox's page, and what can be done to a mailbox.

import { action, askFor, changes, checkbox, commaList, showOnce, textField } from "./actions.js";
import { announceErasure, get, post, queryString, route, send } from "./api.js";
import { doubtedMailCard } from "./decisions.js";
import { badge, card, el, empty, facts, muted, pageHeading, remedy, tag, update } from "./dom.js";
import { eventRow } from "./events.js";
import { auditLink, date, mailboxLink, number, relative, sourceOf, span } from "./format.js";
import { mailboxErrorText } from "./remedies.js";

export const TONES = { failed: "bad", degraded: "warn", retrying: "warn", starting: "idle", live: "good", stopped: "idle" }; // worst first
export function stateOf({ state, error, last_error: lastError, watch_error: watchError, fetches_failing: failing }) {
  if (state === "live" && error) return "degraded";
  return ["live", "starting"].includes(state) && (lastError || watchError || failing) ? "retrying" : state;
}
export const stateBadge = (box) => badge(stateOf(box), TONES[stateOf(box)]);

export function problemsOf(box, canAct) {
  const retried = box.fetch_errors.length && `Some mail cannot be fetched yet, and is retried: ${box.fetch_errors[0].error}`;
  const error = mailboxErrorText(box) ?? box.last_error ?? box.watch_error;
  if (canAct) return [error, box.warning, retried].filter(Boolean);
  const what = box.state === "failed" ? "This mailbox is not syncing" : "Some mail may be late"; // a key's holder can use no remedy
  return error || retried ? [`${what}${box.error_code ? ` (\`${box.error_code}\`)` : ""}. Tell whoever runs gmaild.`] : [];
}

export function showMailbox(root, { canAct, segments: [address], refreshing }) {
  async function refresh() {
    const [box, { events }] = await Promise.all([get(route("mailboxes", address)), get(route("events"), { mailbox: address, last: 15 })]);
    const filter = queryString({ mailbox: box.address });
    update(
      root,
      pageHeading([box.address, stateBadge(box)], canAct && [syncButtons(box, refresh), eraseButtons(box, refresh)]),
      card(
        "Sync",
        el("div", { class: "buttons" }, el("a", { href: `#/search?${filter}` }, "Search its mail"), canAct && auditLink({ mailbox: box.address })),
        problemsOf(box, canAct).map((text) => el("p", { class: "note" }, remedy(text))),
        facts({
          "Last mail": relative(box.last_mail_at),
          "Last sync": relative(box.synced_at),
          "Watch expires": relative(box.watch_expires_at),
          "Watch renews": relative(box.watch_renews_at),
          Backfill: progress(box),
          "Waiting for a fetch": number(box.fetches_pending),
          "Last sweep": relative(box.swept_at),
          "Found by sweeps": number(box.swept_messages),
        }),
      ),
      canAct && doubtedMailCard(box, refresh),
      card(
        "Tags",
        canAct && (box.source === "api" ? action("Edit tags", "", () => editTags(box).then(refresh)) : muted(sourceOf(box))),
        el(
          "p",
          { class: "tags" },
          box.tags.length ? box.tags.map(tag) : muted("None. Tags choose the destinations and keys that cover a mailbox."),
        ),
      ),
      canAct &&
        card(
          "What is stored",
          box.source === "api" && action("Edit labels and rule", "", () => editScope(box).then(refresh)),
          facts({
            "Mail with the labels": box.labels.join(", ") || "Any",
            "Its own never-store rule": box.never_store || "None",
            "Refused by a rule": number(box.never_stored),
          }),
        ),
      card(
        "Recent events",
        el("a", { href: `#/events?${filter}` }, "All its events"),
        events.length ? el("ol", { class: "events rows" }, events.reverse().map(eventRow)) : empty("No events yet."),
      ),
    );
  }
  refreshing(refresh);
}

export function progress({ backfill, resyncing, configured, erasing }) {
  if (erasing) return "erasing";
  if (!configured) return "removed";
  if (resyncing) return "resyncing";
  if (!backfill) return "–";
  const left = backfill.listing ? "listing" : `${span(backfill.seconds_left)} left`;
  return [
    el("progress", { max: backfill.total || 1, value: backfill.done, "aria-label": "Backfill" }),
    el("small", { class: "muted" }, `${number(backfill.done)} of ${number(backfill.total)}, ${left}`),
  ];
}

const asking = (address, verb, outcome, refresh) => async () => {
  await post(route("mailboxes", address, verb));
  await refresh();
  return `${address} ${outcome}.`;
};

export function syncButtons({ address, state, configured }, refresh) {
  const button = (label, verb, outcome, key) => action(label, address, asking(address, verb, outcome, refresh), { key });
  if (!configured) return null;
  if (state === "stopped") return button("Start", "start", "is started", "toggle");
  return [
    state === "failed" && button("Retry", "start", "is being tried again"),
    state === "live" && button("Resync", "resync", "is being compared with Gmail"),
    button("Stop", "stop", "is stopped. Its mail stays", "toggle"),
  ];
}

function eraseButtons({ address, source, configured, error_code: code }, refresh) {
  async function remove() {
    await send("DELETE", route("mailboxes", address)).finally(announceErasure);
    location.hash = "#/";
    return `${address} is deleted.`;
  }
  const erased = `${address} stops syncing. Its stored mail and events are erased for good, with those that destinations are still owed and their dead letters. Gmail is not changed.`;
  return [
    source === "api" && code === "access_lost" && connectButton(address),
    action("Purge", address, () => asking(address, "purge", "is stopped, and its mail erased", refresh)().finally(announceErasure), { question: erased, style: "danger" }),
    source === "api" && configured && action("Delete", address, remove, { question: `${erased} Its credentials go too.`, style: "danger" }),
  ];
}

const tagsField = (tags = []) => textField("Tags", "tags", { value: tags.join(", "), hint: "Optional. Single words, separated by commas" });

const patching = (address, read) => (form, untouched) => send("PATCH", route("mailboxes", address), changes(read(untouched), read(form)));

const editTags = ({ address, tags }) =>
  askFor(`Tags of ${address}`, "Save", tagsField(tags), patching(address, (form) => ({ tags: commaList(form.get("tags")) })));

async function editScope({ address, labels, never_store: rule }) {
  const known = (await get(route("mailboxes", address, "labels"))).labels.filter(({ id }) => !["DRAFT", "CHAT"].includes(id));
  const isNamed = ({ id, name }, written) => [id, name].some((one) => one.toLowerCase() === written.toLowerCase());
  const missing = labels.filter((written) => !known.some((label) => isNamed(label, written)));
  const fields = [
    el(
      "fieldset",
      {},
      el("legend", {}, "Labels. None ticked means the default"),
      known.map((label) => checkbox(label.name, "labels", label.name, labels.some((written) => isNamed(label, written)))),
      missing.map((name) => checkbox(`${name}, which it does not have`, "labels", name, true)),
    ),
    textField("Never store", "never_store", { value: rule, hint: "A search. New mail that matches is not stored. Stored mail stays" }),
  ];
  function read(form) {
    const names = form.getAll("labels");
    return { labels: names.length ? names : null, never_store: form.get("never_store").trim() };
  }
  return askFor(`What is stored of ${address}`, "Save", fields, patching(address, read));
}

export const addButton = () =>
  action("Add mailbox", "", async () => {
    const hint = "A user of your Workspace, reached by delegation. For anyone else, make a connect link";
    const fields = [textField("Address", "address", { required: true, hint }), tagsField()];
    const submit = (form) => send("POST", route("mailboxes"), { address: form.get("address").trim(), tags: commaList(form.get("tags")) });
    const box = await askFor("Add a mailbox", "Add", fields, submit);
    if (box) location.hash = mailboxLink(box.address);
  });

export const connectButton = (address) =>
  action("Connect link", "", async () => {
    const hint = "Optional. With one, no other account can use the link";
    const fields = [textField("Address", "address", { value: address, hint }), !address && tagsField()];
    const submit = (form) =>
      send("POST", route("connect-links"), { address: form.get("address").trim() || null, tags: commaList(form.get("tags") ?? "") });
    const link = await askFor("Make a connect link", "Make link", fields, submit);
    if (link) await showOnce("Connect link", `Send it to the mailbox's owner. It works once, until ${date(link.expires_at)}.`, link.url);
  });
