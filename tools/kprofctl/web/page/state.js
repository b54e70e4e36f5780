// Reads and changes the page's address, from which all that it shows follows.

import { rfc3339 } from "./format.js";

export const SOURCE_FILTERS = ["job", "namespace", "rank", "host", "pid", "user", "label"];
export const RECORD_FILTERS = ["kernel", "class", "kind", "gpu", "span", "range"];
export const TIME_FILTERS = ["since", "until"];
export const FILTERS = [...SOURCE_FILTERS, ...RECORD_FILTERS, ...TIME_FILTERS];

/** A fleet's year of sources would pass the size of an answer, whatever the time range. */
export const MOST_SOURCES = 20_000;

/** @typedef {Record<string, string | string[] | null>} Changes */

export const parameters = () => new URLSearchParams(location.search);

/** @param {string} key */
export const setting = (key) => parameters().get(key);

/** What main.js has learnt of where the answers come from. */
export const store = {
  /** A daemon or a fleet, whose data grows. */
  live: false,
  fleet: false,
  /** The time range that holds if the address names none. It is null for all time. */
  usualAge: /** @type {string | null} */ (null),
  sources: /** @type {Source[]} */ ([]),
};

/** @param {{state: string}} source or a job */
export const isRunning = ({ state }) => !["finished", "incomplete", "unknown"].includes(state);

/** Returns whether the address picks out a job, or a process that has none. */
export const namesJob = () => setting("job") !== null || setting("pid") !== null;

/** A bare address opens the jobs. One with no view but other settings is release 0.1.0's overview. */
export const currentView = () =>
  setting("view") ??
    ([...parameters().keys()].some((key) => key !== "token") ? "overview" : "jobs");

/** @param {string[]} keys @returns {Pair[]} */
export function filters(keys = FILTERS) {
  const chosen = [...parameters()];
  const isUsual = !chosen.some(([key]) => [...TIME_FILTERS, "time"].includes(key)) && !namesJob();
  if (isUsual && store.usualAge) chosen.push(["since", store.usualAge]);
  return chosen.filter(([key]) => keys.includes(key));
}

/** Returns the filters that select whole GPUs, with all their work, and a time range. */
export const gpuFilters = () => filters([...SOURCE_FILTERS, "gpu", ...TIME_FILTERS]);

/** @param {string[]} keys */
export const filtersBut = (...keys) => filters().filter(([key]) => !keys.includes(key));

/** Returns the address after those changes. A null value removes its key. @param {Changes} changes */
export function address(changes) {
  const changed = parameters();
  if (!changed.has("view")) changed.set("view", currentView());
  for (const [key, values] of Object.entries(changes)) {
    changed.delete(key);
    for (const value of [values ?? []].flat()) changed.append(key, value);
  }
  const query = changed.toString().replaceAll("%3A", ":");
  return query ? `?${query}` : location.pathname;
}

/** Returns the address of another view, with the same filters. @param {string} view @param {Changes} more */
export function viewAddress(view, more = {}) {
  const own = [...parameters().keys()].filter((key) => ![...FILTERS, "time"].includes(key));
  return address({ ...Object.fromEntries(own.map((key) => [key, null])), view, ...more });
}

/** @param {string} target */
export function go(target) {
  history.pushState(null, "", target);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Puts a change that the page shows already into the address. @param {Changes} changes */
export const remember = (changes) => history.replaceState(null, "", address(changes));

/** @param {Span} span */
export const times = (span) => ({ since: rfc3339(span.from), until: rfc3339(span.until) });

/** Returns the address of the timeline at that moment. @param {Span} span @param {Changes} more */
export const timelineAddress = (span, more = {}) =>
  viewAddress("timeline", { from: rfc3339(span.from), to: rfc3339(span.until), ...more });
