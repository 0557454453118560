// The traces that the Traffic screen has received, within bounds.

import { Failure, lines, request, sleep } from "./api.js";
import { plain, preview, timeOfDay } from "./format.js";
import { eventOf, troubleOf } from "./run.js";
import { forgetSources } from "./source.js";
/** @import { Trace } from "./types.js" */

const maxEntries = 2000;
const maxCharacters = 16 << 20;

/** Keeps a trace as its line of JSON, which is smaller than the parsed one, beside what its row shows. @param {number} id @param {string} line */
function entryOf(id, line) {
  /** @type {Trace} */
  const trace = JSON.parse(line);
  const event = eventOf(trace);
  const received = trace.line_hidden ? "(redacted)" : preview(trace.data);
  return {
    id,
    line,
    event,
    missed: trace.missed ?? 0,
    afterBreak: false,
    peer: { id: trace.conn, tenant: trace.tenant, name: trace.name, client: trace.client },
    time: timeOfDay(trace.time),
    trouble: troubleOf(trace),
    received,
    about: event === "sent" ? "from a topic" : plain([event, trace.subject ?? trace.note].filter(Boolean).join(": ")),
    sent: trace.sent_hidden ? "(redacted)" : preview(trace.sent),
  };
}

/** @typedef {ReturnType<typeof entryOf>} Entry */

export class Capture {
  /** Oldest first. @type {Entry[]} */
  entries = [];
  /** How many runs came too fast to be traced, or while the capture was paused. */
  skipped = 0;
  /** How many entries have made room for newer ones. */
  dropped = 0;
  paused = false;
  live = false;
  /** Why it is not live, if the daemon has said so. */
  refusal = "";
  #characters = 0;
  #nextID = 1;
  #gap = 0;
  /** Whether the traces have stopped since the last entry, so that an unknown number of runs is missing. */
  #broken = false;

  /** Receives traces until the signal ends, and connects again whenever they stop. @param {import("./api.js").Query} filter @param {AbortSignal} signal @param {() => void} changed */
  async run(filter, signal, changed) {
    while (!signal.aborted) {
      try {
        const response = await request("/v1/traces", { ...filter, record: "true" }, { signal });
        forgetSources();
        this.live = true;
        this.refusal = "";
        changed();
        for await (const line of lines(response)) {
          this.#add(line);
          changed();
        }
      } catch (error) {
        this.refusal = error instanceof Failure && !error.disconnected ? error.message : "";
      }
      const wasLive = this.live;
      this.#broken ||= wasLive;
      this.live = false;
      changed();
      await sleep(wasLive ? 100 : 1000); // after an upgrade, the new daemon is there at once
    }
  }

  clear() {
    this.entries = [];
    this.#characters = this.skipped = this.dropped = 0;
  }

  /** @param {string} line */
  #add(line) {
    let entry = entryOf(this.#nextID++, line);
    this.skipped += entry.missed + Number(this.paused);
    if (this.paused) {
      this.#gap += entry.missed + 1;
      return;
    }
    if (this.#gap > 0) { // a transcript has to know of it. Of two keys with one name, the later counts.
      entry = entryOf(entry.id, `${line.slice(0, -1)},"missed":${this.#gap + entry.missed}}`);
      this.#gap = 0;
    }
    entry.afterBreak = this.#broken;
    this.#broken = false;
    this.entries.push(entry);
    this.#characters += entry.line.length;
    while (this.entries.length > maxEntries || (this.#characters > maxCharacters && this.entries.length > 1)) {
      this.#characters -= this.entries.shift()?.line.length ?? 0;
      this.dropped++;
    }
  }
}
