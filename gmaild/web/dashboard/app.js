// Signs in, and shows the view that the address names.

import { clearToast } from "./actions.js";
import { connection, keepFresh, patiently, route, watchPulse } from "./api.js";
import { showAudit } from "./audit.js";
import { showDestination } from "./destination.js";
import { showDestinations } from "./destinations.js";
import { el, empty, failure, focusOn, muted, remedy, update } from "./dom.js";
import { showErase } from "./erase.js";
import { showEvents } from "./events.js";
import { showKeys } from "./keys.js";
import { showMailbox } from "./mailbox.js";
import { showOverview } from "./overview.js";
import { showMail } from "./reader.js";
import { showSearch } from "./search.js";
import { token } from "./token.js";
import { showWaiting } from "./waiting.js";

const VIEWS = {
  "": { title: "Overview", show: showOverview },
  mailbox: { title: "Mailbox", show: showMailbox, under: "" },
  waiting: { title: "Waiting", show: showWaiting },
  events: { title: "Events", show: showEvents },
  destinations: { title: "Destinations", show: showDestinations, needsMainToken: true },
  destination: { title: "Destination", show: showDestination, needsMainToken: true, under: "destinations" },
  keys: { title: "Keys", show: showKeys, needsMainToken: true },
  search: { title: "Search", show: showSearch },
  audit: { title: "Audit", show: showAudit, needsMainToken: true },
  erase: { title: "Erase", show: showErase, needsMainToken: true, under: "search" },
  mail: { title: "Message", show: showMail, under: "search" },
};
const VISITS_KEPT = 12;
const [nav, who, main, offline] = ["nav", ".who", "main", ".offline"].map((name) => document.querySelector(name));
const visits = new Map(); // by history entry, so that Back finds a view as it was left
let [leaving, identity, current] = [new AbortController(), null, null];

const dialogs = () => [...document.querySelectorAll("dialog")];

function leave() {
  if (current) Object.assign(current, { scroll: scrollY, focused: document.activeElement });
  current = null;
  for (const box of dialogs()) box.hasEdits() || box.close();
  leaving.abort();
  leaving = new AbortController();
  return leaving.signal;
}

async function navigate() {
  const signal = leave();
  const linked = new URLSearchParams(location.hash.slice(1)).get("token"); // a fragment is never sent to a server
  if (linked) {
    history.replaceState(null, "", "#/");
    forget();
    token.set(linked);
  }
  if (!/^[!-~]+$/.test(token.get() ?? "")) return signOut(token.get() && "That is not a token.");
  identity ??= await patiently(signal, route("whoami")).catch(() => null);
  if (signal.aborted) return;
  if (!identity) return update(main, failure("gmaild could not say whose token this is. Load the page again."));

  const [path, query] = location.hash.slice(2).split("?");
  const [asked, ...segments] = path.split("/");
  const allowed = Object.entries(VIEWS).filter(([, view]) => !(view.needsMainToken && identity.read_only));
  const [name, view] = allowed.find(([name]) => name === asked) ?? allowed[0];
  const tab = ([to, { title }]) => el("a", { href: `#/${to}`, "aria-current": to === (view.under ?? name) && "page" }, title);
  update(nav, allowed.filter(([, view]) => view.under == null).map(tab));
  update(
    who,
    identity.read_only && muted(`${identity.name} · read-only`),
    el("button", { type: "button", class: "quiet", onclick: () => (token.endEverywhere(), signOut()) }, "Sign out"),
  );
  document.title = `${view.title} · gmaild`;
  enter(view, { canAct: !identity.read_only, segments: segments.map(decoded), query: new URLSearchParams(query) }, signal);
}

const decoded = (segment) => new URLSearchParams(`s=${segment.replaceAll("+", "%2B")}`).get("s"); // which cannot throw

function enter(view, context, signal) {
  if (!history.state) history.replaceState(Math.random(), "");
  const known = visits.get(history.state);
  const visit = (current = known ?? { root: el("div", { class: "view" }, empty("Loading…")), notice: el("div"), tasks: [], life: new AbortController() });
  visits.delete(history.state);
  visits.set(history.state, visit);
  for (const old of [...visits.keys()].slice(0, -VISITS_KEPT)) drop(old);
  main.replaceChildren(visit.notice, visit.root);
  if (!known) {
    const whileShown = (task) => visit.tasks.push(task);
    const refreshing = (refresh) => whileShown((shown) => keepFresh(shown, refresh, (problem) => showOutcome(visit, problem)));
    view.show(visit.root, { ...context, signal: visit.life.signal, whileShown, refreshing });
  }
  visit.focused?.focus({ preventScroll: true });
  if (document.activeElement === document.body) focusOn(main); // what had it is gone
  scrollTo(0, visit.scroll ?? 0);
  for (const task of visit.tasks) task(signal);
}

/** What is shown stays when a refresh fails, unless it is of something that is gone. */
function showOutcome({ root, notice }, problem) {
  const isGone = problem?.status === 404;
  root.hidden = isGone;
  update(notice, problem && el("div", { class: "card" }, failure(isGone ? problem.message : `What is shown may be out of date: ${problem.message}`)));
}

function drop(entry) {
  visits.get(entry).life.abort();
  visits.delete(entry);
}

function forget() {
  token.clear();
  identity = null;
  [...visits.keys()].forEach(drop);
}

function signOut(problem) {
  leave();
  for (const box of dialogs()) box.close();
  forget();
  clearToast();
  nav.replaceChildren();
  who.replaceChildren();
  const input = el("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  function onsubmit(event) {
    event.preventDefault();
    token.set(input.value.trim());
    navigate();
  }
  main.replaceChildren(
    el(
      "form",
      { class: "card sign-in", onsubmit },
      el("h1", {}, "Sign in"),
      el("label", { for: "token" }, "API token"),
      input,
      problem && el("p", { class: "error", role: "alert" }, problem),
      el("button", { class: "primary" }, "Sign in"),
      el(
        "p",
        { class: "muted" },
        remedy("Use a key that you were given. The main token is `api.token` in the config, or else in the file `api-token`."),
      ),
    ),
  );
  input.focus();
}

history.scrollRestoration = "manual";
connection.addEventListener("change", () => (offline.hidden = connection.isUp));
connection.addEventListener("refused", ({ detail: why }) => token.get() && signOut(why.replace(/^this/, "This")));
connection.addEventListener("erased", () => [...visits.keys()].filter((entry) => entry !== history.state).forEach(drop));
token.addEventListener("given", navigate);
token.addEventListener("ended", () => signOut());
addEventListener("hashchange", navigate);
addEventListener("beforeunload", (event) => dialogs().some((box) => box.hasEdits()) && event.preventDefault());
watchPulse();
if (!token.get() && !location.hash.startsWith("#token=")) await token.ask();
if (!current) navigate();
