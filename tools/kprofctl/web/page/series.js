// Fetches statistics over time, in bins of equal length.

import { ask, Refusal } from "./api.js";
import { groupBy, HOUR, MINUTE, parseDuration, parseInstant, spanOf, STEPS } from "./format.js";
import { setting, times } from "./state.js";

/** Under this length, minutes are too coarse, and each bin is asked for by itself. */
const SHORT = 10 * MINUTE;
const MOST_SLICES = 48;
const MOST_BARS = 120;
const MOST_POINTS = 750;

/** Reads an age or an RFC 3339 time from the address. Any other form gives NaN. @param {string} key */
export function chosenTime(key) {
  const text = setting(key) ?? "";
  const age = parseDuration(text);
  if (age >= 0) return Math.max(Date.now() * 1e3 - age, 0);
  return /^2\d{3}-.*T.*(Z|[+-]\d\d:\d\d)$/.test(text) ? parseInstant(text) : NaN;
}

/** Returns the chosen time range, so that a part with no data shows, or else the data's. @param {Span} data */
export function axisOf(data) {
  const [since, until] = [chosenTime("since"), chosenTime("until")];
  const untilNow = parseDuration(setting("since") ?? "") >= 0 && !setting("until");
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
const hasLosses = ({ dropped, invalid, unsent, caveats }) =>
  dropped + invalid + (unsent ?? 0) > 0 ||
  caveats.some(({ code }) => code === "gap_merged_losses");

/** @param {Coverage} coverage */
const hasNodesBehind = ({ late_nodes, missing_nodes }) =>
  Boolean(late_nodes?.length || missing_nodes?.length);

/** A warning, such as of a pause, puts only an empty bin in doubt. @param {Group[]} rows @param {Coverage} coverage */
const isInDoubt = (rows, coverage) => rows.length === 0 && coverage.warnings.length > 0;

/**
 * Builds a series from single records. Returns null where those have expired, and for the fleet.
 * @param {Pair[]} filters @param {Span} axis @param {string} by
 */
async function fromRecords(filters, axis, by) {
  const trial = await ask("trace", filters, { limit: "1" }).catch((error) => {
    if (error instanceof Refusal && error.status === 400) return null;
    throw error;
  });
  if (!trial?.rows.length) return null;
  const series = emptySeries(axis, STEPS, MOST_SLICES);
  const exact = await Promise.all(series.bins.map(async (bin) => {
    const { rows, coverage } = await ask("query", filters, { by, ...times(bin) });
    Object.assign(bin, { rows, missing: hasLosses(coverage) || isInDoubt(rows, coverage) });
    const first = spanOf(coverage)?.from ?? bin.from;
    return first >= bin.from && first < bin.until;
  }));
  return exact.every(Boolean) ? series : null;
}

/** @param {Pair[]} filters @param {Bin[]} bins that follow each other */
async function coverageOf(filters, bins) {
  const span = times({ from: bins[0].from, until: bins[bins.length - 1].until });
  return (await ask("query", filters, { by: "class", ...span })).coverage;
}

/**
 * Marks the bins in which records were lost, or all of them if the daemon cannot say when.
 * @param {Coverage} coverage @param {Bin[]} bins
 */
function markLosses(coverage, bins) {
  const merged = coverage.caveats.filter(({ code }) => code === "gap_merged_losses");
  for (const { from, to } of [...coverage.loss_series ?? [{ from: null, to: null }], ...merged]) {
    const [start, end] = [from ? parseInstant(from) : 0, to ? parseInstant(to) : Infinity];
    for (const bin of bins) bin.missing ||= bin.from < end && start < bin.until;
  }
}

/** Nodes are behind for long stretches, so only their ends are sought. @param {Pair[]} filters @param {Bin[]} bins */
async function markNodesBehind(filters, bins) {
  const lack = async (/** @type {Bin[]} */ run) => hasNodesBehind(await coverageOf(filters, run));
  if (bins.length === 1 || (await lack(bins.slice(0, 1)) && await lack(bins.slice(-1)))) {
    for (const bin of bins) bin.missing = true;
    return;
  }
  const halves = [bins.slice(0, bins.length >> 1), bins.slice(bins.length >> 1)];
  await Promise.all(halves.map(async (half) => await lack(half) && markNodesBehind(filters, half)));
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
  let most = MOST_SLICES;
  if (merged) most = MOST_BARS;
  else if (until - from <= MOST_POINTS * size) most = MOST_POINTS;
  const series = emptySeries({ from, until }, STEPS.filter((step) => step >= size), most);
  const start = series.bins[0].from;
  const placed = groupBy([...rows.keys()], (i) => Math.floor((starts[i] - start) / series.step));
  await Promise.all(series.bins.map(async (bin, index) => {
    bin.rows = placed.get(index)?.map((i) => rows[i]) ?? [];
    bin.missing = isInDoubt(bin.rows, coverage);
    if (merged || bin.rows.length < 2) return;
    bin.rows = (await ask("query", filters, { by, ...times(bin) })).rows;
  }));
  if (hasLosses(coverage)) markLosses(coverage, series.bins);
  if (hasNodesBehind(coverage)) await markNodesBehind(filters, series.bins);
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
  for (const bin of series.bins.filter((bin) => bin.rows.length === 0)) {
    bin.missing ||= !reported.some(({ from, until }) => from <= bin.from && bin.until <= until);
  }
  return series;
}
