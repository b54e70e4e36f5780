// Draws the charts with Chart.js. Their colours come from style.css.

import { ask } from "./api.js";
import { classLabel, kindWords } from "./columns.js";
import { colour, div, el, span } from "./dom.js";
import {
  clamp,
  count,
  counted,
  DAY,
  duration,
  formatSpan,
  HOUR,
  local,
  parseInstant,
  roundDuration,
  STEPS,
  sum,
} from "./format.js";
import { address, go, gpuFilters, setting, store, timelineAddress, times } from "./state.js";

const CLASSES = ["gemm", "conv", "attention", "reduction", "elementwise", "other", "communication"];
const HATCH_PIXELS = 7;
/** A label beyond this share of the axis would hang over the edge, and so narrow the chart. */
const LABELLED_SHARE = 0.96;
const MOST_LABELS = 12;
const MOST_BUCKETS = 60;
/** All charts over time leave this much room for their axis, so that they line up. */
export const AXIS_PIXELS = 56;

/** @param {string} description @param {object} configuration */
function plot(description, configuration) {
  Chart.defaults.color = colour("muted");
  Chart.defaults.borderColor = colour("grid");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.font.size = 11;
  const canvas = el("canvas", { role: "img", ariaLabel: description });
  const frame = div("plot", canvas);
  return { frame, chart: new Chart(canvas, configuration) };
}

/**
 * @param {(value: number) => string} format formats a value
 * @param {(index: number) => string} title names a place along the axis
 * @param {boolean} stacked
 * @param {number} [stepSize] from one line of the grid to the next
 */
function options(format, title, stacked, stepSize) {
  const label = (/** @type {Tooltip} */ item) => ` ${item.dataset.label}: ${format(item.raw)}`;
  return {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    datasets: { bar: { categoryPercentage: 1, barPercentage: 0.86 } },
    scales: {
      x: {
        stacked,
        offset: true,
        grid: { display: false },
        ticks: { maxRotation: 0, autoSkipPadding: 56 },
      },
      y: {
        stacked,
        beginAtZero: true,
        afterFit: (/** @type {{width: number}} */ axis) => axis.width = AXIS_PIXELS,
        grid: { drawBorder: false },
        ticks: {
          maxTicksLimit: 7,
          stepSize,
          precision: 0,
          callback: (/** @type {number} */ y) => format(y),
        },
      },
    },
    plugins: {
      legend: { display: false },
      tooltip: {
        filter: (/** @type {Tooltip} */ item) => item.raw > 0,
        boxPadding: 3,
        callbacks: {
          label,
          title: (/** @type {Tooltip[]} */ [item]) => item ? title(item.dataIndex) : "",
        },
      },
    },
  };
}

/** Hatches the rectangles of the context's path. @param {CanvasRenderingContext2D} ctx @param {Box} box that holds them */
export function hatchPath(ctx, { left, top, width, height }) {
  ctx.save();
  ctx.clip();
  ctx.beginPath();
  for (let x = left - height; x < left + width; x += HATCH_PIXELS) {
    ctx.moveTo(x, top + height);
    ctx.lineTo(x + height, top);
  }
  ctx.lineWidth = 1;
  ctx.strokeStyle = colour("hatch");
  ctx.stroke();
  ctx.restore();
}

/** Returns a plugin that hatches the bins from which something is missing. @param {Bin[]} bins */
function hatching(bins) {
  return {
    id: "hatching",
    afterDatasetsDraw(/** @type {Chart} */ { ctx, chartArea }) {
      const { left, top, width, height } = chartArea;
      const each = width / bins.length;
      ctx.beginPath();
      bins.forEach((bin, index) => bin.missing && ctx.rect(left + index * each, top, each, height));
      hatchPath(ctx, chartArea);
    },
  };
}

/** Returns the time of the slowest step that starts in a bin, with a margin, or else the bin's.
 * @param {Span} bin @param {import("./state.js").Changes} more */
async function slowestStep(bin, more) {
  const chosen = gpuFilters().filter(([key]) => !(key in more));
  const flags = { ...more, ...times(bin), list: "", sort: "duration", limit: "1" };
  const [step] = await ask("steps", chosen, flags).then(({ rows }) => rows, () => []);
  if (!step) return bin;
  const [from, length] = [parseInstant(step.start), step.avg_ns / 1e3];
  return { from: Math.floor(from - length / 20), until: Math.ceil(from + length * 1.05) };
}

