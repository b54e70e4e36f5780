// Formats numbers, times and names as people read them. What is not known is a dash.

export const UNKNOWN = "–";
export const SECOND = 1e6;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** The lengths of time that read well on an axis. */
export const STEPS = [
  ...[1, 10, 100, 1e3, 1e4, 1e5].flatMap((step) => [step, 2 * step, 5 * step]),
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((step) => step * unit)),
  ...[1, 2, 3, 6, 12].map((step) => step * HOUR),
  ...[1, 2, 7, 30, 100, 500].map((step) => step * DAY),
];

/** @type {[string, number][]} */
const UNITS = [["d", 864e11], ["h", 36e11], ["min", 6e10], ["s", 1e9], ["ms", 1e6], ["µs", 1e3]];

const UP_TO_THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

/** Formats a duration with three digits, so that columns read evenly. @param {number | null} ns */
export function duration(ns, padded = true) {
  if (ns === null) return UNKNOWN;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(ns) >= size * 0.9995) ?? ["ns", 1];
  const digits = size === 1 || !padded ? UP_TO_THREE_DIGITS : THREE_DIGITS;
  return ns === 0 ? "0" : `${digits.format(ns / size)} ${unit}`;
}

/** Formats the time of many GPUs, which people count in hours. @param {number | null} ns */
export const gpuTime = (ns) =>
  ns !== null && ns >= DAY * 1e3 ? `${count(Math.round(ns / HOUR / 1e3))} h` : duration(ns);

/** Formats a duration with no trailing zeros, for axes. @param {number} ns */
export const roundDuration = (ns) => duration(ns, false);

/** @param {number | null} number */
export const count = (number) => number?.toLocaleString("en-US") ?? UNKNOWN;

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number | null} number */
export function percent(number) {
  if (number === null) return UNKNOWN;
  return number > 0 && number < 0.05 ? "<0.1%" : `${number.toFixed(1)}%`;
}

/** @param {number | null} number @param {(size: number) => string} format */
export function signed(number, format) {
  if (number === null) return UNKNOWN;
  if (number === 0) return format(0);
  return (number > 0 ? "+" : "−") + format(Math.abs(number));
}

/** @param {number | null} number */
export const ratio = (number) => number === null ? UNKNOWN : `${number.toFixed(2)}×`;

/** Escapes the characters that are invisible or change the direction of text. @param {string} text */
export function visible(text) {
  const format = (/** @type {string} */ odd) => `\\u{${odd.codePointAt(0)?.toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, format);
}

/** Converts RFC 3339 to microseconds, rounded down. @param {string} text */
export function parseInstant(text) {
  const fraction = /\.(\d+)/.exec(text)?.[1] ?? "";
  return Date.parse(text.replace(/\.\d+/, "")) * 1e3 + Number(fraction.padEnd(6, "0").slice(0, 6));
}

/** @param {number} instant */
const micros = (instant) => String(instant % SECOND).padStart(6, "0");

/** @param {number} instant */
export function rfc3339(instant) {
  const whole = new Date(Math.floor(instant / SECOND) * 1e3).toISOString().slice(0, 19);
  return `${whole}${`.${micros(instant)}`.replace(/\.?0+$/, "")}Z`;
}

/** Formats local time, as precisely as steps of that size need. @param {number} instant @param {number} step */
export function local(instant, step = SECOND) {
  const date = new Date(Math.floor(instant / 1e3));
  const two = (/** @type {number} */ number) => String(number).padStart(2, "0");
  const day = `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
  let time = `${two(date.getHours())}:${two(date.getMinutes())}`;
  if (step < MINUTE) time += `:${two(date.getSeconds())}`;
  let decimals = 3;
  if (step < 100) decimals = 6;
  else if (step < 1e3) decimals = 4;
  if (step < SECOND) time += `.${micros(instant).slice(0, decimals)}`;
  return { day, time };
}

/** @param {Span} span */
export function formatSpan({ from, until }, step = until - from) {
  const [first, last] = [local(from, step), local(until, step)];
  return `${first.day} ${first.time} to ${
    last.day === first.day ? "" : `${last.day} `
  }${last.time}`;
}

/** @param {{from: string | null, to: string | null}} times @returns {Span | null} */
export function spanOf({ from, to }) {
  return from && to ? { from: parseInstant(from), until: parseInstant(to) + 1 } : null;
}

/** @template Row @param {Row[]} rows @param {(row: Row) => number} value */
export const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);

/** @template Row, Key @param {Row[]} rows @param {(row: Row) => Key} keyOf */
export function groupBy(rows, keyOf) {
  /** @type {Map<Key, Row[]>} */
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.get(key)?.push(row)) groups.set(key, [row]);
  }
  return groups;
}

export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number | null} size */
export function bytes(size) {
  if (size === null) return UNKNOWN;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  const digits = UP_TO_THREE_DIGITS.format(size / 1024 ** power);
  return `${digits} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Names a GPU by its index, or else by the two ends of its UUID. @param {Gpu} gpu @param {string} otherwise */
export const gpuName = ({ gpu, gpu_uuid }, otherwise) =>
  String(
    gpu ?? gpu_uuid?.replace(/^(GPU|MIG)-/, "").replace(/^(.{4}).+(.{4})$/, "$1…$2") ?? otherwise,
  );

/** @param {number} value @param {number} least @param {number} most */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** Jobs of one name in two namespaces are two jobs. @param {{job: string | null, namespace: string | null}} owner */
export const fullJob = ({ job, namespace }) =>
  job !== null && namespace !== null ? `${namespace}/${job}` : job;
