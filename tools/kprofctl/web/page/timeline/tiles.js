// Fetches the timeline's data in tiles: a little more than the window, in the detail that it shows.

import { ask } from "../api.js";
import { clamp } from "../format.js";
import { filters, SOURCE_FILTERS, times } from "../state.js";

/** A tile reaches this share of the window beyond each side, so that a small pan needs no request. */
const MARGIN = 0.25;
const COLUMN_PIXELS = 2;
/** A tile serves until its columns are this many times as wide as was asked for. */
const MOST_STRETCH = 1.5;
const MOST_COLUMNS = 4096;
const KEPT_TILES = 8;

/** @typedef {Answers["timeline"] & {span: Span, column_ns: number, unread: boolean}} Tile */
/** @typedef {import("./viewport.js").Viewport} Viewport */

/** The timeline shows all work of the GPUs, at whatever time it is moved to. */
export const laneFilters = () => filters([...SOURCE_FILTERS, "gpu"]);

export class Tiles {
  /** The latest comes first. @type {Tile[]} */
  kept = [];

  /** Returns a tile that has all that the viewport is moving to. @param {Viewport} viewport @param {number} pixels */
  find(viewport, pixels) {
    const { from, until } = viewport.span();
    const column_ns = viewport.target.length / pixels * COLUMN_PIXELS;
    return this.kept.find((tile) => {
      const finest = tile.span.until - tile.span.from <= 4;
      const tooWide = tile.unread &&
        tile.span.until - tile.span.from > (until - from) * (1.1 + 2 * MARGIN);
      const detailed = tile.column_ns <= MOST_STRETCH * column_ns && !tooWide;
      return tile.span.from <= from && until <= tile.span.until && (detailed || finest);
    });
  }

  /** @param {Viewport} viewport @param {number} pixels @param {AbortSignal} signal @returns {Promise<Tile>} */
  async fetch(viewport, pixels, signal) {
    const span = viewport.span(MARGIN);
    const length_ns = (span.until - span.from) * 1e3;
    const wanted = length_ns / viewport.target.length * pixels / COLUMN_PIXELS;
    const bins = clamp(Math.ceil(wanted), 1, MOST_COLUMNS);
    const answer = await ask(
      "timeline",
      laneFilters(),
      { ...times(span), bins: String(bins) },
      signal,
    );
    const unread = answer.coverage.caveats.some(({ code }) => code === "timeline_unread");
    const tile = { ...answer, span, column_ns: length_ns / bins, unread };
    this.kept = [tile, ...this.kept].slice(0, KEPT_TILES);
    return tile;
  }
}
