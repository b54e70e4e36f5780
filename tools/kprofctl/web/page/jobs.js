// Draws the list of jobs, with the one that loses most first.

import { ask } from "./api.js";
import { figure, share, text } from "./columns.js";
import {
  card,
  coverageAlert,
  div,
  el,
  failure,
  fill,
  later,
  note,
  nothing,
  span,
  table,
  tiles,
} from "./dom.js";
import {
  count,
  counted,
  duration,
  fullJob,
  gpuTime,
  groupBy,
  local,
  parseInstant,
  percent,
  sum,
  UNKNOWN,
} from "./format.js";
import {
  filters,
  gpuFilters,
  isRunning,
  remember,
  setting,
  SOURCE_FILTERS,
  store,
  TIME_FILTERS,
  viewAddress,
} from "./state.js";

const MOST_JOBS = 2000;
/** A finding costs an `explain`, so only this many jobs get one until more are asked for. */
const EXAMINED_JOBS = 25;
/** @type {Record<string, string>} */
const STATE_TONES = { tracing: "good", finished: "" };
/** A finding that costs at least this share of a job's GPU time is shown in red. */
const SERIOUS_PERCENT = 20;

/** @param {Job} job */
export const jobName = ({ job, namespace, program, pid }) =>
  fullJob({ job, namespace }) ?? `${program ?? "process"}${pid === null ? "" : ` (pid ${pid})`}`;

/** @param {Job} job */
export const stateBadge = ({ state, reason }) =>
  el("span", { className: `badge ${STATE_TONES[state] ?? "odd"}`, title: reason ?? "" }, state);

/** The time of a kernel that dominates is work, so it is no fault however large.
 * @param {Partial<Finding>} finding */
export const isWork = ({ finding }) => finding === "kernel";

/** @param {Partial<Finding>} found */
export function findingTone(found) {
  if (isWork(found)) return "";
  return found.finding === "hang" || (found.lost_percent ?? 0) >= SERIOUS_PERCENT ? "bad" : "odd";
}

/** @param {Job} job */
function findingOf(job) {
  if (job.finding) {
    const cost = job.finding === "hang" ? "" : ` ${percent(job.lost_percent ?? null)}`;
    const badge = span(`badge ${findingTone(job)}`, job.finding + cost);
    return el(
      "span",
      { title: job.evidence ?? "" },
      badge,
      span("hint", job.title ?? job.evidence ?? null),
    );
  }
  if (job.reason) return span("hint", `Not traced: ${job.reason}`);
  if (job.finding === undefined) return span("hint", "Not examined yet");
  return span("hint", job.gpu_ns ? "Nothing stands out" : UNKNOWN);
}

/** @returns {Column<Job>[]} */
function columns() {
  const ofJob = groupBy(store.sources, fullJob);
  const labels = (/** @type {Job} */ job) => {
    const [first, ...others] = job.job === null ? [] : ofJob.get(fullJob(job)) ?? [];
    return Object.entries(first?.labels ?? {})
      .filter(([key, value]) => others.every(({ labels }) => labels[key] === value))
      .map((pair) => pair.join("=")).join(" ");
  };
  const link = (/** @type {Job} */ job) =>
    el("a", { href: viewAddress("job", job.select), title: labels(job) }, jobName(job));
  const last = (/** @type {Job} */ { to }) => to === null ? null : parseInstant(to);
  return [
    { ...text("Job", "job"), style: "text job", value: jobName, show: link },
    { ...text("Owner", "user"), style: "text extra" },
    { ...text("State", "state"), style: "text extra", show: stateBadge },
    figure("GPUs", "gpus", count, "figure extra"),
    share("Busy", "busy_percent", () => "compute"),
    figure("Step", "step_ns", duration, "figure extra"),
    figure("GPU time", "gpu_ns", gpuTime, "figure extra"),
    {
      key: "to",
      heading: "Last seen",
      style: "figure extra",
      value: last,
      show: (job) => job.to ? Object.values(local(Number(last(job)), 6e7)).join(" ") : UNKNOWN,
    },
    {
      key: "lost",
      heading: "Finding",
      style: "finding-cell",
      value: (job) => job.lost_ns ?? 0,
      show: findingOf,
    },
  ];
}

