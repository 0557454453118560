// The Traffic screen: messages as they come, and one of them in full.

import { parseExactly, poll, request } from "./api.js";
import { Capture } from "./capture.js";
import { sendTo } from "./dialogs.js";
import { State, address, button, element, fill, setText } from "./dom.js";
import { count, counted, owned, plain } from "./format.js";
import { keyedList, longList, rowHeight } from "./list.js";
import { adviceOnClients } from "./overview.js";
import { runView } from "./run.js";
/** @import { Entry } from "./capture.js" */
/** @import { Visit } from "./types.js" */

/** However fast traces come, the screen is drawn once in so many milliseconds. */
const drawEvery = 150;

/**
 * A choice among the stacks, which keeps up with those that are deployed. Each option's data has its filter.
 * @param {URLSearchParams} query @param {Visit["status"]} status @param {AbortSignal} signal
 */
function stackSelect(query, status, signal) {
  const node = element("select", { "aria-label": "Stack" });
  const chosen = { tenant: query.get("tenant") ?? "", name: query.get("stack") ?? "" };
  const keyOf = (/** @type {typeof chosen} */ s) => s.name && `${s.tenant} ${s.name}`;
  const showOptions = keyedList(node, keyOf, (s) => ({
    node: element("option", { selected: keyOf(s) === keyOf(chosen), "data-tenant": s.tenant, "data-stack": s.name }, s.name ? owned(s.tenant, s.name) : "Every stack"),
    update() {},
  }));
  const refresh = async () => {
    const deployed = (status().stacks ?? []).filter((s) => s.active && s.tenant);
    const choices = [{ tenant: "", name: "" }, ...deployed];
    showOptions(choices.some((s) => keyOf(s) === keyOf(chosen)) ? choices : [...choices, chosen]);
  };
  poll(signal, refresh, () => {});
  return node;
}

/** The form that chooses what to watch. The choice is kept in the address. @param {URLSearchParams} query @param {HTMLSelectElement} stack */
function filterForm(query, stack) {
  const kinds = { name: "Name", conn: "Connection", client: "Address" };
  const kind = element("select", { "aria-label": "Find the device by" },
    ...Object.entries(kinds).map(([value, label]) => element("option", { value, selected: query.has(value) }, label)));
  const device = element("input", { type: "search", placeholder: "Every device", "aria-label": "Device", value: query.get(kind.value) ?? "" });
  const form = element("form", { class: "filter" }, stack, kind, device, element("button", { "aria-label": "Watch" }, "Watch"));
  stack.addEventListener("change", () => form.requestSubmit());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = address("traffic", { ...stack.selectedOptions[0].dataset, [kind.value]: device.value.trim() });
  });
  return form;
}

/** @param {Entry} entry */
function entryNode({ id, time, peer, trouble, received, about, sent, missed, afterBreak }) {
  return element("div", { role: "option", id: `entry${id}`, class: missed > 0 || afterBreak ? "entry gap" : "entry" },
    element("div", { class: "head" },
      element("time", {}, time),
      element("b", {}, plain(peer.name || peer.client)),
      missed > 0 && element("span", { class: "badge" }, `${count(missed)} skipped before`),
      afterBreak && element("span", { class: "badge", title: "What came while the page was connecting again is not shown." }, "after a break"),
      trouble && element("span", { class: `badge ${trouble.kind}` }, trouble.label)),
    received ? element("div", { class: "in" }, received) : element("div", { class: "event" }, about),
    element("div", { class: sent ? "out" : undefined }, sent));
}

/** Downloads one device's entries as a file for `txco test`. @param {Entry[]} entries @param {Entry["peer"]} peer */
async function saveTranscript(entries, peer) {
  const own = new Set(entries.filter((e) => peer.name && e.peer.name === peer.name && e.peer.tenant === peer.tenant).map((e) => e.peer.id)).add(peer.id);
  const traces = entries.filter((e) => own.has(e.peer.id)).map((e) => e.line);
  const response = await request("/transcript", {}, { body: `[${traces.join(",")}]` });
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: `${(peer.name ?? peer.id).replace(/[^\w-]+/g, "_")}.txtest` }).click();
  URL.revokeObjectURL(href);
}

