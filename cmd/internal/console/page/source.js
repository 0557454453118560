// A rule's text, as it was deployed.

import { get } from "./api.js";
import { element, fill } from "./dom.js";
import { bytesOf } from "./format.js";
/** @import { Place, Source } from "./types.js" */

/** @typedef {{tenant: string, stack: string, version?: number}} Version without a number, the current one */

/** The latest numbered version that was asked for, which most runs share. @type {{key: string, source: Promise<Source>} | undefined} */
let kept;

/** Forgets what has been fetched, since a daemon that has restarted may number its versions anew. */
export function forgetSources() {
  kept = undefined;
}

/** @param {Version} version */
function pull(version) {
  const key = JSON.stringify(version);
  if (kept?.key !== key || !version.version) {
    kept = { key, source: get("/v1/stacks/pull", version) };
    kept.source.catch(forgetSources);
  }
  return kept.source;
}

/** Makes a listing, which fills itself in. @param {Version} version @param {Place | Promise<Place>} located */
export function listing(version, located) {
  const node = element("div", { class: "listing" }, element("p", { class: "muted" }, "Loading…"));
  Promise.all([pull(version), located]).then(([source, { file, line, end_line }]) => {
    const text = new TextDecoder().decode(bytesOf(source.files.find((f) => f.path === file)?.text));
    const rows = text.split(/\r?\n/).slice(line - 1, end_line).map((row, i) => element("span", { "data-line": line + i }, `${row}\n`));
    fill(node, element("p", { class: "muted" }, `${file}:${line}`), element("pre", {}, ...rows));
  }).catch((error) => fill(node, element("p", { class: "bad" }, `The source could not be loaded: ${error.message}`)));
  return node;
}