/** @param {Answers["jobs"]} answer */
function summary({ rows, summary: { jobs, gpu_ns, idle_ns } }) {
  const running = rows.filter(isRunning);
  const traced = running.filter((job) => job.state === "tracing");
  const busy = gpu_ns && idle_ns !== null ? 100 - 100 * idle_ns / gpu_ns : null;
  const untraced = running.length > traced.length
    ? `, ${running.length - traced.length} not traced`
    : "";
  return tiles([
    ["Jobs", count(jobs), `${count(running.length)} running${untraced}`],
    [
      "GPU time",
      gpuTime(gpu_ns),
      `${counted(sum(traced, (job) => job.gpus ?? 0), "GPU")} traced now`,
    ],
    ["Busy", percent(busy), "of that time"],
    ["Idle", gpuTime(idle_ns), "while a job held the GPU"],
  ]);
}

/** Returns all jobs, of which the likeliest to lose time, and any that hang, have their finding.
 * @param {Job[]} all @param {number} examined */
async function withFindings(all, examined) {
  const keyOf = (/** @type {Job} */ job) => JSON.stringify(job.select);
  const found = await ask("jobs", gpuFilters(), { limit: String(examined), findings: "" });
  const known = new Set(found.rows.map(keyOf));
  const others = all.filter((job) => !known.has(keyOf(job)));
  // A job that has only just stopped has lost little so far.
  const sources = filters([...SOURCE_FILTERS, ...TIME_FILTERS]);
  const stopped = others.some(isRunning) ? (await ask("hang", sources)).rows : [];
  const hangs = (/** @type {Job} */ { job, namespace }) =>
    stopped.some((row) => row.suspect && row.job === job && row.namespace === namespace);
  const hung = others.filter(hangs).map((job) => ({
    ...job,
    finding: "hang",
    title: "A rank has stopped",
  }));
  return { ...found, rows: [...hung, ...found.rows, ...others.filter((job) => !hangs(job))] };
}

/** The findings take longer, so the list is shown without them first. */
export async function jobsView() {
  const plain = await ask("jobs", gpuFilters(), { limit: String(MOST_JOBS) });
  if (plain.rows.length === 0) return [coverageAlert(plain.coverage), nothing()];
  const body = div("body filling");

  /** @param {Answers["jobs"]} answer @param {number} examined */
  function list({ rows, summary: { jobs }, coverage }, examined) {
    const onclick = () => {
      remember({ examined: String(4 * examined) });
      examine(4 * examined);
    };
    return [
      coverageAlert(coverage, plain.coverage),
      table(columns(), rows, "sort", "-lost"),
      examined < rows.length && note(
        `Findings are of the ${
          count(examined)
        } jobs with the most time in which nothing was computed. `,
        el("button", { id: "examine", onclick }, "Examine more"),
      ),
      rows.length < jobs &&
      note(`These are ${count(rows.length)} of ${count(jobs)} jobs. Filters reach all.`),
    ];
  }

  /** The list outlasts a failure of the findings, as under a daemon of 0.1.0. @param {Error} error */
  const alone = (
    error,
  ) => [failure(`There are no findings: ${error.message}`), ...list(plain, Infinity)];
  const examine = (/** @type {number} */ examined) =>
    later(body, withFindings(plain.rows, examined).then((answer) => list(answer, examined), alone));
  fill(body, ...list(plain, Infinity));
  examine(Number(setting("examined")) || EXAMINED_JOBS);
  const hint = span("hint", "Worst first, by the GPU time that the largest finding costs.");
  return [coverageAlert(plain.coverage), summary(plain), card("jobs", "Jobs", body, hint)];
}
