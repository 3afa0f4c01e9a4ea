// The form that adds or edits a destination, with a preview of what it would be sent.

import { action, askFor, changes, checkbox, field, select, SELECTOR_HINT, textArea, textField, warningNotes, words } from "./actions.js";
import { route, send } from "./api.js";
import { el, muted, remedy, update } from "./dom.js";
import { EVENT_TYPES } from "./events.js";
import { date, plural, sender, subject } from "./format.js";

const KINDS = { webhook: "Webhook, help desk or chat", publish: "Pub/Sub topic", archive: "Archive in a bucket", database: "PostgreSQL" };
const FORMATS = { json: "JSON", slack: "Slack", discord: "Discord", teams: "Teams", google_chat: "Google Chat" };
const TEXTS = ["text", "reply_text", "html", "headers", "links", "attachment_text"];
const INNER_TABLES = ["followup", "oauth"];
const MESSAGES_PREVIEWED = 5;
const KEPT_SECRET = "Kept secret. Leave it empty to keep what is saved";

export function addDestination() {
  const preview = previewer((form) => ({ ...given(form), name: undefined }));
  const submit = (form) => send("POST", route("destinations"), given(form));
  return askFor("Add a destination", "Add", [fields(), preview.element], submit, preview.button);
}

export function editDestination(destination) {
  const controls = el("form", {}, fields(destination));
  const untouched = given(new FormData(controls));
  function changed(form) {
    const now = given(form);
    const inner = INNER_TABLES.filter((name) => untouched[name] && now[name]).map((name) => [name, changes(untouched[name], now[name])]);
    const edited = Object.fromEntries(inner.filter(([, table]) => Object.keys(table).length));
    return { ...changes(untouched, now), ...edited };
  }
  const preview = previewer((form) => ({ ...changed(form), name: destination.name }));
  const submit = (form) => send("PATCH", route("destinations", destination.name), changed(form));
  return askFor(`Edit ${destination.name}`, "Save", [...controls.children, preview.element], submit, preview.button);
}

function previewer(tableOf) {
  const element = el("div", { class: "view preview", role: "status" });
  const row = (message) => el("li", {}, el("bdi", {}, subject(message)), muted(" · ", el("bdi", {}, sender(message)), ` · ${date(message.received_at)}`));
  async function show() {
    try {
      const { mailboxes, messages, warnings, request } = await send("POST", route("previews"), tableOf(new FormData(element.closest("form"))));
      const mail = messages.length ? "The newest mail that it would have been sent:" : "It would have been sent none of the stored mail.";
      update(
        element,
        warningNotes(warnings),
        el("p", {}, el("strong", {}, `It covers ${plural(mailboxes, "mailbox", "mailboxes")}. `), mail),
        el("ol", { class: "rows" }, messages.slice(0, MESSAGES_PREVIEWED).map(row)),
        [...(request?.before ?? []), request, request?.followup, ...(request?.after ?? [])].map((one) => one && el("pre", { class: "template" }, `${one.method} ${one.url}\n${JSON.stringify(one.body, null, 2)}`)),
      );
    } catch (error) {
      update(element, el("p", { class: "error" }, remedy(error.message)));
    }
    element.scrollIntoView({ block: "center" });
  }
  return { element, button: action("Preview", "", show) };
}

