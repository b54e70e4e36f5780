// Paints the timeline's ruler and lanes. The work of a frame follows from the pixels, not the records.

import { hatchPath } from "../charts.js";
import { colour, sharpen } from "../dom.js";
import { clamp, DAY, duration, local, STEPS } from "../format.js";
import { timesOfLosses, widest } from "../series.js";
import { unreadLook } from "./looks.js";

const TICK_PIXELS = 110;
const FONT = "10.5px ui-monospace, monospace";
const LEAST_LETTERS = 4;
/** A shorter label has no duration, which must not be cut. */
const LEAST_TIMED_LETTERS = 10;
const STRIPE_PIXELS = 3;
/** The ruler also has ticks under a microsecond. These are in nanoseconds. */
const TICKS_NS = [10, 20, 50, 100, 200, 500, ...STEPS.map((step) => step * 1e3)];

/** @typedef {import("./viewport.js").Viewport} Viewport */
/** @typedef {import("./tiles.js").Tile} Tile */
/** @typedef {import("./rows.js").Row} Row */
/** @typedef {import("./looks.js").Look} Look */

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

/** Holds one line of pixels for each row, and one for its stripe. */
const lines = document.createElement("canvas");

/** Writes a row's two lines. A slice of several records is as pale as they leave it empty.
 * @param {Pen} pen @param {Row} row @param {Look[]} looks @param {Uint32Array} pixels */
function fillLines({ width, left, perNs, unread }, { lane, slices }, looks, pixels) {
  const least = lane.lane === "idle" ? 0 : 0.55;
  for (const slice of slices) {
    const [from, to] = edgesOf(slice, left, perNs);
    if (to <= 0 || from >= width) continue;
    const look = slice[4] === null ? unread : looks[slice[4]];
    const density = Math.min(1, (slice[3] ?? slice[1]) * perNs / Math.max(slice[1] * perNs, 1));
    const alpha = 255 * look.alpha * (least + (1 - least) * density) << 24;
    // A single record ends a pixel early, which sets it apart from the next.
    const end = Math.min(slice[2] === 1 && to - from > 3 ? to - 1 : to, width);
    for (let x = Math.max(from, 0); x < end; x++) {
      pixels[x] = look.fill | alpha;
      if (look.stripe !== null) pixels[width + x] = look.stripe | alpha;
    }
  }
}

/** Each row is written as a line of pixels and then stretched, which is far faster than a rectangle for each slice.
 * @param {Pen} pen @param {Row[]} rows @param {Look[]} looks */
function paintSlices(pen, rows, looks) {
  const { ctx, width } = pen;
  if (rows.length === 0 || width === 0) return;
  const image = new ImageData(width, 2 * rows.length);
  const pixels = new Uint32Array(image.data.buffer);
  rows.forEach((row, index) => fillLines(pen, row, looks, pixels.subarray(2 * index * width)));
  [lines.width, lines.height] = [image.width, image.height];
  lines.getContext("2d")?.putImageData(image, 0, 0);
  ctx.imageSmoothingEnabled = false;
  for (const [index, { lane, top, height }] of rows.entries()) {
    ctx.drawImage(lines, 0, 2 * index, width, 1, 0, top + 1, width, height - 2);
    if (lane.lane !== "idle") continue;
    ctx.drawImage(
      lines,
      0,
      2 * index + 1,
      width,
      1,
      0,
      top + height - 1 - STRIPE_PIXELS,
      width,
      STRIPE_PIXELS,
    );
  }
}

/** @param {Pen} pen @param {Row} row @param {Look[]} looks */
function paintNames(
  { ctx, width, left, perNs, letter, unread },
  { lane, slices, top, height },
  looks,
) {
  const timed = lane.lane === "steps" || lane.lane === "idle";
  if (slices[0]?.[4] === null) {
    ctx.fillStyle = unread.ink;
    ctx.fillText(
      unread.text,
      clamp(edgesOf(slices[0], left, perNs)[0], 0, width) + 4,
      top + height / 2 + 0.5,
    );
  }
  for (const slice of slices) {
    if (slice[1] * perNs < LEAST_LETTERS * letter) continue;
    const [, duration_ns, count, , label] = slice;
    const [from, to] = edgesOf(slice, left, perNs).map((x) => clamp(x, 0, width));
    const letters = Math.floor((to - from - 8) / letter);
    if (letters < LEAST_LETTERS || count > 1 || label === null) continue;
    const look = looks[label];
    let { text } = look;
    if (timed && letters >= LEAST_TIMED_LETTERS) {
      text = `${duration(duration_ns)} ${text}`;
    }
    if (text.length > letters) text = `${text.slice(0, letters - 1)}…`;
    ctx.fillStyle = look.ink;
    ctx.fillText(text, from + 4, top + height / 2 + (lane.lane === "idle" ? -1 : 0.5));
  }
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
  const at = (/** @type {number} */ time) => clamp(viewport.place(time), 0, 1) * box.width;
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
    unread: unreadLook(),
  };
  ctx.translate(0, -scrolled);
  const shown = rows.filter((row) =>
    row.top + row.height > scrolled && row.top < scrolled + height
  );
  paintSlices(pen, shown, looks);
  for (const row of shown) paintNames(pen, row, looks);
  ctx.fillStyle = colour("muted");
  for (const row of rows) if (row.lane.lane === "steps") paintBoundaries(pen, row);
  if (!pointed) return;
  const [from, to] = edgesOf(pointed.slice, pen.left, pen.perNs).map((x) =>
    clamp(x, -2, width + 2)
  );
  Object.assign(ctx, { strokeStyle: colour("text"), lineWidth: 1.5 });
  ctx.strokeRect(from - 0.5, pointed.row.top + 0.5, to - from, pointed.row.height - 1);
}
