// Draws the list of jobs, and the slow ranks of each.

import { ask } from "./api.js";
import { figure, text } from "./columns.js";
import { card, coverageAlert, div, el, later, note, nothing, span, table } from "./dom.js";
import { count, counted, groupBy, local, parseInstant, ratio, sum, UNKNOWN } from "./format.js";
import { address, filters, setting, TIME_FILTERS, viewAddress } from "./state.js";

const CONNECTED = ["tracing", "paused", "silent", "stood down"];

/** @typedef {{job: string | null, total_ns: number, sources: Source[], ranks: number, last: number | null}} Job */

/** @param {Group} row @param {Source[]} sources @returns {Job} */
function jobOf({ job, total_ns }, sources) {
  const ranks = new Set(sources.flatMap((source) => source.rank ?? [])).size;
  const ends = sources.flatMap((source) => source.last ? parseInstant(source.last) : []);
  const last = ends.length ? ends.reduce((a, b) => Math.max(a, b)) : null;
  return { job, total_ns, sources, ranks, last };
}

/** @param {Job} job */
function stateOf({ sources }) {
  const states = new Set(sources.map((source) => source.state));
  return [...CONNECTED, "unknown", "incomplete", "finished"].find((state) => states.has(state)) ??
    null;
}

/** @param {Job} job */
function labelsOf({ sources: [first, ...others] }) {
  const shared = Object.entries(first?.labels ?? {})
    .filter(([key, value]) => others.every(({ labels }) => labels[key] === value));
  return shared.map(([key, value]) => `${key}=${value}`);
}

/** Asks once for each job, and only when its row is shown. All of its ranks are compared. */
function stragglerFinder() {
  /** @type {Map<string, Promise<Answers["stragglers"]>>} */
  const answers = new Map();
  return (/** @type {string} */ job) => {
    const answer = answers.get(job) ?? ask("stragglers", filters(TIME_FILTERS), { job });
    answers.set(job, answer);
    return answer;
  };
}

/** @param {string} job @param {Answers["stragglers"]} answer */
function verdict(job, { rows }) {
  const flagged = rows.filter((row) => row.flagged);
  const words = flagged.length === 1 ? `rank ${flagged[0].rank}` : counted(flagged.length, "rank");
  const judged = rows.some((row) => row.slowdown !== null);
  const className = flagged.length ? "badge bad" : "badge";
  let label = judged ? "none" : "cannot tell";
  if (flagged.length) label = words;
  return el("a", { className, href: address({ ranks: job }) }, label);
}

/** @param {ReturnType<typeof stragglerFinder>} stragglers @returns {Column<Job>[]} */
function jobColumns(stragglers) {
  const hosts = (/** @type {Job} */ job) => new Set(job.sources.flatMap(({ host }) => host ?? []));
  const dropped = (/** @type {Job} */ { sources }) =>
    sources.length ? sum(sources, (source) => source.dropped) : null;
  const badge = (/** @type {string} */ job) => stragglers(job).then((all) => [verdict(job, all)]);
  return [
    {
      ...text("Job", "job"),
      show: ({ job }) => job ? el("a", { href: viewAddress(null, { job }) }, job) : "(no job)",
    },
    {
      key: "ranks",
      heading: "Ranks",
      value: (job) => job.ranks || null,
    },
    {
      key: "stragglers",
      heading: "Stragglers",
      style: "text",
      late: true,
      value: ({ ranks }) => ranks > 1 ? ranks : null,
      show: ({ job, ranks }) => job && ranks > 1 ? later(span(""), badge(job)) : UNKNOWN,
    },
    { key: "state", heading: "State", style: "text extra", value: stateOf },
    {
      key: "hosts",
      heading: "Hosts",
      style: "figure extra",
      value: (job) => hosts(job).size || null,
    },
    figure("GPU time", "total_ns"),
    {
      key: "dropped",
      heading: "Dropped",
      style: "figure extra",
      value: dropped,
      show: (job) => count(dropped(job)),
    },
    figure(
      "Last record",
      "last",
      (last) => last === null ? UNKNOWN : Object.values(local(last)).join(" "),
      "figure extra",
    ),
    {
      key: "labels",
      heading: "Labels",
      style: "name extra",
      value: (job) => labelsOf(job).join(" ") || null,
    },
  ];
}

/** @param {Answers["stragglers"]} answer @param {Coverage} told */
function ranks({ rows, coverage }, told) {
  /** @type {Column<Straggler>[]} */
  const columns = [
    text("Rank", "rank"),
    text("Host", "host"),
    text("GPU", "gpu"),
    {
      ...figure("Slowdown", "slowdown"),
      show: (row) => span(row.flagged ? "badge bad" : "", ratio(row.slowdown)),
    },
    figure("Kernels", "kernel_ratio", ratio, "figure extra"),
    figure("Gaps", "gap_ratio", ratio, "figure extra"),
    figure("Wait", "wait_ratio", ratio, "figure extra"),
    { ...text("Finding", "reason"), style: "text prose" },
  ];
  return [
    coverageAlert(coverage, told),
    rows.length ? table(columns, rows, "sort-ranks", "") : note("There are no ranks to compare."),
  ];
}

/** @param {Source[]} sources */
export async function jobsView(sources) {
  const { rows, coverage } = await ask("query", filters(), { by: "job" });
  if (rows.length === 0) return [coverageAlert(coverage), nothing()];
  const ofJob = groupBy(sources, (source) => source.job);
  const jobs = rows.map((row) => jobOf(row, ofJob.get(row.job) ?? []));
  jobs.sort((a, b) => (b.last ?? 0) - (a.last ?? 0));

  const stragglers = stragglerFinder();
  const chosen = setting("ranks") ?? jobs.find((job) => job.job && job.ranks > 1)?.job;
  const details = chosen && stragglers(chosen).then((answer) => ranks(answer, coverage));
  const hint = span("hint", "Ratios are to the median rank. The slow rank waits least.");
  return [
    coverageAlert(coverage),
    card("jobs", "Jobs", table(jobColumns(stragglers), jobs, "sort", "-last")),
    details ? card("ranks", `Ranks of ${chosen}`, later(div("body"), details), hint) : null,
  ];
}
