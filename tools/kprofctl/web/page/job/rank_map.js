// Draws a heat map of how each rank differs from the median rank, over time.

import { AXIS_PIXELS, hatchPath, openOnDrag } from "../charts.js";
import {
  card,
  colour,
  div,
  el,
  facts,
  fill,
  later,
  menu,
  note,
  sharpen,
  span,
  tooltip,
} from "../dom.js";
import {
  clamp,
  duration,
  formatSpan,
  gpuName,
  groupBy,
  naturally,
  percent,
  signed,
  sum,
} from "../format.js";
import { remember, setting } from "../state.js";
import { meanOf } from "./steps.js";

const USUAL_PIXELS = 160;
const LABEL_PIXELS = 13;
/** The colours are fullest at this difference from the median, as a share of a step or a bin. */
const FULL_SHARE = 0.2;

/** @typedef {{name: string, of: (rows: Point[]) => number | null}} Measure */
/** @typedef {{value_ns: number, share: number} | null} Cell */

/** A rank that holds the others up has more of its own time, whatever the cause. @type {Record<string, Measure>} */
const OF_STEPS = {
  own: {
    name: "Time outside collectives",
    of: (rows) => meanOf(rows, (row) => row.avg_ns - row.exposed_communication_ns),
  },
  compute: { name: "Compute", of: (rows) => meanOf(rows, (row) => row.compute_ns) },
  idle: { name: "Idle time", of: (rows) => meanOf(rows, (row) => row.idle_ns) },
  communication: {
    name: "Communication",
    of: (rows) => meanOf(rows, (row) => row.exposed_communication_ns),
  },
};
/** @param {boolean} wanted @returns {Measure["of"]} */
const runningIf = (wanted) => (rows) =>
  sum(rows, (row) => (row.class === "communication") === wanted ? row.running_ns : 0);
/** @type {Record<string, Measure>} */
const OF_KERNELS = {
  compute: { name: "Compute", of: runningIf(false) },
  communication: { name: "Communication", of: runningIf(true) },
};

/** Returns a cell for each bin and each member, in that order.
 * @param {Series} series @param {string[]} names @param {(row: Point) => string} nameOf @param {Measure} measure
 * @returns {Cell[][]} */
function cellsOf({ bins, step, ofSteps }, names, nameOf, measure) {
  return bins.map((bin) => {
    const own = groupBy(bin.rows, nameOf);
    const values = names.map((name) =>
      bin.missing && !own.has(name) ? null : measure.of(own.get(name) ?? [])
    );
    const known = values.flatMap((value) => value ?? []).sort((a, b) => a - b);
    const median = known[(known.length - 1) >> 1];
    const whole_ns = (ofSteps && meanOf(bin.rows, (row) => row.avg_ns)) || step * 1e3;
    return values.map((value_ns) =>
      value_ns === null ? null : { value_ns, share: (value_ns - median) / whole_ns }
    );
  });
}

/** @param {HTMLCanvasElement} canvas @param {Cell[][]} cells @param {string[]} labels @param {Bin[]} bins */
function paint(canvas, cells, labels, bins) {
  const { ctx, width, height } = sharpen(canvas);
  const [across, down] = [(width - AXIS_PIXELS) / cells.length, height / labels.length];
  const [gapX, gapY] = [across > 5 ? 1 : 0, down > 5 ? 1 : 0];
  const [plain, more, less] = ["grid", "more", "less"].map(colour);
  /** @type {[number, number, number, number][]} */
  const hatched = [];
  for (const [column, own] of cells.entries()) {
    const [left, right] = [column, column + 1].map((edge) =>
      Math.round(AXIS_PIXELS + edge * across)
    );
    for (const [row, cell] of own.entries()) {
      /** @type {(typeof hatched)[0]} */
      const box = [left, row * down, right - left - gapX, down - gapY];
      if (bins[column].missing) hatched.push(box);
      if (!cell) continue;
      Object.assign(ctx, { globalAlpha: 1, fillStyle: plain }).fillRect(...box);
      const globalAlpha = Math.min(1, Math.abs(cell.share) / FULL_SHARE);
      Object.assign(ctx, { globalAlpha, fillStyle: cell.share > 0 ? more : less }).fillRect(...box);
    }
  }
  Object.assign(ctx, { globalAlpha: 1, fillStyle: colour("muted"), textAlign: "right" })
    .beginPath();
  for (const box of hatched) ctx.rect(...box);
  hatchPath(ctx, { left: AXIS_PIXELS, top: 0, width, height });
  const every = 2 ** Math.max(0, Math.ceil(Math.log2(LABEL_PIXELS / down)));
  for (let row = 0; row < labels.length; row += every) {
    ctx.fillText(labels[row], AXIS_PIXELS - 6, Math.max(6, (row + 0.5) * down), AXIS_PIXELS - 6);
  }
}

