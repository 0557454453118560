// Numbers, times and clients' bytes, as text for people.

const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en", { hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3, hourCycle: "h23" });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export const compact = (n) => brief.format(n < 10 ? Math.round(n * 10) / 10 : n);

/** @param {number | undefined} n undefined until it has been measured */
export const rate = (n) => (n === undefined ? "–" : `${compact(n)}/s`);

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 10 ? 1 : 0)} ${units[power]}`;
}

/** @param {string} time */
export const timeOfDay = (time) => clock.format(new Date(time));

/** How long ago a time was. @param {string} time */
export function age(time) {
  const seconds = Math.max((Date.now() - Date.parse(time)) / 1000, 0);
  const units = /** @type {const} */ ([["d", 86400], ["h", 3600], ["min", 60]]);
  const [unit, length] = units.find(([, length]) => seconds >= length) ?? ["s", 1];
  return `${Math.floor(seconds / length)} ${unit}`;
}

/** Spells out the characters that would hide or reorder the text around them. @param {string} text */
export function plain(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => {
    const escaped = JSON.stringify(character).slice(1, -1);
    return escaped === character ? `\\u{${character.codePointAt(0)?.toString(16)}}` : escaped;
  });
}

/** @param {unknown} value */
export const json = (value) => plain(JSON.stringify(value) ?? "");

/** A value from a trace, in which bytes are the string x"…". They show as a rule would write them. @param {unknown} value */
export const traced = (value) => json(value).replace(/"x\\"([\da-f …]*)\\""/g, 'x"$1"');

/** @param {string | undefined} base64 */
export const bytesOf = (base64) => Uint8Array.from(atob(base64 ?? ""), (character) => character.charCodeAt(0));

/** @param {number} byte */
export const hex = (byte) => byte.toString(16).padStart(2, "0");

/** The start of some bytes: as text if they are that, and otherwise as hex. @param {string | undefined} base64 */
export function preview(base64) {
  const bytes = bytesOf(base64?.slice(0, 160));
  const text = new TextDecoder().decode(bytes, { stream: true });
  // A text protocol may be framed by a few control characters, as HL7 is.
  const controls = text.match(/[^\P{Cc}\t\r\n\v]/gu)?.length ?? 0;
  const isBinary = text.includes("\ufffd") || controls > text.length / 16;
  return isBinary ? Array.from(bytes.subarray(0, 48), hex).join(" ") : plain(text);
}

/** A stack's name, with its tenant unless that is the default one. @param {string} tenant @param {string} name */
export const owned = (tenant, name) => (tenant && tenant !== "default" ? `${tenant}: ${name}` : name);
