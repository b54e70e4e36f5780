// Arranges the lanes from top to bottom, process by process, and names them.

import { div, el, span } from "../dom.js";
import { counted, fullJob, gpuName, groupBy, naturally } from "../format.js";

const HEADER_PIXELS = 22;
const ROOMY_PIXELS = { steps: 20, stream: 30, idle: 21, ranges: 18, calls: 18 };
const TIGHT_PIXELS = { steps: 15, stream: 17, idle: 17, ranges: 15, calls: 15 };
const ORDER = Object.keys(ROOMY_PIXELS);
/** With more processes than this, the lanes are lower. */
const ROOMY_PROCESSES = 2;
/** With several processes, the rest of the host's lanes are folded away, to bring the GPUs together. */
const FOLDED_HOST_LANES = 2;

/** @typedef {{lane: Lane, slices: Slice[], top: number, height: number, bottom: number}} Row
 * A row's `bottom` is that of its process. Its `slices` may be none, since rows outlast their tile. */

/** @param {Lane} lane */
const processOf = ({ job, namespace, rank, host, pid }) =>
  JSON.stringify([job, namespace, rank, host, pid]);
/** @param {Lane} lane */
const isOfHost = ({ lane }) => lane === "ranges" || lane === "calls";
/** @param {Lane} lane */
const isUnread = ({ slices }) => slices[0]?.[4] === null;
/** @param {Lane} lane */
const placeOf = (lane) => [
  Number(isOfHost(lane)),
  lane.device ?? Number.MAX_SAFE_INTEGER,
  lane.thread ?? -1,
  ORDER.indexOf(lane.lane),
  lane.stream ?? -1,
  lane.depth ?? -1,
];
/** @param {Lane} lane */
const keyOf = (lane) => `${processOf(lane)} ${placeOf(lane)} ${isUnread(lane)}`;

/** @param {Lane} a @param {Lane} b */
function byPlace(a, b) {
  const [one, other] = [placeOf(a), placeOf(b)];
  return naturally(processOf(a), processOf(b)) ||
    (one.map((n, i) => n - other[i]).find(Boolean) ?? 0);
}

/** @param {Lane} lane @param {Lane | undefined} above @param {boolean} manyGpus */
function laneName(lane, above, manyGpus) {
  if (isOfHost(lane)) {
    if (lane.lane === "calls") return "CUDA calls";
    if (above?.lane === "ranges" && above.thread === lane.thread) return "";
    return lane.thread === null ? "Host ranges" : `Thread ${lane.thread}`;
  }
  const stream = lane.stream === null ? "GPU work" : `Stream ${lane.stream}`;
  const name = { steps: "Steps", idle: "Idle", stream, ranges: "", calls: "" }[lane.lane];
  return manyGpus && lane.device !== null
    ? `GPU ${gpuName(lane, `#${lane.device}`)} · ${name}`
    : name;
}

/** @param {Lane[]} lanes of one process @param {boolean} manyJobs */
function processName(lanes, manyJobs) {
  const [{ rank, host, pid }] = lanes;
  const gpus = [
    ...groupBy(lanes.filter((lane) => lane.device !== null), (lane) => lane.device).values(),
  ];
  const [gpu] = gpus.length === 1 ? gpus[0] : [];
  const names = [
    rank !== null && `Rank ${rank}`,
    (manyJobs || rank === null) && fullJob(lanes[0]),
    host,
    gpu && `GPU ${gpuName(gpu, `#${gpu.device}`)}`,
    gpu?.gpu_name,
    pid !== null && `pid ${pid}`,
  ].filter(Boolean).map(String);
  return { names: names.length ? names : ["Process"], manyGpus: gpus.length > 1 };
}

export class Rows {
  /** Lanes stay once they were seen, so that nothing jumps during a zoom. @type {Map<string, Lane>} */
  seen = new Map();
  /** These processes were folded or unfolded by a click. @type {Set<string>} */
  toggled = new Set();
  /** @type {Row[]} */
  list = [];
  height = 0;

  /** Lays out the lanes, and returns their labels. @param {Lane[]} lanes @param {() => void} onToggle */
  arrange(lanes, onToggle) {
    const current = groupBy(lanes, keyOf);
    const running = new Set(lanes.map(processOf));
    const unread = new Set(lanes.filter(isUnread).map((lane) => processOf(lane) + lane.lane));
    for (const [key, lane] of this.seen) {
      const outlined = unread.has(processOf(lane) + lane.lane) ||
        (lane.lane === "idle" && unread.has(`${processOf(lane)}stream`));
      if (isUnread(lane) || outlined || !running.has(processOf(lane))) this.seen.delete(key);
    }
    for (const [key, [lane]] of current) {
      this.seen.set(key, { ...lane, slices: lane.slices.slice(0, 1) });
    }

    const processes = groupBy([...this.seen.values()].sort(byPlace), processOf);
    const roomy = processes.size <= ROOMY_PROCESSES;
    const pixels = roomy ? ROOMY_PIXELS : TIGHT_PIXELS;
    const manyJobs = new Set(lanes.map(fullJob)).size > 1;
    Object.assign(this, { list: [], height: 0 });
    return [...processes].flatMap(([process, own]) => {
      const open = (processes.size === 1) !== this.toggled.has(process);
      const foldable = own.filter(isOfHost).slice(FOLDED_HOST_LANES);
      const shown = open ? own : own.filter((lane) => !foldable.includes(lane));
      const { names: [title, ...details], manyGpus } = processName(own, manyJobs);
      const onclick = () => {
        if (!this.toggled.delete(process)) this.toggled.add(process);
        onToggle();
      };
      const words = open
        ? "Fold the host's lanes"
        : `${counted(foldable.length, "more host lane")}`;
      const toggle = foldable.length > 0 &&
        el("button", { onclick, ariaExpanded: String(open) }, words);
      const header = div(
        "process",
        el("strong", {}, title),
        span("hint", details.join(" · ")),
        toggle,
      );
      this.add(header, HEADER_PIXELS);
      const bottom = shown.reduce((y, lane) => y + pixels[lane.lane], this.height);
      return [
        header,
        ...shown.map((lane, index) => {
          const slices = current.get(keyOf(lane))?.flatMap((lane) => lane.slices) ?? [];
          this.list.push({
            lane,
            slices,
            top: this.height,
            height: pixels[lane.lane],
            bottom,
          });
          return this.add(
            div(`lane lane-${lane.lane}`, laneName(lane, shown[index - 1], manyGpus)),
            pixels[lane.lane],
          );
        }),
      ];
    });
  }

  /** @param {HTMLElement} label @param {number} pixels */
  add(label, pixels) {
    label.style.height = label.style.lineHeight = `${pixels}px`;
    this.height += pixels;
    return label;
  }
}
