// One run, in full: its bytes, and what each rule made of them.

import { element, trafficOf } from "./dom.js";
import { bytesOf, counted, owned, plain, timeOfDay, traced } from "./format.js";
import { dissect } from "./hex.js";
import { listing } from "./source.js";
/** @import { Trace, TraceRule, TraceScope } from "./types.js" */
/** @import { Group } from "./hex.js" */

/** What raised a run, or what a note tells of. @param {Trace} trace */
export function eventOf(trace) {
  if (trace.status === "note") {
    return trace.note_kind ?? (trace.saw?.ended ? "close" : "note");
  }
  return trace.connect ? "connect" : trace.phase === "message" ? "topic" : (trace.phase ?? "message");
}

/** What went wrong, in a word or two and as a class. @param {Trace} trace */
export function troubleOf(trace) {
  if (trace.status === "note") {
    return ["sent", "close"].includes(eventOf(trace)) ? undefined : { label: eventOf(trace), kind: "warning" };
  }
  if (trace.status !== "ok" || trace.error) {
    return { label: trace.status === "ok" ? "refused" : trace.status, kind: "bad" };
  }
  if (trace.unmatched) {
    return { label: "no rule", kind: "warning" };
  }
  return trace.notices?.length ? { label: trace.notices[0].kind, kind: "warning" } : undefined;
}

/** Gathers the calls' fields by the bytes that they were made of. The message's own are under "". @param {Trace} trace */
function groupsByInput(trace) {
  /** @type {Map<string, Group[]>} */
  const inputs = new Map([["", []]]);
  for (const rule of trace.scopes.flatMap((scope) => scope.rules)) {
    for (const { call, fields, data = "" } of rule.decoded ?? []) {
      if (fields?.length) {
        inputs.set(data, [...(inputs.get(data) ?? []), { title: `${call} in ${rule.name}`, fields }]);
      }
    }
  }
  return inputs;
}

/** @param {string} title @param {string} about @param {import("./dom.js").Child[]} children */
function part(title, about, ...children) {
  return element("section", { class: "part" }, element("h3", {}, title, element("span", { class: "muted" }, about)), ...children);
}

/**
 * Returns the sections for some bytes and for their fields, as far as there are any.
 * @param {string} title @param {string | undefined} base64 @param {number | undefined} size of the whole @param {Group[]} [groups]
 */
function bytesParts(title, base64, size, groups) {
  const bytes = bytesOf(base64);
  if (bytes.length === 0) {
    return [];
  }
  const about = size && size > bytes.length ? `the first ${counted(bytes.length, "byte")} of ${size}` : counted(bytes.length, "byte");
  const { dump, table } = dissect(bytes, groups);
  return table ? [part(title, about, dump), part("Fields", "", table)] : [part(title, about, dump)];
}

/** Sets bytes beside their fields, if there is room, and what was sent under those bytes. @param {HTMLElement[]} parts @param {HTMLElement} [sent] */
function dissection(parts, sent) {
  parts[1]?.classList.add("beside");
  return (parts.length > 0 || sent) && element("div", { class: "dissection" }, ...parts, sent);
}

/** Spells what a rule wrote as it would be emitted. @param {object} wrote @param {string} prefix @returns {string[]} */
function assignments(wrote, prefix) {
  return Object.entries(wrote).flatMap(([key, value]) => {
    const path = prefix + plain(key);
    const inner = { "._txc": "@", "@tcp": "@tcp.", "@tcp.res": "@tcp.res." }[path];
    return inner && value instanceof Object ? assignments(value, inner) : [`${path} = ${traced(value)}`];
  });
}

