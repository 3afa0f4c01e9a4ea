// Who read, searched or changed what. The filters are in the page's address.

import { action } from "./actions.js";
import { patiently, route } from "./api.js";
import { card, el, empty, failure, focusOn, muted, pageHeading, tag, update } from "./dom.js";
import { filterBox, filterForm } from "./filters.js";
import { moment } from "./format.js";

const PAGE = 100;
const FILTERS = { key: "API key", action: "Action", mailbox: "Mailbox address", message: "Message ID", destination: "Destination" };

export function showAudit(root, { query, signal }) {
  const asked = Object.fromEntries(Object.keys(FILTERS).map((name) => [name, query.get(name) ?? ""]));
  const [list, ending] = [el("ol", { class: "events rows" }), el("div", {}, empty("Loading…"))];

  async function load(before) {
    const { entries } = await patiently(signal, route("audit"), { ...asked, before, limit: PAGE });
    const rows = entries.map(row);
    list.append(...rows);
    if (before && rows.length) focusOn(rows[0]);
    const more = entries.length === PAGE && el("footer", {}, action("Show older", "", () => load(entries.at(-1).id)));
    update(ending, list.children.length ? more : empty("No entry matches."));
  }

  const boxes = Object.entries(FILTERS).map(([name, label]) => filterBox(name, label, asked));
  root.replaceChildren(pageHeading("Audit log"), filterForm("audit", boxes), card("Newest first", null, list, ending));
  load().catch((error) => update(ending, failure(error.message)));
}

const row = ({ at, key, action: did, target, changed }) =>
  el("li", {}, moment(at), el("strong", { class: "clipped" }, key), muted(did), el("span", { class: "detail" }, el("bdi", {}, target), changed.map(tag)));
