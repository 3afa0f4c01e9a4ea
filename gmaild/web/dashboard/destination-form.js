// The form that adds or edits a destination, with a preview of what it would be sent.

import { action, askFor, changes, checkbox, field, select, SELECTOR_HINT, textArea, textField, warningNotes } from "./actions.js";
import { get, route, send } from "./api.js";
import { newSecret, settingsIn } from "./destination-settings.js";
import { el, muted, remedy, update } from "./dom.js";
import { EVENT_TYPES } from "./events.js";
import { date, plural, sender, subject } from "./format.js";

const KINDS = { webhook: "Webhook, help desk or chat", publish: "Pub/Sub topic", archive: "Archive in a bucket", database: "PostgreSQL" };
const FORMATS = { "": "JSON", slack: "Slack", discord: "Discord", teams: "Teams", google_chat: "Google Chat" };
const COPIES = { "": "As usual for this destination", yes: "Send only one", no: "Send each" };
const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const TEXTS = ["text", "reply_text", "html", "headers", "links", "attachment_text"];
const INNER_TABLES = ["followup", "oauth"];
const SECRET_PATTERN = "whsec_[A-Za-z0-9+\\/]{32,88}={0,2}";
const MESSAGES_PREVIEWED = 5;
const KEPT_SECRET = "Kept secret. Leave it empty to keep what is saved";

export async function addDestination() {
  const { services } = await get(route("services"));
  const preview = previewer((form) => ({ ...settingsIn(form), name: undefined }));
  const submit = (form) => send("POST", route("destinations"), settingsIn(form));
  return askFor("Add a destination", "Add", [fields(services), preview.element], submit, preview.button);
}

export async function editDestination(destination) {
  const { services } = await get(route("services"));
  const controls = el("form", {}, fields(services, destination));
  const untouched = settingsIn(new FormData(controls));
  function changed(form) {
    const now = settingsIn(form);
    const inner = INNER_TABLES.filter((name) => untouched[name] && now[name]).map((name) => [name, changes(untouched[name], now[name])]);
    const edited = Object.fromEntries(inner.filter(([, table]) => Object.keys(table).length));
    return { ...changes(untouched, now), ...edited };
  }
  const preview = previewer((form) => ({ ...changed(form), name: destination.name }));
  async function submit(form) {
    const { format = "json", body, service, secret: typed } = settingsIn(form);
    const needsSecret = destination.kind === "webhook" && format === "json" && !(body || service || typed);
    const made = needsSecret && !destination.saved_secrets.includes("secret") ? { secret: newSecret() } : {};
    return { ...(await send("PATCH", route("destinations", destination.name), { ...changed(form), ...made })), ...made };
  }
  return askFor(`Edit ${destination.name}`, "Save", [...controls.children, preview.element], submit, preview.button);
}

const shownRequest = (heading) => ({ method, url, when, body }) =>
  el("pre", { class: "template" }, `${heading}${method} ${url}`, when && `, only if ${when}`, body != null && `\n${JSON.stringify(body, null, 2)}`);

function previewer(tableOf) {
  const element = el("div", { class: "view preview", role: "status" });
  const row = (message) => el("li", {}, el("bdi", {}, subject(message)), muted(" · ", el("bdi", {}, sender(message)), ` · ${date(message.received_at)}`));
  async function show() {
    element.closest("form").oninput = () => update(element, muted("The form has changed since the preview."));
    try {
      const { mailboxes, messages, warnings, request } = await send("POST", route("previews"), tableOf(new FormData(element.closest("form"))));
      const mail = messages.length ? "The newest mail that it would have been sent:" : "It would have been sent none of the stored mail.";
      update(
        element,
        warningNotes(warnings),
        el("p", {}, el("strong", {}, `It covers ${plural(mailboxes, "mailbox", "mailboxes")}. `), mail),
        el("ol", { class: "rows" }, messages.slice(0, MESSAGES_PREVIEWED).map(row)),
        request && [request.before?.map(shownRequest("Before: ")), shownRequest("")(request)],
        request?.followup && shownRequest("Or, for a later mail of the conversation: ")(request.followup),
        request?.after?.map(shownRequest("After: ")),
      );
    } catch (error) {
      update(element, el("p", { class: "error" }, remedy(error.message)));
    }
    element.scrollIntoView({ block: "center" });
  }
  return { element, button: action("Preview", "", show) };
}

