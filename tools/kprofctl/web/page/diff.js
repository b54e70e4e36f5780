// Draws what changed from one job to another.

import { ask } from "./api.js";
import { figure, kernelClass, kernelName } from "./columns.js";
import {
  card,
  coverageAlert,
  div,
  el,
  later,
  menu,
  meter,
  note,
  span,
  table,
  tiles,
} from "./dom.js";
import { count, duration, naturally, percent, ratio, signed } from "./format.js";
import { address, filtersBut, go, setting, viewAddress } from "./state.js";

/** @type {Record<string, string>} */
const BADGES = { slower: "badge bad", faster: "badge good", same: "badge" };

/** @param {Change} row */
function statusOf({ reason, matched_by }) {
  const match = matched_by && matched_by !== "name" && ` matched by ${matched_by}`;
  return span("", span(BADGES[reason] ?? "badge odd", reason), span("hint", match));
}

/** @param {Change[]} rows @param {string} base @param {string} next @returns {Column<Change>[]} */
function columns(rows, base, next) {
  const largest = rows.reduce((most, row) => Math.max(most, Math.abs(row.change_ns)), 1);
  const link = (/** @type {Change} */ row) => {
    const job = row.status === "gone" ? base : next;
    const href = viewAddress("kernel", { id: row.kernel_id, job });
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

/** @param {string} base @param {string} next */
async function comparison(base, next) {
  // In a side, such a comma would start another filter.
  const odd = [base, next].find((job) => /, *([a-z]*=|$)/.test(job));
  if (odd) throw new Error(`diff cannot take the job '${odd}', whose name looks like a list`);
  const sides = { base: `job=${base}`, new: `job=${next}` };
  const { rows, summary, coverage } = await ask("diff", filtersBut("job"), sides);
  if (rows.length === 0) {
    return [coverageAlert(coverage), note("Neither job has kernels that match.")];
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
    card("changes", "Kernels", table(columns(rows, base, next), rows, "sort", ""), hint),
  ];
}

export async function diffView() {
  const { rows } = await ask("query", filtersBut("job"), { by: "job" });
  const [base, next] = [setting("base") ?? "", setting("new") ?? ""];
  const jobs = [...new Set([...rows.map((row) => row.job ?? ""), base, next, ""])].sort(naturally);
  const choices = jobs.map((job) => /** @type {Pair} */ ([job, job || "Choose a job"]));
  const side = (/** @type {string} */ key, /** @type {string} */ label) => {
    const choose = (/** @type {string} */ job) => go(address({ [key]: job || null }));
    return el("label", {}, label, menu(label, choices, setting(key) ?? "", choose));
  };
  const href = address({ base: next || null, new: base || null });
  return [
    div("card sides", side("base", "Base"), side("new", "New"), el("a", { href }, "Swap")),
    base && next
      ? later(div("stack"), comparison(base, next))
      : div("card blank", note("Choose two jobs to see which kernels got slower or faster.")),
  ];
}
