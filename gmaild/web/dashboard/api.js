// The public API is the page's only source. The token travels in a header.

import { isAimingAtRow } from "./dom.js";
import { parseExactly } from "./exact-json.js";
import { token } from "./token.js";

const PULSE_MS = 1500;
const PULSE_TIME_LIMIT_MS = 3000;
const RETRY_MS = 1000;
const STREAM_SILENT_MS = 40_000; // the daemon sends a heartbeat every 15 s

export const connection = Object.assign(new EventTarget(), { isUp: true }); // "change", "refused" and "erased"
const erasures = new BroadcastChannel("erasures");
erasures.onmessage = () => connection.dispatchEvent(new Event("erased"));

/** No tab may show mail again from before this. */
export function announceErasure() {
  erasures.postMessage(null);
  erasures.onmessage();
}

let untilDown = new AbortController();

export class Problem extends Error {
  constructor({ status, detail, position }) {
    super(detail);
    Object.assign(this, { status, position });
  }
}

export const route = (...segments) => `v1/${segments.map(encodeURIComponent).join("/")}`;

export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== ""));
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A daemon that hangs fails no request, so it is asked often, with a short time limit. */
export async function watchPulse() {
  for (; ; await sleep(PULSE_MS)) {
    if (document.hidden) continue;
    const reply = await fetch("healthz", { signal: AbortSignal.timeout(PULSE_TIME_LIMIT_MS) }).catch(() => null);
    if (!reply?.ok) {
      untilDown.abort();
      untilDown = new AbortController();
    }
    if (connection.isUp === Boolean(reply?.ok)) continue;
    connection.isUp = !connection.isUp;
    connection.dispatchEvent(new Event("change"));
  }
}

async function request(path, { method = "GET", query = {}, body, signal }) {
  const headers = { Authorization: `Bearer ${token.get()}`, ...(body && { "Content-Type": "application/json" }) };
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.any([untilDown.signal, signal].filter(Boolean)) };
  const response = await fetch(`${path}?${queryString(query)}`, options).catch(() => null);
  // Any other error page is a proxy's, in front of a daemon that is down.
  if (!response?.ok && response?.headers.get("Content-Type") !== "application/problem+json") {
    throw new Problem({ status: 0, detail: `gmaild did not answer.${method === "GET" ? "" : " Check whether that took effect."}` });
  }
  if (!response.ok) {
    const problem = new Problem(await response.json());
    if (response.status === 401) connection.dispatchEvent(new CustomEvent("refused", { detail: problem.message }));
    throw problem;
  }
  return response;
}

export const get = async (path, query) => (await request(path, { query })).json();
export const getExactly = async (path) => parseExactly(await (await request(path, {})).text());
export const post = async (path, query) => (await request(path, { query, method: "POST" })).json();
export const send = async (method, path, body) => (await request(path, { method, body })).json();
export const bytes = async (path) => (await request(path, {})).arrayBuffer();

/** A `get` that waits for the daemon to be back. */
export async function patiently(signal, path, query) {
  for (; ; await sleep(RETRY_MS)) {
    try {
      return await get(path, query);
    } catch (error) {
      if (error.status || signal.aborted) throw error;
    }
  }
}

/** Runs `refresh` until the view is left. It may return the pause that it wants. `onOutcome` is given any problem. */
export async function keepFresh(signal, refresh, onOutcome) {
  const ignoreOutage = (error) => void (error.status ? onOutcome(error) : error instanceof Problem || reportError(error));
  for (let first = true, pause = 3000; !signal.aborted; first = false) {
    if (first || !(document.hidden || isAimingAtRow())) pause = (await refresh().then((wanted) => (onOutcome(), wanted), ignoreOutage)) ?? pause;
    await sleep(pause);
  }
}

/** Follows the event log from `place.after`, which it moves. EventSource cannot send the token, so this uses fetch. */
export async function follow(signal, query, place, { onEvents, onState }) {
  while (!signal.aborted) {
    const stalled = new AbortController();
    let watchdog;
    try {
      const either = AbortSignal.any([signal, stalled.signal]);
      const response = await request(route("events", "stream"), { query: { ...query, ...place }, signal: either });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      onState("live");
      for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => stalled.abort(), STREAM_SILENT_MS);
        const frames = (rest + chunk.value).split("\n\n");
        rest = frames.pop();
        place.after = frames.at(-1)?.match(/^id: (\d+)/m)?.[1] ?? place.after;
        onEvents(frames.filter((frame) => frame.startsWith("id:")).map((frame) => JSON.parse(frame.split("\ndata: ")[1])));
      }
    } catch (error) {
      if (error.status === 410)
        place.after = null; // pruned while we were away, so begin again
      else if (error.status >= 400 && error.status < 500) return onState("stopped", error);
    }
    clearTimeout(watchdog);
    if (!signal.aborted) onState("reconnecting");
    await sleep(RETRY_MS);
  }
}
