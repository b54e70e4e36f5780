// Draws one job: what holds it up, and below that the evidence.

import { ask } from "../api.js";
import { classChart } from "../charts.js";
import { card, coverageAlert, div, el, later, nothing, span } from "../dom.js";
import { count, duration, percent, spanOf, sum } from "../format.js";
import { jobName, jobsView, stateBadge } from "../jobs.js";
import { kernelCard } from "../overview.js";
import { seriesOf, USUAL_BINS } from "../series.js";
import { filters, gpuFilters, isRunning, times } from "../state.js";
import { findings } from "./findings.js";
import { rankMap } from "./rank_map.js";
import { stepChart, stepSeries } from "./steps.js";
import { collectives, idleCauses, operators, ranks } from "./tables.js";

const KERNEL_ROWS = 10;
/** Without the copies, a job that mostly copies would look idle. @type {Pair[]} */
const GPU_KINDS = [["kind", "kernel"], ["kind", "memcpy"], ["kind", "memset"]];
/** The heat map has at most about this many cells. */
const MOST_CELLS = 30_000;

/** @param {Job} job @param {Span | null} run @param {Coverage} told */
function verdictCard(job, run, told) {
  /** @type {Pair[]} */
  const figures = [
    ["Step", duration(job.step_ns)],
    ["Busy", percent(job.busy_percent)],
    ["GPUs", count(job.gpus)],
    ["Ran for", duration(run && (run.until - run.from) * 1e3)],
  ];
  const shown = figures.map(([label, figure]) =>
    span("headline", span("label", label), el("strong", {}, figure))
  );
  const title = el("h1", {}, job.job === null ? jobName(job) : `Job ${jobName(job)}`);
  const body = later(div("body"), findings(run, told));
  const head = div("head", title, stateBadge(job), div("headlines", ...shown));
  return el("section", { id: "explain", className: "card" }, head, body);
}

/** Returns the cards that follow the run through time. @param {Job} job @param {Span} run */
function overTheRun(job, run) {
  /** @type {Pair[]} */
  const chosen = [...gpuFilters(), ...Object.entries(times(run))];
  const members = Math.max(job.ranks ?? 0, job.gpus ?? 0);
  const by = (job.ranks ?? 0) > 1 ? "rank" : "gpu";
  const bins = String(Math.min(USUAL_BINS, Math.ceil(MOST_CELLS / Math.max(members, 1))));
  const title = by === "rank" ? "Ranks over time" : "GPUs over time";
  if (job.step_ns === null) {
    const chart = seriesOf([...chosen, ...GPU_KINDS], { by: "class" })
      .then((series) => classChart(series, "other, and copies"));
    const hint = span("hint", `No steady step was found${isRunning(job) ? " yet" : ""}.`);
    return [
      card("classes", "GPU time by class", later(div("body tall"), chart), hint),
      members > 1 && rankMap(title, by, seriesOf(chosen, { by: `${by},class`, bins })),
    ];
  }
  const series = stepSeries(chosen, (run.until - run.from) * 1e3 / job.step_ns, members);
  const changes = ask("changes", gpuFilters()).then(({ rows }) => rows);
  return [
    card("steps", "Step time", later(div("body tall"), stepChart(series({}), changes))),
    members > 1 && rankMap(title, by, series({ by, bins })),
  ];
}

export async function jobView() {
  const { rows, coverage } = await ask("jobs", gpuFilters(), { limit: "2" });
  const [job] = rows;
  if (!job) return [coverageAlert(coverage), nothing()];
  // The tasks of an array are jobs of their own.
  if (rows.length > 1) return jobsView();
  document.title = `${jobName(job)} · kprof`;
  const run = spanOf(job);
  const top = [verdictCard(job, run, coverage), coverageAlert(coverage)];
  if (!run || !job.gpu_ns) return top;

  const timeCards = overTheRun(job, run);
  const classes = ask("query", filters(), { by: "class" });
  const whole_ns = classes.then(({ rows }) => sum(rows, (row) => row.total_ns));
  const calls = classes.then(({ rows }) => sum(rows, (row) => row.count));
  const body = (/** @type {Promise<import("../dom.js").Child[]>} */ rows) =>
    later(div("body"), rows);
  const hint = span("hint", "Ratios are to the rank's peers, which do the same work.");
  return [
    ...top,
    ...timeCards,
    div(
      "pair",
      card("idle", "Idle causes", body(idleCauses(coverage))),
      card("collectives", "Collectives", body(collectives(coverage))),
    ),
    (job.ranks ?? 0) > 1 && card("ranks", "Ranks", body(ranks(coverage)), hint),
    later(div("stack"), whole_ns.then((ns) => [kernelCard(ns, KERNEL_ROWS)])),
    card("operators", "Operators", body(calls.then((calls) => operators(calls, coverage)))),
  ];
}
