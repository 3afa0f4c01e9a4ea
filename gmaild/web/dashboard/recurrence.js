// @ts-check
// A calendar's rule for a series, in words.

import { plural } from "./format.js";

/** @typedef {Record<string, string | undefined>} Words */

/** @type {Words} */
const PERIODS = { HOURLY: "hour", DAILY: "day", WEEKLY: "week", MONTHLY: "month", YEARLY: "year" };
/** @type {Words} */
const WEEKDAYS = { MO: "Monday", TU: "Tuesday", WE: "Wednesday", TH: "Thursday", FR: "Friday", SA: "Saturday", SU: "Sunday" };
/** @type {Words} */
const PLACES = { 1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", "-1": "last", "-2": "second last" };
const MONTHS = "January February March April May June July August September October November December".split(" ");

/** @type {Record<string, (item: string) => string | undefined>} */
const PARTS = {
  BYSETPOS: (place) => PLACES[Number(place)],
  BYDAY(day) {
    const [place, name] = [day.slice(0, -2), WEEKDAYS[day.slice(-2)]];
    return place ? PLACES[Number(place)] && name && `the ${PLACES[Number(place)]} ${name}` : name;
  },
  BYMONTHDAY: (day) => (Number(day) > 0 ? `day ${day}` : PLACES[day] && `the ${PLACES[day]} day`),
  BYMONTH: (month) => MONTHS[Number(month) - 1],
};

/** @param {string} rule */
export function repeats(rule) {
  /** @type {Words} */
  const { FREQ = "", INTERVAL = "1", COUNT, UNTIL, ...parts } = Object.fromEntries(rule.toUpperCase().split(";").filter(Boolean).map((part) => part.split("=")));
  delete parts.WKST;
  const lists = Object.entries(parts).map(([name, items = ""]) => ({ name, said: items.split(",").map((item) => PARTS[name]?.(item)) }));
  const period = PERIODS[FREQ];
  if (!period || lists.some(({ said }) => said.includes(undefined))) return "Repeats in a pattern that only a calendar can show";
  const { BYSETPOS, BYDAY, BYMONTHDAY, BYMONTH } = Object.fromEntries(lists.map(({ name, said }) => [name, said.join(", ")]));
  const days = [BYDAY, BYMONTHDAY].filter(Boolean).join(" if it is ");
  return [
    `Repeats every ${Number(INTERVAL) > 1 ? plural(Number(INTERVAL), period) : period}`,
    days && ` on ${BYSETPOS ? `the ${BYSETPOS} ${days.includes(",") ? "of " : ""}` : ""}${days}`,
    BYMONTH && ` in ${BYMONTH}`,
    COUNT && `, ${plural(Number(COUNT), "time")}`,
    UNTIL && `, until ${UNTIL.replace(/^(\d{4})(\d\d)(\d\d).*/, "$1-$2-$3")}`,
  ].filter(Boolean).join("");
}
