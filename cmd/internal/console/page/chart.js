// A chart of the last minutes.

import { element, setText } from "./dom.js";
import { timeOfDay } from "./format.js";

/** A point has a value for each series. One that is not joined follows a gap. @typedef {{time: number, values: number[], joined: boolean}} Point */

const minute = 60_000;

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, value);
  }
  return node;
}

/** The least of 2, 4, 10, 20, 40… that is no less than a value, in the largest unit that fits. @param {number} value @param {number} base */
function ceiling(value, base) {
  const unit = base ** Math.floor(Math.log(Math.max(value, 1)) / Math.log(base));
  return unit * ([2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600].find((step) => step * unit >= value) ?? base);
}

/**
 * @param {{title: string, series?: string[], format: (value: number) => string, base?: number, kind?: string}} options
 *   Series names the lines if there are several. Base is how many of one unit make the next.
 */
export function chart({ title, series = [""], format, base = 1000, kind = "" }) {
  const readouts = series.map((_, i) => element("strong", { class: `series${i}` }, "–"));
  const legend = readouts.map((readout, i) => element("span", {}, readout, series[i] && ` ${series[i]}`));
  const moment = element("span", { class: "muted" });
  const levels = [0, 1, 2].map(() => element("span"));
  const times = [0, 1, 2].map(() => element("span"));
  const area = shape("path", { class: "area" });
  const strokes = series.map((_, i) => shape("path", { class: `line series${i}` }));
  const cursor = shape("path", { class: "cursor" });
  const plot = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" });
  plot.append(shape("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }), area, ...strokes.toReversed(), cursor);

  /** @type {Point[]} */
  let points = [];
  let span = minute;
  /** @type {number | undefined} where the pointer is, from 0 to 100 */
  let pointer;
  const across = (/** @type {Point} */ point) => 100 - ((points[points.length - 1].time - point.time) / span) * 100;

  function readOut() {
    const pointed = points.find((point) => across(point) >= (pointer ?? Infinity));
    const point = pointed ?? points.at(-1);
    readouts.forEach((readout, i) => setText(readout, point ? format(point.values[i]) : "–"));
    setText(moment, pointed ? `at ${timeOfDay(new Date(pointed.time).toISOString()).slice(0, 8)}` : "");
    cursor.setAttribute("d", pointed ? `M${across(pointed)} 0V100` : "");
  }
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    pointer = ((event.clientX - box.left) / box.width) * 100;
    readOut();
  });
  plot.addEventListener("pointerleave", () => {
    pointer = undefined;
    readOut();
  });

  return {
    node: element("section", { class: `panel chart ${kind}` },
      element("h2", {}, title),
      element("p", { class: "readout" }, ...legend, moment),
      element("div", { class: "plot" }, element("div", { class: "levels" }, ...levels), plot, element("div", { class: "times" }, ...times))),
    show(/** @type {Point[]} */ latest) {
      points = latest;
      const known = points.length > 0 ? points[points.length - 1].time - points[0].time : 0;
      span = Math.max(Math.ceil(known / (2 * minute)), 1) * 2 * minute;
      const peak = Math.max(0, ...points.flatMap((point) => point.values));
      const top = ceiling(peak, base);
      const place = (/** @type {Point} */ point, /** @type {number} */ i) => `${across(point)} ${100 - (point.values[i] / top) * 100}`;
      strokes.forEach((stroke, i) => stroke.setAttribute("d", points.map((p, n) => (p.joined && n > 0 ? "L" : "M") + place(p, i)).join("")));
      const outline = points.map((p, n) => `${p.joined && n > 0 ? "" : `M${across(p)} 100`}L${place(p, 0)}${points[n + 1]?.joined ? "" : "V100Z"}`);
      area.setAttribute("d", outline.join(""));
      levels.forEach((level, i) => setText(level, format(top * (1 - i / 2))));
      times.forEach((time, i) => setText(time, i === 2 ? "now" : `${(span / minute) * (1 - i / 2)} min ago`));
      plot.setAttribute("aria-label", `${title} over the last ${span / minute} minutes, at most ${format(peak)}`);
      readOut();
    },
  };
}