function fields(services, { kind, settings = {}, saved_secrets: saved = [] } = {}) {
  const isNew = !kind;
  const removal = (name, what) => saved.includes(name) && checkbox(`Remove the saved ${what}`, "remove", name, false);
  const ticks = (legend, name, choices) =>
    el("fieldset", {}, el("legend", {}, legend), choices.map((choice) => checkbox(choice, name, choice, settings[name]?.includes(choice))));
  const url = (placeholder) => textField("URL", "url", { required: isNew, placeholder, hint: !isNew && KEPT_SECRET });
  const content = () => ticks("Content to include", "include", [...TEXTS, "attachments", "raw"]);
  const events = () => [
    field("Copies of one mail in several mailboxes", select({ name: "once_per_mail" }, COPIES, { true: "yes", false: "no" }[settings.once_per_mail])),
    reminderFields(settings),
    folded("Event types", false, ticks("None ticked means each mail once", "events", EVENT_TYPES)),
  ];
  const ofKind = {
    webhook: () => {
      const address = url("https://");
      const ownProgram = [field("Format", select({ name: "format" }, FORMATS, settings.format)), content()];
      return [serviceFields(services, settings, address, ownProgram, removal), events(), requestFields(settings)];
    },
    publish: () => [textField("Topic", "topic", { required: true, value: settings.topic, placeholder: "projects/acme/topics/mail" }), content(), events()],
    archive: () => [
      url("s3://bucket/folder"),
      field("Save", select({ name: "save" }, { raw: "Whole messages", attachments: "Attachments" }, settings.save)),
      textField("Attachment types", "types", { value: settings.types?.join(", "), placeholder: "application/pdf" }),
      textArea("Options", "options", "", `One \`name = value\` a line, such as \`region\`. They replace all saved options. ${KEPT_SECRET}`),
      removal("options", "options"),
      events(),
    ],
    database: () => [
      url("postgresql://gmaild:password@host/crm"),
      textField("Schema", "schema", { value: settings.schema, placeholder: "gmaild" }),
      ticks("Content to include", "include", TEXTS),
    ],
  };
  const shown = { [kind ?? "webhook"]: el("div", { class: "view" }, ofKind[kind ?? "webhook"]()) }; // kept, with what was typed
  const particular = el("div", {}, Object.values(shown));
  const onchange = ({ target: { value } }) => particular.replaceChildren((shown[value] ??= el("div", { class: "view" }, ofKind[value]())));
  const others = withoutFields(settings, particular);
  return [
    isNew && [textField("Name", "name", { required: true }), field("Kind", select({ name: "kind", onchange }, KINDS))],
    particular,
    textField("Mailboxes", "mailboxes", { value: settings.mailboxes?.join(", "), hint: `${SELECTOR_HINT}. Empty means all` }),
    textField("Query", "query", { value: settings.query, hint: "Optional. Only mail that matches, as in Search" }),
    folded(
      "Other settings",
      false,
      textArea("As JSON", "others", others, 'Any that the config file has, such as `{"timeout": "30s"}`. If you change a list of requests, give their URLs again'),
    ),
  ];
}

/** The settings that have no field of their own, as JSON. */
function withoutFields({ name, mailboxes, query, followup = {}, ...settings }, particular) {
  const paths = Array.from(particular.querySelectorAll("[name]"), (control) => control.name);
  const rest = (table, hasField) => Object.entries(table).filter(([key]) => !paths.some((path) => hasField(path, key)));
  const inner = rest(followup, (path, key) => path === `followup.${key}`);
  const others = [...rest(settings, (path, key) => path.split(".")[0] === key), ...(inner.length ? [["followup", Object.fromEntries(inner)]] : [])];
  return others.length ? JSON.stringify(Object.fromEntries(others), null, 2) : "";
}

