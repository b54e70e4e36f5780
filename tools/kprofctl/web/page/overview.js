// Draws the overview: where GPU time goes, over time, by GPU and by kernel.

import { ask } from "./api.js";
import { classChart } from "./charts.js";
import { kernelClass, kernelName, kindWords, ownTime, statistics } from "./columns.js";
import { card, coverageAlert, div, el, extent, later, note, nothing, table, tiles } from "./dom.js";
import { count, counted, duration, percent, spanOf, sum } from "./format.js";
import { heatMap } from "./heatmap.js";
import { seriesOf } from "./series.js";
import {
  address,
  filters,
  filtersBut,
  gpuFilters,
  remember,
  setting,
  store,
  times,
} from "./state.js";

const MOST_KERNELS = 2000;
const TYPING_MS = 200;

/** Busy time is of whole GPUs, so the filters on names do not narrow it. */
async function busyTimes() {
  const chosen = gpuFilters();
  const answer = await ask("overview", chosen, { by: "gpu" });
  if (answer.rows.every((row) => row.host !== null)) return answer;
  const processes = (await ask("overview", chosen)).rows.filter((row) => row.host === null);
  return { ...answer, rows: [...answer.rows.filter((row) => row.host !== null), ...processes] };
}

/** @param {Answers["query"]} classes @param {Busy[] | null} gpus */
function summary({ rows, coverage }, gpus) {
  const wall = sum(gpus ?? [], (gpu) => gpu.wall_ns);
  const share = (/** @type {(gpu: Busy) => number} */ part) =>
    percent(gpus && wall ? 100 * sum(gpus, part) / wall : null);
  const total = duration(sum(rows, ownTime));
  return tiles([
    [kindWords().time, total, `in ${counted(sum(rows, (row) => row.count), "call")}`],
    ["GPUs busy", share((gpu) => gpu.busy_ns), gpus ? `over ${counted(gpus.length, "GPU")}` : ""],
    ["Compute", share((gpu) => gpu.compute_ns), "of wall time"],
    ["Exposed communication", share((gpu) => gpu.exposed_communication_ns), "nothing overlaps it"],
    ["Records dropped", count(coverage.dropped), `from ${counted(coverage.sources, "source")}`],
  ]);
}

/** The daemon searches, so that it reaches every kernel and its full name. @param {number} whole_ns */
export function kernelCard(whole_ns, pageRows = 25) {
  const words = kindWords();
  async function content() {
    const search = setting("search");
    const flags = { limit: String(MOST_KERNELS + 1) };
    const chosen = search ? filtersBut("kernel") : filters();
    let { rows } = await ask("query", chosen, search ? { ...flags, kernel: search } : flags);
    // Two patterns in one request would be alternatives.
    if (search && setting("kernel")) {
      const allowed = new Set((await ask("query", filters())).rows.map((row) => row.kernel_id));
      const found = (await ask("query", chosen, { kernel: search })).rows;
      rows = found.filter((row) => allowed.has(row.kernel_id));
    }
    if (rows.length === 0) {
      return [note(search ? `No name contains “${search}”.` : `No ${words.all.toLowerCase()}.`)];
    }
    const names = [{ ...kernelName, heading: words.one }, ...words.classes ? [kernelClass] : []];
    const columns = [...names, ...statistics(whole_ns)];
    const cut = `These are the ${count(MOST_KERNELS)} with the most time. A search reaches all.`;
    return [
      table(
        columns,
        rows.slice(0, MOST_KERNELS),
        "sort",
        "self_ns" in rows[0] ? "-self_ns" : "-total_ns",
        pageRows,
      ),
      rows.length > MOST_KERNELS && note(cut),
    ];
  }

  const body = later(div("body"), content());
  const value = setting("search") ?? "";
  const label = "Search names";
  const input = el("input", { type: "search", placeholder: label, ariaLabel: label, value });
  let timer = 0;
  input.oninput = () => {
    remember({ search: input.value || null });
    body.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(() => body.isConnected && later(body, content()), TYPING_MS);
  };
  return card("kernels", words.all, body, input);
}

/** Names the data's time range, and zooms to it on a click. @param {Coverage} coverage */
export function extentLink(coverage) {
  const covered = spanOf(coverage);
  const title = "Zoom to the data";
  return covered &&
    el("a", { className: "hint", title, href: address(times(covered)) }, extent(coverage));
}

export async function overview() {
  const busy = busyTimes();
  const [classes, gpus] = await Promise.all([
    ask("query", filters(), { by: "class" }),
    busy.then(({ rows }) => rows, () => null),
  ]);
  if (classes.rows.length === 0) return [coverageAlert(classes.coverage), nothing()];

  const chosen = filters(["gpu"]).map(([, gpu]) => gpu.toLowerCase());
  const isChosen = (/** @type {Gpu} */ { gpu, gpu_uuid }) =>
    chosen.length === 0 || chosen.includes(`${gpu}`) ||
    chosen.includes(`${gpu_uuid}`.toLowerCase());
  const owners = store.sources.map((source) => ({ ...source, gpus: source.gpus.filter(isChosen) }));
  const watching = owners.filter((source) => source.gpus.length > 0);
  // A host that fell silent belongs on the map, and a job that ran at another time does not.
  const mapped = watching.filter((source) => source.host !== null);

  const chart = seriesOf(filters(), { by: "class" }, watching).then(classChart);
  const { time, classes: hasClasses } = kindWords();
  const map = busy.then(({ rows, coverage }) => [
    coverageAlert(coverage, classes.coverage),
    ...heatMap(rows, mapped),
  ]);
  const range = extentLink(classes.coverage);
  return [
    coverageAlert(classes.coverage),
    summary(classes, gpus),
    div(
      "pair wide-left",
      card(
        "classes",
        hasClasses ? `${time} by class` : time,
        later(div("body tall"), chart),
        range,
      ),
      card("gpus", "Hosts and GPUs", later(div("body tall"), map)),
    ),
    kernelCard(sum(classes.rows, ownTime)),
  ];
}
