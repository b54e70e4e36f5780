// Draws a job's step time over its run, split into its parts, with the changes marked.

import { ask } from "../api.js";
import { overTime, perInterval } from "../charts.js";
import { colour, div, el, note, span } from "../dom.js";
import { clamp, duration, groupBy, local, MINUTE, parseInstant, signed, sum } from "../format.js";
import { markMissing, seriesOf, USUAL_BINS } from "../series.js";
import { store } from "../state.js";
import { changeAddress } from "./findings.js";

/** A run of up to this many steps has a bar for each. */
const MOST_SINGLE_STEPS = 160;
const MOST_LISTED_STEPS = 10_000;
/** A step this many times as long as its bar's mean gets a mark. */
const SLOW_RATIO = 1.5;

/** The parts of a step, each with its name and its colour. @type {[StepPart, string, string][]} */
export const PARTS = [
  ["compute_ns", "compute", "compute"],
  ["exposed_communication_ns", "communication", "communication"],
  ["exposed_copy_ns", "copies", "copy"],
  ["idle_input_ns", "idle: input", "input"],
  ["idle_sync_ns", "idle: sync", "sync"],
  ["idle_launch_ns", "idle: launch", "launch"],
  ["idle_startup_ns", "idle: startup", "startup"],
  ["idle_unexplained_ns", "idle: unexplained", "unexplained"],
];

/**
 * Makes a bin of each step of the GPU with the most steps. The steps of the others go where their
 * middle lies. Returns null if the single steps are gone.
 * @param {Answers["steps"]} answer @returns {Series | null}
 */
function singleSteps({ rows, coverage }) {
  if (rows.length === 0 || coverage.caveats.some(({ code }) => code === "records_gone")) {
    return null;
  }
  const ofGpu = groupBy(rows, (row) => [row.rank, row.host, row.pid, row.gpu, row.gpu_uuid].join());
  const most = [...ofGpu.values()].reduce((a, b) => b.length > a.length ? b : a);
  /** @type {Bin[]} */
  const bins = most.map(({ start, avg_ns }) => {
    const from = parseInstant(start);
    return { from, until: from + Math.ceil(avg_ns / 1e3), rows: [], missing: false };
  });
  for (const row of rows) {
    const middle = parseInstant(row.start) + row.avg_ns / 2e3;
    const bin = bins.find(({ from, until }) => from <= middle && middle < until);
    // A process that ran at another time, as after a restart, needs an axis of time.
    if (!bin) return null;
    bin.rows.push({ ...row, count: 1 });
  }
  markMissing(bins, coverage, store.sources);
  return {
    step: sum(most, (row) => row.avg_ns / 1e3) / most.length,
    bins,
    ofSteps: true,
    single: true,
  };
}

/**
 * Returns a function that gives the series for some flags. The steps of a short run are listed once.
 * @param {Pair[]} filters @param {number} steps of each GPU, roughly @param {number} gpus
 */
export function stepSeries(filters, steps, gpus) {
  const few = !store.fleet && steps <= MOST_SINGLE_STEPS && steps * gpus <= MOST_LISTED_STEPS;
  const listed = few ? ask("steps", filters, { list: "" }).then(singleSteps) : null;
  // A bin that is shorter than a step would often have none.
  const most = clamp(Math.floor(steps / 1.5), 1, USUAL_BINS);
  return async (/** @type {Record<string, string>} */ flags) => {
    const bins = String(Math.min(most, Number(flags.bins ?? most)));
    const series = await listed ?? await seriesOf(filters, { ...flags, kind: "step", bins });
    // The end of the last step may be all that the last bin has.
    const last = series.bins.at(-1);
    if (series.bins.length > 1 && !last?.rows.some((row) => row.count)) series.bins.pop();
    return series;
  };
}

/** Returns a figure of the mean step of some rows, or null if none started. @param {Point[]} rows @param {(row: Point) => number} figure */
export function meanOf(rows, figure) {
  const steps = sum(rows, (row) => row.count);
  return steps ? sum(rows, (row) => row.count && row.count * figure(row)) / steps : null;
}

/** @param {Bin} bin */
const slowest = ({ rows }) => Math.max(0, ...rows.map((row) => row.max_ns ?? 0));
/** @param {Bin} bin */
const hasSlowStep = (bin) =>
  slowest(bin) > SLOW_RATIO * (meanOf(bin.rows, (row) => row.avg_ns) ?? Infinity);