/**
 * A drag opens the timeline of its bins, and a click that of one bin or of its slowest step. With
 * Shift, and in the fleet, which has no timeline, they become the time range instead.
 * @param {HTMLCanvasElement} canvas @param {() => Box} area @param {Series} series
 * @param {(event: PointerEvent) => Record<string, string>} filtersAt narrows a click
 */
export function openOnDrag(canvas, area, { bins, ofSteps }, filtersAt = () => ({})) {
  const band = div("band");
  const each = () => area().width / bins.length;
  const binAt = (/** @type {PointerEvent} */ event) =>
    Math.floor((event.offsetX - area().left) / each());
  canvas.onpointerdown = (down) => {
    const start = binAt(down);
    if (down.button !== 0 || !bins[start]) return;
    const chosen = (/** @type {PointerEvent} */ event) => {
      const end = clamp(binAt(event), 0, bins.length - 1);
      return [Math.min(start, end), Math.max(start, end)];
    };
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (event) => {
      const [first, last] = chosen(event);
      band.style.left = `${area().left + first * each()}px`;
      band.style.width = `${(last + 1 - first) * each()}px`;
      canvas.after(band);
    };
    canvas.onpointerup = async (event) => {
      const [first, last] = chosen(event);
      const span = { from: bins[first].from, until: bins[last].until };
      if (event.shiftKey || store.fleet) return go(address({ ...times(span), time: null }));
      const more = first === last ? filtersAt(event) : {};
      canvas.ariaBusy = "true";
      const shown = first === last && ofSteps ? await slowestStep(span, more) : span;
      if (canvas.isConnected) go(timelineAddress(shown, { ...more, id: setting("id") }));
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = canvas.onpointerup = null;
      band.remove();
    };
  };
}

/** Returns a function that keeps the labels at round times, if there are enough of those. @param {Series} series */
function roundTicks({ step, bins }) {
  const every = STEPS.find((each) => each % step === 0 && each * MOST_LABELS >= step * bins.length);
  return (/** @type {{ticks: {value: number}[]}} */ axis) => {
    const inner = axis.ticks.filter(({ value }) => value + 0.5 < LABELLED_SHARE * bins.length);
    const round = inner.filter(({ value }) => every && bins[value].from % every === 0);
    axis.ticks = round.length > 2 ? round : inner;
  };
}

/** @param {Series} series */
function howToUse({ ofSteps }) {
  if (store.fleet) return "Drag to zoom.";
  return `${ofSteps ? "Click a step or drag" : "Drag"} for the timeline; Shift zooms.`;
}

/**
 * @param {"bar" | "line"} type @param {string} description @param {Series} series
 * @param {{data: (number | null)[]}[]} datasets @param {import("./dom.js").Child[]} keys
 * @param {{plugins?: object[], footer?: (index: number) => string[], headroom?: number}} more
 */
export function overTime(type, description, series, datasets, keys, more = {}) {
  const { step, bins } = series;
  const length = step * bins.length;
  const labels = bins.map(({ from }) => {
    const { day, time } = local(from, step);
    if (length > 40 * DAY) return day;
    return length > 20 * HOUR ? `${day.slice(5)} ${time}` : time;
  });
  const heights = bins.map((_, i) => {
    const values = datasets.map(({ data }) => data[i] ?? 0);
    return type === "bar" ? sum(values, Number) : Math.max(...values);
  });
  const tallest_ns = Math.max(...heights) * (more.headroom ?? 1);
  const grid = STEPS.map((step) => step * 1e3).find((step_ns) => 5 * step_ns >= tallest_ns);
  const title = (/** @type {number} */ index) =>
    formatSpan(bins[index]) + (bins[index].missing ? ", with records missing" : "");
  const settings = options(roundDuration, title, type === "bar", grid);
  if (more.headroom) {
    Object.assign(settings.scales.y, { max: tallest_ns });
    Object.assign(settings.scales.y.ticks, { includeBounds: false });
  }
  if (!series.single) Object.assign(settings.scales.x, { afterBuildTicks: roundTicks(series) });
  Object.assign(settings.plugins.tooltip.callbacks, {
    footer: (/** @type {Tooltip[]} */ [item]) => item && more.footer?.(item.dataIndex) || [],
  });
  const { frame, chart } = plot(description, {
    type,
    data: { labels, datasets },
    options: settings,
    plugins: [hatching(bins), ...more.plugins ?? []],
  });
  openOnDrag(chart.canvas, () => chart.chartArea, series);
  frame.classList.add("zooms");
  const missing = bins.some((bin) => bin.missing) && span("class", span("dot missing"), "missing");
  const hint = span("hint", `${description}. ${howToUse(series)}`);
  return [frame, div("legend", ...keys, missing, hint)];
}

