// Paints the timeline's ruler and lanes. The work of a frame follows from the pixels, not the records.

import { hatchPath } from "../charts.js";
import { colour, sharpen } from "../dom.js";
import { counted, DAY, duration, local, STEPS, visible } from "../format.js";
import { timesOfLosses, widest } from "../series.js";

const TICK_PIXELS = 110;
const FONT = "10.5px ui-monospace, monospace";
const LEAST_LETTERS = 4;
const STRIPE_PIXELS = 3;
const DARK_TEXT = "#11151d";
/** The ruler also has ticks under a microsecond. These are in nanoseconds. */
const TICKS_NS = [10, 20, 50, 100, 200, 500, ...STEPS.map((step) => step * 1e3)];

/** @typedef {import("./viewport.js").Viewport} Viewport */
/** @typedef {import("./tiles.js").Tile} Tile */
/** @typedef {import("./rows.js").Row} Row */
/** @typedef {{fill: string, ink: string, text: string, alpha: number, stripe?: string}} Look */

/** Returns a number from 0 to 1 that is always the same for a name. @param {string} name */
function hashOf(name) {
  let hash = 7;
  for (let i = 0; i < name.length; i++) {
    hash = Math.imul(hash ^ name.charCodeAt(i), 0x2c1b3c6d) >>> 0;
  }
  return hash / 2 ** 32;
}

/** Returns the name of the colour that a label has in the style sheets and the legend. @param {SliceLabel} label */
export function toneOf({ kind, cause, class: name }) {
  if (kind === "memcpy" || kind === "memset") return "copy";
  return cause ?? (kind === "kernel" ? name : null);
}

/** @param {SliceLabel} label */
export const causeOf = ({ cause, detail }) => detail === "untraced" ? "not traced" : cause;

/** Kernels of one class differ a little in shade, so that neighbours can be told apart.
 * @param {SliceLabel[]} labels @param {string | null} chosen the id of the kernel that stands out @returns {Look[]} */
export function looksOf(labels, chosen) {
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  const [text, card] = [colour("text"), colour("card")];
  return labels.map((label) => {
    const name = visible(label.short_name ?? causeOf(label) ?? "");
    const tone = toneOf(label);
    const alpha = chosen && label.kind === "kernel" && label.kernel_id !== chosen ? 0.25 : 1;
    if (label.kind === "step") return { fill: colour("cold"), ink: text, text: "step", alpha };
    if (!tone) {
      const hue = label.kind === "range" ? Math.round(360 * hashOf(name)) : 220;
      const fill = `hsl(${hue} ${dark ? "24% 32%" : "40% 82%"})`;
      return { fill, ink: text, text: name, alpha };
    }
    if (label.cause) {
      const fill = `color-mix(in srgb, ${colour(tone)} 20%, ${card})`;
      return {
        fill,
        ink: text,
        stripe: colour(tone),
        text: name + (label.range ? ` in ${visible(label.range)}` : ""),
        alpha,
      };
    }
    const shade = Math.round(4 + 26 * hashOf(name));
    const fill = `color-mix(in srgb, ${colour(tone)}, white ${shade}%)`;
    return { fill, ink: alpha < 1 ? text : DARK_TEXT, text: name, alpha };
  });
}

/** Returns the ticks' places in pixels, with their labels. @param {Viewport} viewport @param {number} width */
export function ticksOf(viewport, width) {
  const { start, length } = viewport.shown;
  const step_ns = TICKS_NS.find((step) => step / length * width >= TICK_PIXELS) ?? length / 4;
  const step = Math.max(step_ns / 1e3, 1);
  const zone = -60e6 * new Date(viewport.origin / 1e3).getTimezoneOffset();
  const base = viewport.origin - (viewport.origin + zone) % step;
  const first = Math.ceil(((viewport.origin - base) * 1e3 + start) / step_ns);
  return Array.from({ length: Math.ceil(length / step_ns) + 1 }, (_, index) => {
    const offset_ns = (first + index) * step_ns;
    const instant = base + Math.floor(offset_ns / 1e3);
    const { day, time } = local(instant, step);
    const nanos = step_ns < 1e3 ? String((offset_ns % 1e3 + 1e3) % 1e3).padStart(3, "0") : "";
    return {
      x: Math.round(viewport.place(base, offset_ns) * width),
      label: step >= DAY ? day : time + nanos,
    };
  });
}

/** @param {HTMLCanvasElement} canvas @param {{x: number, label: string}[]} ticks */
export function paintRuler(canvas, ticks) {
  const { ctx, height } = sharpen(canvas);
  const [line, muted] = [colour("hatch"), colour("muted")];
  let free = -Infinity;
  for (const { x, label } of ticks) {
    Object.assign(ctx, { fillStyle: line }).fillRect(x, 5, 1, height);
    if (x < free) continue;
    Object.assign(ctx, { fillStyle: muted }).fillText(label, x + 5, height / 2 + 1);
    free = x + 8 + ctx.measureText(label).width;
  }
}

/** Returns a slice's left and right edge in pixels, which are at least one apart.
 * @param {Slice} slice @param {number} left of the tile @param {number} perNs */
export function edgesOf([start_ns, duration_ns], left, perNs) {
  const from = Math.round(left + start_ns * perNs);
  return [from, Math.max(from + 1, Math.round(left + (start_ns + duration_ns) * perNs))];
}

