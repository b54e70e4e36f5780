// Reads and changes the page's address, from which all that it shows follows.

import { rfc3339 } from "./format.js";

export const SOURCE_FILTERS = ["job", "rank", "host", "pid", "user", "label"];
export const RECORD_FILTERS = ["kernel", "class", "kind", "gpu", "span"];
export const TIME_FILTERS = ["since", "until"];
export const FILTERS = [...SOURCE_FILTERS, ...RECORD_FILTERS, ...TIME_FILTERS];

/** @typedef {Record<string, string | string[] | null>} Changes */

export const parameters = () => new URLSearchParams(location.search);

/** @param {string} key */
export const setting = (key) => parameters().get(key);

/** @param {string[]} keys @returns {Pair[]} */
export const filters = (keys = FILTERS) => [...parameters()].filter(([key]) => keys.includes(key));

/** @param {string[]} keys */
export const filtersBut = (...keys) => filters().filter(([key]) => !keys.includes(key));

/** Returns the address after those changes. A null value removes its key. @param {Changes} changes */
export function address(changes) {
  const changed = parameters();
  for (const [key, values] of Object.entries(changes)) {
    changed.delete(key);
    for (const value of [values ?? []].flat()) changed.append(key, value);
  }
  const query = changed.toString().replaceAll("%3A", ":");
  return query ? `?${query}` : location.pathname;
}

/** Returns the address of another view, with the same filters. @param {string | null} view @param {Changes} more */
export function viewAddress(view, more = {}) {
  const own = [...parameters().keys()].filter((key) => !FILTERS.includes(key));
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
