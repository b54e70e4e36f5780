// Draws the view that the address names, again whenever the address changes.

import { ask, Refusal, startOver, useToken } from "./api.js";
import { filterControls, tabs, timeControls } from "./controls.js";
import { diffView } from "./diff.js";
import { div, el, failure, fill, note } from "./dom.js";
import { count } from "./format.js";
import { jobsView } from "./jobs.js";
import { kernelView } from "./kernel.js";
import { overview } from "./overview.js";
import { filters, go, setting, SOURCE_FILTERS } from "./state.js";

const VIEWS = new Map([
  ["", overview],
  ["kernel", kernelView],
  ["jobs", jobsView],
  ["diff", diffView],
]);

/** A fleet's year of sources would pass the size of an answer, whatever the time range. */
const MOST_SOURCES = 20_000;

/** @type {Source[]} */
let sources = [];
let shownView = setting("view");

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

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

async function content() {
  const view = VIEWS.get(setting("view") ?? "");
  if (!view) throw new Error(`there is no view '${setting("view")}'`);
  const limit = String(MOST_SOURCES);
  const { rows, daemon, coverage } = await ask("status", filters(SOURCE_FILTERS), { limit });
  sources = rows;
  const cut = rows.length < coverage.sources && note(
    `Only the latest ${count(rows.length)} of ${count(coverage.sources)} sources were read. ` +
      "Older jobs lack ranks, states and losses, and their idle time is hatched: filter by job.",
  );
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const origin = daemon ? `${daemon.database} · kprofd ${daemon.version} · ` : "";
  fill(part("origin"), `${origin}Times are in ${zone}`);
  const writeError = daemon?.write_error &&
    failure(`Nothing is being stored: ${daemon.write_error}`);
  return [writeError ?? null, cut && div("alert", cut), ...await view(sources)];
}

/** Replaces the children, and keeps the focus on the same control. @param {Element} parent @param {import("./dom.js").Child[]} children */
function redraw(parent, children) {
  const focused = document.activeElement;
  const label = parent.contains(focused) && (focused?.ariaLabel ?? focused?.id);
  fill(parent, ...children);
  const controls = /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("select, button")]);
  if (label) controls.find((control) => (control.ariaLabel ?? control.id) === label)?.focus();
}

async function render() {
  const superseded = startOver();
  const main = part("main");
  main.ariaBusy = "true";
  document.title = "kprof";
  fill(part("views"), ...tabs());
  redraw(part("times"), timeControls(render));
  fill(part("filters"), ...filterControls(() => sources));
  const stale = Object.values(Chart.instances);
  const children = await content().catch((error) => [
    error instanceof Refusal && error.status === 401 ? tokenForm() : failure(error),
  ]);
  if (superseded.aborted) return;
  for (const chart of stale) chart.destroy();
  redraw(main, children);
  main.ariaBusy = "false";
  if (shownView !== setting("view")) scrollTo(0, 0);
  shownView = setting("view");
}

/** Follows a link within the dashboard without loading the page again. @param {MouseEvent} event */
function followLink(event) {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || link.pathname !== location.pathname) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
}

addEventListener("popstate", render);
document.addEventListener("click", followLink);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
render();
