// Requests to the console, which passes most of them on to the daemon.

/** @typedef {Record<string, string | number | undefined>} Query */

/** A request that was refused, or with the status 0 one that reached nobody. */
export class Failure extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether no other request would fare better. */
  get disconnected() {
    return [0, 401, 502, 503].includes(this.status);
  }
}

/** Moves the key from the address into storage, where reloads and other tabs find it. */
export function takeKey() {
  const key = /^#key=(\w+)$/.exec(location.hash);
  if (key) {
    localStorage.setItem("key", key[1]);
    history.replaceState(null, "", "#/overview");
  }
}

/** @param {Query} query */
export function encode(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/**
 * Makes a GET, or with a body a POST. Any answer but 200 is thrown as a Failure.
 * @param {string} path @param {Query} query @param {{body?: string, signal?: AbortSignal}} [options]
 */
export async function request(path, query, { body, signal } = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("key")}` };
  let response;
  try {
    response = await fetch(`api${path}?${encode(query)}`, { method: body === undefined ? "GET" : "POST", headers, body, signal });
  } catch {
    signal?.throwIfAborted();
    throw new Failure(0, "the console has stopped; start `txco console` or `txco dev` again, and open the URL that it prints");
  }
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({}));
    throw new Failure(response.status, refusal.error ?? `the answer was ${response.status} ${response.statusText}`);
  }
  return response;
}

/**
 * @template T
 * @param {string} path @param {Query} query @param {AbortSignal} [signal] @returns {Promise<T>}
 */
export async function get(path, query, signal) {
  const response = await request(path, query, { signal });
  return response.json();
}

/**
 * @template T
 * @param {string} path @param {Query} query @param {object} body @returns {Promise<T>}
 */
export async function post(path, query, body) {
  const response = await request(path, query, { body: JSON.stringify(body) });
  return parseExactly(await response.text());
}

/**
 * Yields the lines of an answer as they come. Leaving the loop ends the request.
 * @param {Response} response
 */
export async function* lines(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      const whole = (rest + part.value).split("\n");
      rest = whole.pop() ?? "";
      yield* whole;
    }
  } finally {
    reader.cancel().catch(() => {}); // it rejects if the answer has broken off, which read has reported
  }
}

/**
 * Parses JSON whose integers may have more digits than a JavaScript number keeps.
 * @template T
 * @param {string} text @returns {T}
 */
export function parseExactly(text) {
  const { rawJSON } = /** @type {JSON & {rawJSON?: (text: string) => object}} */ (JSON);
  /** @param {string} _ @param {unknown} value @param {{source: string}} [context] */
  const revive = (_, value, context) =>
    rawJSON && context && Number.isInteger(value) && !Number.isSafeInteger(value) ? rawJSON(context.source) : value;
  return JSON.parse(text, revive);
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Calls refresh again and again until the signal ends, but not while the page is hidden. After
 * each call, report is given its error, or null.
 * @param {AbortSignal} signal @param {() => Promise<void>} refresh @param {(error: Error | null) => void} report
 */
export async function poll(signal, refresh, report) {
  const period = 1500;
  while (!signal.aborted) {
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
      continue;
    }
    const error = await refresh().then(() => null, (error) => error);
    if (!signal.aborted) {
      report(error);
    }
    await sleep(period);
  }
}
