// The frame around the screens: which one shows, the theme, and whether the daemon is there.

import { get, poll, takeKey } from "./api.js";
import { connections } from "./connections.js";
import { element, fill, prose, setText } from "./dom.js";
import { errors } from "./errors.js";
import { overview } from "./overview.js";
import { streams } from "./streams.js";
import { traffic } from "./traffic.js";
/** @import { Status } from "./types.js" */

const screens = new Map(Object.entries({ overview, connections, traffic, streams, errors }));

const byID = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** The daemon's latest answer. No screen shows before the first. @type {Status | undefined} */
let status;
let visit = new AbortController();

function showScreen() {
  takeKey();
  const first = status;
  if (!first) {
    return;
  }
  visit.abort();
  visit = new AbortController();
  const [, asked = "", query] = /^#\/(\w+)\??(.*)$/.exec(location.hash) ?? [];
  const name = screens.has(asked) ? asked : "overview";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${name}` ? "page" : null;
  }
  const title = name[0].toUpperCase() + name.slice(1);
  document.title = `${title} · txco`;
  const screen = screens.get(name)?.({ query: new URLSearchParams(query), status: () => status ?? first, tenants: first.tenant ?? "*", signal: visit.signal });
  // A new filter makes its screen anew, and the keyboard stays on the control that changed it.
  const focused = document.activeElement?.closest("#screen .filter [aria-label]")?.ariaLabel;
  fill(byID("screen"), element("h1", {}, title), screen);
  /** @type {HTMLElement | null} */ (document.querySelector(`.filter [aria-label="${focused}"]`))?.focus();
}

async function refreshStatus() {
  const isFirst = !status;
  // Only the operator may ask about every tenant, and the first answer tells who is asking.
  const tenant = (status ?? /** @type {Status} */ (await get("/v1/status", {}))).tenant ?? "*";
  status = /** @type {Status} */ (await get("/v1/status", { tenant }));
  setText(byID("daemon"), status.tenant ? `tenant ${status.tenant}` : status.throwaway ? "txco dev" : `txco serve ${status.version ?? ""}`);
  setText(byID("error-count"), String(status.errors));
  byID("error-count").hidden = !status.errors;
  if (isFirst) {
    showScreen();
  }
}

/** @param {Error | null} error */
function showBanner(error) {
  const fault = status?.store_fault && `The store is failing: ${status.store_fault}`;
  const draining = status?.draining && "The daemon is draining, and turns new connections away.";
  const text = error ? `Disconnected, and trying again: ${error.message.replaceAll("\n", "; ")}.` : fault || draining || "";
  const banner = byID("banner");
  if (banner.dataset.text !== text) {
    banner.dataset.text = text;
    fill(banner, ...prose(text));
  }
  banner.hidden = text === "";
  document.body.classList.toggle("disconnected", error !== null);
  if (!status) {
    fill(byID("screen"));
  }
}

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
byID("theme").addEventListener("click", () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
});

addEventListener("hashchange", showScreen);
takeKey();
poll(new AbortController().signal, refreshStatus, showBanner);
