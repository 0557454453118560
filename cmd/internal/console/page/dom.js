// Building the page. A string only ever becomes a text node, so what a client sent stays text.

import { Failure, encode } from "./api.js";

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Makes an element. An attribute that is false or undefined is left out, and so is such a child.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string | number | boolean | undefined>} [attributes] @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) {
      node.setAttribute(name, value === true ? "" : String(value));
    }
  }
  fill(node, ...children);
  return node;
}

/** @param {Element} node @param {Child[]} children */
export function fill(node, ...children) {
  node.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** Leaves equal text alone, so that a selection in it lasts. @param {Element} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) {
    node.textContent = text;
  }
}

/** @param {string} label @param {() => void} action @param {string} [kind] */
export function button(label, action, kind) {
  const node = element("button", { type: "button", class: kind }, label);
  node.addEventListener("click", action);
  return node;
}

/** @param {string} screen @param {import("./api.js").Query} query */
export function address(screen, query) {
  return `#/${screen}?${encode(query)}`;
}

/**
 * The address of a device's traffic: by name if it has one, since that outlasts the connection.
 * @param {{tenant: string, name?: string}} device @param {string} conn
 */
export function trafficOf({ tenant, name }, conn) {
  return address("traffic", name ? { tenant, name } : { tenant, conn });
}

/** Sets the parts of a sentence that are in backticks as code. @param {string} text */
export function prose(text) {
  return text.split("`").map((part, i) => (i % 2 === 1 ? element("code", {}, part) : part));
}

/** @param {string} title @param {Child[]} children */
export function panel(title, ...children) {
  return element("section", { class: "panel" }, element("h2", {}, title), ...children);
}

/** What stands in a list's place while that is loading or empty, or has failed. */
export class State {
  node = element("p", { class: "state", role: "status" }, "Loading…");
  #advice = "Loading…";

  /** @param {string} advice what to do about an empty list, or "" if it is not empty */
  advise(advice) {
    this.#advice = advice;
    this.report(null);
  }

  /** The banner explains a disconnection, so that is not repeated here. @param {Error | null} error */
  report = (error) => {
    const disconnected = error instanceof Failure && error.disconnected;
    const failed = error !== null && !disconnected;
    const text = failed ? `This could not be loaded: ${error.message}` : disconnected && this.#advice ? "Waiting for the daemon…" : this.#advice;
    if (this.node.dataset.text !== text) {
      this.node.dataset.text = text;
      fill(this.node, ...prose(text));
    }
    this.node.hidden = text === "";
    this.node.classList.toggle("bad", failed);
  };
}
