// The overview's pictures, drawn as SVG at the size of their cards so that text is never scaled.

import { card, el, muted, svg, update } from "./dom.js";
import { clock, number, plural } from "./format.js";

const HEIGHT = 132;
const MARGIN = { top: 8, right: 4, bottom: 22, left: 40 };
const HOUR_MS = 3_600_000;
const CARD_PADDING = 34;

export function charts(root, { minutes, quota }, mailboxes) {
  const width = parseFloat(getComputedStyle(root).gridTemplateColumns) - CARD_PADDING;
  const quarterHours = minutes.map(({ start }) => new Date(start).getMinutes() % 15 === 0 && clock(start));
  update(root, messages(width, minutes, quarterHours), delay(width, minutes, quarterHours), quotas(quota), renewals(width, mailboxes));
}

function messages(width, minutes, labels) {
  const total = minutes.reduce((sum, minute) => sum + minute.messages, 0);
  const bars = minutes.map(({ start, messages }) => ({ values: [messages], tip: `${clock(start)}: ${plural(messages, "message")}` }));
  return card("New mail", muted("messages a minute"), barChart(width, bars, labels, `${plural(total, "message")} in the last hour`));
}

function delay(width, minutes, labels) {
  const longest = Math.max(...minutes.map((minute) => minute.longest_delay_seconds));
  const [scale, name] = longest >= 2 ? [1, "s"] : [1000, "ms"];
  const text = (seconds) => `${number(+(seconds * scale).toPrecision(2))} ${name}`;
  const bars = minutes.map(({ start, median_delay_seconds: median, longest_delay_seconds: longest }) => ({
    values: [median * scale, longest * scale],
    tip: `${clock(start)}: ${median == null ? "no notified mail" : `median ${text(median)}, longest ${text(longest)}`}`,
  }));
  const legend = muted(el("i", { class: "key" }), "median", el("i", { class: "key pale" }), `longest, in ${name}`);
  const caption = longest ? `At most ${text(longest)} from notification to stored` : "No notified mail in the last hour";
  return card("Delay", legend, barChart(width, bars, labels, caption));
}

function quotas(quota) {
  const names = {
    busiest_mailbox_minute: "Busiest mailbox, last minute",
    project_minute: "Project, last minute",
    project_day: "Project, last 24 hours",
  };
  const meters = Object.entries(names).map(([key, name]) => {
    const { used, limit } = quota[key];
    const bar = el("progress", { max: limit, value: used, class: used > 0.9 * limit && "warn" });
    return el("label", { class: "meter" }, el("span", {}, name), muted(`${number(used)} of ${number(limit)}`), bar);
  });
  return card("Gmail quota", muted("units used"), el("div", { class: "chart meters" }, meters));
}

function renewals(width, mailboxes) {
  const first = new Date().setMinutes(0, 0, 0);
  const hours = Array.from({ length: 25 }, (_, index) => ({ start: first + index * HOUR_MS, count: 0 }));
  for (const { watch_renews_at: due } of mailboxes) {
    const hour = due && hours[Math.max(0, Math.floor((new Date(due) - first) / HOUR_MS))];
    if (hour) hour.count += 1;
  }
  const total = hours.reduce((sum, { count }) => sum + count, 0);
  const bars = hours.map(({ start, count }) => ({ values: [count], tip: `${clock(start)}: ${plural(count, "renewal")}` }));
  const labels = hours.map(({ start }) => new Date(start).getHours() % 6 === 0 && clock(start));
  const caption = `${plural(total, "watch renews", "watches renew")} in the next 24 hours`;
  return card("Renewals", muted("watches an hour"), barChart(width, bars, labels, caption));
}

/** A bar's second value is drawn pale, behind its first. */
function barChart(width, bars, labels, caption) {
  const top = roundUp(Math.max(...bars.flatMap((bar) => bar.values)));
  const step = (width - MARGIN.left - MARGIN.right) / bars.length;
  const x = (index) => MARGIN.left + index * step;
  const y = (value) => MARGIN.top + (HEIGHT - MARGIN.top - MARGIN.bottom) * (1 - value / top);
  const compact = new Intl.NumberFormat("en", { notation: "compact" });
  const grid = [0, top / 2, top].map((value) => [
    svg("line", { x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)),
  ]);
  const times = labels.map(
    (label, index) => label && svg("text", { x: Math.min(x(index + 0.5), width - 18), y: HEIGHT - 4, "text-anchor": "middle" }, label),
  );
  const rectangle = (index) => (value, layer) =>
    svg("rect", { x: x(index + 0.12), y: y(value), width: 0.76 * step, height: y(0) - y(value), rx: 1, class: layer > 0 && "pale" });
  const marks = bars.map(({ values, tip }, index) => svg("g", {}, svg("title", {}, tip), values.map(rectangle(index)).reverse()));
  const picture = svg("svg", { width, height: HEIGHT, role: "img", "aria-label": caption }, grid, times, marks);
  return el("figure", { class: "chart" }, picture, el("figcaption", { class: "muted" }, caption));
}

/** A round number whose half is whole too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [2, 4, 6, 8, 10].find((digit) => digit * power >= value);
}
