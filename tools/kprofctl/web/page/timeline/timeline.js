// Draws the timeline's page: the lanes, with their legend, their warnings and the way to Perfetto.

import { ask, exported } from "../api.js";
import { classLabel } from "../columns.js";
import { chosenTime } from "../controls.js";
import { coverageAlert, div, el, failure, fill, note, nothing, span } from "../dom.js";
import { duration, formatSpan, naturally, rfc3339, spanOf } from "../format.js";
import { gpuFilters, namesJob, remember, setting, store, times, viewAddress } from "../state.js";
import { toneOf } from "./looks.js";
import { Panel } from "./panel.js";
import { laneFilters } from "./tiles.js";

const NAMED_HOSTS = 5;
const HELP = "Wheel or W and S zoom; drag, Shift and wheel, or A and D pan.";

function onlyOnNodes() {
  const hosts = [...new Set(store.sources.flatMap(({ host }) => host ?? []))].sort(naturally);
  const named = hosts.slice(0, NAMED_HOSTS).join(", ") +
    (hosts.length > NAMED_HOSTS ? " or another" : "");
  const hint = `Single launches stay on their nodes. Run kprofctl web on ${
    named || "a node"
  }, and open this address there.`;
  return div("card blank", el("h2", {}, "The fleet has no timeline"), note(hint));
}

/** Returns the window in the address, or else the time range, or else the latest job's run. */
async function firstSpan() {
  const chosen = { from: chosenTime("from"), until: chosenTime("to") };
  if (chosen.until > chosen.from) return chosen;
  const latest = store.sources.find((source) => source.first !== null);
  const flags = { kind: "step", bins: "1", limit: "1" };
  const ofLatest = latest?.job && !namesJob() && !setting("since") && !setting("until");
  /** @type {Pair[]} */
  const selected = ofLatest
    ? [...laneFilters(), ["job", `${latest.job}`], ["namespace", latest.namespace ?? "-"]]
    : gpuFilters();
  const { summary } = await ask("timeline", selected, flags);
  return spanOf(summary);
}

/** @param {Span} window */
async function download(window) {
  const blob = await exported([...laneFilters(), ...Object.entries(times(window))]);
  const name = `kprof-${rfc3339(window.from).slice(0, 19).replaceAll(":", "")}.json.gz`;
  const link = el("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** @param {SliceLabel[]} labels */
function legendOf(labels) {
  const keys = (/** @type {boolean} */ ofIdle) => {
    const tones = labels.flatMap((label) =>
      Boolean(label.cause) === ofIdle ? toneOf(label) ?? [] : []
    );
    return [...new Set(tones)].sort().map((tone) => classLabel(tone));
  };
  return [...keys(false), keys(true).length > 0 && span("label idle-keys", "Idle:"), ...keys(true)];
}

/** Says what to make of a window that has nothing to draw. @param {import("./tiles.js").Tile} tile */
function messageOf({ rows, coverage }) {
  if (rows.some((row) => row.lane === "stream")) return null;
  if (coverage.caveats.some(({ code }) => code === "records_gone" || code === "expired")) {
    return "The single records of this time are no longer kept. Its statistics are on the other pages.";
  }
  return rows.length ? null : "Nothing was recorded in this time.";
}

export async function timelineView() {
  if (store.fleet) return [onlyOnNodes()];
  const first = await firstSpan();
  if (!first) return [nothing()];

  const [when, legend, alerts] = [span("hint"), div("legend"), div("alerts")];
  const statistics = el("a", {}, "Statistics of this window");
  const failed = (/** @type {unknown} */ error) => void fill(alerts, failure(error));
  const panel = new Panel(first, {
    failed,
    rested(window) {
      const length = window.until - window.from;
      remember({ from: rfc3339(window.from), to: rfc3339(window.until) });
      fill(when, el("strong", {}, duration(length * 1e3)), formatSpan(window, length / 100));
      statistics.href = viewAddress("overview", { ...times(window), time: null });
    },
    loaded(tile) {
      const message = messageOf(tile);
      fill(panel.message, message && span("", message));
      fill(legend, ...legendOf(tile.summary.labels), span("hint", HELP));
      fill(alerts, coverageAlert(tile.coverage));
    },
  });
  const button = el("button", { id: "perfetto" }, "Download for Perfetto");
  button.onclick = async () => {
    button.disabled = true;
    await download(panel.viewport.span()).catch(failed);
    button.disabled = false;
  };
  const head = div("head", el("h2", {}, "Timeline"), when, statistics, button);
  return [
    el("section", { id: "timeline", className: "card" }, head, panel.element, legend, alerts),
  ];
}
