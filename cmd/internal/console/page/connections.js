// The Connections screen: a live table of who is connected.

import { get, poll } from "./api.js";
import { kill, sendTo } from "./dialogs.js";
import { State, button, element, setText, trafficOf } from "./dom.js";
import { age, count, counted, owned, plain, rate, size } from "./format.js";
import { longList, tableRow } from "./list.js";
import { adviceOnClients } from "./overview.js";
import { Rates, byRate } from "./rates.js";
/** @import { Conn, Visit } from "./types.js" */
/** @import { Column, Row } from "./list.js" */

/** @typedef {Conn & {rate?: number}} Measured */

/**
 * Orders by a text in which numbers count by their value. Each connection's key is made once, since
 * Intl.Collator would hold the page up at every refresh of a long table.
 * @param {(conn: Measured) => string} textOf
 */
function byText(textOf) {
  /** @type {WeakMap<Measured, string>} */
  const keys = new WeakMap();
  const keyOf = (/** @type {Measured} */ conn) => {
    let key = keys.get(conn);
    if (key === undefined) {
      key = textOf(conn).toLowerCase().replace(/\d+/g, (digits) => String.fromCharCode(digits.length) + digits);
      keys.set(conn, key);
    }
    return key;
  };
  return (/** @type {Measured} */ a, /** @type {Measured} */ b) => {
    const [first, second] = [keyOf(a), keyOf(b)];
    return first < second ? -1 : Number(first > second);
  };
}

/** Each column's order is the one that a first click gives. @type {(Column<Measured> & {order: (a: Measured, b: Measured) => number})[]} */
const columns = [
  { title: "Name", kind: "name", text: (c) => plain(c.name ?? "–"), order: byText((c) => c.name || "\uffff") },
  { title: "Client", kind: "client mono", text: (c) => c.client, order: byText((c) => c.client) },
  { title: "Stack", kind: "wide", text: (c) => owned(c.tenant, c.stack), order: byText((c) => `${c.tenant} ${c.stack}`) },
  { title: "Age", kind: "number wide", text: (c) => age(c.started), order: (a, b) => Date.parse(a.started) - Date.parse(b.started) },
  { title: "Messages", kind: "number rate", text: (c) => rate(c.rate), order: byRate },
  { title: "In", kind: "number wide", text: (c) => size(c.bytes_in), order: (a, b) => b.bytes_in - a.bytes_in },
  { title: "Out", kind: "number wide", text: (c) => size(c.bytes_out), order: (a, b) => b.bytes_out - a.bytes_out },
];

/** @param {Measured} conn @returns {Row<Measured>} */
function connectionRow(conn) {
  const watch = element("a", { class: "button" }, "Watch");
  const actions = element("span", { role: "cell", class: "actions" }, watch, button("Send", () => sendTo(conn)), button("Kill", () => kill(conn)));
  const row = tableRow(columns, actions);
  return {
    node: row.node,
    update(latest) {
      conn = latest;
      watch.href = trafficOf(conn, conn.id);
      row.update(conn);
    },
  };
}

/** @param {Visit} visit */
export function connections({ status, tenants, signal }) {
  /** @type {Measured[]} */
  let conns = [];
  let ordered = conns;
  let sorted = { column: columns[3], direction: 1 };
  const rates = new Rates();
  const state = new State();
  const search = element("input", { type: "search", placeholder: "Search by name, address, stack or id", "aria-label": "Search" });
  const total = element("span", { class: "muted", id: "total" });
  const titles = columns.map((column) => element("span", { role: "columnheader", class: column.kind }, button(column.title, () => {
    sorted = { column, direction: sorted.column === column ? -sorted.direction : 1 };
    scroller.scrollTop = 0;
    sort();
  })));
  const body = element("div", { role: "rowgroup" });
  const head = element("div", { role: "row", class: "titles" }, ...titles, element("span", { role: "columnheader", class: "actions", "aria-label": "Actions" }));
  const scroller = element("div", { class: "panel scroller", tabindex: 0 },
    element("div", { role: "table", class: "connections", "aria-label": "Connections" }, head, body), state.node);
  const showRows = longList(scroller, body, (c) => c.id, connectionRow);

  function sort() {
    ordered = conns.toSorted((a, b) => sorted.direction * sorted.column.order(a, b));
    draw();
  }

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = ordered.filter((c) => words.every((word) => `${c.name ?? ""} ${c.client} ${c.tenant} ${c.stack} ${c.id}`.toLowerCase().includes(word)));
    showRows(found);
    const descending = (sorted.direction < 0) !== Boolean(sorted.column.kind?.includes("number"));
    titles.forEach((title, i) => (title.ariaSort = columns[i] !== sorted.column ? null : descending ? "descending" : "ascending"));
    setText(total, (words.length > 0 ? `${count(found.length)} of ` : "") + counted(conns.length, "connection"));
    const advice = conns.length > 0 ? "No connection matches the search." : `Nobody is connected. ${adviceOnClients(status())}`;
    state.advise(found.length > 0 ? "" : advice);
  }
  search.addEventListener("input", draw);

  poll(signal, async () => {
    conns = rates.measure(/** @type {Conn[]} */ (await get("/v1/conns", { tenant: tenants }, signal)), (c) => c.id);
    sort();
  }, state.report);

  return element("div", { class: "filling" }, element("div", { class: "toolbar" }, search, total), scroller);
}
