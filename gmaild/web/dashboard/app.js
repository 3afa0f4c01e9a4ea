// Signs in, and shows the view that the address names.

import { connection, get, route, token } from "./api.js";
import { showDestinations } from "./destinations.js";
import { el, empty, update } from "./dom.js";
import { showEvents } from "./events.js";
import { showOverview } from "./overview.js";
import { showMail } from "./reader.js";
import { showSearch } from "./search.js";

const VIEWS = {
  "": { title: "Overview", show: showOverview },
  events: { title: "Events", show: showEvents },
  destinations: { title: "Destinations", show: showDestinations, needsMainToken: true },
  search: { title: "Search", show: showSearch },
  mail: { title: "Message", show: showMail, under: "search" },
};
const RETRY_MS = 2000;
const [nav, who, main, offline] = ["nav", ".who", "main", ".offline"].map((name) => document.querySelector(name));
let leaving = new AbortController();
let identity = null;

function leave() {
  leaving.abort();
  leaving = new AbortController();
  return leaving.signal;
}

async function navigate() {
  const signal = leave();
  const linked = new URLSearchParams(location.hash.slice(1)).get("token"); // a fragment is never sent to a server
  if (linked) {
    history.replaceState(null, "", "#/");
    token.set(linked);
    identity = null;
  }
  if (!/^[!-~]+$/.test(token.get() ?? "")) return signOut(token.get() && "That is not a token.");
  identity ??= await get(route("whoami")).catch(() => null);
  if (signal.aborted) return;
  if (!identity) return setTimeout(() => signal.aborted || navigate(), RETRY_MS);

  const [path, query] = location.hash.slice(2).split("?");
  const [asked, ...segments] = path.split("/");
  const allowed = Object.entries(VIEWS).filter(([, view]) => !(view.needsMainToken && identity.read_only));
  const [name, view] = allowed.find(([name]) => name === asked) ?? allowed[0];
  const tab = ([to, { title }]) =>
    el("a", { href: `#/${to}`, "data-key": title, "aria-current": to === (view.under ?? name) && "page" }, title);
  update(nav, allowed.filter(([, view]) => !view.under).map(tab));
  update(
    who,
    identity.read_only && el("span", { class: "muted" }, `${identity.name} · read-only`),
    el("button", { type: "button", class: "quiet", onclick: () => signOut() }, "Sign out"),
  );
  document.title = `${view.title} · gmaild`;
  const root = el("div", { class: "view" }, empty("Loading…"));
  main.replaceChildren(root);
  view.show(root, { signal, canAct: !identity.read_only, segments, query: new URLSearchParams(query) });
}

function signOut(problem) {
  leave();
  token.clear();
  identity = null;
  nav.replaceChildren();
  who.replaceChildren();
  const input = el("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  function onsubmit(event) {
    event.preventDefault();
    token.set(input.value.trim());
    navigate();
  }
  const hint = ["It is ", el("code", {}, "api.token"), " in the config, or else in the file ", el("code", {}, "api-token"), "."];
  main.replaceChildren(
    el(
      "form",
      { class: "card sign-in", onsubmit },
      el("h1", {}, "Sign in"),
      el("label", { for: "token" }, "API token"),
      input,
      problem && el("p", { class: "error", role: "alert" }, problem),
      el("button", { class: "primary" }, "Sign in"),
      el("p", { class: "muted" }, hint),
    ),
  );
  input.focus();
}

connection.addEventListener("up", () => (offline.hidden = true));
connection.addEventListener("down", () => (offline.hidden = false));
connection.addEventListener("refused", () => token.get() && signOut("gmaild does not know that token."));
addEventListener("hashchange", navigate);
navigate();
