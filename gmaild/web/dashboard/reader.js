// A message in its conversation: who sent it, every part of it, and its attachments.

import { action } from "./actions.js";
import { bytes, patiently, route } from "./api.js";
import { badge, el, empty, failure, focusOn, muted, tag } from "./dom.js";
import { date, forgeryBadge, labelName, mayBeForged, person, sender, size, subject, whereabouts, withLinks } from "./format.js";
import { invitation } from "./invitation.js";
import { mailFrame } from "./mail-frame.js";
import { deliveries, fileTexts, pathOf } from "./message-records.js";

const MOST_IN_CONVERSATION = 500;
const PHOTO_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const [MAX_PHOTOS, MAX_PHOTO_BYTES] = [10, 10 << 20];
const people = (addresses) => addresses.map((one, index) => [index > 0 && ", ", person(one)]);
const topicOf = (message) => message.subject.replace(/^(\w{2,3}: ?)+/, "");
const note = (tone, ...text) => el("p", { class: `note ${tone}` }, text);

export async function showMail(root, { segments: [mailbox, id], signal, canAct, query, refreshing }) {
  const refreshers = [];
  refreshing(async () => void (await Promise.all(refreshers.map((refresh) => refresh()))));
  try {
    const opened = await patiently(signal, pathOf({ mailbox, id }));
    const { mail, isCut } = await conversationOf(opened, signal);
    const isOpened = (message) => message.id === id && message.mailbox === opened.mailbox;
    const records = (message) => [
      fileTexts(message, isOpened(message) && query.get("file"), query.get("q") ?? ""),
      canAct && deliveries(message, mail.length === 1, refreshers),
    ];
    const cards = mail.map((message) => messageCard(message, isOpened(message) && opened, signal, records, topicOf(message) !== topicOf(opened)));
    const labels = opened.labels.map((label) => tag(labelName(opened, label)));
    root.replaceChildren(
      el("header", { class: "thread" }, el("h1", {}, el("bdi", {}, subject(opened))), el("p", { class: "muted" }, mailbox, labels)),
      ...(isCut ? [note("idle", "Only the newest mail of this conversation is shown.")] : []),
      ...cards,
    );
  } catch (error) {
    root.replaceChildren(el("div", { class: "card" }, failure(`This message cannot be shown: ${error.message}`)));
  }
}

/** Oldest first. Of a mail's copies in several mailboxes it has one, by choice that of the opened mail's mailbox. */
async function conversationOf(opened, signal) {
  if (opened.deleted_at || !opened.conversation_id) return { mail: [opened], isCut: false };
  const found = await patiently(signal, route("search"), { q: `conversation:${opened.conversation_id} in:anywhere`, limit: MOST_IN_CONVERSATION });
  const [own, others] = [true, false].map((isOwn) => found.messages.filter((one) => (one.mailbox === opened.mailbox) === isOwn));
  const shown = own.some((one) => one.id === opened.id) ? own : [...own, opened];
  const seen = new Set(shown.map((one) => one.fingerprint));
  shown.push(...others.filter((one) => !seen.has(one.fingerprint) && seen.add(one.fingerprint)));
  return { mail: shown.reverse().sort((a, b) => Date.parse(a.received_at) - Date.parse(b.received_at)), isCut: Boolean(found.next_page) };
}

function messageCard(message, detail, signal, records, hasOwnSubject) {
  const body = el("div", { class: "mail" }, empty("Loading…"));
  let isLoaded = false;
  async function ontoggle({ target: card }) {
    if (isLoaded) return;
    isLoaded = true;
    try {
      const whole = detail || (await patiently(signal, pathOf(message)));
      const isReadable = whole.content === "full" && whole.text !== null;
      const { sections } = isReadable ? await patiently(signal, pathOf(message, "sections")) : {};
      body.replaceWith(contents(whole, sections, records(whole)));
    } catch (error) {
      isLoaded = false;
      body.replaceChildren(failure(error.message));
    }
    if (!detail) return;
    focusOn(summary);
    if (card.previousElementSibling.matches("details")) card.scrollIntoView();
  }
  const summary = el(
    "summary",
    {},
    el("strong", {}, el("bdi", {}, sender(message))),
    forgeryBadge(message),
    whereabouts(message) && badge(whereabouts(message), "warn"),
    hasOwnSubject && el("bdi", { class: "clipped" }, subject(message)),
    message.attachments.some((file) => !file.inline) && tag("files"),
    el("bdi", { class: "snippet muted clipped" }, message.snippet),
    el("time", { class: "muted", datetime: message.received_at }, date(message.received_at)),
  );
  return el("details", { class: "card", open: Boolean(detail), ontoggle }, summary, body);
}

