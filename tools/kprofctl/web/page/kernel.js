// Draws one kernel: its durations, and how they differ over time, by GPU and by shape.

import { ask } from "./api.js";
import { distribution, percentileChart } from "./charts.js";
import { classLabel, figure, kindWords, ownTime, shortName, statistics, text } from "./columns.js";
import {
  card,
  coverageAlert,
  div,
  el,
  fill,
  later,
  note,
  nothing,
  span,
  table,
  tiles,
} from "./dom.js";
import { count, duration, fullJob, gpuName, HOUR, spanOf } from "./format.js";
import { extentLink } from "./overview.js";
import { seriesOf } from "./series.js";
import { filtersBut, setting, store } from "./state.js";

const MOST_SHAPES = 2000;
/** Shapes come from reading every record of the range, which can take minutes on a full store. */
const MANY_CALLS = 100_000;

/** @param {"grid" | "block"} key @param {string} heading @returns {Column<Group>} */
const dimensions = (key, heading) => ({
  key,
  heading,
  style: "text",
  value: (row) => row[key]?.join(" × ") ?? null,
});

/** @param {Pair[]} filters @param {Group} kernel */
async function byGpu(filters, kernel) {
  const { rows } = await ask("query", filters, { by: "gpu" });
  /** @type {Column<Group>[]} */
  const keys = [
    text("Host", "host"),
    { ...text("Job", "job"), value: fullJob },
    { ...text("GPU", "gpu"), value: (row) => gpuName(row, "") || null },
    text("Model", "gpu_name"),
  ];
  const columns = [...keys, ...statistics(ownTime(kernel), kernel.class ?? "")];
  return [table(columns, rows, "sort-gpus", "-total_ns")];
}

/** @param {Pair[]} filters @param {Group} kernel @param {Coverage} told */
async function byShape(filters, kernel, told) {
  const limit = String(MOST_SHAPES + 1);
  const { rows, coverage } = await ask("query", filters, { by: "shape", limit });
  const columns = [
    dimensions("grid", "Grid"),
    dimensions("block", "Block"),
    figure("Registers", "registers", count, "figure extra"),
    figure("Shared bytes", "shared_bytes", count, "figure extra"),
    ...statistics(ownTime(kernel), kernel.class ?? ""),
  ];
  return [
    coverageAlert(coverage, told),
    rows.length > 0 && table(columns, rows.slice(0, MOST_SHAPES), "sort-shapes", "-total_ns"),
    rows.length > MOST_SHAPES && note(`These are the ${count(MOST_SHAPES)} with the most time.`),
  ];
}

/** @param {Pair[]} filters @param {Group} kernel @param {Coverage} told @param {Span} covered */
function shapes(filters, kernel, told, covered) {
  if (store.fleet) {
    return note("The fleet keeps no shapes. The dashboard of a node shows those of its own calls.");
  }
  const body = div("body");
  const onclick = () => later(body, byShape(filters, kernel, told));
  if (kernel.count < MANY_CALLS || covered.until - covered.from < HOUR) return onclick();
  const why = note("Shapes are read from the records, which can take long for this time range.");
  return fill(body, why, el("button", { onclick }, "Read them"));
}

export async function kernelView() {
  /** @type {Pair[]} */
  const filters = [...filtersBut("kernel"), ["kernel", setting("id") ?? ""]];
  const { rows, coverage } = await ask("query", filters, { histogram: "", limit: "2" });
  const [kernel] = rows;
  const covered = spanOf(coverage);
  if (!kernel || !covered) return [coverageAlert(coverage), nothing()];
  if (rows.length > 1) throw new Error(`'${setting("id")}' names more than one kernel`);

  document.title = `${shortName(kernel)} · kprof`;
  const chart = seriesOf(filters, {}).then(percentileChart);
  const name = el("pre", { className: "full-name", tabIndex: 0 }, kernel.name);
  const words = kindWords();
  const onGpu = words.time === "GPU time";
  const id = span("hint", `id ${kernel.kernel_id}`);
  return [
    card("name", shortName(kernel), name, words.classes && classLabel(kernel.class), id),
    coverageAlert(coverage),
    tiles([
      [words.time, duration(kernel.total_ns)],
      ["Calls", count(kernel.count)],
      ["Mean", duration(kernel.avg_ns)],
      ["p50", duration(kernel.p50_ns), `fastest ${duration(kernel.min_ns)}`],
      ["p99", duration(kernel.p99_ns), `slowest ${duration(kernel.max_ns)}`],
    ]),
    div(
      "pair",
      card("distribution", "Distribution", distribution(kernel)),
      card("percentiles", "p50 and p99", later(div("body tall"), chart), extentLink(coverage)),
    ),
    onGpu && card("by-gpu", "By GPU", later(div("body"), byGpu(filters, kernel))),
    words.classes && card("by-shape", "By shape", shapes(filters, kernel, coverage, covered)),
  ];
}
