// A meeting, as its invitation or an answer to it describes it.

import { el } from "./dom.js";
import { person, withLinks } from "./format.js";
import { repeats } from "./recurrence.js";

const DAY_MS = 86_400_000;
const MOST_OTHER_EVENTS = 20;
const KINDS = { PUBLISH: "Event", CANCEL: "Cancelled", REPLY: "Answer to an invitation", COUNTER: "Another time is proposed" };
const ANSWERS = { accepted: "Accepted", declined: "Declined", tentative: "Perhaps" };
const DAY = { weekday: "short", day: "numeric", month: "short", year: "numeric" };
const TIME = { ...DAY, hour: "2-digit", minute: "2-digit" };

export function invitation({ other_events: others, ...first }) {
  const seriesFirst = [first, ...others].sort((a, b) => Boolean(a.recurrence_id) - Boolean(b.recurrence_id));
  return [seriesFirst.map(meeting), others.length >= MOST_OTHER_EVENTS && el("p", { class: "note idle" }, "Its file may have more events.")];
}

function meeting({ method, summary, start, end, location, organizer, recurrence, answer, description, skipped, ...more }) {
  const { recurrence_id: occurrence, local_start: localStart } = more;
  const lines = [
    start && when(start, end ?? start),
    occurrence && occurrence !== start && `Instead of ${when(occurrence, occurrence)}`,
    recurrence && repeats(recurrence) + asTheOrganiserCounts(start, localStart),
    skipped.length > 0 && `Not on ${skipped.map((time) => when(time, time)).join("; ")}`,
    location,
    organizer && ["Organised by ", person(organizer)],
    description && withLinks(description),
  ];
  const kind = (method === "REPLY" && ANSWERS[answer]) || (KINDS[method] ?? "Invitation");
  return el(
    "p",
    { class: `note invitation ${method === "CANCEL" || answer === "declined" ? "warn" : "info"}` },
    el("strong", {}, `${kind}${occurrence ? ", for one occurrence only" : ""}: `, el("bdi", {}, summary ?? "")),
    lines.filter(Boolean).map((line) => [el("br"), el("bdi", {}, line)]),
  );
}

/** A rule names the organiser's days, which may not be the reader's. */
function asTheOrganiserCounts(start, localStart) {
  if (!start?.endsWith("Z") || !localStart || new Date(start).getDate() === Number(localStart.slice(8, 10))) return "";
  const there = new Intl.DateTimeFormat("en-GB", { ...TIME, timeZone: "UTC" }).format(Date.parse(`${localStart.slice(0, 19)}Z`));
  return `, in the organiser's time zone, where it begins on ${there}`;
}

function when(start, end) {
  const range = (options, from, to) => new Intl.DateTimeFormat("en-GB", options).formatRange(from, Math.max(from, to || 0));
  const asWritten = (time) => Date.parse(time.includes("T") && !time.endsWith("Z") ? `${time}Z` : time);
  const [from, to] = [asWritten(start), asWritten(end)];
  if (Number.isNaN(from)) return start;
  if (!start.includes("T")) return `${range({ ...DAY, timeZone: "UTC" }, from, to - DAY_MS)}, all day`; // it ends as `end` begins
  if (start.endsWith("Z")) return range({ ...TIME, timeZoneName: "short" }, from, to);
  return `${range({ ...TIME, timeZone: "UTC" }, from, to)} (the invitation gives no time zone)`;
}
