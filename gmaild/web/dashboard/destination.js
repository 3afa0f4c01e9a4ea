// One destination's page: how it stands, its dead letters, and what the receiver said.

import { action, askFor, checkbox, confirmed, field, select, showOnce, textField } from "./actions.js";
import { get, getExactly, post, route, send } from "./api.js";
import { editDestination } from "./destination-form.js";
import { newSecret } from "./destination-settings.js";
import { SECRET_ADVICE, standing, stateBadge } from "./destinations.js";
import { badge, card, el, empty, muted, pageButton, pageHeading, remedy, tag, update } from "./dom.js";
import { eventParts } from "./events.js";
import { auditLink, messageLink, number, plural, sourceOf, moment } from "./format.js";

const PAGE = 20;
const TEST_MAILBOX = "test@gmaild.example";
const [FIRST_ATTEMPTS, MOST_ATTEMPTS] = [50, 500];

export function showDestination(root, { segments: [name], refreshing }) {
  const path = (...parts) => route("destinations", name, ...parts);
  const pageStarts = [0]; // the seq after which each page of dead letters begins
  let [failedOnly, latest, attemptsShown] = [false, 0, FIRST_ATTEMPTS];

  async function refresh() {
    const turn = ++latest;
    const [destination, { dead_letters: letters }, { attempts }] = await Promise.all([
      getExactly(path()),
      get(path("dead-letters"), { after: pageStarts.at(-1), limit: PAGE + 1 }),
      get(path("attempts"), { limit: attemptsShown, failed: failedOnly || null }),
    ]);
    if (turn !== latest) return;
    if (!letters.length && pageStarts.length > 1) return (pageStarts.pop(), refresh());
    const onchange = ({ target }) => ((failedOnly = target.checked), refresh());
    update(
      root,
      pageHeading([name, tag(destination.kind), stateBadge(destination)], buttons(destination)),
      card("Deliveries", el("div", { class: "buttons" }, muted(sourceOf(destination)), auditLink({ destination: name })), standing(destination), stuck(destination), settings(destination)),
      destination.dead_letters > 0 && deadLetters(letters, destination.dead_letters, destination.last_dead_letter_seq),
      card(
        "Attempts",
        el("div", { onchange }, checkbox("Failed only", "failed", "yes", failedOnly)),
        attempts.length ? el("ol", { class: "attempts rows" }, attempts.map(attempt)) : empty("None yet."),
        attempts.length === FIRST_ATTEMPTS &&
          el("footer", {}, action("Show more", "attempts", () => ((attemptsShown = MOST_ATTEMPTS), refresh()))),
      ),
    );
  }

  const doing = (parts, query, say) => async () => {
    const reply = await post(path(...parts), query);
    await refresh();
    return say(reply);
  };
  const resend = (choice) =>
    doing(["dead-letters", "resend"], choice, ({ count }) => `${plural(count, "event is", "events are")} back in line.`);
  const discard = (choice) =>
    doing(["dead-letters", "discard"], choice, ({ count }) => `${plural(count, "event is", "events are")} discarded.`);

  async function replay() {
    const kinds = { replay: "Events that are still kept", "replay-stored": "Stored mail, oldest first" };
    const inputs = {
      replay: textField("Since", "since", { type: "datetime-local", hint: "In your time zone. Empty means all that are kept" }),
      "replay-stored": textField("Query", "q", { hint: "Optional. Only mail that matches" }),
    };
    const choice = el("div", {}, inputs.replay);
    const fields = [field("Send again", select({ name: "kind", onchange: ({ target }) => choice.replaceChildren(inputs[target.value]) }, kinds)), choice];
    const plan = await askFor(`Replay to ${name}`, "Count", fields, async (form) => {
      const query = form.has("q") ? { q: form.get("q") } : { after: Math.max(new Date(form.get("since") || 0) * 1000, 0) };
      const { count } = await post(path(form.get("kind")), { ...query, dry_run: true });
      if (!count) throw new Error("Nothing would be sent.");
      return { kind: form.get("kind"), query, amount: plural(count, form.has("q") ? "message" : "event") };
    });
    if (plan && (await confirmed(`${name} will be sent ${plan.amount}, even what it already has.`, "Replay")))
      return doing([plan.kind], plan.query, () => "The replay has begun.")();
  }

  async function renewSecret() {
    const secret = newSecret();
    await send("PATCH", path(), { secret });
    await showOnce("Signing secret", SECRET_ADVICE, secret);
  }

  function buttons(destination) {
    async function remove() {
      await send("DELETE", path());
      location.hash = "#/destinations";
      return `${name} is deleted.`;
    }
    async function edit() {
      const saved = await editDestination(await getExactly(path()));
      if (saved?.secret) await showOnce("Signing secret", SECRET_ADVICE, saved.secret);
      if (saved) return (await refresh(), ["Saved.", ...saved.warnings].join(" "));
    }
    const dropped = `${plural(destination.backlog + destination.withheld, "waiting event")} and ${plural(destination.dead_letters, "dead letter")}`;
    const question = `${name} is sent nothing more. Its ${dropped} are dropped.`;
    return [
      destination.error &&
        action(
          "Retry now",
          "",
          doing(["retry"], {}, () => `Trying ${name} now.`),
        ),
      action(
        "Send a test",
        "",
        doing(["test"], {}, ({ error }) => (error ? `The test failed: ${error}` : "The test was accepted.")),
      ),
      destination.kind !== "database" && action("Replay", "", replay),
      destination.source === "api" && [
        destination.saved_secrets.includes("secret") && action("New secret", "", renewSecret, { question: "The old secret ends at once. The receiver will refuse events until you give it the new one." }),
        action("Edit", name, edit),
        action("Delete", name, remove, { question, style: "danger" }),
      ],
    ];
  }

  function stuck({ stuck: event }) {
    if (!event) return null;
    const skip = doing(["skip"], {}, ({ count }) => `${plural(count, "event is", "events are")} now in the dead letters.`);
    const question = "Each event that is being retried becomes a dead letter, so that those behind it go.";
    const what = `${event.type} ${event.seq}${event.mailbox ? ` of ${event.mailbox}` : ""} is stuck, after ${plural(event.attempts, "attempt")}. `;
    return el("p", { class: "note", "data-key": "stuck" }, what, action("Skip", "stuck events", skip, { question }));
  }

  function deadLetters(letters, total, through) {
    const letter = ({ event, error }) =>
      el(
        "li",
        { "data-key": event.seq },
        eventParts(event),
        el(
          "span",
          { class: "actions" },
          action("Resend", `event ${event.seq}`, resend({ seq: event.seq })),
          action("Discard", `event ${event.seq}`, discard({ seq: event.seq }), { question: `${name} will never be sent this event.` }),
        ),
        el("small", { class: "error" }, remedy(error)),
      );
    const turn = (label, isPossible, move) => pageButton(label, isPossible, () => (move(), refresh()));
    const [all, page] = [plural(total, "dead letter"), pageStarts.length];
    return card(
      "Dead letters",
      el(
        "div",
        { class: "buttons" },
        action("Resend all", "", resend({ through, at_most: total }), { question: `${name} is sent ${all} again.` }),
        action("Discard all", "", discard({ through, at_most: total }), { question: `${name} will never be sent ${all}.`, style: "danger" }),
      ),
      el("ol", { class: "events letters rows" }, letters.slice(0, PAGE).map(letter)),
      total > PAGE &&
        el(
          "footer",
          {},
          muted(`Page ${page} of ${number(Math.max(page, Math.ceil(total / PAGE)))}, oldest first`),
          turn("Previous", page > 1, () => (pageStarts.length = page - 1)),
          turn("Next", letters.length > PAGE, () => (pageStarts[page] = letters[PAGE - 1].event.seq)),
        ),
    );
  }

  refreshing(refresh);
}

function settings({ settings: { name, body, followup, ...others } }) {
  const written = (value) => [value].flat().map((one) => (typeof one === "object" ? JSON.stringify(one) : one)).join(", ");
  const shown = Object.entries(others).map(([key, value]) => tag(`${key}: ${written(value)}`));
  return [
    shown.length > 0 && el("p", { class: "tags" }, shown),
    body && el("pre", { class: "template" }, JSON.stringify({ body, followup }, null, 2)),
  ];
}

const attempt = ({ at, event_id: id, status, duration_ms: duration, response, error, mailbox, message_id: mail }) =>
  el(
    "li",
    { "data-key": `${at} ${id}` },
    moment(at),
    badge(status ?? (error ? "no reply" : "done"), error ? "bad" : "good"),
    muted(`${number(duration)} ms`),
    muted(id),
    mail && mailbox !== TEST_MAILBOX && el("a", { href: messageLink({ mailbox, id: mail }) }, `Mail in ${mailbox}`),
    error && el("p", { class: "error" }, remedy(error)),
    response && el("pre", {}, response),
  );
