// Each destination's backlog, last error and dead letters.

import { get, keepFresh, post, route } from "./api.js";
import { action, badge, card, el, empty, remedy, update } from "./dom.js";
import { eventParts } from "./events.js";
import { number, plural, relative } from "./format.js";

const LETTERS_SHOWN = 20;

export function showDestinations(root, { signal }) {
  async function refresh() {
    const { destinations } = await get(route("destinations"));
    const cards = await Promise.all(destinations.map(destinationCard));
    const none = card("Destinations", null, empty(remedy("There are none. Add a `[[webhook]]` or `[[publish]]` to the config.")));
    update(root, cards.length ? cards : none);
  }

  async function destinationCard(destination) {
    const { name, kind, backlog, error, dead_letters: dead } = destination;
    const path = route("destinations", name, "dead-letters");
    const letters = dead ? (await get(path, { limit: LETTERS_SHOWN })).dead_letters : [];
    const resend = (seq) => async () => {
      const { count } = await post(`${path}/resend`, { seq });
      await refresh();
      return count ? `${plural(count, "event is", "events are")} back in line for ${name}.` : `Trying ${name} now.`;
    };
    const facts = {
      Backlog: plural(backlog, "event"),
      "Oldest owed": relative(destination.oldest_owed_at),
      "Last delivered": relative(destination.last_delivered_at),
      "Dead letters": number(dead),
    };
    const state = error ? badge("retrying", "warn") : dead ? badge("refused", "bad") : badge("delivering", "good");
    const letter = ({ event, error }) =>
      el("li", {}, eventParts(event), el("span", { class: "actions" }, action("Resend", `event ${event.seq}`, resend(event.seq))), el("small", { class: "error" }, error));
    return card(
      [name, el("span", { class: "tag" }, kind), state],
      dead ? action("Resend all", `to ${name}`, resend()) : error && action("Retry now", name, resend()),
      el("dl", { class: "facts" }, Object.entries(facts).map(([term, value]) => el("div", {}, el("dt", {}, term), el("dd", {}, value)))),
      error && el("p", { class: "note" }, "Last error: ", remedy(error), ". Next try ", relative(destination.next_try_at), "."),
      dead > 0 && el("ol", { class: "events letters rows" }, letters.map(letter)),
      dead > letters.length && el("footer", { class: "muted" }, `The oldest ${letters.length} of ${number(dead)}`),
    );
  }

  keepFresh(signal, refresh);
}