function fields({ kind, settings = {} } = {}) {
  const isNew = !kind;
  const ticks = (legend, name, choices) =>
    el("fieldset", {}, el("legend", {}, legend), choices.map((choice) => checkbox(choice, name, choice, settings[name]?.includes(choice))));
  const url = (placeholder) => textField("URL", "url", { required: isNew, placeholder, hint: !isNew && KEPT_SECRET });
  const content = () => ticks("Content to include", "include", [...TEXTS, "attachments", "raw"]);
  const events = () => [
    checkbox("Once for each mail, however many mailboxes get it", "once_per_mail", "yes", settings.once_per_mail),
    folded("Event types", false, ticks("None ticked means each mail once", "events", EVENT_TYPES)),
  ];
  const ofKind = {
    webhook: () => [url("https://"), field("Format", select({ name: "format" }, FORMATS, settings.format)), content(), events(), requestFields(settings)],
    publish: () => [textField("Topic", "topic", { required: true, value: settings.topic, placeholder: "projects/acme/topics/mail" }), content(), events()],
    archive: () => [
      url("s3://bucket/folder"),
      field("Save", select({ name: "save" }, { raw: "Whole messages", attachments: "Attachments" }, settings.save)),
      textField("Attachment types", "types", { value: settings.types?.join(", "), placeholder: "application/pdf" }),
      textArea("Options", "options", "", `One \`name = value\` a line, such as \`region\`. They replace all saved options. ${KEPT_SECRET}`),
      events(),
    ],
    database: () => [
      url("postgresql://gmaild:password@host/crm"),
      textField("Schema", "schema", { value: settings.schema, placeholder: "gmaild" }),
      ticks("Content to include", "include", TEXTS),
    ],
  };
  const particular = el("div", { class: "view" }, ofKind[kind ?? "webhook"]());
  const onchange = ({ target }) => particular.replaceChildren(...ofKind[target.value]().flat(Infinity));
  return [
    isNew && [textField("Name", "name", { required: true }), field("Kind", select({ name: "kind", onchange }, KINDS))],
    particular,
    textField("Mailboxes", "mailboxes", { value: settings.mailboxes?.join(", "), hint: `${SELECTOR_HINT}. Empty means all` }),
    textField("Query", "query", { value: settings.query, hint: "Optional. Only mail that matches, as in Search" }),
  ];
}

const folded = (title, open, ...body) => el("details", { open }, el("summary", {}, title), el("div", { class: "view" }, body));

function requestFields({ method, body, remember, followup = {}, oauth = {} }) {
  const json = (value) => value && JSON.stringify(value, null, 2);
  const methods = (name, chosen) => field("Method", select({ name }, { "": "POST", PUT: "PUT", PATCH: "PATCH" }, chosen));
  return [
    folded(
      "Template for the request",
      Boolean(body),
      methods("method", method),
      textArea("Body", "body", json(body), 'JSON whose strings are templates, such as `{"title": "{{ message.subject }}"}`'),
      textField("Remember", "remember", { value: remember, hint: "What to keep of the reply for this thread, such as `{{ response.id }}`" }),
    ),
    folded(
      "Template for a thread's later mail",
      Boolean(followup.body),
      methods("followup.method", followup.method),
      textField("Follow-up URL", "followup.url", { hint: `It may use \`{{ remembered }}\`. ${KEPT_SECRET}` }),
      textArea("Follow-up body", "followup.body", json(followup.body)),
    ),
    folded(
      "Authentication",
      false,
      textArea("Headers", "headers", "", `One \`Name: value\` a line. They replace all saved headers. ${KEPT_SECRET}`),
      textField("OAuth token URL", "oauth.token_url", { value: oauth.token_url }),
      textField("OAuth client ID", "oauth.client_id", { value: oauth.client_id }),
      textField("OAuth client secret", "oauth.client_secret", { hint: KEPT_SECRET }),
      textField("OAuth scope", "oauth.scope", { value: oauth.scope }),
    ),
  ];
}

const pairs = (pattern) => (text) => Object.fromEntries(text.split(/\s*\n\s*/).map((line) => line.match(pattern).slice(1, 3)));
const READERS = {
  mailboxes: words,
  types: words,
  once_per_mail: () => true,
  options: pairs(/^(.*?)\s*(?:=\s*"?(.*?)"?)?$/),
  headers: pairs(/^(.*?)\s*(?::\s*(.*))?$/),
  body(text) {
    try {
      return JSON.parse(text);
    } catch (error) {
      throw new Error(`A body must be JSON. ${error.message}`);
    }
  },
};

/** The table that the form describes. An empty field is left out. */
function given(form) {
  const table = {};
  for (const [path, written] of form) {
    if (!written.trim()) continue;
    const [name, inner] = path.split(".");
    const value = READERS[inner ?? name]?.(written.trim()) ?? written.trim();
    if (inner) (table[name] ??= {})[inner] = value;
    else if (["include", "events"].includes(name)) (table[name] ??= []).push(value);
    else table[name] = value;
  }
  return table;
}
