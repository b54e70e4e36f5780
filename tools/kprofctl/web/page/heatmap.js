// Draws the heat map of how busy each GPU of each host was.

import { div, el, note, span } from "./dom.js";
import { duration, gpuName, groupBy, naturally, percent, sum, visible } from "./format.js";
import { address } from "./state.js";

/** With more hosts than this, the cells are too small for figures. */
const ROOMY_HOSTS = 12;
/** A GPU's place in a row follows its index, unless that is absurd. */
const MOST_PLACES = 64;
/** Up to this many GPUs of one host also get a bar each. */
const MOST_BARS = 8;

/** The parts that add up to busy time, each with its class in charts.css. */
const PARTS = /** @type {const} */ ([
  ["compute_ns", "compute", "compute"],
  ["exposed_communication_ns", "exposed communication", "communication"],
  ["exposed_copy_ns", "copies", "copy"],
]);

/** @typedef {Gpu & {host: string | null, job: string | null, busy?: Busy}} Entry */

/** Imports often name no host, and their GPUs are then shown under the job. @param {Entry} entry */
const rowOf = ({ host, job }) => host ?? (job === null ? "unknown host" : `job ${job}`);

/** @param {Gpu} gpu */
const isNamed = ({ gpu, gpu_uuid }) => gpu !== null || gpu_uuid !== null;

/** @param {Entry[]} entries of one GPU @param {boolean} roomy */
function cell(entries, roomy) {
  const [{ host, job, gpu, gpu_uuid, gpu_name }] = entries;
  const times = entries.flatMap(({ busy }) => busy ?? []);
  const wall = sum(times, (busy) => busy.wall_ns);
  const share = 100 * sum(times, (busy) => busy.busy_ns) / wall;
  const exposed = 100 * sum(times, (busy) => busy.exposed_communication_ns) / wall;
  const finding = wall
    ? `${percent(share)} busy in ${duration(wall)}; ${percent(exposed)} only communicating`
    : "no data";
  const device = `GPU ${gpu ?? gpu_uuid ?? "with no index"}${gpu_name ? ` (${gpu_name})` : ""}`;
  const title = visible(`${rowOf(entries[0])}, ${device}: ${finding}`);
  const href = address({
    ...(host === null ? { job } : { host }),
    gpu: `${gpu ?? gpu_uuid ?? ""}` || null,
  });
  const link = el("a", { href, title, ariaLabel: title, className: "cell" });
  if (wall) link.classList.add(share > 65 ? "hot" : "cool");
  else link.classList.add("missing");
  if (wall) link.style.setProperty("--heat", `${share}%`);
  if (wall && roomy) link.append(share.toFixed(0));
  return link;
}

/** @param {Entry[]} entries of one host @param {number} places @param {boolean} roomy */
function hostRow(entries, places, roomy) {
  const [{ host, job }] = entries;
  const gpus = groupBy(entries, (entry) => entry.gpu ?? entry.gpu_uuid ?? entry);
  const cells = Array.from({ length: places }, (_, index) => {
    const own = gpus.get(index);
    gpus.delete(index);
    return own ? cell(own, roomy) : el("span", { className: "cell absent" });
  });
  const href = address(host === null ? { job } : { host });
  const name = rowOf(entries[0]);
  const others = [...gpus.values()].map((own) => cell(own, roomy));
  return div("host", el("a", { href, title: visible(name) }, name), ...cells, ...others);
}

/** @param {Busy} busy @param {number} place */
function bar(busy, place) {
  const parts = PARTS.map(([key, name, className]) => {
    const share = 100 * busy[key] / busy.wall_ns;
    const part = el("i", { className, title: `${name}: ${percent(share)}` });
    part.style.width = `${share}%`;
    return part;
  });
  return div(
    "split",
    span("index", `GPU ${gpuName(busy, `#${place + 1}`)}`),
    span("track", ...parts),
  );
}

/** @param {Busy[]} times */
function bars(times) {
  const keys = PARTS.map(([, name, style]) => span("class", span(`dot ${style}`), name));
  return div(
    "splits",
    ...times.filter((busy) => busy.wall_ns > 0).map(bar),
    div("legend", ...keys),
  );
}

/** GPUs that a source has, but that have no busy time, are hatched. @param {Busy[]} times @param {Source[]} sources */
export function heatMap(times, sources) {
  /** @type {Entry[]} */
  const entries = [
    ...times.map((busy) => ({ ...busy, job: busy.job ?? null, busy })),
    ...sources.flatMap(({ host, job, gpus }) =>
      gpus.filter(isNamed).map((gpu) => ({ ...gpu, host, job }))
    ),
  ];
  if (entries.length === 0) return [note("No GPU has reported anything.")];
  const hosts = [...groupBy(entries, rowOf)].sort(([a], [b]) => naturally(a, b));
  const roomy = hosts.length <= ROOMY_HOSTS;
  const indexes = entries.map(({ gpu }) => gpu !== null && gpu < MOST_PLACES ? gpu + 1 : 0);
  const places = indexes.reduce((a, b) => Math.max(a, b));
  const numbers = Array.from({ length: places }, (_, index) => span("index", String(index)));
  const map = div(
    roomy ? "heat" : "heat crowded",
    roomy && div("host", span("index", "GPU"), ...numbers),
    ...hosts.map(([, own]) => hostRow(own, places, roomy)),
  );
  map.style.setProperty("--places", String(places));
  const scale = span("class", "0%", span("ramp"), "100% busy");
  const legend = div("legend", scale, span("class", span("dot missing"), "no data"));
  const few = hosts.length === 1 && times.length > 0 && times.length <= MOST_BARS;
  return few ? [div("", map, legend), bars(times)] : [map, legend];
}
