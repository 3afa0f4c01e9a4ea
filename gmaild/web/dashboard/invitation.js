// A meeting, as its invitation or an answer to it describes it.

import { el } from "./dom.js";
import { person, plural, withLinks } from "./format.js";

const DAY_MS = 86_400_000;
const KINDS = { CANCEL: "Cancelled", REPLY: "Answer to an invitation", COUNTER: "Another time is proposed" };
const ANSWERS = { accepted: "Accepted", declined: "Declined", tentative: "Perhaps" };
const PERIODS = { DAILY: "day", WEEKLY: "week", MONTHLY: "month", YEARLY: "year" };
const WEEKDAYS = { MO: "Monday", TU: "Tuesday", WE: "Wednesday", TH: "Thursday", FR: "Friday", SA: "Saturday", SU: "Sunday" };
const DAY = { weekday: "short", day: "numeric", month: "short", year: "numeric" };
const TIME = { ...DAY, hour: "2-digit", minute: "2-digit" };

export function invitation({ method, summary, start, end, location, organizer, recurrence, answer, description }) {
  const lines = [
    start && when(start, end ?? start),
    recurrence && repeats(recurrence),
    location,
    organizer && ["Organised by ", person(organizer)],
    description && withLinks(description),
  ];
  const kind = (method === "REPLY" && ANSWERS[answer]) || (KINDS[method] ?? "Invitation");
  return el(
    "p",
    { class: `note invitation ${method === "CANCEL" || answer === "declined" ? "warn" : "info"}` },
    el("strong", {}, `${kind}: `, el("bdi", {}, summary ?? "")),
    lines.filter(Boolean).map((line) => [el("br"), el("bdi", {}, line)]),
  );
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

function repeats(rule) {
  const { FREQ, INTERVAL = 1, BYDAY, COUNT, UNTIL, WKST, ...others } = Object.fromEntries(rule.split(";").map((part) => part.split("=")));
  const days = BYDAY?.split(",").map((day) => WEEKDAYS[day]) ?? [];
  if (!PERIODS[FREQ] || days.includes(undefined) || Object.keys(others).length) return `Repeats by the rule ${rule}`;
  return [
    `Repeats every ${+INTERVAL > 1 ? plural(+INTERVAL, PERIODS[FREQ]) : PERIODS[FREQ]}`,
    days.length ? ` on ${days.join(", ")}` : "",
    COUNT ? `, ${plural(+COUNT, "time")}` : "",
    UNTIL ? `, until ${UNTIL.replace(/^(\d{4})(\d\d)(\d\d).*/, "$1-$2-$3")}` : "",
  ].join("");
}
