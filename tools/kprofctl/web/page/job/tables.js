// Draws the tables of a job's page: idle causes, collectives, ranks and operators.

import { ask } from "../api.js";
import { classLabel, figure, share, statistics, text } from "../columns.js";
import { coverageAlert, div, el, fill, later, note, span, table } from "../dom.js";
import { bytes, count, duration, gpuName, gpuTime, ratio, sum, UNKNOWN } from "../format.js";
import { filters, gpuFilters, store } from "../state.js";

const ROWS = 8;
const MOST_OPERATORS = 2000;
/** Operators come from reading every record, which takes long for more than this many. */
const MANY_CALLS = 500_000;

/** @param {Coverage} told */
export async function idleCauses(told) {
  const { rows, coverage } = await ask("idle", gpuFilters());
  /** @type {Column<IdleCause>[]} */
  const columns = [
    { ...text("Cause", "cause"), show: (row) => classLabel(row.cause) },
    share("Share", "percent", (row) => row.cause),
    figure("Idle", "idle_ns", gpuTime),
    figure("Per step", "per_step_ns", duration, "figure extra"),
    { ...text("The host was in", "range"), style: "name extra" },
  ];
  return [
    rows.length ? table(columns, rows, "sort-idle", "-idle_ns") : note("The GPUs were never idle."),
    note(rows[0]?.advice ?? null),
    coverageAlert(coverage, told),
  ];
}

/** @param {Coverage} told */
export async function collectives(told) {
  const { rows, summary, coverage } = await ask("collectives", gpuFilters());
  const rate = (/** @type {number | null} */ perSecond) =>
    perSecond === null ? UNKNOWN : `${Number((perSecond / 1e9).toPrecision(3))} GB/s`;
  const operation = (/** @type {Collective} */ row) =>
    el("span", { title: [row.communicator, row.reason].filter(Boolean).join(": ") }, row.operation);
  /** @type {Column<Collective>[]} */
  const columns = [
    { ...text("Operation", "operation"), show: operation },
    {
      ...text("Group", "communicator"),
      style: "text extra",
      show: (row) => row.communicator?.slice(0, 10) ?? UNKNOWN,
    },
    figure("Ranks", "ranks", count, "figure extra"),
    figure("Size", "bytes", bytes, "figure extra"),
    figure("Calls", "count", count, "figure extra"),
    figure("Total", "total_ns"),
    figure("Transfer", "transfer_ns"),
    figure("Wait", "wait_ns"),
    figure("Bus", "bus_bytes_per_second", rate, "figure extra"),
  ];
  return [
    rows.length
      ? table(columns, rows, "sort-collectives", "", ROWS)
      : note("No collective was recorded."),
    summary.verdict && note(summary.verdict),
    coverageAlert(coverage, told),
  ];
}

/** @param {Coverage} told */
export async function ranks(told) {
  const { rows, coverage } = await ask("stragglers", gpuFilters());
  /** @type {Column<Straggler>[]} */
  const columns = [
    text("Rank", "rank"),
    text("Host", "host"),
    { ...text("GPU", "gpu"), value: (row) => gpuName(row, "") || null },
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
    rows.length
      ? table(columns, rows, "sort-ranks", "", ROWS)
      : note("There are no ranks to compare."),
    coverageAlert(coverage, told),
  ];
}

/** @param {Coverage} told */
async function byRange(told) {
  const { rows, coverage } = await ask("query", filters(), {
    by: "range",
    limit: String(MOST_OPERATORS),
  });
  if (rows.every((row) => row.range === null)) {
    return [
      note(
        "No kernel has a range. Trace with launch in KPROF_TRACE to see which operator launched each.",
      ),
    ];
  }
  /** @type {Column<Group>} */
  const name = {
    ...text("Operator", "range"),
    style: "name",
    value: (row) => row.range ?? "(no range)",
  };
  const columns = [name, ...statistics(sum(rows, (row) => row.total_ns), "compute")];
  return [coverageAlert(coverage, told), table(columns, rows, "sort-operators", "-total_ns", ROWS)];
}

/** Shows the GPU time of kernels by the innermost range that launched them. @param {number} calls @param {Coverage} told */
export function operators(calls, told) {
  if (store.fleet) {
    return [note("The fleet keeps no single records, so only a node's dashboard has operators.")];
  }
  if (calls < MANY_CALLS) return byRange(told);
  const body = div("body");
  const button = el("button", { onclick: () => later(body, byRange(told)) }, "Read them");
  return [
    fill(
      body,
      note("Operators are read from the records, which can take long for this job."),
      button,
    ),
  ];
}
