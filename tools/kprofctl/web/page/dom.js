// Builds the parts that views are made of. Text becomes text nodes here, and nothing is parsed as HTML.

import { count, counted, formatSpan, naturally, spanOf, UNKNOWN, visible } from "./format.js";
import { remember, setting } from "./state.js";

const PAGE_ROWS = 25;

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
  content.catch((error) => [failure(error)]).then((children) => {
    if (parent.dataset.turn === turn) fill(parent, ...children).ariaBusy = "false";
  });
  return parent;
}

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

/** Returns an alert on what an answer lacks, without what was `told` already. @param {Coverage} coverage @param {Coverage} [told] */
export function coverageAlert(coverage, told) {
  const sentences = (/** @type {Coverage} */ { dropped, invalid, incomplete, warnings }) => [
    dropped > 0 && `${counted(dropped, "record")} dropped: the figures lack them.`,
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
 */
export function table(offered, rows, sortKey, usual) {
  const columns = offered.filter((column) => rows.some((row) => column.value(row) !== null));
  const whole = div("table");
  let shown = PAGE_ROWS;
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

    const button = el(
      "button",
      { onclick, name: key, disabled: Boolean(column.late) },
      column.heading,
    );
    return el("th", { className: styleOf(column), ariaSort }, button);
  }

  function draw() {
    const sort = setting(sortKey) ?? usual;
    const by = sort !== usual && columns.find(({ key }) => key === sort.replace(/^-/, ""));
    const lines = (by ? sorted(rows, by, sort.startsWith("-")) : rows).slice(0, shown);
    const head = el("tr", {}, ...columns.map((column) => heading(column, by ? sort : usual)));
    const body = lines.map((row) => el("tr", {}, ...columns.map(cell(row))));
    const onclick = () => {
      shown *= 4;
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
