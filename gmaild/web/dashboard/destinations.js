// The list of destinations, and how each stands.

import { action, showOnce, toast } from "./actions.js";
import { get, route } from "./api.js";
import { addDestination } from "./destination-form.js";
import { badge, el, empty, facts, muted, pageHeading, remedy, tag, update } from "./dom.js";
import { destinationLink, number, plural, relative, sourceOf } from "./format.js";

export const SECRET_ADVICE = "Your receiver checks signatures with this. It is shown only now.";

export function stateBadge({ error, test_error: failedTest, dead_letters: dead, withheld, ...times }) {
  if (error) return badge("retrying", "warn");
  if (failedTest) return badge("test failed", "bad");
  if (dead && new Date(times.last_dead_letter_at) > new Date(times.last_delivered_at)) return badge("refused", "bad");
  return [badge("delivering", "good"), dead > 0 && badge(plural(dead, "dead letter"), "idle"), withheld > 0 && badge(`${number(withheld)} withheld`, "warn")];
}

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
    "Stored mail sent": replay ? `${number(replay.done)} of ${number(replay.total)}` : false,
  }),
  error && el("p", { class: "note" }, "Last error: ", remedy(error), next && [". Next try ", relative(next)], "."),
  !error && failedTest && el("p", { class: "note bad" }, "The last test failed: ", remedy(failedTest)),
  withheld > 0 && el("p", { class: "note" }, "Events are withheld because their mailbox is no longer among this destination's. They are sent if it returns."),
];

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

