// Numbers, times and senders, as people read them.

import { badge, el } from "./dom.js";

const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
];

export const number = (value) => value.toLocaleString("en");
export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const clock = (time, seconds = false) =>
  new Date(time).toLocaleTimeString("en-GB", { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined });
export const date = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function span(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

export function relative(time) {
  if (!time) return "–";
  const seconds = (new Date(time) - Date.now()) / 1000;
  const text = Math.abs(seconds) < 2 ? "now" : seconds > 0 ? `in ${span(seconds)}` : `${span(-seconds)} ago`;
  return el("time", { datetime: time, title: date(time) }, text);
}

export const size = (bytes) =>
  bytes < 1024 ? `${bytes} B` : bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;

export const subject = (message) => message.subject || (message.content === "unavailable" ? "(not fetched yet)" : "(no subject)");
const ADDRESS_IN_NAME = /[^\s@<>()"',;]{1,64}@[^\s@<>()"',;]{1,255}\.[^\s@<>()"',;]{2,63}/g;
export const namesAnother = (from) =>
  Boolean(from?.address && from.name.normalize("NFKC").match(ADDRESS_IN_NAME)?.some((one) => one.toLowerCase() !== from.address.toLowerCase()));
export const sender = ({ from }) => (!namesAnother(from) && from?.name) || from?.address || "(no sender)";
export const labelName = (message, id) => message.label_names[id] ?? id.replace("CATEGORY_", "").toLowerCase();
export const messageLink = (message) => `#/mail/${encodeURIComponent(message.mailbox)}/${encodeURIComponent(message.id)}`;
export const mailboxLink = (address) => `#/mailbox/${encodeURIComponent(address)}`;
export const destinationLink = (name) => `#/destination/${encodeURIComponent(name)}`;
const day = (time) => new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
export const moment = (time) => el("time", { class: "muted", datetime: time, title: date(time) }, `${day(time)} ${clock(time, true)}`);
export const sourceOf = ({ source }) =>
  ({ config: "From the config file", directory: "From a directory in the config file" })[source] ?? "";
export const whereabouts = ({ labels, deleted_at: deleted }) =>
  deleted ? "deleted" : ["TRASH", "SPAM"].find((label) => labels.includes(label))?.toLowerCase();


export const mayBeForged = ({ authentication: proof }) =>
  Boolean(proof) && !proof.verified && (proof.dmarc === "fail" || (proof.dmarc !== "pass" && [proof.spf, proof.dkim].some((verdict) => verdict?.endsWith("fail"))));
export const forgeryBadge = (message) =>
  mayBeForged(message) ? badge("may be forged", "bad") : namesAnother(message.from) && !message.original_from && badge("name is another address", "bad");


export const person = ({ name, address }) => (name ? [el("bdi", {}, name), ` <${address}>`] : address);

const MAX_LINKS = 1000;
const URL_IN_TEXT = /(https?:\/\/(?:[^\s<>"()]|\([^\s<>"()]{0,200}\)){1,2000}(?<![.,;:!?'\]]))/i; // a ")" is part of it if it closes a "("

export function withLinks(content) {
  const parts = content.split(URL_IN_TEXT);
  const link = (url) => el("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url);
  return [parts.slice(0, 2 * MAX_LINKS).map((part, index) => (index % 2 ? link(part) : part)), parts.slice(2 * MAX_LINKS).join("")];
}


export const auditLink = (filters) => el("a", { href: `#/audit?${new URLSearchParams(filters)}` }, "Audit log");
