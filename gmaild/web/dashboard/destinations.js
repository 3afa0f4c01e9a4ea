// The list of destinations, and the form that adds or edits one.

import { action, askFor, checkbox, field, select, SELECTOR_HINT, showOnce, textField, words } from "./actions.js";
import { get, route, send } from "./api.js";
import { badge, el, empty, facts, muted, pageHeading, remedy, tag, update } from "./dom.js";
import { EVENT_TYPES } from "./events.js";
import { destinationLink, number, plural, relative, sourceOf } from "./format.js";

const KINDS = { webhook: "Webhook or chat", publish: "Pub/Sub topic", archive: "Archive in a bucket" };
const FORMATS = { json: "Signed JSON", slack: "Slack", discord: "Discord", teams: "Teams", google_chat: "Google Chat" };
const INCLUDED = ["text", "reply_text", "html", "headers", "links", "attachments", "raw"];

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
  replay,
  error,
  next_try_at: next,
}) => [
  facts({
    Backlog: plural(backlog, "event"),
    "Oldest owed": relative(oldest),
    "Last delivered": relative(last),
    "Dead letters": number(dead),
    "Stored mail sent": replay ? `${number(replay.done)} of ${number(replay.total)}` : false,
  }),
  error && el("p", { class: "note" }, "Last error: ", remedy(error), next && [". Next try ", relative(next)], "."),
];

export function showDestinations(root, { refreshing }) {
  async function add() {
    const made = await askFor("Add a destination", "Add", fields(), (form) => send("POST", route("destinations"), given(form)));
    if (made?.secret) await showOnce("Signing secret", "Your receiver checks signatures with this. It is shown only now.", made.secret);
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

export const edit = (destination) =>
  askFor(`Edit ${destination.name}`, "Save", fields(destination), (form) => {
    const cleared = Object.fromEntries(
      Object.keys(destination.settings)
        .filter((key) => key !== "name")
        .map((key) => [key, null]),
    );
    return send("PATCH", route("destinations", destination.name), { ...cleared, ...given(form) });
  });

function fields({ kind, settings = {} } = {}) {
  const isNew = !kind;
  const ticks = (legend, name, choices) =>
    el(
      "fieldset",
      {},
      el("legend", {}, legend),
      choices.map((choice) => checkbox(choice, name, choice, settings[name]?.includes(choice))),
    );
  const url = (placeholder) =>
    textField("URL", "url", { required: isNew, placeholder, hint: !isNew && "Kept secret. Leave it empty to keep it" });
  const content = () => ticks("Content to include", "include", INCLUDED);
  const ofKind = {
    webhook: () => [url("https://"), field("Format", select({ name: "format" }, FORMATS, settings.format)), content()],
    publish: () => [
      textField("Topic", "topic", { required: true, value: settings.topic, placeholder: "projects/acme/topics/mail" }),
      content(),
    ],
    archive: () => [
      url("s3://bucket/folder"),
      field("Save", select({ name: "save" }, { raw: "Whole messages", attachments: "Attachments" }, settings.save)),
      textField("Attachment types", "types", { value: settings.types?.join(", "), placeholder: "application/pdf" }),
      field(
        "Options",
        el("textarea", { name: "options", rows: 3, spellcheck: "false" }),
        "One `key = value` a line, such as `region`. Kept secret",
      ),
    ],
  };
  const particular = el("div", { class: "view" }, ofKind[kind ?? "webhook"]());
  const onchange = ({ target }) => particular.replaceChildren(...ofKind[target.value]());
  return [
    isNew && [textField("Name", "name", { required: true }), field("Kind", select({ name: "kind", onchange }, KINDS))],
    particular,
    textField("Mailboxes", "mailboxes", { value: settings.mailboxes?.join(", "), hint: `${SELECTOR_HINT}. Empty means all` }),
    textField("Query", "query", { value: settings.query, hint: "Optional. Only mail that matches, as in Search" }),
    checkbox("Once for each mail, however many mailboxes get it", "once_per_mail", "yes", settings.once_per_mail),
    el("details", {}, el("summary", {}, "Event types"), ticks("None ticked means the default", "events", EVENT_TYPES)),
  ];
}

function given(form) {
  const lines = (form.get("options") ?? "").split("\n").filter((line) => line.trim());
  const table = {
    ...Object.fromEntries(["name", "kind", "url", "topic", "format", "save", "query"].map((key) => [key, form.get(key)?.trim()])),
    ...Object.fromEntries(["mailboxes", "types"].map((key) => [key, words(form.get(key) ?? "")])),
    include: form.getAll("include"),
    events: form.getAll("events"),
    once_per_mail: form.has("once_per_mail"),
    options: lines.length && Object.fromEntries(lines.map((line) => line.match(/^\s*(.*?)\s*(?:=\s*"?(.*?)"?\s*)?$/).slice(1, 3))),
  };
  return Object.fromEntries(Object.entries(table).filter(([, value]) => value && value.length !== 0));
}
