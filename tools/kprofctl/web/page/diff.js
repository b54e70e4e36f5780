// Draws what changed from one job, or one time, to another.

import { ask } from "./api.js";
import { figure, kernelClass, kernelName } from "./columns.js";
import { chosenTime } from "./controls.js";
import {
  card,
  coverageAlert,
  div,
  el,
  fill,
  later,
  menu,
  meter,
  note,
  span,
  table,
  tiles,
} from "./dom.js";
import {
  count,
  duration,
  fullJob,
  groupBy,
  local,
  naturally,
  percent,
  ratio,
  rfc3339,
  signed,
} from "./format.js";
import {
  address,
  FILTERS,
  filters,
  go,
  MOST_SOURCES,
  parameters,
  setting,
  store,
  TIME_FILTERS,
  viewAddress,
} from "./state.js";

const SIDE_KEYS = ["namespace", ...TIME_FILTERS];
/** @type {Record<string, string>} */
const BADGES = { slower: "badge bad", faster: "badge good", same: "badge" };

/** @param {Change} row */
function statusOf({ reason, matched_by }) {
  const match = matched_by && matched_by !== "name" && ` matched by ${matched_by}`;
  return span("", span(BADGES[reason] ?? "badge odd", reason), span("hint", match));
}

/** @param {Change[]} rows @returns {Column<Change>[]} */
function columns(rows) {
  const largest = rows.reduce((most, row) => Math.max(most, Math.abs(row.change_ns)), 1);
  const link = (/** @type {Change} */ row) => {
    const side = Object.fromEntries(sideFilters(row.status === "gone" ? "base" : "new"));
    const href = viewAddress("kernel", { id: row.kernel_id, ...side });
    return Object.assign(kernelName.show?.(row) ?? el("a"), { href });
  };
  const change = (/** @type {Change} */ { change_ns }) =>
    meter(
      Math.abs(change_ns) / largest,
      signed(change_ns, duration),
      change_ns > 0 ? "bad" : "good",
    );
  return [
    { ...kernelName, show: link },
    kernelClass,
    { key: "status", heading: "Status", style: "text", value: (row) => row.reason, show: statusOf },
    { ...figure("Change", "change_ns"), show: change },
    figure("Base mean", "base_avg_ns", duration, "figure extra"),
    figure("New mean", "new_avg_ns", duration, "figure extra"),
    figure("Ratio", "ratio", ratio, "figure extra"),
    figure("Calls", "calls_ratio", ratio, "figure extra"),
  ];
}

/** A side has a job, a time range or both. In the address they are `base`, `base-since` and so on.
 * @param {string} side @returns {Pair[]} */
function sideFilters(side) {
  const keys = [["job", side], ...SIDE_KEYS.map((key) => [key, `${side}-${key}`])];
  return keys.flatMap(([filter, key]) => setting(key) ? [[filter, `${setting(key)}`]] : []);
}

async function comparison() {
  const [base, next] = ["base", "new"].map(sideFilters);
  // In a side, such a comma would start another filter.
  const odd = [...base, ...next].find(([, value]) => /, *([a-z]*=|$)/.test(value));
  if (odd) throw new Error(`diff cannot take the ${odd[0]} '${odd[1]}', which looks like a list`);
  const list = (/** @type {Pair[]} */ side) => side.map((pair) => pair.join("=")).join();
  // Jobs are compared whole, and not by their parts in the usual last day.
  const timed = [...base, ...next].some(([key]) => TIME_FILTERS.includes(key));
  const shared = [...parameters()].filter(([key]) =>
    FILTERS.includes(key) && !(timed && TIME_FILTERS.includes(key))
  );
  const sides = { base: list(base), new: list(next) };
  const { rows, summary, coverage } = await ask("diff", shared, sides);
  if (rows.length === 0) {
    return [coverageAlert(coverage), note("Neither side has kernels that match.")];
  }
  const those = (/** @type {string} */ reason) =>
    count(rows.filter((row) => row.reason === reason).length);
  const hint = span("hint", "By how much of the change they explain, at the base's length.");
  return [
    div("card verdict", ...summary.verdict.map((sentence) => el("p", {}, sentence))),
    coverageAlert(coverage),
    tiles([
      ["Slowdown", signed(summary.slowdown_percent, percent), "of the kernels in both runs"],
      ["GPU time", signed(summary.change_ns, duration), signed(summary.change_percent, percent)],
      ["Slower", those("slower"), `${those("faster")} faster, ${those("same")} the same`],
      ["New", those("new"), `${those("gone")} gone`],
      ["Length", ratio(summary.length_ratio), "new run to base"],
    ]),
    card("changes", "Kernels", table(columns(rows), rows, "sort", ""), hint),
  ];
}

