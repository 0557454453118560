// The Errors screen: what has gone wrong lately, each with the way to its device and its rule.

import { get, poll } from "./api.js";
import { State, address, element, setText, trafficOf } from "./dom.js";
import { age, count, owned, plain } from "./format.js";
import { keyedList } from "./list.js";
import { listing } from "./source.js";
/** @import { ErrorEntry, Visit } from "./types.js" */
/** @import { Row } from "./list.js" */

/** An operator of many tenants can have more errors than anybody reads. */
const shownErrors = 300;

/** The kinds that fail nothing. */
const notices = ["report", "unhandled", "overwritten"];

/** @param {ErrorEntry} entry */
function ruleOf({ tenant, stack, rule }) {
  const node = element("details", {}, element("summary", {}, "Rule ", element("b", {}, rule?.replace(`${stack}/`, ""))));
  node.addEventListener("toggle", () => {
    node.querySelector(".listing")?.remove();
    if (node.open) {
      node.append(listing({ tenant, stack }, get("/rule", { tenant, stack, rule })));
    }
  });
  return node;
}

/** @param {ErrorEntry} entry @returns {Row<ErrorEntry>} */
function errorCard(entry) {
  const { tenant, stack, kind } = entry;
  const when = element("span", { class: "muted when" });
  const cause = element("p", { class: "cause" });
  const device = element("a", { class: "device" });
  const ofSink = kind === "sink" || kind === "stream";
  return {
    node: element("div", { class: "error" },
      element("div", { class: "head" },
        element("span", { class: `badge ${notices.includes(kind) ? "warning" : "bad"}` }, kind),
        stack && element("a", { href: ofSink ? address("streams", {}) : address("traffic", { tenant, stack }) }, owned(tenant, stack)),
        device, when),
      cause,
      entry.rule && ruleOf(entry)),
    update(latest) {
      setText(when, `${latest.count > 1 ? `${count(latest.count)} times, last ` : ""}${age(latest.time)} ago`);
      setText(cause, plain(latest.cause));
      setText(device, `Watch ${plain(latest.name || latest.client)}`);
      device.hidden = !latest.conn;
      // The connection of a device with no name may be gone, but its address will come again.
      device.href = latest.name ? trafficOf(latest, latest.conn) : address("traffic", { tenant, stack, client: latest.client.replace(/^\[?(.*?)\]?:\d+$/, "$1") });
    },
  };
}

/** @param {Visit} visit */
export function errors({ tenants, signal }) {
  /** @type {ErrorEntry[]} */
  let entries = [];
  const state = new State();
  const search = element("input", { type: "search", placeholder: "Search by device, stack, rule or cause", "aria-label": "Search" });
  const total = element("span", { class: "muted" });
  const cards = element("div");
  const showCards = keyedList(cards, (/** @type {ErrorEntry} */ e) => [e.tenant, e.stack, e.kind, e.rule, e.first].join(" "), errorCard);

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = entries.filter((e) => words.every((word) => [e.name, e.client, e.tenant, e.stack, e.kind, e.rule, e.cause].join(" ").toLowerCase().includes(word)));
    showCards(found.slice(0, shownErrors));
    setText(total, entries.length > 0 ? `${count(Math.min(found.length, shownErrors))} of ${count(entries.length)}, newest first` : "");
    const advice = entries.length > 0 ? "No error matches the search." : "Nothing has gone wrong since the daemon started. A failed rule or a lost message would show here.";
    state.advise(found.length > 0 ? "" : advice);
  }
  search.addEventListener("input", draw);

  poll(signal, async () => {
    entries = await get("/v1/errors", { tenant: tenants }, signal);
    entries.sort((a, b) => Date.parse(b.first) - Date.parse(a.first)); // by their latest repeats, they would keep changing places
    draw();
  }, state.report);

  return element("div", { class: "errors" }, element("div", { class: "toolbar" }, search, total), element("div", { class: "panel" }, cards, state.node));
}
