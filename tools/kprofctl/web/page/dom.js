// Builds the parts that views are made of. Text becomes text nodes here, and nothing is parsed as HTML.

import {
  count,
  counted,
  formatSpan,
  fullJob,
  groupBy,
  naturally,
  spanOf,
  sum,
  UNKNOWN,
  visible,
} from "./format.js";
import { currentView, remember, setting, store } from "./state.js";

const PAGE_ROWS = 25;
const NAMED_JOBS = 4;

/** How far each table has been opened, which outlasts a refresh. @type {Map<string, number>} */
const openedRows = new Map();
/** @type {Set<Promise<void>>} */
const loading = new Set();

/** @typedef {Node | string | null | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  return fill(element, ...children);
}

/** @template {Element} Parent @param {Parent} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const nodes = document.createDocumentFragment();
  for (const child of children) {
    if (child) nodes.append(typeof child === "string" ? visible(child) : child);
  }
  parent.replaceChildren(nodes);
  return parent;
}

/** @param {string} className @param {Child[]} children */
export const div = (className, ...children) => el("div", { className }, ...children);
/** @param {string} className @param {Child[]} children */
export const span = (className, ...children) => el("span", { className }, ...children);
/** @param {Child[]} children */
export const note = (...children) => el("p", { className: "note" }, ...children);

/** @param {string} label @param {Pair[]} choices @param {string} value @param {(value: string) => void} choose */
export function menu(label, choices, value, choose) {
  const options = choices.map(([value, text]) => el("option", { value }, text));
  const select = el("select", { ariaLabel: label }, ...options);
  select.value = value;
  select.onchange = () => choose(select.value);
  return select;
}

/** @param {unknown} error */
export function failure(error) {
  const message = error instanceof Error ? error.message : String(error);
  return el("p", { className: "alert error", role: "alert" }, message);
}

/** Fills an element when its content is there, or with the reason why it is not.
 * @template {HTMLElement} Parent @param {Parent} parent @param {Promise<Child[]>} content */
export function later(parent, content) {
  parent.ariaBusy = "true";
  const turn = parent.dataset.turn = String(Number(parent.dataset.turn ?? 0) + 1);
  const filled = content.catch((error) => [failure(error)]).then((children) => {
    loading.delete(filled);
    if (parent.dataset.turn === turn) fill(parent, ...children).ariaBusy = "false";
  });
  loading.add(filled);
  return parent;
}

/** Waits until all that `later` was given is there. */
export async function allLoaded() {
  while (loading.size > 0) await Promise.all(loading);
}

/** Returns the value of a colour of the style sheets. @param {string} name */
export const colour = (name) =>
  getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** Shows a box of details beside the pointer, and within the window. With no content, it hides it.
 * @param {{clientX: number, clientY: number} | null} pointer @param {Child[]} content */
export function tooltip(pointer, ...content) {
  const box = /** @type {HTMLElement} */ (document.getElementById("tooltip"));
  fill(box, ...content).hidden = !pointer;
  if (!pointer) return;
  const place = (
    /** @type {number} */ at,
    /** @type {number} */ size,
    /** @type {number} */ room,
  ) => `${Math.max(0, at + 16 + size < room ? at + 16 : at - 12 - size)}px`;
  box.style.left = place(pointer.clientX, box.offsetWidth, innerWidth);
  box.style.top = place(pointer.clientY, box.offsetHeight, innerHeight);
}

/** Lists named values, and leaves out those that are not known. @param {[string, Child | undefined][]} pairs */
export const facts = (pairs) =>
  el(
    "dl",
    {},
    ...pairs.flatMap(([name, value]) =>
      value && value !== UNKNOWN ? [el("dt", {}, name), el("dd", {}, value)] : []
    ),
  );

/** @param {string} id @param {string} title @param {Child} body @param {Child[]} tools */
export function card(id, title, body, ...tools) {
  const head = div("head", el("h2", {}, title), ...tools);
  return el("section", { id, className: "card" }, head, body);
}

/** @param {[label: string, figure: string, detail?: string][]} figures */
export function tiles(figures) {
  const tile = (/** @type {(typeof figures)[0]} */ [label, figure, detail]) =>
    div("tile", span("label", label), el("strong", {}, figure), span("detail", detail ?? null));
  return div("tiles", ...figures.map(tile));
}

/** Returns a figure beside a bar that is filled to `part`, from 0 to 1. @param {number} part @param {string} text */
export function meter(part, text, style = "") {
  const bar = el("i", { className: style });
  bar.style.width = `${100 * Math.min(part, 1)}%`;
  return span("meter", span("track", bar), span("figure", text));
}

/** Names the jobs that dropped the answer's records. A source counts over its whole life, which
 * may reach beyond the answer. @param {Coverage} coverage */