/** @param {Visit} visit */
export function traffic({ query, status, tenants, signal }) {
  const capture = new Capture();
  const opened = new Set(/** @type {string[]} */ ([]));
  /** @type {Entry | undefined} */
  let selected;
  /** Whether the selection moves on to each new message. */
  let following = true;
  /** @type {Entry[]} */
  let listed = [];

  const state = new State();
  const liveness = element("span", { class: "badge", id: "liveness", role: "status" });
  const tally = element("span", { class: "muted", id: "tally" });
  const problem = element("p", { class: "notice bad", hidden: true });
  const rows = element("div");
  const scroller = element("div", { class: "scroller entries", role: "listbox", "aria-label": "Messages, newest first", tabindex: 0 }, rows);
  const detail = element("div", { class: "panel scroller detail" });
  const showRows = longList(scroller, rows, (entry) => entry.id, (/** @type {Entry} */ entry) => {
    const node = entryNode(entry);
    node.addEventListener("pointerdown", (event) => event.pointerType !== "touch" && choose(entry)); // before a flood moves it
    node.addEventListener("click", () => choose(entry));
    return { node, update: () => (node.ariaSelected = String(entry === selected)) };
  });

  const pause = button("Pause", () => {
    capture.paused = !capture.paused;
    draw();
  });
  const follow = button("Follow", () => {
    following = true;
    scroller.scrollTop = 0;
    draw();
  });
  const clear = button("Clear", () => {
    capture.clear();
    select(undefined);
    following = true;
    draw();
  });
  const send = button("Send", () => selected && sendTo(selected.peer));
  const save = button("Save transcript", async () => {
    const failure = selected && await saveTranscript(capture.entries, selected.peer).catch((error) => `No transcript was saved: ${error.message}`);
    problem.hidden = !failure;
    setText(problem, failure ?? "");
  });
  save.title = "The selected device's messages, as a file that txco test plays";

  /** @param {Entry | undefined} entry */
  function select(entry) {
    selected = entry;
    fill(detail, entry ? runView(parseExactly(entry.line), opened) : element("p", { class: "state" }, "A message's bytes and rules show here."));
    scroller.setAttribute("aria-activedescendant", entry ? `entry${entry.id}` : "");
  }

  /** @param {Entry} entry */
  function choose(entry) {
    following = entry === listed[0];
    if (entry !== selected) {
      select(entry);
    }
    showRows(listed);
    follow.disabled = following;
  }

  scroller.addEventListener("keydown", (event) => {
    const at = selected ? listed.indexOf(selected) : -1;
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: listed.length - 1 }[event.key];
    if (to !== undefined && listed[to]) {
      event.preventDefault();
      const height = rowHeight(rows);
      scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, (to + 1) * height - scroller.clientHeight), to * height);
      choose(listed[to]);
    }
  });

  function draw() {
    const newest = listed[0];
    listed = capture.entries.toReversed();
    // A connection's close is seldom what one came to see, and a run whose bytes are being pointed at stays.
    const latest = listed.find((entry) => entry.trouble || entry.event !== "close") ?? listed[0];
    const reading = detail.querySelector(".lit") !== null;
    if (following && !reading && latest !== selected) {
      select(latest);
    }
    showRows(listed);
    if (!following || scroller.scrollTop > 0) { // the rows in view stay there
      scroller.scrollTop += Math.max(listed.indexOf(newest), 0) * rowHeight(rows);
    }

    setText(liveness, !capture.live ? "Connecting…" : capture.paused ? "Paused" : "Live");
    liveness.classList.toggle("good", capture.live && !capture.paused);
    setText(pause, capture.paused ? "Resume" : "Pause");
    setText(tally, [
      counted(listed.length, "event"),
      capture.skipped > 0 && `${count(capture.skipped)} skipped`,
      capture.dropped > 0 && `${count(capture.dropped)} older dropped`,
    ].filter(Boolean).join(" · "));
    follow.disabled = following;
    send.disabled = save.disabled = clear.disabled = selected === undefined;
    const filtered = ["name", "conn", "client"].some((name) => query.has(name));
    const advice = filtered ? "Waiting for this device to send something." : `Waiting for a message. ${adviceOnClients(status())}`;
    state.advise(listed.length > 0 ? "" : capture.live ? advice : "Connecting…");
    state.report(capture.refusal ? new Error(capture.refusal) : null);
  }

  let due = false;
  const filter = Object.fromEntries(["stack", "name", "conn", "client"].map((name) => [name, query.get(name) ?? ""]));
  capture.run({ ...filter, tenant: query.get("tenant") || tenants }, signal, () => {
    if (!due) {
      due = true;
      setTimeout(() => {
        due = false;
        draw();
      }, drawEvery);
    }
  });
  detail.addEventListener("pointerleave", () => setTimeout(draw));
  select(undefined);
  draw();

  return element("div", { class: "filling" },
    element("div", { class: "toolbar" }, filterForm(query, stackSelect(query, status, signal)), element("span", { class: "actions" }, pause, follow, clear, send, save)),
    problem,
    element("div", { class: "traffic" },
      element("section", { class: "panel messages" }, element("header", {}, liveness, tally), state.node, scroller),
      detail));
}
