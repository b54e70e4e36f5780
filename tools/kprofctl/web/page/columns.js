// Defines the columns that several tables share.

import { el, meter, span } from "./dom.js";
import { count, duration, percent, UNKNOWN } from "./format.js";
import { viewAddress } from "./state.js";

/** @template Row @param {string} heading @param {string & keyof Row} key @returns {Column<Row>} */
export function text(heading, key) {
  return { key, heading, style: "text", value: (row) => row[key] === null ? null : `${row[key]}` };
}

/**
 * @template Row
 * @param {string} heading
 * @param {string & keyof Row} key
 * @param {(value: number | null) => string} format
 * @returns {Column<Row>}
 */
export function figure(heading, key, format = duration, style = "figure") {
  const value = (/** @type {Row} */ row) => row[key] === null ? null : Number(row[key]);
  return { key, heading, style, value, show: (row) => format(value(row)) };
}

/** @param {string | null} name */
export const classLabel = (name) => name ? span("class", span(`dot ${name}`), name) : UNKNOWN;

/** @type {Column<Kernel>} */
export const kernelName = {
  key: "name",
  heading: "Kernel",
  style: "name",
  value: (row) => row.short_name,
  show: (row) => {
    const href = viewAddress("kernel", { id: row.kernel_id });
    return el("a", { href, title: row.name.slice(0, 1000) }, row.short_name);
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
  const share = (/** @type {Group} */ row) => whole_ns ? 100 * row.total_ns / whole_ns : null;
  return [
    {
      key: "share",
      heading: "Share",
      value: share,
      show: (row) => meter((share(row) ?? 0) / 100, percent(share(row)), style ?? row.class ?? ""),
    },
    figure("Total", "total_ns"),
    figure("Calls", "count", count, "figure extra"),
    figure("Mean", "avg_ns", duration, "figure extra"),
    figure("p50", "p50_ns", duration, "figure extra"),
    figure("p99", "p99_ns", duration, "figure extra"),
    figure("Max", "max_ns", duration, "figure extra"),
  ];
}