function droppers(coverage) {
  const covered = spanOf(coverage);
  const all = store.sources.filter((source) => source.dropped > 0);
  const near = all.filter((source) => {
    const life = spanOf({ from: source.first, to: source.last });
    return !covered || !life || (life.from < covered.until && covered.from < life.until);
  });
  const sources = sum(near, (source) => source.dropped) < coverage.dropped ? all : near;
  const nameOf = (/** @type {Source} */ { job, namespace, program, pid }) =>
    job === null
      ? `${program ?? "a process"}${pid === null ? "" : ` (pid ${pid})`}`
      : `job ${fullJob({ job, namespace })}`;
  const jobs = [...groupBy(sources, nameOf)]
    .map(([name, own]) => ({ name, dropped: sum(own, (source) => source.dropped) }))
    .sort((a, b) => b.dropped - a.dropped);
  const total = sum(jobs, (job) => job.dropped);
  if (total < coverage.dropped) return "";
  const names = jobs.slice(0, NAMED_JOBS).map(({ name, dropped }) =>
    jobs.length > 1 && total === coverage.dropped ? `${name} (${count(dropped)})` : name
  );
  if (jobs.length > NAMED_JOBS) names.push(`${count(jobs.length - NAMED_JOBS)} more`);
  const type = total === coverage.dropped ? "conjunction" : "disjunction";
  return ` by ${new Intl.ListFormat("en", { type }).format(names)}`;
}

/** Returns an alert on what an answer lacks, without what was `told` already. @param {Coverage} coverage @param {Coverage} [told] */
export function coverageAlert(coverage, told) {
  const sentences = (/** @type {Coverage} */ { dropped, invalid, incomplete, warnings }) => [
    dropped > 0 &&
    `${counted(dropped, "record")} dropped${droppers(coverage)}: the figures lack them.`,
    invalid > 0 && `${counted(invalid, "invalid record")} left out.`,
    incomplete > 0 &&
    `${counted(incomplete, "source")} did not exit cleanly, and may lack records.`,
    ...warnings,
  ];
  const known = told ? sentences(told) : [];
  const fresh = sentences(coverage).filter((text) => text && !known.includes(text));
  return fresh.length > 0 && div("alert", ...fresh.map((text) => el("p", {}, text)));
}

/** @param {Coverage} coverage */
export function extent(coverage) {
  const covered = spanOf(coverage);
  return covered && formatSpan(covered, Math.min(covered.until - covered.from, 1e6));
}

export function nothing() {
  const hint =
    "Widen the time range or remove a filter. This does not mean that the GPUs were idle.";
  return div("card blank", el("h2", {}, "No data"), note(hint));
}

/** @template Row @param {Row[]} rows @param {Column<Row>} column @param {boolean} down */
function sorted(rows, column, down) {
  return [...rows].sort((one, other) => {
    const [a, b] = [column.value(one), column.value(other)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const comparison = typeof a === "number" ? a - Number(b) : naturally(a, String(b));
    return down ? -comparison : comparison;
  });
}

/**
 * Sorts by a click on a heading, and keeps the choice in the address under `sortKey`.
 * @template Row
 * @param {Column<Row>[]} offered
 * @param {Row[]} rows
 * @param {string} sortKey
 * @param {string} usual how the rows are sorted at first: a column's key, with "-" for downwards
 * @param {number} pageRows how many are shown at first
 */
export function table(offered, rows, sortKey, usual, pageRows = PAGE_ROWS) {
  const columns = offered.filter((column) => rows.some((row) => column.value(row) !== null));
  const whole = div("table");
  const place = `${currentView()} ${sortKey}`;
  let shown = openedRows.get(place) ?? pageRows;
  const styleOf = (/** @type {Column<Row>} */ column) => column.style ?? "figure";
  const cell = (/** @type {Row} */ row) => (/** @type {Column<Row>} */ column) => {
    const content = column.show?.(row) ?? String(column.value(row) ?? UNKNOWN);
    return el("td", { className: styleOf(column) }, content);
  };

  function heading(/** @type {Column<Row>} */ column, /** @type {string} */ sort) {
    const { key } = column;
    const first = /text|name/.test(styleOf(column)) ? key : `-${key}`;
    let next = first;
    /** @type {string | null} */
    let ariaSort = null;
    if (sort === key) [next, ariaSort] = [`-${key}`, "ascending"];
    else if (sort === `-${key}`) [next, ariaSort] = [key, "descending"];
    const onclick = () => {
      remember({ [sortKey]: next === usual ? null : next });
      draw();
      whole.querySelectorAll("button")[columns.indexOf(column)].focus();
    };

    const button = el("button", { onclick, name: key }, column.heading);
    return el("th", { className: styleOf(column), ariaSort }, button);
  }

  function draw() {
    const sort = setting(sortKey) ?? usual;
    const by = sort !== usual && columns.find(({ key }) => key === sort.replace(/^-/, ""));
    const lines = (by ? sorted(rows, by, sort.startsWith("-")) : rows).slice(0, shown);
    const head = el("tr", {}, ...columns.map((column) => heading(column, by ? sort : usual)));
    const body = lines.map((row) => el("tr", {}, ...columns.map(cell(row))));
    const onclick = () => {
      openedRows.set(place, shown *= 4);
      draw();
    };
    const more = `Show more (${count(shown)} of ${count(rows.length)})`;
    fill(
      whole,
      div("scroll", el("table", {}, el("thead", {}, head), el("tbody", {}, ...body))),
      rows.length > shown && el("button", { className: "more", onclick }, more),
    );
  }

  draw();
  return whole;
}

/** Clears a canvas, fits its pixels to the screen's, and returns its context and its size in CSS pixels.
 * @param {HTMLCanvasElement} canvas */
export function sharpen(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) {
    [canvas.width, canvas.height] = pixels;
  }
  const ctx = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  ctx.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  ctx.clearRect(0, 0, width, height);
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  Object.assign(ctx, { font, textBaseline: "middle", textAlign: "left", globalAlpha: 1 });
  return { ctx, width, height };
}
