// Defines the columns that several tables share.

import { el, meter, span } from "./dom.js";
import { count, duration, percent, UNKNOWN } from "./format.js";
import { filters, viewAddress } from "./state.js";

/** @template Row @param {string} heading @param {string & keyof Row} key @returns {Column<Row>} */
export function text(heading, key) {
  return { key, heading, style: "text", value: (row) => row[key]?.toString() ?? null };
}

/**
 * @template Row
 * @param {string} heading
 * @param {string & keyof Row} key
 * @param {(value: number | null) => string} format
 * @returns {Column<Row>}
 */
export function figure(heading, key, format = duration, style = "figure") {
  const value = (/** @type {Row} */ row) => (row[key] ?? null) === null ? null : Number(row[key]);
  return { key, heading, style, value, show: (row) => format(value(row)) };
}

/** @param {string | null} name */
export const classLabel = (name, words = name) =>
  name ? span("class", span(`dot ${name}`), words) : UNKNOWN;

/** Ranges have only a name. @param {Kernel} row */
export const shortName = (row) => row.short_name ?? row.name;

/** Returns the words for the records that the address selects, and for their time. */
export function kindWords() {
  const kinds = filters(["kind"]).map(([, kind]) => kind);
  const only = (/** @type {string[]} */ ...some) => kinds.every((kind) => some.includes(kind));
  if (only("kernel")) return { time: "GPU time", one: "Kernel", all: "Kernels", classes: true };
  const other = { time: "Time", one: "Name", all: "Records", classes: kinds.includes("kernel") };
  if (only("kernel", "memcpy", "memset")) return { ...other, time: "GPU time", all: "GPU work" };
  if (only("range")) return { ...other, time: "Host time", one: "Range", all: "Ranges" };
  if (only("range", "launch", "sync")) return { ...other, time: "Host time", all: "Host work" };
  return other;
}

/** Returns a row's time. That of a range leaves out the ranges inside it. @param {Group} row */
export const ownTime = (row) => row.self_ns ?? row.total_ns;

/** @type {Column<Kernel>} */
export const kernelName = {
  key: "name",
  heading: "Kernel",
  style: "name",
  value: shortName,
  show: (row) => {
    const href = viewAddress("kernel", { id: row.kernel_id });
    return el("a", { href, title: row.name.slice(0, 1000) }, shortName(row));
  },
};

/** @type {Column<Kernel>} */
export const kernelClass = {
  ...text("Class", "class"),
  style: "text extra",
  show: (row) => classLabel(row.class),
};

/** @param {number} whole_ns @param {string} [style] @returns {Column<Group>[]} */
export function statistics(whole_ns, style) {
  const part = (/** @type {Group} */ row) => whole_ns ? 100 * ownTime(row) / whole_ns : null;
  return [
    {
      key: "share",
      heading: "Share",
      value: part,
      show: (row) => meter((part(row) ?? 0) / 100, percent(part(row)), style ?? row.class ?? ""),
    },
    figure("Self", "self_ns"),
    figure("Total", "total_ns"),
    figure("Calls", "count", count, "figure extra"),
    figure("Mean", "avg_ns", duration, "figure extra"),
    figure("p50", "p50_ns", duration, "figure extra"),
    figure("p99", "p99_ns", duration, "figure extra"),
    figure("Max", "max_ns", duration, "figure extra"),
  ];
}

/** Returns a column of percentages with bars. @template Row
 * @param {string} heading @param {string & keyof Row} key @param {(row: Row) => string} styleOf
 * @returns {Column<Row>} */
export function share(heading, key, styleOf) {
  const column = figure(heading, key);
  const show = (/** @type {Row} */ row) => {
    const value = /** @type {number | null} */ (column.value(row));
    return value === null ? UNKNOWN : meter(value / 100, percent(value), styleOf(row));
  };
  return { ...column, show };
}
