// Draws the charts with Chart.js. Their colours come from style.css.

import { classLabel } from "./columns.js";
import { div, el, span } from "./dom.js";
import {
  count,
  counted,
  DAY,
  duration,
  formatSpan,
  HOUR,
  local,
  roundDuration,
  STEPS,
  sum,
} from "./format.js";
import { address, go, times } from "./state.js";

const CLASSES = ["gemm", "conv", "attention", "reduction", "elementwise", "other", "communication"];
const HATCH_PIXELS = 7;
const MOST_BUCKETS = 60;

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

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
        ticks: { maxRotation: 0, autoSkipPadding: 28 },
      },
      y: {
        stacked,
        beginAtZero: true,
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
        callbacks: {
          label,
          title: (/** @type {Tooltip[]} */ [item]) => item ? title(item.dataIndex) : "",
        },
      },
    },
  };
}

/** Returns a plugin that hatches the bins from which something is missing. @param {Bin[]} bins */
function hatching(bins) {
  return {
    id: "hatching",
    afterDatasetsDraw(/** @type {Chart} */ { ctx, chartArea: { left, top, width, height } }) {
      const each = width / bins.length;
      ctx.save();
      ctx.beginPath();
      bins.forEach((bin, index) => bin.missing && ctx.rect(left + index * each, top, each, height));
      ctx.clip();
      ctx.beginPath();
      for (let x = left - height; x < left + width; x += HATCH_PIXELS) {
        ctx.moveTo(x, top + height);
        ctx.lineTo(x + height, top);
      }
      ctx.strokeStyle = colour("hatch");
      ctx.stroke();
      ctx.restore();
    },
  };
}

/** A drag, or a click on one bin, makes that the time range. @param {Chart} chart @param {Bin[]} bins */
function zoomOnDrag(chart, bins) {
  const { canvas } = chart;
  const band = div("band");
  const each = () => chart.chartArea.width / bins.length;
  const binAt = (/** @type {PointerEvent} */ event) =>
    Math.floor((event.offsetX - chart.chartArea.left) / each());
  canvas.onpointerdown = (down) => {
    const start = binAt(down);
    if (down.button !== 0 || !bins[start]) return;
    const chosen = (/** @type {PointerEvent} */ event) => {
      const end = Math.max(0, Math.min(bins.length - 1, binAt(event)));
      return [Math.min(start, end), Math.max(start, end)];
    };
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (event) => {
      const [first, last] = chosen(event);
      band.style.left = `${chart.chartArea.left + first * each()}px`;
      band.style.width = `${(last + 1 - first) * each()}px`;
      canvas.after(band);
    };
    canvas.onpointerup = (event) => {
      const [first, last] = chosen(event);
      go(address(times({ from: bins[first].from, until: bins[last].until })));
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = canvas.onpointerup = null;
      band.remove();
    };
  };
}

/**
 * @param {"bar" | "line"} type @param {string} what @param {Series} series
 * @param {{data: (number | null)[]}[]} datasets @param {(Node | string)[]} keys
 */
function overTime(type, what, { step, bins }, datasets, keys) {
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
  const tallest_ns = Math.max(...heights);
  const grid = STEPS.map((step) => step * 1e3).find((step_ns) => 5 * step_ns >= tallest_ns);
  const title = (/** @type {number} */ index) =>
    formatSpan(bins[index]) + (bins[index].missing ? ", with records missing" : "");
  const description = `${what} per ${roundDuration(step * 1e3)}`;
  const { frame, chart } = plot(description, {
    type,
    data: { labels, datasets },
    options: options(roundDuration, title, type === "bar", grid),
    plugins: [hatching(bins)],
  });
  zoomOnDrag(chart, bins);
  frame.classList.add("zooms");
  const missing = bins.some((bin) => bin.missing) && span("class", span("dot missing"), "missing");
  const hint = span("hint", `${description}. Drag to zoom.`);
  return [frame, div("legend", ...keys, missing, hint)];
}

/** @param {Series} series */
export function classChart(series) {
  const classOf = (/** @type {Group} */ row) =>
    CLASSES.find((name) => name === row.class) ?? "other";
  const present = new Set(series.bins.flatMap((bin) => bin.rows.map(classOf)));
  const classes = CLASSES.filter((name) => present.has(name));
  const datasets = classes.map((name) => ({
    label: name,
    backgroundColor: colour(name),
    data: series.bins.map(({ rows, missing }) =>
      missing && rows.length === 0
        ? null
        : sum(rows, (row) => classOf(row) === name ? row.total_ns : 0)
    ),
  }));
  const keys = classes.map((name) => el("a", { href: address({ class: name }) }, classLabel(name)));
  return overTime("bar", "Time", series, datasets, keys);
}

/** @param {Series} series of at most one row in a bin */
export function percentileChart(series) {
  const names = /** @type {const} */ (["p50", "p99"]);
  const calls = (/** @type {number} */ index) => series.bins[index]?.rows.length > 0;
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
  return overTime("line", "Percentiles", series, datasets, names.map(classLabel));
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
