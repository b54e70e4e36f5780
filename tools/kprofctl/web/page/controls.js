// Draws what stands above every view: the tabs, the time range and the filters.

import { el, menu, span } from "./dom.js";
import { formatSpan, naturally, parseInstant } from "./format.js";
import {
  address,
  currentView,
  FILTERS,
  filters,
  go,
  isRunning,
  namesJob,
  parameters,
  setting,
  store,
  TIME_FILTERS,
  viewAddress,
} from "./state.js";

/** @type {Pair[]} */
const TABS = [
  ["jobs", "Jobs"],
  ["job", "Job"],
  ["timeline", "Timeline"],
  ["overview", "Overview"],
  ["diff", "Diff"],
];
/** @type {Pair[]} */
const RANGES = [
  ["", "All time"],
  ["5m", "Last 5 minutes"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
];
/** @type {Record<string, string[]>} */
const FIXED_VALUES = {
  class: ["gemm", "conv", "attention", "communication", "reduction", "elementwise", "other"],
  kind: ["kernel", "memcpy", "memset", "range", "launch"],
  since: ["30m", "2d", "03:12"],
};
const MOST_SUGGESTIONS = 500;

/** The list of jobs is of all jobs, so its tab drops the filters that pick out one. */
export function tabs() {
  const all = { job: null, namespace: null, pid: null, rank: null };
  return TABS.filter(([view]) => view !== "job" || namesJob()).map(([view, text]) => {
    const ariaCurrent = view === currentView() ? "page" : null;
    return el("a", { href: viewAddress(view, view === "jobs" ? all : {}), ariaCurrent }, text);
  });
}

const chosenAge = () => filters(["since"])[0]?.[1] ?? "";
const isPreset = () => !setting("until") && RANGES.some(([age]) => age === chosenAge());

/** @param {() => void} refresh */
export function timeControls(refresh) {
  /** @type {Pair[]} */
  const choices = isPreset() ? RANGES : [...RANGES, ["chosen", "Chosen range"]];
  const choose = (/** @type {string} */ age) =>
    go(
      address({ since: age || null, until: null, time: age ? null : "all", from: null, to: null }),
    );
  return [
    followsPresent() && span("hint live", "Live"),
    menu("Time range", choices, isPreset() ? chosenAge() : "chosen", choose),
    el("button", { id: "refresh", onclick: refresh }, "Refresh"),
  ];
}

/** Returns whether the view shows what is still growing, and so refreshes by itself. */
export const followsPresent = () =>
  store.live && !setting("until") && !["timeline", "diff"].includes(currentView()) &&
  (!namesJob() || store.sources.length === 0 || store.sources.some(isRunning));

/** Reads an RFC 3339 time from the address. Any other form gives NaN. @param {string} key */
export function chosenTime(key) {
  const text = setting(key) ?? "";
  return /^\d{4}-.*T.*(Z|[+-]\d\d:\d\d)$/.test(text) ? parseInstant(text) : NaN;
}

/** @param {string} key @param {string} value @param {string} href without it */
function chip(key, value, href) {
  const remove = el("a", { href, ariaLabel: `Remove the filter on ${key}` }, "×");
  return span("chip", span("hint", key), span("value", value), remove);
}

function chips() {
  const range = { from: chosenTime("since"), until: chosenTime("until") };
  const zoomed = range.until > range.from;
  const chosen = filters().filter(([key]) =>
    !TIME_FILTERS.includes(key) || !(zoomed || isPreset())
  );
  const all = chosen.map(([key, value]) => {
    const others = parameters().getAll(key).filter((other) => other !== value);
    return chip(key, value, address({ [key]: others }));
  });
  const text = zoomed && formatSpan(range, (range.until - range.from) / 10);
  return text ? [...all, chip("time", text, address({ since: null, until: null }))] : all;
}

/** @param {string} key @param {Source[]} sources */
function suggestions(key, sources) {
  const values = FIXED_VALUES[key] ?? sources.flatMap((source) => {
    if (key === "label") return Object.entries(source.labels).map((pair) => pair.join("="));
    if (key === "gpu") return source.gpus.flatMap(({ gpu }) => gpu ?? []).map(String);
    const value = key === "job" || key === "host" || key === "rank" ? source[key] : null;
    return value === null ? [] : [String(value)];
  });
  const some = [...new Set(values)].slice(0, MOST_SUGGESTIONS).sort(naturally);
  return some.map((value) => el("option", { value }));
}

export function filterControls() {
  const list = el("datalist", { id: "suggestions" });
  const input = el("input", { ariaLabel: "Value", placeholder: "value", required: true });
  const keys = FILTERS.map((key) => /** @type {Pair} */ ([key, key]));
  const key = menu("Filter", keys, FILTERS[0], () => input.focus());
  input.setAttribute("list", list.id);
  input.onfocus = () => list.replaceChildren(...suggestions(key.value, store.sources));
  const form = el("form", {}, key, input, list, el("button", {}, "Filter"));
  form.onsubmit = (event) => {
    event.preventDefault();
    const kept = TIME_FILTERS.includes(key.value) ? [] : parameters().getAll(key.value);
    go(address({ [key.value]: [...new Set([...kept, input.value])] }));
  };
  return [form, ...chips()];
}
