// What can be done to a connection.

import { post } from "./api.js";
import { button, element, setText } from "./dom.js";
import { counted, json, plain } from "./format.js";

/** @typedef {{id: string, tenant: string, name?: string, client: string}} Peer */

/**
 * Shows a form. Submit returns what to tell the user, or nothing to close the form.
 * @param {string} title @param {HTMLElement[]} fields @param {HTMLButtonElement} confirm @param {() => Promise<string | void>} submit
 */
function ask(title, fields, confirm, submit) {
  const outcome = element("p", { role: "status", class: "outcome" });
  const actions = element("div", { class: "actions" }, button("Close", () => dialog.close()), confirm);
  const form = element("form", {}, element("h2", {}, title), ...fields, outcome, actions);
  const dialog = element("dialog", { "aria-label": title }, form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    outcome.classList.remove("bad");
    setText(outcome, "Working…");
    try {
      const said = await submit();
      setText(outcome, said ?? "");
      if (!said) {
        dialog.close();
      }
    } catch (error) {
      outcome.classList.add("bad");
      setText(outcome, /** @type {Error} */ (error).message);
    }
  });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} text @param {string} form "hex", or else the line ending */
function encodeMessage(text, form) {
  if (form !== "hex") {
    return new TextEncoder().encode(text + form);
  }
  const groups = text.split(/0x|[\s,:]/i);
  const digits = groups.join("");
  if (!/^[\da-f]+$/i.test(digits) || groups.some((group) => group.length % 2 === 1)) {
    throw new Error("Hex needs two of the digits 0-9 and a-f for each byte, such as 78 78 05 01.");
  }
  return Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

/** @param {Peer} peer */
export function sendTo(peer) {
  const text = element("input", { name: "message", class: "mono", autocomplete: "off", spellcheck: "false", autofocus: true });
  const forms = { "Text, then \\n": "\n", "Text, then \\r\\n": "\r\n", "Text alone": "", Hex: "hex" };
  const form = element("select", { name: "form" }, ...Object.entries(forms).map(([label, value]) => element("option", { value }, label)));
  const wait = element("input", { name: "wait", type: "checkbox" });
  const fields = [
    element("label", {}, "Message", text),
    element("label", {}, "Send it as", form),
    element("label", { class: "inline" }, wait, "Wait up to 10 s for ", element("code", {}, "@tcp.res.answer")),
  ];
  ask(`Send to ${plain(peer.name || peer.client)}`, fields, element("button", { class: "primary" }, "Send"), async () => {
    const bytes = encodeMessage(text.value, form.value);
    const data = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
    /** @type {{sent: number, answer?: unknown}} */
    const result = await post("/v1/conns/send", { tenant: peer.tenant }, { conn: peer.id, data, wait: wait.checked ? "10s" : undefined });
    if (wait.checked) {
      return `The answer: ${json(result.answer)}`;
    }
    if (result.sent === 0) {
      throw new Error("Nothing was sent: the connection has closed.");
    }
    return `Sent ${counted(bytes.length, "byte")}.`;
  });
}

/** @param {Peer} peer */
export function kill(peer) {
  const warning = element("p", {}, `This closes the connection from ${peer.client}. The device may connect again.`);
  ask(`Kill ${plain(peer.name || peer.id)}?`, [warning], element("button", { class: "danger" }, "Kill"), async () => {
    await post("/v1/conns/kill", { tenant: peer.tenant }, { id: peer.id });
  });
}
