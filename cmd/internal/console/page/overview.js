// The Overview screen: how much is happening, and where.

import { get, poll } from "./api.js";
import { chart } from "./chart.js";
import { State, address, element, panel, trafficOf } from "./dom.js";
import { age, compact, count, owned, plain, rate, size } from "./format.js";
import { table } from "./list.js";
import { Rates, byRate } from "./rates.js";
/** @import { Activity, Conn, Sample, Sink, StackActivity, Status, Visit } from "./types.js" */
/** @import { Column } from "./list.js" */

const shownRows = 5;

/** @type {Column<StackActivity & {rate?: number}>[]} */
const stackColumns = [
  { title: "Stack", text: (s) => owned(s.tenant, s.stack), href: (s) => address("traffic", { tenant: s.tenant, stack: s.stack }) },
  { title: "Messages", kind: "number", text: (s) => rate(s.rate) },
  { title: "Open", kind: "number", text: (s) => count(s.conns) },
  { title: "Errors", kind: "number", text: (s) => compact(s.errors) },
];

/** @type {Column<Conn & {rate?: number}>[]} */
const deviceColumns = [
  { title: "Device", text: (c) => plain(c.name || c.client), href: (c) => trafficOf(c, c.id) },
  { title: "Messages", kind: "number", text: (c) => rate(c.rate) },
  { title: "In", kind: "number", text: (c) => size(c.bytes_in) },
  { title: "Out", kind: "number", text: (c) => size(c.bytes_out) },
];

/** @type {Column<Sink>[]} */
const sinkColumns = [
  { title: "Sink", text: (s) => owned(s.tenant, s.name), href: (s) => address("streams", { tenant: s.tenant, stream: s.stream }) },
  { title: "State", text: (s) => s.state },
  { title: "Pending", kind: "number", text: (s) => count(s.pending) },
  { title: "Oldest", kind: "number", text: (s) => (s.oldest ? age(s.oldest) : "–") },
  { title: "Last error", kind: "bad wide", text: (s) => plain(s.error ?? "") },
];

/** A sink that keeps up still has the records of the last moment pending. @param {Sink} sink */
const isBehind = (sink) => sink.state !== "running" || (sink.oldest !== undefined && Date.now() - Date.parse(sink.oldest) > 5000);

/**
 * Makes a point of each sample and the one before, unless the daemon was away between them.
 * @param {Sample[]} samples @param {(now: Sample, perSecond: (counter: "messages" | "bytes_in" | "bytes_out" | "errors") => number) => number[]} values
 */
function pointsOf(samples, values) {
  const longestStep = 5;
  let joined = false;
  return samples.slice(1).flatMap((now, i) => {
    const before = samples[i];
    const seconds = (Date.parse(now.time) - Date.parse(before.time)) / 1000;
    const follows = joined;
    joined = now.started === before.started && seconds > 0 && seconds < longestStep;
    if (!joined) {
      return [];
    }
    return [{ time: Date.parse(now.time), joined: follows, values: values(now, (counter) => Math.max(now[counter] - before[counter], 0) / seconds) }];
  });
}

/** What to do so that a client connects. @param {Status} status */
export function adviceOnClients({ stacks, listeners }) {
  if (!stacks?.some((stack) => stack.active)) {
    return "No stack is deployed. `txco init` starts one, and `txco push` deploys it.";
  }
  const [, host, port] = /^\[?(.*?)\]?:(\d+)$/.exec(listeners?.[0]?.addr ?? "") ?? [];
  const reachable = ["", "::", "0.0.0.0"].includes(host) ? "localhost" : host;
  return port ? `Point a device at port ${port}, or try \`nc ${reachable} ${port}\`.` : "Point a device at one of the daemon's ports.";
}

/** @param {Visit} visit */
export function overview({ status, tenants, signal }) {
  const messages = chart({ title: "Messages", format: rate });
  const bytes = chart({ title: "Bytes", series: ["in", "out"], format: (n) => `${size(n)}/s`, base: 1024 });
  const open = chart({ title: "Open connections", format: compact });
  const errors = chart({ title: "Errors", format: rate, kind: "alarming" });
  const stacks = table("busiest", stackColumns, (s) => `${s.tenant} ${s.stack}`);
  const devices = table("busiest", deviceColumns, (c) => c.id);
  const sinks = table("behind", sinkColumns, (s) => `${s.tenant} ${s.stack} ${s.name}`);
  const [stacksState, devicesState, sinksState] = [new State(), new State(), new State()];
  const [stackRates, deviceRates] = [new Rates(), new Rates()];

  poll(signal, async () => {
    /** @type {Sample[]} */
    const samples = await get("/history", {}, signal);
    messages.show(pointsOf(samples, (_, perSecond) => [perSecond("messages")]));
    bytes.show(pointsOf(samples, (_, perSecond) => [perSecond("bytes_in"), perSecond("bytes_out")]));
    open.show(pointsOf(samples, (now) => [now.conns]));
    errors.show(pointsOf(samples, (_, perSecond) => [perSecond("errors")]));

    /** @type {Activity} */
    const activity = await get("/v1/activity", { tenant: tenants }, signal);
    const routed = activity.stacks.filter((s) => s.stack);
    stacks.show(stackRates.measure(routed, (s) => `${s.tenant} ${s.stack}`).toSorted(byRate).slice(0, shownRows));
    stacksState.advise(routed.length > 0 ? "" : adviceOnClients(status()));
  }, stacksState.report);

  poll(signal, async () => {
    /** @type {Conn[]} */
    const conns = await get("/v1/conns", { tenant: tenants }, signal);
    devices.show(deviceRates.measure(conns, (c) => c.id).toSorted(byRate).slice(0, shownRows));
    devicesState.advise(conns.length > 0 ? "" : "Nobody is connected.");
  }, devicesState.report);

  poll(signal, async () => {
    /** @type {Sink[]} */
    const all = await get("/v1/sinks", { tenant: tenants }, signal);
    const behind = all.filter(isBehind).toSorted((a, b) => b.pending - a.pending);
    sinks.show(behind.slice(0, shownRows));
    const allWell = all.length > 0 ? "Every sink is keeping up." : "There is no sink. A `SINK` in a stack's files delivers a stream's records.";
    sinksState.advise(behind.length > 0 ? "" : allWell);
  }, sinksState.report);

  return element("div", { class: "overview" },
    element("div", { class: "charts" }, messages.node, bytes.node, open.node, errors.node),
    element("div", { class: "pair" },
      panel("Busiest stacks", stacks.node, stacksState.node),
      panel("Busiest devices", devices.node, devicesState.node)),
    panel("Sinks that are behind", sinks.node, sinksState.node));
}
