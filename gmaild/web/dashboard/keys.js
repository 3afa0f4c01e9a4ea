// Read-only keys: make one, or revoke one.

import { action, askFor, SELECTOR_HINT, showOnce, textField, words } from "./actions.js";
import { get, route, send } from "./api.js";
import { badge, el, empty, muted, pageHeading, tag, update } from "./dom.js";
import { relative, sourceOf } from "./format.js";

export function showKeys(root, { refreshing }) {
  async function refresh() {
    const { keys } = await get(route("keys"));
    const list = keys.length
      ? el("ul", { class: "keys rows" }, keys.map(row))
      : empty("There are none yet. A key reads the mailboxes that it names, and changes nothing.");
    update(root, pageHeading("Keys", action("Make a key", "", make)), el("section", { class: "card" }, list));
  }

  async function make() {
    const fields = [
      textField("Name", "name", { required: true }),
      textField("Mailboxes", "mailboxes", { required: true, hint: SELECTOR_HINT }),
      textField("Query", "query", { hint: "Optional. The key sees only mail that matches, such as `label:invoices`" }),
      textField("Ends after", "expires_in", { hint: "Optional. Such as `30d` or `12h`" }),
    ];
    function submit(form) {
      const [name, query, life] = ["name", "query", "expires_in"].map((setting) => form.get(setting).trim());
      return send("POST", route("keys"), { name, mailboxes: words(form.get("mailboxes")), query, expires_in: life || undefined });
    }
    const key = await askFor("Make a read-only key", "Make", fields, submit);
    if (key) await Promise.all([refresh(), showOnce("Token", "Keep it somewhere safe. It is shown only now.", key.token, key.warnings)]);
  }

  function row(key) {
    async function revoke() {
      await send("DELETE", route("keys", key.name));
      await refresh();
      return `${key.name} is revoked.`;
    }
    const question = `Whatever uses the key ${key.name} stops working at once.`;
    return el(
      "li",
      { "data-key": `${key.source} ${key.name}` },
      el("strong", {}, key.name),
      el("span", { class: "tags" }, key.mailboxes.map(tag), key.query && el("code", {}, key.query), ending(key)),
      key.source === "api" ? action("Revoke", key.name, revoke, { question, style: "danger" }) : muted(sourceOf(key)),
    );
  }

  refreshing(refresh);
}


const ending = ({ expires_at: end }) => end && (new Date(end) < Date.now() ? badge("expired", "bad") : muted("ends ", relative(end)));