/** @param {string} key @param {string} label */
function timeField(key, label) {
  const input = el("input", { type: "datetime-local", step: "1", ariaLabel: label });
  const chosen = chosenTime(key);
  if (chosen >= 0) input.value = Object.values(local(chosen)).join("T");
  input.name = key;
  input.defaultValue = input.value;
  return input;
}

/** @param {string} side */
const sideJob = (side) => ({ job: setting(side), namespace: setting(`${side}-namespace`) });
/** @param {ReturnType<typeof sideJob>} job */
const nameOf = (job) => fullJob(job) ?? "";

/** A job has its namespace only if it shares its name, and "-" then stands for none. @param {Source[]} sources */
function jobsOf(sources) {
  return [...groupBy(sources, (source) => source.job)].flatMap(([job, own]) => {
    const namespaces = [...new Set(own.map((source) => source.namespace ?? "-"))];
    const shared = job !== null && namespaces.length > 1;
    return (shared ? namespaces : [null]).map((namespace) => ({ job, namespace }));
  });
}

export async function diffView() {
  // With a job chosen, the page knows only that one's sources.
  const others = filters(["host", "user", "label"]);
  const sources = setting("job")
    ? (await ask("status", others, { limit: String(MOST_SOURCES) })).rows
    : store.sources;
  const jobs = groupBy([...jobsOf(sources), sideJob("base"), sideJob("new")], nameOf);
  const any = setting("job") ? `Job ${setting("job")}` : "Any job";
  const choices = [...new Set(["", ...jobs.keys()])].sort(naturally).map((
    name,
  ) => /** @type {Pair} */ ([name, name || any]));
  const form = el("form", { className: "card sides" });
  /** A time that was not touched keeps its form and its decimals. */
  const typedTimes = () =>
    Object.fromEntries(
      [...form.querySelectorAll("input")].filter((input) => input.value !== input.defaultValue).map(
        (
          { name, value },
        ) => [name, value ? rfc3339(Date.parse(value) * 1e3) : null],
      ),
    );
  const side = (/** @type {string} */ key, /** @type {string} */ label) => {
    const choose = (/** @type {string} */ name) => {
      const { job = null, namespace = null } = jobs.get(name)?.[0] ?? {};
      go(address({ ...typedTimes(), [key]: job, [`${key}-namespace`]: namespace }));
    };
    return div(
      "side",
      el("strong", {}, label),
      menu(label, choices, nameOf(sideJob(key)), choose),
      el("label", {}, "from", timeField(`${key}-since`, `${label} from`)),
      el("label", {}, "to", timeField(`${key}-until`, `${label} to`)),
    );
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    go(address(typedTimes()));
  };
  const swapped = ["", ...SIDE_KEYS.map((key) => `-${key}`)].flatMap((end) => [
    [`base${end}`, setting(`new${end}`)],
    [`new${end}`, setting(`base${end}`)],
  ]);
  const swap = el("a", { href: address(Object.fromEntries(swapped)) }, "Swap");
  const hint = "Choose two jobs, or two times, to see which kernels got slower or faster.";
  return [
    fill(
      form,
      div("", side("base", "Base"), side("new", "New")),
      el("button", {}, "Compare"),
      swap,
    ),
    sideFilters("base").length && sideFilters("new").length
      ? later(div("stack"), comparison())
      : div("card blank", note(hint)),
  ];
}