/** @typedef {{viewport: Viewport, tile: Tile, looks: Look[], rows: Row[], ticks: {x: number}[], scrolled: number,
 *   pointed: {row: Row, slice: Slice} | null}} Scene */
/** @typedef {{ctx: CanvasRenderingContext2D, width: number, left: number, perNs: number, letter: number, unread: Look}} Pen */

/** A slice of several records is as pale as they leave it empty. @param {Pen} pen @param {Row} row @param {Look[]} looks */
function paintRow(
  { ctx, width, left, perNs, letter, unread },
  { lane, slices, top, height },
  looks,
) {
  const timed = lane.lane === "steps" || lane.lane === "idle";
  let [fill, alpha] = ["", 1];
  for (const slice of slices) {
    const [, duration_ns, count, busy_ns, label] = slice;
    const [from, to] = edgesOf(slice, left, perNs);
    if (to <= 0 || from >= width) continue;
    const look = label === null ? unread : looks[label];
    const pixels = Math.max(duration_ns * perNs, 1);
    const density = busy_ns === null ? 1 : Math.min(1, busy_ns * perNs / pixels);
    const wanted = look.alpha * (lane.lane === "idle" ? density : 0.55 + 0.45 * density);
    if (look.fill !== fill) ctx.fillStyle = fill = look.fill;
    if (wanted !== alpha) ctx.globalAlpha = alpha = wanted;
    const [x, room] = [Math.max(from, 0), Math.min(to, width + 1) - Math.max(from, 0)];
    const drawn = count === 1 && to - from > 3 ? room - 1 : room;
    ctx.fillRect(x, top + 1, drawn, height - 2);
    // Idle time has only a stripe of full colour, so that it is not taken for work.
    if (look.stripe) {
      ctx.fillStyle = fill = look.stripe;
      ctx.fillRect(x, top + height - 1 - STRIPE_PIXELS, drawn, STRIPE_PIXELS);
    }

    const letters = Math.floor((room - 8) / letter);
    if (letters < LEAST_LETTERS || (count > 1 && label !== null)) continue;
    let text = label === null ? counted(count, "record") : look.text;
    if (timed && label !== null) text = `${duration(duration_ns)} ${text}`;
    if (text.length > letters) text = `${text.slice(0, letters - 1)}…`;
    ctx.fillStyle = fill = look.ink;
    ctx.globalAlpha = alpha = 1;
    ctx.fillText(text, x + 4, top + height / 2 + (look.stripe ? -1 : 0.5));
  }
  ctx.globalAlpha = 1;
}

/** Draws the ends of steps down through their process, once they are far enough apart. @param {Pen} pen @param {Row} row */
function paintBoundaries({ ctx, width, left, perNs }, { slices, top, bottom }) {
  for (const slice of slices) {
    const edges = edgesOf(slice, left, perNs);
    if (slice[2] > 1 || edges[1] - edges[0] < 24) continue;
    for (const x of edges) if (x >= 0 && x <= width) ctx.fillRect(x - 1, top, 1, bottom - top);
  }
}

/** Hatches the times whose records are gone or lost, and shades what has not been fetched.
 * @param {CanvasRenderingContext2D} ctx @param {Box} box @param {Scene} scene */
function paintMissing(ctx, box, { viewport, tile: { coverage, span } }) {
  const at = (/** @type {number} */ time) =>
    Math.max(0, Math.min(1, viewport.place(time))) * box.width;
  const gone = coverage.caveats.filter(({ code }) => code === "records_gone").map(widest);
  ctx.beginPath();
  for (
    const { from, until } of [
      ...gone,
      ...timesOfLosses(coverage),
      ...(coverage.gaps ?? []).map(widest),
    ]
  ) {
    ctx.rect(at(from), 0, at(until) - at(from), box.height);
  }
  hatchPath(ctx, box);
  ctx.fillStyle = colour("page");
  ctx.fillRect(0, 0, at(span.from), box.height);
  ctx.fillRect(at(span.until), 0, box.width, box.height);
}

/** @param {HTMLCanvasElement} canvas @param {Scene} scene */
export function paintLanes(canvas, scene) {
  const { viewport, tile, looks, rows, ticks, scrolled, pointed } = scene;
  const { ctx, width, height } = sharpen(canvas);
  ctx.fillStyle = colour("grid");
  for (const { x } of ticks) ctx.fillRect(x, 0, 1, height);
  paintMissing(ctx, { left: 0, top: 0, width, height }, scene);

  ctx.font = FONT;
  /** @type {Pen} */
  const pen = {
    ctx,
    width,
    left: viewport.place(tile.span.from) * width,
    perNs: width / viewport.shown.length,
    letter: ctx.measureText("m").width,
    unread: { fill: colour("unexplained"), ink: colour("text"), text: "", alpha: 0.7 },
  };
  ctx.translate(0, -scrolled);
  for (const row of rows) {
    if (row.top + row.height > scrolled && row.top < scrolled + height) paintRow(pen, row, looks);
  }
  ctx.fillStyle = colour("muted");
  for (const row of rows) if (row.lane.lane === "steps") paintBoundaries(pen, row);
  if (!pointed) return;
  const [from, to] = edgesOf(pointed.slice, pen.left, pen.perNs).map((x) =>
    Math.max(-2, Math.min(width + 2, x))
  );
  Object.assign(ctx, { strokeStyle: colour("text"), lineWidth: 1.5 });
  ctx.strokeRect(from - 0.5, pointed.row.top + 0.5, to - from, pointed.row.height - 1);
}
