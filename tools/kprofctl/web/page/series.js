// Statistics over time, in bins of equal length.

import { ask, Refusal } from "./api.js";
import { DAY, groupBy, HOUR, MINUTE, parseInstant, SECOND, spanOf } from "./format.js";
import { setting, times } from "./state.js";

/** Under this length, minutes are too coarse, and each bin is asked for by itself. */
const SHORT = 20 * MINUTE;
const MOST_SLICES = 48;
const MOST_BARS = 120;

const SLICE_STEPS = [
  ...[1, 10, 100, 1e3, 1e4, 1e5].flatMap((step) => [step, 2 * step, 5 * step]),
  ...[1, 2, 5, 10, 15, 30].map((step) => step * SECOND),
];
const BAR_STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((step) => step * MINUTE),
  ...[1, 2, 3, 6, 12].map((step) => step * HOUR),
  ...[1, 2, 7, 30, 365].map((step) => step * DAY),
];
/** @type {Record<string, number>} */
const AGES = { s: SECOND, m: MINUTE, h: HOUR, d: DAY, w: 7 * DAY };

/** A time of the address, in the spellings that the page writes. Others give NaN. @param {string} key */
export function chosenTime(key) {
  const text = setting(key) ?? "";
  const age = /^(\d{1,3})([smhdw])$/.exec(text);
  if (age) return Date.now() * 1e3 - Number(age[1]) * AGES[age[2]];
  return /^2\d{3}-.*T.*(Z|[+-]\d\d:\d\d)$/.test(text) ? parseInstant(text) : NaN;
}

/** The chosen time range, so that the part with no data shows; or else the data's. @param {Span} data */
export function axisOf(data) {
  const [since, until] = [chosenTime("since"), chosenTime("until")];
  const untilNow = /^\d+[smhdw]$/.test(setting("since") ?? "") && !setting("until");
  const end = untilNow ? Math.max(Date.now() * 1e3, data.until) : until || data.until;
  return { from: Math.min(since || data.from, data.from), until: Math.max(end, data.from + 1) };
}

/** @param {Span} axis @param {number[]} steps @param {number} most @returns {Series} */
function emptySeries(axis, steps, most) {
  const step = steps.find((step) => axis.until - axis.from <= step * most) ??
    steps[steps.length - 1];
  const bins = [];
  for (let from = axis.from - axis.from % step; from < axis.until; from += step) {
    bins.push({ from, until: from + step, rows: [], missing: true });
  }
  return { step, bins };
}

/** @param {Coverage} coverage */
const isWhole = (coverage) => !coverage.dropped && !coverage.invalid && !coverage.warnings.length;

/**
 * Null where the records are gone: the daemon then answers for whole minutes.
 * @param {Pair[]} filters @param {Span} axis @param {string} by
 */
async function fromRecords(filters, axis, by) {
  const trial = await ask("trace", filters, { limit: "1" }).catch((error) => {
    if (error instanceof Refusal && error.status === 400) return null;
    throw error;
  });
  if (!trial?.rows.length) return null;
  const series = emptySeries(axis, SLICE_STEPS, MOST_SLICES);
  const exact = await Promise.all(series.bins.map(async (bin) => {
    const { rows, coverage } = await ask("query", filters, { by, ...times(bin) });
    Object.assign(bin, { rows, missing: !isWhole(coverage) });
    const first = spanOf(coverage)?.from ?? bin.from;
    return first >= bin.from && first < bin.until;
  }));
  return exact.every(Boolean) ? series : null;
}

/**
 * @param {Pair[]} filters @param {Span} axis @param {string} by @param {boolean} merged
 * @param {"minute" | "hour"} unit
 * @returns {Promise<Series>}
 */
async function fromRollups(filters, axis, by, merged, unit) {
  const { rows, coverage } = await ask("query", filters, { by: `${unit},${by}` });
  if (unit === "minute" && rows.some((row) => row.minute === null)) {
    return fromRollups(filters, axis, by, merged, "hour");
  }
  const size = unit === "minute" ? MINUTE : HOUR;
  const starts = rows.map((row) => parseInstant(row[unit] ?? ""));
  const from = starts.reduce((a, b) => Math.min(a, b), axis.from);
  const until = starts.reduce((a, b) => Math.max(a, b + 1), axis.until);
  const steps = merged ? BAR_STEPS.filter((step) => step >= size) : [size];
  const series = emptySeries({ from, until }, steps, MOST_BARS);
  const start = series.bins[0].from;
  const placed = groupBy([...rows.keys()], (i) => Math.floor((starts[i] - start) / series.step));
  series.bins.forEach((bin, index) => {
    bin.rows = placed.get(index)?.map((i) => rows[i]) ?? [];
    bin.missing = !isWhole(coverage);
  });
  return series;
}

/**
 * A bin with no rows is idle only if a source was reporting all through it, and nothing was lost.
 * Unless `merged`, a bin is one group for each value of `by`, so that its percentiles are true.
 * @param {Pair[]} filters @param {Span} axis @param {string} by @param {boolean} merged
 * @param {Source[]} sources
 */
export async function seriesOf(filters, axis, by, merged, sources) {
  const length = axis.until - axis.from;
  const series = (length < SHORT && await fromRecords(filters, axis, by)) ||
    await fromRollups(filters, axis, by, merged, length <= 12 * HOUR ? "minute" : "hour");
  const reported = sources.flatMap(({ first, last }) =>
    first && last ? [{ from: parseInstant(first), until: parseInstant(last) }] : []
  );
  for (const bin of series.bins) {
    const watched = () =>
      reported.some(({ from, until }) => from <= bin.from && bin.until <= until);
    bin.missing = bin.rows.length === 0 && (bin.missing || !watched());
  }
  return series;
}
