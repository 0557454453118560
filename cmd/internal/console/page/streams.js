// The Streams screen: the latest records, and how far each sink has come.

import { get, lines, parseExactly, poll, post, request } from "./api.js";
import { State, address, button, element, fill, panel, setText } from "./dom.js";
import { age, count, counted, json, owned, plain, size, timeOfDay } from "./format.js";
import { keyedList, table } from "./list.js";
/** @import { Sink, Stream, StreamRecord, Visit } from "./types.js" */
/** @import { Column, Row } from "./list.js" */

const shownRecords = 50;
const shownCharacters = 4000;

/** @type {Column<Stream>[]} */
const columns = [
  { title: "Stream", text: (s) => owned(s.tenant, s.name), href: (s) => address("streams", { tenant: s.tenant, stream: s.name }) },
  { title: "Records", kind: "number", text: (s) => count(s.records) },
  { title: "Size", kind: "number", text: (s) => size(s.bytes) },
  { title: "Newest", kind: "number", text: (s) => (s.newest ? age(s.newest) : "–") },
];

/** @param {StreamRecord} record */
function recordNode({ position, time, value, answer }) {
  const text = json(value);
  return element("div", { class: "record" },
    element("span", { class: "muted" }, `${position}`),
    element("time", { class: "muted", title: time }, timeOfDay(time)),
    element("code", {}, text.length > shownCharacters ? `${text.slice(0, shownCharacters)}…` : text),
    answer && element("span", { class: "bad answer" }, plain(answer)));
}

/** Returns a stream's last records, newest first. @param {Stream} stream @param {AbortSignal} signal */
async function latestRecords(stream, signal) {
  /** @type {StreamRecord[]} */
  const records = [];
  const query = { tenant: stream.tenant, stream: stream.name, after: Math.max(stream.last - shownRecords, 0) };
  for await (const line of lines(await request("/v1/streams/read", query, { signal }))) {
    if (records.unshift(parseExactly(line)) === shownRecords) {
      break;
    }
  }
  return records;
}

/** @param {Sink} sink @returns {Row<Sink>} */
function sinkCard(sink) {
  const query = { tenant: sink.tenant, stack: sink.stack, sink: sink.name };
  const state = element("span");
  const backlog = element("p");
  const error = element("p", { class: "notice bad" });
  const outcome = element("span", { role: "status", class: "muted" });
  const summary = element("summary");
  const records = element("div");
  const retry = button("Retry them", async () => {
    setText(outcome, await post("/v1/sinks/retry", query, {}).then(() => "They are being sent again.", (failure) => failure.message));
  });
  const rejected = element("details", { class: "rejected" }, summary, element("p", { class: "actions" }, retry, outcome), records);
  async function listRejected() {
    try {
      const response = await request("/v1/sinks/rejected", query);
      const page = /** @type {StreamRecord[]} */ (parseExactly(await response.text())).slice(0, shownRecords);
      const more = element("p", { class: "muted" }, element("code", {}, `txco sinks rejected ${sink.name}`), " lists the rest.");
      fill(records, ...page.map(recordNode), page.length < sink.rejected && more);
    } catch (failure) {
      fill(records, element("p", { class: "bad" }, /** @type {Error} */ (failure).message));
    }
  }
  rejected.addEventListener("toggle", () => rejected.open && listRejected());
  return {
    node: element("div", { class: "sink", "data-sink": sink.name },
      element("h3", {}, owned(sink.tenant, sink.name), state, element("span", { class: "muted" }, `${sink.stream} → ${sink.kind}`)),
      backlog, error, rejected),
    update(latest) {
      const changed = latest.rejected !== sink.rejected;
      sink = latest;
      setText(state, sink.state);
      state.className = `badge ${{ running: "good", failing: "bad" }[sink.state] ?? "warning"}`;
      setText(backlog, sink.pending > 0 ? `${counted(sink.pending, "record")} pending${sink.oldest ? `, the oldest for ${age(sink.oldest)}` : ""}` : "Nothing is pending.");
      setText(error, plain(sink.error ?? ""));
      error.hidden = !sink.error;
      setText(summary, `${counted(sink.rejected, "record")} rejected`);
      rejected.hidden = !sink.rejected;
      if (changed && rejected.open) {
        listRejected();
      }
    },
  };
}

/** @param {Visit} visit */
export function streams({ query, tenants, signal }) {
  const [streamsState, sinksState, recordsState] = [new State(), new State(), new State()];
  const list = table("busiest", columns, (s) => `${s.tenant} ${s.name}`);
  const cards = element("div");
  const showSinks = keyedList(cards, (/** @type {Sink} */ s) => `${s.tenant} ${s.stack} ${s.name} ${s.stream} ${s.kind}`, sinkCard);
  const records = element("div", { id: "records" });
  const showRecords = keyedList(records, (/** @type {StreamRecord} */ r) => `${r.position} ${r.time}`, (r) => ({ node: recordNode(r), update() {} }));
  const recordsPanel = panel("Latest records", records, recordsState.node);
  let shown = "";

  poll(signal, async () => {
    /** @type {Stream[]} */
    const all = await get("/v1/streams", { tenant: tenants }, signal);
    list.show(all);
    streamsState.advise(all.length > 0 ? "" : "There is no stream yet. A rule starts one with `EXEC \"txco://stream/append\"`.");
    const stream = query.has("stream") ? all.find((s) => s.name === query.get("stream") && s.tenant === query.get("tenant")) : all[0];
    const extent = stream ? `${stream.tenant} ${stream.name} ${stream.epoch} ${stream.last} ${stream.records}` : "none";
    if (extent !== shown) {
      showRecords(stream ? await latestRecords(stream, signal) : []);
      shown = extent;
    }
    setText(recordsPanel.children[0], stream ? `Latest records of ${owned(stream.tenant, stream.name)}` : "Latest records");
    recordsState.advise(stream?.records ? "" : "Records show here as rules append them.");
  }, (error) => [streamsState, recordsState].forEach((state) => state.report(error)));

  poll(signal, async () => {
    /** @type {Sink[]} */
    const sinks = await get("/v1/sinks", { tenant: tenants }, signal);
    showSinks(sinks);
    sinksState.advise(sinks.length > 0 ? "" : "There is no sink. A `SINK` in a stack's files delivers a stream to HTTP, PostgreSQL, MQTT or Kafka.");
  }, sinksState.report);

  return element("div", { class: "streams" },
    element("div", { class: "column" }, panel("Streams", list.node, streamsState.node), panel("Sinks", cards, sinksState.node)),
    recordsPanel);
}