/** @param {"rank" | "gpu"} by @param {Series} series @param {HTMLElement} tools */
function heatMap(by, series, tools) {
  const rows = series.bins.flatMap((bin) => bin.rows);
  const manyHosts = new Set(rows.map((row) => row.host)).size > 1;
  const nameOf = (/** @type {Point} */ row) =>
    by === "rank"
      ? `rank ${row.rank ?? "?"}`
      : `${manyHosts ? row.host : "GPU"} ${gpuName(row, "?")}`;
  const members = groupBy(rows, nameOf);
  const names = [...members.keys()].sort(naturally);
  if (names.length < 2) return [note("There is nothing to compare in this time.")];

  const measures = series.ofSteps ? OF_STEPS : OF_KERNELS;
  const measured = (/** @type {string} */ key) => cellsOf(series, names, nameOf, measures[key]);
  const spread = (/** @type {string} */ key) =>
    sum(measured(key).flat(), (cell) => Math.abs(cell?.share ?? 0));
  // The stages of a pipeline wait outside collectives, and so differ only in their compute.
  const usual = series.ofSteps && spread("own") > spread("compute") ? "own" : "compute";
  let key = Object.keys(measures).find((key) => key === setting("heat")) ?? usual;
  let cells = measured(key);

  const canvas = el("canvas", { role: "img", ariaLabel: "Each rank's difference from the median" });
  const down = clamp(Math.floor(USUAL_PIXELS / names.length), 1, 15);
  canvas.style.height = `${down * names.length}px`;
  const draw = () => paint(canvas, cells, names, series.bins);
  new ResizeObserver(draw).observe(canvas);
  const choices = Object.entries(measures).map((
    [key, { name }],
  ) => /** @type {Pair} */ ([key, name]));
  fill(
    tools,
    menu("Measure", choices, key, (chosen) => {
      remember({ heat: key = chosen });
      cells = measured(key);
      draw();
    }),
  );

  const area = () => ({
    left: AXIS_PIXELS,
    top: 0,
    width: canvas.clientWidth - AXIS_PIXELS,
    height: 0,
  });
  const rowAt = (/** @type {MouseEvent} */ event) =>
    clamp(Math.floor(event.offsetY / down), 0, names.length - 1);
  canvas.onmouseleave = () => tooltip(null);
  canvas.onmousemove = (event) => {
    const column = Math.floor((event.offsetX - AXIS_PIXELS) / area().width * cells.length);
    const cell = cells[column]?.[rowAt(event)];
    if (!cell) return tooltip(null);
    const share = `${signed(100 * cell.share, percent)} of ${
      series.ofSteps ? "a step" : "the time"
    }`;
    tooltip(
      event,
      el("strong", {}, names[rowAt(event)]),
      facts([
        ["When", formatSpan(series.bins[column])],
        [measures[key].name, duration(cell.value_ns)],
        ["From the median", share],
      ]),
    );
  };
  openOnDrag(canvas, area, series, (event) => {
    const rank = members.get(names[rowAt(event)])?.[0].rank ?? null;
    return Object.fromEntries(by === "rank" && rank !== null ? [["rank", String(rank)]] : []);
  });
  const full = `${100 * FULL_SHARE}%`;
  const scale = span(
    "class",
    `−${full}`,
    span("ramp diverging"),
    `+${full} of ${series.ofSteps ? "a step" : "the time"}, from the median`,
  );
  return [div("rank-map zooms", canvas), div("legend", scale)];
}

/** @param {string} title @param {"rank" | "gpu"} by @param {Promise<Series>} series */
export function rankMap(title, by, series) {
  const tools = span("");
  const body = later(div("body"), series.then((series) => heatMap(by, series, tools)));
  return card("rank-map", title, body, tools);
}