function contents(message, sections, records) {
  const one = (address) => (address ? [address] : []);
  const fields = {
    From: one(message.from),
    "Written by": one(message.original_from),
    "Reply-To": message.reply_to,
    To: message.to,
    Cc: message.cc,
    Bcc: message.bcc,
  };
  const envelope = Object.entries(fields).map(
    ([name, list]) => list.length > 0 && [el("dt", {}, name), el("dd", {}, people(list), name === "From" && [" ", verdict(message)])],
  );
  const files = message.attachments.map(({ index, save_as: name, size: length }) =>
    download(`${name} (${size(length)})`, name, pathOf(message, "attachments", index)),
  );
  return el(
    "div",
    { class: "mail" },
    el("dl", { class: "envelope" }, envelope),
    message.damage && note("warn", `Part of this message could not be read (${message.damage}). The original is whole.`),
    message.bounce && bounce(message.bounce),
    message.invitation && invitation(message.invitation),
    text(message, sections),
    photos(message),
    el("footer", {}, files, download("Original (.eml)", `${message.id}.eml`, pathOf(message, "raw"))),
    records,
  );
}

function verdict(message) {
  const { authentication: proof, from } = message;
  if (!proof) return badge("sender not checked", "idle");
  const words = muted(` SPF ${proof.spf ?? "none"}, DKIM ${proof.dkim ?? "none"}, DMARC ${proof.dmarc ?? "none"}`);
  if (proof.verified) return badge(`verified: ${from.address.split("@").at(-1)}`, "good");
  return [mayBeForged(message) ? badge("not verified: may be forged", "bad") : badge("not verified", "idle"), words];
}

const bounce = ({ permanent, recipients }) =>
  note(
    permanent ? "bad" : "warn",
    el("strong", {}, permanent ? "Not delivered" : "Delayed, and still being tried"),
    recipients.map(({ address, status, diagnostic }) => [
      el("br"),
      el("bdi", {}, [address, status, diagnostic].filter(Boolean).join(" · ")),
    ]),
  );

function text(message, sections) {
  if (message.content === "unavailable") return empty("Gmail has not handed this message over yet. gmaild keeps asking.");
  if (message.content === "full" && !sections) return empty("gmaild could not read this message's text. Download the original.");
  if (message.content === "headers") return empty("Only headers are stored for this mailbox. The original comes from Gmail.");
  if (!sections.length) return empty("This message has no text.");
  const loadImage = (index) => bytes(pathOf(message, "attachments", index));
  const heading = ({ within }, index) => within && within.index !== sections[index - 1]?.within?.index && attachedHeading(within);
  const shown = (section, index) => [heading(section, index), section.html == null ? plain(section) : mailFrame(section, loadImage)];
  const rich = el("div", {}, sections.map(shown));
  if (sections.every((section) => section.html == null)) return rich;
  const attached = sections.map((section, index) => section.within && [heading(section, index), plain(section)]);
  const bare = el("div", { hidden: true }, plain(message), attached);
  function onclick({ target }) {
    [rich.hidden, bare.hidden] = [bare.hidden, rich.hidden];
    target.textContent = bare.hidden ? "Show plain text" : "Show HTML";
  }
  const tools = el(
    "div",
    { class: "tools" },
    muted("Scripts and remote images are blocked."),
    el("button", { type: "button", onclick }, "Show plain text"),
  );
  return [tools, rich, bare];
}

const attachedHeading = ({ author, subject: title, date: sent }) =>
  el(
    "p",
    { class: "attached" },
    el("strong", {}, "Attached message: ", el("bdi", {}, title)),
    el("br"),
    muted(author && ["Says it is from ", person(author)], sent && `, ${date(sent)}`),
  );

function plain({ text: whole, reply_text: reply }) {
  const block = (content) => el("pre", { dir: "auto" }, withLinks(content));
  const content = (whole ?? "").trim();
  if (!reply || !content.startsWith(reply) || content === reply) return block(content);
  return [block(reply), el("details", { class: "quoted" }, el("summary", {}, "Quoted text"), block(content.slice(reply.length).trim()))];
}

/** Pictures that the text does not place, as phones send them. */
function photos(message) {
  const isPhoto = ({ inline, detected_type: type, size: length }) => !inline && PHOTO_TYPES.includes(type) && length <= MAX_PHOTO_BYTES;
  function photo({ index, save_as: name, detected_type: type }) {
    const image = el("img", { alt: name, onload: () => URL.revokeObjectURL(image.src) });
    const show = (content) => (image.src = URL.createObjectURL(new Blob([content], { type })));
    bytes(pathOf(message, "attachments", index)).then(show, () => image.remove());
    return image;
  }
  const chosen = message.attachments.filter(isPhoto).slice(0, MAX_PHOTOS);
  return chosen.length > 0 && el("div", { class: "photos" }, chosen.map(photo));
}

function download(label, filename, path) {
  return action(label, "download", async () => {
    const url = URL.createObjectURL(new Blob([await bytes(path)], { type: "application/octet-stream" }));
    el("a", { href: url, download: filename }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
    return "Downloaded.";
  });
}
