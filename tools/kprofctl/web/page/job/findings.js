// Draws what `explain` says of a job, with a way from each finding to its evidence.

import { ask } from "../api.js";
import { coverageAlert, div, el, note, span } from "../dom.js";
import { gpuTime, MINUTE, parseInstant, percent, rfc3339, SECOND } from "../format.js";
import { findingTone, isWork } from "../jobs.js";
import { gpuFilters, store, timelineAddress, viewAddress } from "../state.js";

/** A change lasts at least this long, and so did what came before it. */
const LASTING = 10 * MINUTE;

/** Returns the address of the diff across a change, in the rank that made it. @param {string} time @param {number | null} rank */
export function changeAddress(time, rank) {
  const minute = parseInstant(time);
  return viewAddress("diff", {
    ...rank !== null && { rank: String(rank) },
    "base-since": rfc3339(minute - LASTING),
    "base-until": rfc3339(minute - MINUTE),
    "new-since": rfc3339(minute + MINUTE),
    "new-until": rfc3339(minute + LASTING),
  });
}

/** @param {Finding} finding @param {Span | null} run */
function evidenceLink({ finding, time, rank, kernel_id }, run) {
  if (finding !== "hang" && time) {
    return el("a", { href: changeAddress(time, rank) }, "Compare before and after");
  }
  if (kernel_id) {
    return el("a", { href: viewAddress("kernel", { id: kernel_id }) }, "Open the kernel");
  }
  if (finding !== "hang" || store.fleet || !run) return null;
  const moment = time ? parseInstant(time) : run.until;
  const href = timelineAddress({ from: moment - 5 * SECOND, until: moment + SECOND });
  return el("a", { href }, "Open the timeline where it stopped");
}

/** @param {Finding} finding @param {Span | null} run */
function findingRow(finding, run) {
  const cost = div(
    "cost",
    el("strong", {}, percent(finding.lost_percent)),
    finding.lost_ns !== null &&
      span("hint", `${gpuTime(finding.lost_ns)} ${isWork(finding) ? "spent" : "lost"}`),
  );
  const words = div(
    "words",
    el("p", {}, el("strong", {}, `${finding.title}.`), ` ${finding.evidence}`),
    el("p", {}, finding.advice),
    el(
      "p",
      { className: "next" },
      evidenceLink(finding, run),
      finding.command && el("code", { title: finding.command }, finding.command),
    ),
  );
  return div(`finding ${findingTone(finding)}`, cost, words);
}

/** @param {Span | null} run @param {Coverage} told */
export async function findings(run, told) {
  const { rows, summary, coverage } = await ask("explain", gpuFilters());
  return [
    note(summary.description),
    ...rows.map((finding) => findingRow(finding, run)),
    rows.length === 0 && div("finding", div("words", el("strong", {}, summary.verdict))),
    coverageAlert(coverage, told),
  ];
}
