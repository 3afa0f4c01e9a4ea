// The list of destinations, and how each stands.

import { action, showOnce, toast } from "./actions.js";
import { get, route } from "./api.js";
import { addDestination } from "./destination-form.js";
import { badge, card, el, empty, facts, muted, pageHeading, remedy, tag, update } from "./dom.js";
import { destinationLink, number, plural, relative, sourceOf } from "./format.js";

const ON_THE_OVERVIEW = 6;
export const SECRET_ADVICE = "Your receiver checks signatures with this. It is shown only now.";

/** The worst that is true of a destination, as a text and a tone. */
export function condition({ error, degraded, stuck, backlog, test_error: failedTest, last_delivered_at: delivered, last_failed_at: failed }) {
  if (stuck) return ["retrying", "warn"];
  if (failedTest) return ["test failed", "bad"];
  if (failed && !backlog && new Date(failed) > new Date(delivered)) return ["last attempt failed", "bad"];
  if (error || degraded) return ["needs a look", "warn"];
  return delivered ? ["delivering", "good"] : ["nothing sent yet", "idle"];
}

export const stateBadge = ({ dead_letters: dead, withheld, ...destination }) => [
  badge(...condition(destination)),
  dead > 0 && badge(plural(dead, "dead letter"), "warn"),
  withheld > 0 && badge(`${number(withheld)} withheld`, "warn"),
];

export const standing = ({
  backlog,
  oldest_owed_at: oldest,
  last_delivered_at: last,
  dead_letters: dead,
  withheld,
  test_error: failedTest,
  replay,
  error,
  next_try_at: next,
}) => [
  facts({
    Backlog: plural(backlog, "event"),
    "Oldest owed": relative(oldest),
    "Last delivered": relative(last),
    "Dead letters": number(dead),
    Withheld: withheld > 0 && number(withheld),
    "Stored mail done": replay ? `${number(replay.done)} of ${number(replay.total)}` : false,
  }),
  error && el("p", { class: "note" }, "Last error: ", remedy(error), next && [". Next try ", relative(next)], "."),
  !error && failedTest && el("p", { class: "note bad" }, "The last test failed: ", remedy(failedTest)),
  withheld > 0 && el("p", { class: "note" }, "Events are withheld because their mailbox is no longer among this destination's. They are sent if it returns."),
];

export function destinationsCard(destinations) {
  const rank = (one) => ["bad", "warn", "good", "idle"].indexOf(condition(one)[1]);
  const row = ({ name, backlog, last_delivered_at: last, ...rest }) =>
    el(
      "li",
      { "data-key": name },
      el("a", { href: destinationLink(name) }, name),
      el("span", { class: "tags" }, badge(...condition({ ...rest, backlog, last_delivered_at: last })), backlog > 0 && muted(`${plural(backlog, "event")} in line`)),
      last && muted("last delivered ", relative(last)),
    );
  const worstFirst = destinations.toSorted((a, b) => rank(a) - rank(b)).slice(0, ON_THE_OVERVIEW);
  const all = el("a", { href: "#/destinations" }, `All ${number(destinations.length)}`);
  return destinations.length > 0 && card("Destinations", all, el("ul", { class: "keys rows" }, worstFirst.map(row)));
}

export function showDestinations(root, { refreshing }) {
  async function add() {
    const made = await addDestination();
    if (made?.secret) await showOnce("Signing secret", SECRET_ADVICE, made.secret, made.warnings);
    else if (made?.warnings.length) toast(made.warnings.join(" "));
    if (made) location.hash = destinationLink(made.name);
  }
  function summary(one) {
    const title = el("h2", {}, el("a", { href: destinationLink(one.name) }, one.name), tag(one.kind), stateBadge(one));
    return el("section", { class: "card", "data-key": one.name }, el("header", {}, title, muted(sourceOf(one))), standing(one));
  }
  refreshing(async () => {
    const { destinations } = await get(route("destinations"));
    const none = el("div", { class: "card" }, empty("There are none yet. A destination is sent each event as it happens."));
    update(root, pageHeading("Destinations", action("Add destination", "", add)), destinations.length ? destinations.map(summary) : none);
  });
}