const folded = (title, open, ...body) => el("details", { open }, el("summary", {}, title), el("div", { class: "view" }, body));

/** A service brings its own requests, so choosing one asks only for what it needs. */
function serviceFields(services, settings, address, ownProgram, removal) {
  const project = textField("Project", "project", { value: settings.project, required: true });
  const headers = textArea("Headers", "headers", "", " ");
  const replacing = removal("headers", "headers") ? ` They replace the saved ones. ${KEPT_SECRET}` : "";
  const withoutService = el("div", { class: "view" }, ownProgram);
  function choose(name) {
    const service = services.find((one) => one.name === name);
    const [url, key] = [address, project].map((label) => label.querySelector("[name]"));
    url.placeholder = service?.url ?? "https://";
    key.placeholder = service?.project ?? "";
    update(headers.querySelector("small"), remedy(`${service ? `It needs \`${service.header}\`.` : "One `Name: value` a line."}${replacing}`));
    project.hidden = key.disabled = !service?.project;
    withoutService.hidden = Boolean(service);
  }
  choose(settings.service);
  const choices = Object.fromEntries([["", "Your own program, or a chat"], ...services.map(({ name, title }) => [name, title])]);
  const list = select({ name: "service", onchange: ({ target }) => choose(target.value) }, choices, settings.service);
  return [field("Service", list), address, project, headers, removal("headers", "headers"), withoutService];
}

function reminderFields({ unanswered_for: wait, business_hours: hours = {} }) {
  const part = (label, key, placeholder, hint) => textField(label, `business_hours.${key}`, { value: [hours[key] ?? []].flat().join(", "), placeholder, hint });
  return folded(
    "Reminder",
    Boolean(wait),
    textField("Only if unanswered for", "unanswered_for", { value: wait, placeholder: "4h", hint: "The mailboxes must store sent mail" }),
    el("fieldset", {}, el("legend", {}, "Days that count. None ticked means all the time"), DAYS.map((day) => checkbox(day, "business_hours.days", day, hours.days?.includes(day)))),
    part("From", "from", "09:00"),
    part("To", "to", "17:00"),
    part("Time zone", "zone", Intl.DateTimeFormat().resolvedOptions().timeZone),
    part("Holidays", "holidays", "2027-01-01, 2027-12-25", "Optional"),
  );
}

function requestFields({ method, body, remember, followup = {}, oauth = {} }) {
  const json = (value) => value && JSON.stringify(value, null, 2);
  const methods = (name, chosen) => field("Method", select({ name }, { "": "POST", PUT: "PUT", PATCH: "PATCH" }, chosen));
  return [
    folded(
      "Template for the request",
      Boolean(body),
      methods("method", method),
      textArea("Body", "body", json(body), 'JSON whose strings are templates, such as `{"title": "{{ message.subject }}"}`'),
      textField("Remember", "remember", { value: remember, hint: "What to keep of the reply for this conversation, such as `{{ response.id }}`" }),
    ),
    folded(
      "Template for a conversation's later mail",
      Boolean(followup.body),
      methods("followup.method", followup.method),
      textField("Follow-up URL", "followup.url", { hint: `It may use \`{{ remembered }}\`. ${KEPT_SECRET}` }),
      textArea("Follow-up body", "followup.body", json(followup.body)),
      textField("Start over on", "followup.start_over_on", { value: followup.start_over_on?.join(", "), placeholder: "404, 410", hint: "Statuses after which a new ticket is opened" }),
    ),
    folded(
      "Signature and OAuth",
      false,
      textField("Signing secret", "secret", { pattern: SECRET_PATTERN, title: "whsec_ and at least 24 bytes in base64", hint: "Leave it empty to keep what is saved, or to have one made if it is needed" }),
      textField("OAuth token URL", "oauth.token_url", { value: oauth.token_url }),
      textField("OAuth client ID", "oauth.client_id", { value: oauth.client_id }),
      textField("OAuth client secret", "oauth.client_secret", { hint: KEPT_SECRET }),
      textField("OAuth scope", "oauth.scope", { value: oauth.scope }),
    ),
  ];
}
