// The public API is the page's only source. The token travels in a header, and lasts as long as the tab.

const RECONNECT_MS = 2000;
const STREAM_SILENT_MS = 40_000; // the daemon sends a heartbeat every 15 s
const REQUEST_MS = 30_000;

export const connection = new EventTarget(); // "up", "down" and "refused"
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  clear: () => sessionStorage.removeItem("token"),
};

export class Problem extends Error {
  constructor({ status, detail, position }) {
    super(detail);
    Object.assign(this, { status, position });
  }
}

export const route = (...segments) => `v1/${segments.map(encodeURIComponent).join("/")}`;

async function request(path, { method = "GET", query = {}, signal }) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  const headers = { Authorization: `Bearer ${token.get()}` };
  const response = await fetch(`${path}?${given}`, { method, headers, signal }).catch(() => null);
  if (signal?.aborted && signal.reason.name === "AbortError") throw signal.reason;
  // Any other error page is a proxy's, in front of a daemon that is down.
  const isOurs = response?.ok || response?.headers.get("Content-Type") === "application/problem+json";
  connection.dispatchEvent(new Event(isOurs ? "up" : "down"));
  if (!isOurs) throw new Problem({ status: 0, detail: "gmaild is not answering." });
  if (response.status === 401) connection.dispatchEvent(new Event("refused"));
  if (!response.ok) throw new Problem(await response.json());
  return response;
}

export const get = async (path, query) =>
  (await request(path, { query, signal: AbortSignal.timeout(REQUEST_MS) })).json();
export const post = async (path, query) => (await request(path, { query, method: "POST" })).json();
export const bytes = async (path) => (await request(path, {})).arrayBuffer();

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `refresh` until the view is left. It may return the pause that it wants. */
export async function keepFresh(signal, refresh, pause = 3000) {
  for (let first = true; !signal.aborted; first = false) {
    if (first || !document.hidden) pause = (await refresh().catch(ignoreProblem)) ?? pause;
    await sleep(pause);
  }
}

function ignoreProblem(error) {
  if (!(error instanceof Problem)) reportError(error); // a Problem shows in the banner, or signs out
}

/** Follows the event log, and resumes where it left off. EventSource cannot send the token, so this uses fetch. */
export async function follow(signal, query, { onEvents, onState }) {
  let after = null;
  while (!signal.aborted) {
    const stalled = new AbortController();
    let watchdog;
    try {
      const either = AbortSignal.any([signal, stalled.signal]);
      const response = await request(route("events", "stream"), { query: { ...query, after }, signal: either });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      onState("live");
      for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
        clearTimeout(watchdog);
        watchdog = setTimeout(() => stalled.abort(), STREAM_SILENT_MS);
        const frames = (rest + chunk.value).split("\n\n");
        rest = frames.pop();
        after = frames.at(-1)?.match(/^id: (\d+)/m)?.[1] ?? after;
        onEvents(frames.filter((frame) => frame.startsWith("id:")).map((frame) => JSON.parse(frame.split("\ndata: ")[1])));
      }
    } catch (error) {
      if (error.status === 410) after = null; // pruned while we were away, so begin again
    }
    clearTimeout(watchdog);
    onState("reconnecting");
    await sleep(RECONNECT_MS);
  }
}
