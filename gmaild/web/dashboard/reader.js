// A message in its thread, with its attachments.

import { bytes, get, route } from "./api.js";
import { action, el, empty, update } from "./dom.js";
import { date, labelName, sender, size, subject } from "./format.js";
import { mailFrame } from "./mail-frame.js";

const pathOf = (message, ...parts) => route("mailboxes", message.mailbox, "messages", message.id, ...parts);
const people = (addresses) => addresses.map(({ name, address }) => (name ? `${name} <${address}>` : address)).join(", ");

export async function showMail(root, { segments }) {
  try {
    const [mailbox, id] = segments.map(decodeURIComponent);
    const opened = await get(pathOf({ mailbox, id }));
    const { messages } = await get(route("mailboxes", mailbox, "threads", opened.thread_id));
    const labels = opened.labels.map((label) => el("bdi", { class: "tag" }, labelName(opened, label)));
    root.replaceChildren(
      el("header", { class: "thread" }, el("h1", {}, el("bdi", {}, subject(opened))), el("p", { class: "muted" }, mailbox, labels)),
      ...messages.map((message) => messageCard(message, message.id === id)),
    );
  } catch (error) {
    root.replaceChildren(el("p", { class: "card empty error", role: "alert" }, `This message cannot be shown: ${error.message}`));
  }
}

function messageCard(message, open) {
  const body = el("div", { class: "mail" }, empty("Loading…"));
  let isLoaded = false;
  async function ontoggle() {
    if (isLoaded) return;
    try {
      update(body, contents(await get(pathOf(message))));
      isLoaded = true;
    } catch (error) {
      update(body, el("p", { class: "empty error" }, error.message));
    }
  }
  const summary = el(
    "summary",
    {},
    el("strong", {}, el("bdi", {}, sender(message))),
    el("bdi", { class: "snippet muted clipped" }, message.snippet),
    el("time", { class: "muted", datetime: message.received_at }, date(message.received_at)),
  );
  return el("details", { class: "card", open, ontoggle }, summary, body);
}

function contents(message) {
  const fields = { From: message.from ? [message.from] : [], To: message.to, Cc: message.cc };
  const envelope = Object.entries(fields).map(([name, list]) => list.length > 0 && [el("dt", {}, name), el("dd", {}, el("bdi", {}, people(list)))]);
  const files = message.attachments.map(({ index, filename, size: length }) =>
    download(`${filename || "attachment"} (${size(length)})`, filename || "attachment", pathOf(message, "attachments", index)),
  );
  return [
    el("dl", { class: "envelope" }, envelope),
    message.damage && el("p", { class: "note" }, `Part of this message could not be read (${message.damage}). The original is whole.`),
    text(message),
    el("footer", {}, files, download("Original (.eml)", `${message.id}.eml`, pathOf(message, "raw"))),
  ];
}

function text(message) {
  if (message.content === "unavailable") return empty("Gmail has not handed this message over yet. gmaild keeps asking.");
  if (message.content === "headers") return empty("Only headers are stored for this mailbox. The original comes from Gmail.");
  if (!message.html) return message.text ? el("pre", { dir: "auto" }, message.text) : empty("This message has no text.");
  const loadImage = ({ index }) => bytes(pathOf(message, "attachments", index));
  return [mailFrame(message, loadImage), el("small", { class: "muted" }, "Scripts and remote images are blocked.")];
}

function download(label, filename, path) {
  return action(label, "download", async () => {
    const url = URL.createObjectURL(new Blob([await bytes(path)], { type: "application/octet-stream" }));
    el("a", { href: url, download: filename }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
    return "Downloaded.";
  });
}