/** @param {StepChange} change */
const changeLabel = ({ ratio, cause, rank }) =>
  `${signed(100 * (ratio - 1), (size) => `${size.toFixed(0)}%`)} ${cause}${
    rank === null ? "" : `, rank ${rank}`
  }`;

/** @param {Chart} chart @param {Bin[]} bins */
function markSlowSteps({ ctx, chartArea: { left, top, width }, scales }, bins) {
  ctx.fillStyle = colour("muted");
  ctx.beginPath();
  for (const [index, bin] of bins.entries()) {
    if (!hasSlowStep(bin)) continue;
    const x = left + (index + 0.5) * width / bins.length;
    const y = Math.max(top + 24, scales.y.getPixelForValue(slowest(bin)));
    ctx.moveTo(x - 3.5, y + 3);
    ctx.lineTo(x + 3.5, y + 3);
    ctx.lineTo(x, y - 3);
  }
  ctx.fill();
}

/** @param {Chart} chart @param {Bin[]} bins @param {StepChange[]} changes */
function markChanges({ ctx, chartArea: { left, top, width, height } }, bins, changes) {
  ctx.font = `600 11px ${Chart.defaults.font.family}`;
  ctx.textBaseline = "middle";
  let taken = -Infinity;
  for (const change of changes) {
    const time = parseInstant(change.time);
    const index = bins.findIndex((bin) => time < bin.until);
    if (index < 0) continue;
    const part = Math.max(0, time - bins[index].from) / (bins[index].until - bins[index].from);
    const x = Math.round(left + (index + part) * width / bins.length);
    ctx.fillStyle = colour(change.ratio > 1 ? "bad" : "good");
    ctx.fillRect(x - 1, top, 2, height);
    const room = ctx.measureText(changeLabel(change)).width + 12;
    const start = Math.min(Math.max(x - 1, taken + 2), left + width - room);
    if (start < taken || start > x + room / 4) continue;
    ctx.fillRect(start, top, room, 17);
    ctx.fillStyle = colour("card");
    ctx.fillText(changeLabel(change), start + 6, top + 9);
    taken = start + room;
  }
}

/** @param {StepChange} change */
function changeRow(change) {
  const when = Object.values(local(parseInstant(change.time), MINUTE)).join(" ");
  return el(
    "p",
    { className: "change" },
    span(`badge ${change.ratio > 1 ? "bad" : "good"}`, changeLabel(change)),
    ` ${when}: ${duration(change.before_ns)} to ${duration(change.after_ns)}. ${change.reason} `,
    el("a", { href: changeAddress(change.time, change.rank) }, "Compare"),
  );
}

/** @param {Promise<Series>} steps @param {Promise<StepChange[]>} found */
export async function stepChart(steps, found) {
  const [series, changes] = await Promise.all([steps, found]);
  const { bins } = series;
  const whole_ns = sum(bins, ({ rows }) => meanOf(rows, (row) => row.avg_ns) ?? 0);
  if (whole_ns === 0) return [note("No whole step starts in this time.")];
  const parts = PARTS.map(([key, label, tone]) => ({
    label,
    tone,
    backgroundColor: colour(tone),
    data: bins.map(({ rows }) => meanOf(rows, (row) => row[key])),
  })).filter(({ data }) => data.some(Boolean));
  const keys = parts.filter(({ data }) => sum(data, Number) > whole_ns / 1e3)
    .map(({ label, tone }) => span("class", span(`dot ${tone}`), label));
  if (bins.some(hasSlowStep)) keys.push(span("class", span("triangle"), "a slow step"));
  const marks = {
    id: "marks",
    afterDatasetsDraw(/** @type {Chart} */ chart) {
      chart.ctx.save();
      markSlowSteps(chart, bins);
      markChanges(chart, bins, changes);
      chart.ctx.restore();
    },
  };
  const footer = (/** @type {number} */ index) => [
    `Step: ${duration(meanOf(bins[index].rows, (row) => row.avg_ns))}`,
    `Slowest: ${duration(slowest(bins[index]))}`,
  ];
  const description = series.single ? "Each step" : `The mean step ${perInterval(series)}`;
  const more = {
    plugins: [marks],
    footer,
    headroom: changes.length || bins.some(hasSlowStep) ? 1.3 : undefined,
  };
  return [
    ...overTime("bar", description, series, parts, keys, more),
    changes.length > 0 && div("changes", ...changes.map(changeRow)),
  ];
}