/** @param {Trace} trace @param {TraceScope} scope @param {TraceRule} rule @param {Set<string>} opened the rules whose source shows */
function ruleView(trace, scope, rule, opened) {
  const outcome = rule.error ? "failed" : rule.fired ? "fired" : "passed";
  const wrote = assignments(rule.wrote ?? {}, ".").join(", ");
  const says = plain(rule.error ?? rule.why ?? "") || [rule.op, wrote].filter(Boolean).join(" → ");
  const node = element("details", { class: `rule ${outcome}`, "data-rule": rule.name },
    element("summary", {},
      element("span", { class: "mark", role: "img", "aria-label": { failed: "failed", fired: "fired", passed: "did not fire" }[outcome] }),
      element("b", {}, rule.name),
      element("span", { class: "says" }, says)));
  const key = `${scope.stack} ${rule.name}`;
  node.addEventListener("toggle", () => {
    opened[node.open ? "add" : "delete"](key);
    if (node.open && node.childElementCount === 1) {
      node.append(listing({ tenant: trace.tenant, stack: scope.stack, version: scope.version }, rule));
    }
  });
  node.open = opened.has(key) || outcome === "failed";
  return node;
}

/** The rules that did not fire are folded away, unless they are what needs explaining. @param {Trace} trace @param {Set<string>} opened */
function rulesPart(trace, opened) {
  const rules = trace.scopes.flatMap((scope) => scope.rules.map((rule) => ({ scope, rule })));
  const [fired, others] = [true, false].map((wanted) => rules.filter(({ rule }) => rule.fired === wanted));
  const views = (/** @type {typeof rules} */ some) => some.map(({ scope, rule }) => ruleView(trace, scope, rule, opened));
  const summary = element("summary", {}, `${counted(others.length, "rule")} did not fire`);
  const folded = element("details", { class: "others", open: trace.unmatched || fired.length === 0 || opened.has("") }, summary, ...views(others));
  summary.addEventListener("click", () => opened[folded.open ? "delete" : "add"](""));
  const incomplete = trace.truncated || rules.some(({ rule }) => rule.decoded_truncated);
  return part("Rules", `${fired.length} of ${rules.length} fired, for ${trace.fuel} fuel`, ...views(fired), others.length > 0 && folded,
    incomplete && element("p", { class: "muted" }, "The run had more rules or fields than a trace holds."));
}

/** @param {Trace} trace @param {Set<string>} opened the rules whose source shows, which stay so from run to run */
export function runView(trace, opened) {
  const notice = (/** @type {string} */ kind, /** @type {string | false | undefined} */ text) => text && element("p", { class: `notice ${kind}` }, plain(text));
  const inputs = groupsByInput(trace);
  const title = { skipped: "Skipped", waiting: "Waiting" }[eventOf(trace)] ?? "Received";
  return element("article", {},
    element("header", {},
      element("h2", {}, element("a", { href: trafficOf(trace, trace.conn), title: "Watch only this device" }, plain(trace.name || trace.client))),
      element("span", { class: "muted" },
        [[eventOf(trace), plain(trace.subject ?? "")].join(" ").trim(), timeOfDay(trace.time), owned(trace.tenant, trace.stack), trace.name && trace.client].filter(Boolean).join(" · "))),
    notice("bad", trace.error),
    notice(troubleOf(trace)?.kind ?? "", trace.note),
    notice("warning", trace.unmatched && "No rule did anything with this message. Each one below says which of its tests failed."),
    ...(trace.notices ?? []).filter(({ kind }) => kind !== "unhandled").map(({ cause }) => notice("warning", cause)),
    notice("", (trace.line_hidden || trace.sent_hidden) && "Some bytes are not shown, since they may hold what a rule redacts."),
    notice("", trace.masked && "Asterisks stand for what a rule redacts."),
    dissection(bytesParts(title, trace.data, trace.size, inputs.get("")), bytesParts("Sent", trace.sent, trace.sent_size)[0]),
    ...[...inputs].slice(1).map(([data, groups]) => dissection(bytesParts("Derived by the rules", data, undefined, groups))),
    trace.scopes.length > 0 && rulesPart(trace, opened));
}
