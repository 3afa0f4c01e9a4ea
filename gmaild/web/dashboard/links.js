// The connect links that can still be used.

import { action } from "./actions.js";
import { route, send } from "./api.js";
import { card, el, muted, tag } from "./dom.js";
import { relative } from "./format.js";

export function openLinks(links, refresh) {
  function row({ id, address, tags, expires_at: end }) {
    const withdraw = async () => (await send("DELETE", route("connect-links", id)), await refresh(), "The link is withdrawn.");
    return el(
      "li",
      { "data-key": id },
      el("strong", {}, address ?? "For anyone"),
      el("span", { class: "tags" }, tags.map(tag), muted("ends ", relative(end))),
      action("Withdraw", `link ${id}`, withdraw, { question: "The link stops working at once.", style: "danger" }),
    );
  }
  return links.length > 0 && card("Open connect links", null, el("ul", { class: "keys rows" }, links.map(row)));
}
