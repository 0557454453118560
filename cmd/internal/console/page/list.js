// Lists that are refreshed in place, so that focus, a selection and a click survive new data.

import { element, setText } from "./dom.js";

/**
 * @template T
 * @typedef {{node: HTMLElement, update: (item: T) => void}} Row
 */

/**
 * Returns a function that makes a parent's children the rows of some items.
 * @template T
 * @param {HTMLElement} parent @param {(item: T) => string | number} keyOf @param {(item: T) => Row<T>} create
 */
export function keyedList(parent, keyOf, create) {
  /** @type {Map<string | number, Row<T>>} */
  let rows = new Map();
  return (/** @type {T[]} */ items) => {
    const focused = document.activeElement;
    const before = rows;
    rows = new Map();
    for (const item of items) {
      const row = before.get(keyOf(item)) ?? create(item);
      row.update(item);
      rows.set(keyOf(item), row);
    }
    for (const [key, row] of before) {
      if (!rows.has(key)) {
        row.node.remove();
      }
    }
    let next = parent.firstElementChild;
    for (const { node } of rows.values()) {
      if (node === next) {
        next = next.nextElementSibling;
      } else {
        parent.insertBefore(node, next);
      }
    }
    if (focused instanceof HTMLElement && focused !== document.activeElement) {
      focused.focus({ preventScroll: true }); // moving an element takes its focus
    }
  };
}

/**
 * Returns a function that shows any number of items in a scrolling element, by making only the
 * rows in view. The style sheet gives them all the height --row.
 * @template T
 * @param {HTMLElement} scroller @param {HTMLElement} parent in the scroller
 * @param {(item: T) => string | number} keyOf @param {(item: T) => Row<T>} create
 */
export function longList(scroller, parent, keyOf, create) {
  const spareRows = 8;
  const showRows = keyedList(parent, keyOf, create);
  /** @type {T[]} */
  let all = [];
  const draw = () => {
    const height = rowHeight(parent);
    parent.style.height = `${all.length * height}px`;
    const first = Math.max(Math.floor(scroller.scrollTop / height) - spareRows, 0);
    parent.style.paddingTop = `${first * height}px`;
    showRows(all.slice(first, first + Math.ceil(innerHeight / height) + 2 * spareRows));
  };
  scroller.addEventListener("scroll", draw);
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(scroller);
  return (/** @type {T[]} */ items) => {
    all = items;
    parent.style.paddingTop = "0"; // which could otherwise outlast the rows that it stands for
    draw();
  };
}

/** @param {HTMLElement} list */
export function rowHeight(list) {
  return parseFloat(getComputedStyle(list).getPropertyValue("--row")) || 32;
}

/**
 * @template T
 * @typedef {{title: string, kind?: string, text: (item: T) => string, href?: (item: T) => string}} Column
 */

/**
 * Makes a row of a table, with more cells after those of its columns.
 * @template T
 * @param {Column<T>[]} columns @param {HTMLElement[]} more @returns {Row<T>}
 */
export function tableRow(columns, ...more) {
  const texts = columns.map((column) => element(column.href ? "a" : "span"));
  const cells = columns.map((column, i) => element("span", { role: "cell", class: column.kind }, texts[i]));
  return {
    node: element("div", { role: "row" }, ...cells, ...more),
    update(item) {
      columns.forEach((column, i) => {
        setText(texts[i], column.text(item));
        cells[i].title = column.text(item);
        if (column.href) {
          texts[i].setAttribute("href", column.href(item));
        }
      });
    },
  };
}

/**
 * A short table, which is hidden while it has no rows.
 * @template T
 * @param {string} kind its class @param {Column<T>[]} columns @param {(item: T) => string | number} keyOf
 */
export function table(kind, columns, keyOf) {
  const titles = columns.map((column) => element("span", { role: "columnheader", class: column.kind }, column.title));
  const body = element("div", { role: "rowgroup" });
  const node = element("div", { role: "table", class: kind, hidden: true }, element("div", { role: "row", class: "titles" }, ...titles), body);
  const showRows = keyedList(body, keyOf, () => tableRow(columns));
  return {
    node,
    show(/** @type {T[]} */ items) {
      node.hidden = items.length === 0;
      showRows(items);
    },
  };
}
