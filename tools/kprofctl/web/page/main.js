// Draws the view that the address names, again whenever the address changes.

import { ask, Refusal, startOver, useToken } from "./api.js";
import { filterControls, followsPresent, tabs, timeControls } from "./controls.js";
import { diffView } from "./diff.js";
import { allLoaded, div, el, failure, fill, note, tooltip } from "./dom.js";
import { count, DAY, parseInstant } from "./format.js";
import { jobView } from "./job/job.js";
import { jobsView } from "./jobs.js";
import { kernelView } from "./kernel.js";
import { overview } from "./overview.js";
import {
  currentView,
  filters,
  go,
  isRunning,
  MOST_SOURCES,
  remember,
  setting,
  SOURCE_FILTERS,
  store,
} from "./state.js";
import { timelineView } from "./timeline/timeline.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<string, () => Child[] | Promise<Child[]>>} */
const VIEWS = {
  jobs: jobsView,
  job: jobView,
  timeline: timelineView,
  overview,
  kernel: kernelView,
  diff: diffView,
};

const REFRESH_MS = 30_000;
/** A view that is slow to load waits this many times as long before it loads again. */
const REST_FACTOR = 10;

let shownView = currentView();
let refreshTimer = 0;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const main = part("main");

function tokenForm() {
  const input = el("input", { type: "password", ariaLabel: "Token", required: true });
  const form = el("form", { id: "token" }, input, el("button", {}, "Open"));
  form.onsubmit = (event) => {
    event.preventDefault();
    useToken(input.value);
    render();
  };
  const hint = "Open the address that kprofctl web printed, or paste its token here.";
  return div("card blank", el("h2", {}, "This dashboard needs its token"), note(hint), form);
}

function drawControls() {
  fill(part("views"), ...tabs());
  redraw(part("times"), timeControls(() => render()));
}

/** @param {Answers["status"]} status */
function learn({ rows, daemon, coverage }) {
  store.sources = rows;
  store.fleet = coverage.nodes !== undefined;
  store.live = store.fleet || Boolean(daemon?.max_disk_bytes);
  // A daemon that holds only old imports would open on nothing.
  const isRecent = (/** @type {Source} */ { last, state }) =>
    isRunning({ state }) ||
    (last !== null && parseInstant(last) > Date.now() * 1e3 - DAY);
  store.usualAge = store.live && rows.some(isRecent) ? "24h" : null;
}

async function content() {
  // Release 0.1.0 listed a job's ranks under the jobs.
  if (setting("ranks")) remember({ view: "job", job: setting("ranks"), ranks: null });
  if (!Object.hasOwn(VIEWS, currentView())) throw new Error(`there is no view '${currentView()}'`);
  const status = await ask("status", filters(SOURCE_FILTERS), { limit: String(MOST_SOURCES) });
  const { rows, daemon, coverage } = status;
  learn(status);
  drawControls();
  const cut = rows.length < coverage.sources && note(
    `Only the latest ${count(rows.length)} of ${count(coverage.sources)} sources were read. ` +
      "Older jobs lack labels and losses, and their idle time is hatched: filter by job.",
  );
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const origin = daemon ? `${daemon.database} · kprofd ${daemon.version} · ` : "";
  fill(part("origin"), `${origin}Times are in ${zone}`);
  const writeError = daemon?.write_error &&
    failure(`Nothing is being stored: ${daemon.write_error}`);
  return [writeError ?? null, cut && div("alert", cut), ...await VIEWS[currentView()]()];
}

/** Replaces the children, and keeps the focus on the same control. @param {Element} parent @param {Child[]} children */
function redraw(parent, children) {
  const focused = document.activeElement;
  const label = parent.contains(focused) && (focused?.ariaLabel ?? focused?.id);
  fill(parent, ...children);
  const controls = /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("select, button")]);
  if (label) controls.find((control) => (control.ariaLabel ?? control.id) === label)?.focus();
}

/** A refresh would take away what somebody is typing, selecting, dragging or pointing at. */
const isInUse = () =>
  document.hidden ||
  document.querySelector("main input:focus, main :active, canvas:hover") !== null ||
  getSelection()?.isCollapsed === false;

/** @param {number} wait_ms */
function refreshAfter(wait_ms) {
  refreshTimer = setTimeout(
    () => isInUse() ? refreshAfter(REFRESH_MS / 10) : render(true),
    wait_ms,
  );
}

/** @param {boolean} quietly keeps the old view as it is until the new one is complete */
async function render(quietly = false) {
  const superseded = startOver();
  const began_ms = performance.now();
  clearTimeout(refreshTimer);
  if (!quietly) {
    main.ariaBusy = "true";
    document.title = "kprof";
    tooltip(null);
    drawControls();
    fill(part("filters"), ...filterControls());
  }
  const stale = Object.values(Chart.instances);
  const children = await content().catch((error) => [
    error instanceof Refusal && error.status === 401 ? tokenForm() : failure(error),
  ]);
  if (quietly) await allLoaded();
  if (superseded.aborted) return;
  for (const chart of stale) chart.destroy();
  redraw(main, children);
  main.ariaBusy = "false";
  if (shownView !== currentView()) scrollTo(0, 0);
  shownView = currentView();
  await allLoaded();
  if (superseded.aborted || !followsPresent()) return;
  refreshAfter(Math.max(REFRESH_MS, REST_FACTOR * (performance.now() - began_ms)));
}

/** Follows a link within the dashboard without loading the page again. @param {MouseEvent} event */
function followLink(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || link.download || link.pathname !== location.pathname) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
}

addEventListener("popstate", () => render());
document.addEventListener("click", followLink);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => render());
render();
