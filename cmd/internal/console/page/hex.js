// Bytes as hex beside text, and the fields that were made of them. Pointing at either lights the other.

import { button, element, fill } from "./dom.js";
import { count, counted, hex, plain, traced } from "./format.js";
/** @import { Field } from "./types.js" */

/** @typedef {{title: string, fields: Field[]}} Group the fields of one call */
/** @typedef {Field & {row: HTMLElement}} Shown */

/** More bytes than this are laid out only on request, since each takes two elements. */
const firstBytes = 1024;
/** The style sheet puts so many bytes in a row, or twice as many where there is room. */
const shortRow = 8;

/** @param {Field} field */
const width = (field) => field.end - field.start;

/** @param {Field} field */
function extent(field) {
  const bytes = width(field) > 1 ? `${field.start}–${field.end - 1}` : width(field) === 1 ? `${field.start}` : "none";
  return field.bits ? `${bytes}, bit ${field.bits.replace("-", "–")}` : bytes;
}

/** Returns the two views, of which the second is missing if there is no field. @param {Uint8Array} bytes @param {Group[]} [groups] */
export function dissect(bytes, groups = []) {
  const dump = element("div", { class: "hex" });
  /** @type {Shown[]} */
  const fields = [];
  const table = element("div", { class: "fields" }, ...groups.flatMap((group) => [
    element("h4", {}, group.title),
    ...group.fields.map((field) => {
      const row = element("div", { class: "field", tabindex: fields.length === 0 ? 0 : -1, "data-field": field.name },
        element("b", {}, plain(field.name)), element("span", { class: "muted" }, extent(field)), element("span", { title: traced(field.value) }, traced(field.value)));
      fields.push({ ...field, row });
      return row;
    }),
  ]));

  /** The narrowest field that has each byte. @type {(Shown | undefined)[]} */
  const owners = Array(bytes.length).fill(undefined);
  for (const field of fields.toSorted((a, b) => width(b) - width(a))) {
    owners.fill(field, field.start, field.end);
  }

  /** A byte's element in the hex, and that in the text. @type {HTMLElement[][]} */
  let cells = [];
  /** @param {number} length */
  function layOut(length) {
    let shade = 0;
    cells = Array.from(bytes.subarray(0, length), (byte, at) => {
      const begins = owners[at] !== owners[at - 1];
      shade = begins && owners[at] ? 1 - shade : shade;
      const printable = byte >= 0x20 && byte < 0x7f;
      const kind = owners[at] ? `shade${shade}${begins ? " begins" : ""}${owners[at] !== owners[at + 1] ? " ends" : ""}` : undefined;
      return [
        element("span", { "data-at": at, class: kind }, hex(byte)),
        element("span", { "data-at": at, class: printable ? undefined : "muted" }, printable ? String.fromCharCode(byte) : "·"),
      ];
    });
    const offsets = Array.from({ length: Math.ceil(length / shortRow) }, (_, row) => element("div", {}, String(row * shortRow)));
    fill(dump,
      element("div", { class: "offsets", "aria-hidden": "true" }, ...offsets),
      element("div", { class: "digits" }, ...cells.map((cell) => cell[0])),
      element("div", { class: "letters" }, ...cells.map((cell) => cell[1])),
      length < bytes.length && button(`Show all ${counted(bytes.length, "byte")}`, () => layOut(bytes.length)));
  }
  layOut(Math.min(bytes.length, firstBytes));

  const caption = element("p", { class: "caption muted" });
  /** @type {HTMLElement[]} */
  let lit = [];
  /** @param {{start: number, end: number} | undefined} range @param {Shown[]} named @param {string} text */
  function light(range, named, text) {
    lit.forEach((node) => node.classList.remove("lit"));
    lit = [...(range ? cells.slice(range.start, range.end).flat() : []), ...named.map((field) => field.row)];
    lit.forEach((node) => node.classList.add("lit"));
    caption.textContent = text || (fields.length > 0 ? "Point at a field to see its bytes, or at a byte to see its field." : "");
  }
  const dim = () => light(undefined, [], "");
  dim();

  dump.addEventListener("pointerover", ({ target }) => {
    const at = Number(/** @type {HTMLElement} */ (target).dataset.at);
    if (Number.isNaN(at)) {
      return dim();
    }
    const owner = owners[at];
    const named = fields.filter((field) => owner && field.start <= at && at < field.end && width(field) <= width(owner) + (field.bits ? 8 : 0));
    const about = `Byte ${count(at)} is ${bytes[at]}, or ${bytes[at].toString(2).padStart(8, "0")}`;
    light(owner ?? { start: at, end: at + 1 }, named, named.length > 0 ? `${about}, in ${named.map((field) => plain(field.name)).join(", ")}.` : `${about}.`);
    if (named.length > 0) {
      reveal(table, named[0].row);
    }
  });
  fields.forEach((field, i) => {
    const point = () => {
      light(field, [field], `${plain(field.name)} is ${counted(width(field), "byte")} from offset ${count(field.start)}.`);
      reveal(dump, cells[field.start]?.[0]);
    };
    field.row.addEventListener("pointerenter", point);
    field.row.addEventListener("focus", point);
    field.row.addEventListener("keydown", (event) => {
      const next = fields[i + ({ ArrowDown: 1, ArrowUp: -1 }[event.key] ?? NaN)];
      if (next) {
        event.preventDefault();
        next.row.focus();
      }
    });
  });
  for (const node of [dump, table]) {
    node.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && dim());
  }
  table.addEventListener("focusout", dim);
  return { dump: element("div", {}, dump, caption), table: fields.length > 0 ? table : undefined };
}

/** Scrolls a box, and nothing around it, until an element shows. @param {HTMLElement} box @param {HTMLElement | undefined} node */
function reveal(box, node) {
  const [outer, inner] = [box.getBoundingClientRect(), node?.getBoundingClientRect()];
  if (inner && (inner.top < outer.top || inner.bottom > outer.bottom)) {
    box.scrollTop += inner.top - outer.top - outer.height / 2;
  }
}