/** @param {Series} series */
export const perInterval = ({ step }) => `per ${roundDuration(step * 1e3)}`;

/** @param {Series} series @param {string} other names the class that has the rest */
export function classChart(series, other = "other") {
  const words = kindWords();
  const classOf = (/** @type {Point} */ row) =>
    CLASSES.find((name) => name === row.class) ?? "other";
  const present = new Set(series.bins.flatMap((bin) => bin.rows.map(classOf)));
  const classes = CLASSES.filter((name) => present.has(name));
  const labelOf = (/** @type {string} */ name) => name === "other" ? other : name;
  const datasets = classes.map((name) => ({
    label: words.classes ? labelOf(name) : words.all,
    backgroundColor: colour(words.classes ? name : "compute"),
    data: series.bins.map(({ rows, missing }) =>
      missing && rows.length === 0
        ? null
        : sum(rows, (row) => classOf(row) === name ? row.running_ns : 0)
    ),
  }));
  const keys = classes.map((name) =>
    el("a", { href: address({ class: name }) }, classLabel(name, labelOf(name)))
  );
  const nested = words.one === "Range" ? ", nested ranges included" : "";
  const description = `Summed time ${perInterval(series)}${nested}`;
  return overTime("bar", description, series, datasets, words.classes ? keys : []);
}

/** @param {Series} series of at most one row in a bin */
export function percentileChart(series) {
  const names = /** @type {const} */ (["p50", "p99"]);
  const calls = (/** @type {number} */ index) => series.bins[index]?.rows[0]?.count > 0;
  const dense = series.bins.length > 100;
  const datasets = names.map((name) => ({
    label: name,
    borderColor: colour(name),
    backgroundColor: colour(name),
    borderWidth: 2,
    // A point with no neighbour has no line.
    pointRadius: series.bins.map((_, i) => dense && (calls(i - 1) || calls(i + 1)) ? 0 : 2.5),
    data: series.bins.map(({ rows }) => rows[0]?.[`${name}_ns`] ?? null),
  }));
  return overTime(
    "line",
    `Percentiles ${perInterval(series)}`,
    series,
    datasets,
    names.map((name) => classLabel(name)),
  );
}

/** Buckets are 1/32 of a doubling wide, and whole ones are joined into bars. @param {Group} kernel */
export function distribution({ histogram, class: name }) {
  const timed = histogram.filter((bucket) => bucket.to_ns > 0);
  const places = timed.map((bucket) => Math.floor(32 * Math.log2(bucket.to_ns)));
  const [first, last] = [Math.min(...places), Math.max(...places)];
  const joined = Math.ceil((last + 1 - first) / MOST_BUCKETS);
  const edge = (/** @type {number} */ bar) => Math.ceil(2 ** ((first + bar * joined) / 32));
  const length = timed.length && Math.floor((last - first) / joined) + 1;
  const bars = Array.from({ length }, (_, i) => ({ from: edge(i), to: edge(i + 1), calls: 0 }));
  timed.forEach((bucket, i) =>
    bars[Math.floor((places[i] - first) / joined)].calls += bucket.count
  );
  const zero = histogram.find((bucket) => bucket.to_ns === 0);
  if (zero) bars.unshift({ from: 0, to: 0, calls: zero.count });

  const data = bars.map((bar) => bar.calls);
  const title = (/** @type {number} */ i) => `${duration(bars[i].from)} to ${duration(bars[i].to)}`;
  const backgroundColor = colour(name ?? "other");
  const { frame } = plot("Calls by duration", {
    type: "bar",
    data: {
      labels: bars.map((bar) => duration(bar.from)),
      datasets: [{ label: "calls", backgroundColor, data, maxBarThickness: 48 }],
    },
    options: options(count, title, false),
  });
  const hint = `${counted(sum(data, Number), "call")} by duration, on a logarithmic axis.`;
  return div("", frame, div("legend", span("hint", hint)));
}
