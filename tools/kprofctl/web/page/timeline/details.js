// Describes the slice under the pointer. A launch's shape is fetched only once the pointer rests on it.

import { ask } from "../api.js";
import { classLabel } from "../columns.js";
import { el, facts, span } from "../dom.js";
import { bytes, count, duration, local, parseInstant, percent, rfc3339 } from "../format.js";
import { PARTS } from "../job/steps.js";
import { causeOf } from "./looks.js";
import { laneFilters } from "./tiles.js";

/** `trace` has no filter for a stream, so a lane's record is sought among this many. */
const MOST_CANDIDATES = 200;
/** @type {Record<string, string>} */
const MEANINGS = {
  input: "The GPU waited for the next batch.",
  sync: "The host had waited for the GPU, and had nothing queued.",
  launch: "The host could not launch fast enough.",
  startup: "The next kernel ran for the first time.",
  brief: "No longer than a GPU takes to start a kernel.",
  queued: "The next kernel had been launched already.",
  "host away": "The host launched nothing for a long time.",
  untraced: "Records may be missing, so the GPU may have been busy.",
};
const PLURALS = {
  steps: "steps",
  stream: "launches",
  idle: "gaps",
  ranges: "ranges",
  calls: "calls",
};

/** @typedef {{lane: Lane, slice: Slice, label: SliceLabel | null, origin: number}} Pointed */

/** Returns whether a click opens the page of the slice's kernel or copy. @param {Pointed} pointed */
export const isLaunch = ({ lane, slice }) =>
  lane.lane === "stream" && slice[2] === 1 && slice[4] !== null;

/** Formats a time to the nanosecond. @param {number} origin in microseconds @param {number} offset_ns */
function exactly(origin, offset_ns) {
  const whole = Math.floor(offset_ns / 1e3);
  const fraction = String((origin + whole) % 1e6 * 1e3 + offset_ns - whole * 1e3).padStart(9, "0");
  return `${rfc3339(origin + whole).slice(0, 19)}.${fraction}Z`;
}

/** Returns whether a click goes to the longest of the slice's launches. @param {Pointed} pointed */
export const isJoinedLaunches = ({ lane, slice }) =>
  lane.lane === "stream" && slice[2] > 1 && slice[4] !== null;

/** Lists the lane's records that have the slice's name and start in its first `length_ns`, the longest first.
 * @param {Pointed} pointed @param {number} length_ns @param {AbortSignal} signal */
async function recordsOf({ lane, slice: [start_ns], label, origin }, length_ns, signal) {
  if (!label?.kind || !label.kernel_id) return [];
  const own = /** @type {const} */ (["rank", "host", "pid"]);
  const { rows } = await ask(
    "trace",
    laneFilters().filter(([key]) => !["gpu", ...own].includes(key)),
    {
      ...Object.fromEntries(
        own.flatMap((key) => lane[key] === null ? [] : [[key, `${lane[key]}`]]),
      ),
      kind: label.kind,
      kernel: label.kernel_id,
      since: exactly(origin, start_ns),
      until: exactly(origin, start_ns + length_ns),
      sort: "duration",
      limit: String(MOST_CANDIDATES),
    },
    signal,
  );
  const keys = /** @type {const} */ (["job", "namespace", "gpu", "gpu_uuid", "stream", ...own]);
  return rows.filter((row) => keys.every((key) => row[key] === lane[key]));
}

/** Returns the start, from the slice's origin, and the duration of its longest launch, if that is found.
 * @param {Pointed} pointed @param {AbortSignal} signal */
export async function longestOf(pointed, signal) {
  const [record] = await recordsOf(pointed, Math.max(pointed.slice[1], 1), signal);
  if (!record) return null;
  const nanoseconds = Number(record.start.slice(-4, -1));
  const start_ns = (parseInstant(record.start) - pointed.origin) * 1e3 + nanoseconds;
  return { start_ns, duration_ns: record.duration_ns };
}

/** Returns the record of a slice, or null if it is a gap or several.
 * @param {Pointed} pointed @param {AbortSignal} signal */
export async function recordOf(pointed, signal) {
  const [, duration_ns, records] = pointed.slice;
  const rows = records > 1 ? [] : await recordsOf(pointed, 1, signal);
  return rows.find((row) => row.duration_ns === duration_ns) ?? null;
}

/** @param {Launch} record @returns {[string, string | null | undefined][]} */
function recordFacts(
  { grid, block, registers, shared_bytes, occupancy, bytes: size, duration_ns, ...more },
) {
  return [
    ["Grid", grid?.join(" × ")],
    ["Block", block?.join(" × ")],
    ["Registers", count(registers)],
    ["Shared memory", bytes(shared_bytes)],
    ["Occupancy", percent(occupancy && 100 * occupancy)],
    ["Size", bytes(size)],
    ["Speed", size && duration_ns ? `${Number((size / duration_ns).toPrecision(3))} GB/s` : null],
    ["Self time", duration(more.self_ns)],
    ["Graph", more.graph?.toString()],
    ["Correlation", more.correlation?.toString()],
    ...PARTS.map((
      [key, name],
    ) => /** @type {Pair} */ ([name, more.metrics[key] ? duration(more.metrics[key]) : ""])),
  ];
}

/** @param {Pointed} pointed @param {Launch | null} record */
export function describe(pointed, record) {
  const { lane, slice: [start_ns, duration_ns, records, busy_ns], label, origin } = pointed;
  let name = label?.short_name ?? null;
  if (label?.kind === "step") name = "Step";
  if (label?.cause) name = `Idle: ${causeOf(label)}`;
  const several = records > 1 || !label;
  const zoom = isJoinedLaunches(pointed) ? "Click to zoom to the longest." : "Click to zoom in.";
  const meaning = !several && (MEANINGS[label.detail ?? label.cause ?? ""] ?? null);
  return [
    el(
      "strong",
      {},
      several ? `${count(records)} ${PLURALS[lane.lane]}` : name?.slice(0, 300) ?? null,
    ),
    meaning && el("p", {}, meaning),
    facts([
      ["The longest", several && lane.lane !== "steps" && name?.slice(0, 300)],
      ["Class", !several && label.kind === "kernel" && classLabel(label.class)],
      ["Start", local(origin + Math.floor(start_ns / 1e3), 1).time],
      ["Duration", duration(duration_ns)],
      ["Their sum", several && duration(busy_ns)],
      ["The host was in", !several && label.range],
      ...record ? recordFacts(record) : [],
    ]),
    span("hint", isLaunch(pointed) ? "Click to open its page." : zoom),
  ];
}
