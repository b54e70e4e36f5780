// Fetches statistics over time, in one request, and finds the bins from which something is missing.

import { ask } from "./api.js";
import { parseInstant, spanOf } from "./format.js";
import { store } from "./state.js";

export const USUAL_BINS = 120;
/** These caveats give the times in which the records of some sources are lacking. */
const LACKING = ["gap_merged_losses", "nodes_late", "nodes_missing", "unsent"];
/** These say why time may be empty although a source was reporting. */
const DOUBTING = /^(gap_|damaged_|expired$|store_recovered$|steps_pending$)/;

/** A time that is not known is taken to be as early, or as late, as can be. @param {Times} times @returns {Span} */
export const widest = ({ from, to }) => ({
  from: from ? parseInstant(from) : 0,
  until: to ? parseInstant(to) : Infinity,
});

/** @param {Span} a @param {Span} b */
const overlap = (a, b) => a.from < b.until && b.from < a.until;

/** Returns the times in which records were lost, or all time if the daemon cannot say when. @param {Coverage} coverage */
export function timesOfLosses({ dropped, invalid, caveats, loss_series }) {
  const lost = loss_series ?? (dropped + invalid > 0 ? [{ from: null, to: null }] : []);
  return [...lost, ...caveats.filter(({ code }) => LACKING.includes(code ?? ""))].map(widest);
}

/**
 * A bin with no rows is idle only if a source was reporting all through it, and nothing was lost.
 * @param {Bin[]} bins @param {Coverage} coverage @param {Source[]} sources
 */
export function markMissing(bins, coverage, sources) {
  const lost = timesOfLosses(coverage);
  const doubts = coverage.caveats.filter(({ code }) => DOUBTING.test(code ?? "gap_")).map(widest);
  const reported = sources.flatMap(({ first, last }) => spanOf({ from: first, to: last }) ?? []);
  for (const bin of bins) {
    const isIdle = () =>
      reported.some(({ from, until }) => from <= bin.from && bin.until <= until) &&
      !doubts.some((doubt) => overlap(doubt, bin));
    bin.missing = lost.some((span) => overlap(span, bin)) || (bin.rows.length === 0 && !isIdle());
  }
}

/** @param {Pair[]} filters @param {Record<string, string>} flags @returns {Promise<Series>} */
export async function seriesOf(filters, flags, sources = store.sources) {
  const all = { bins: String(USUAL_BINS), ...flags };
  const { rows, summary, coverage } = await ask("series", filters, all);
  const step = summary.interval_ns / 1e3;
  const axis = summary.from ? widest(summary) : { from: 0, until: 0 };
  // The last record may end, or start, within the microsecond that was rounded off.
  if (rows.length) axis.until = Math.max(axis.until, parseInstant(rows[rows.length - 1].start) + 1);
  /** @type {Bin[]} */
  const bins = [];
  const start = axis.from - axis.from % step;
  for (let from = start; from < axis.until; from += step) {
    bins.push({ from, until: from + step, rows: [], missing: false });
  }
  for (const row of rows) bins[(parseInstant(row.start) - start) / step]?.rows.push(row);
  markMissing(bins, coverage, sources);
  return { step, bins, ofSteps: flags.kind === "step" };
}
