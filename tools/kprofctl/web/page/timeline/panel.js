// Joins the timeline's parts: it paints while the viewport moves, and fetches a tile when it rests.

import { viewSignal } from "../api.js";
import { div, el, fill, tooltip } from "../dom.js";
import { go, setting, viewAddress } from "../state.js";
import { describe, isJoinedLaunches, isLaunch, longestOf, recordOf } from "./details.js";
import { listen } from "./input.js";
import { looksOf } from "./looks.js";
import { edgesOf, paintLanes, paintRuler, ticksOf } from "./paint.js";
import { Rows } from "./rows.js";
import { Tiles } from "./tiles.js";
import { LEAST_NS, Viewport } from "./viewport.js";

/** A request waits this long for the next move. */
const REST_MS = 80;
/** A thin slice is hit from this far away. */
const REACH_PIXELS = 3;
/** A click on joined records zooms in so far that they, or the longest launch, take this share of the width. */
const JOINED_SHARE = 0.1;

/** @typedef {import("./tiles.js").Tile} Tile */

export class Panel {
  tiles = new Tiles();
  rows = new Rows();
  /** @type {Tile | null} */
  tile = null;
  /** @type {import("./looks.js").Look[]} */
  looks = [];
  /** @type {import("./paint.js").Scene["pointed"]} */
  pointed = null;
  /** Where the pointer is, while it is over the lanes. @type {MouseEvent | null} */
  pointer = null;

  ruler = el("canvas", { className: "ruler" });
  canvas = el("canvas", { className: "lanes", role: "img", ariaLabel: "The timeline" });
  labels = div("labels");
  scroller = div("scroller", this.labels, this.canvas);
  message = div("message");
  element = div("timeline", this.ruler, this.scroller, this.message);

  ended = viewSignal();
  fetching = new AbortController();
  describing = new AbortController();
  seeking = new AbortController();
  restTimer = 0;
  frame = 0;
  frameTime = 0;
  loading = true;

  /** @param {Span} span @param {{rested(span: Span): void, loaded(tile: Tile): void, failed(error: unknown): void}} on */
  constructor(span, on) {
    this.viewport = new Viewport(span);
    this.on = on;
    this.element.ariaBusy = "true";
    this.scroller.onscroll = () => this.repaint();
    listen(this.canvas, this.scroller, this.viewport, this, this.ended);
    let width = 0;
    const observer = new ResizeObserver(() => {
      if (width !== this.canvas.clientWidth) this.moved();
      width = this.canvas.clientWidth;
      this.repaint();
    });
    observer.observe(this.canvas);
    this.ended.addEventListener("abort", () => {
      observer.disconnect();
      clearTimeout(this.restTimer);
      this.fetching.abort();
      this.describing.abort();
      this.seeking.abort();
    });
  }

  moved() {
    if (this.ended.aborted) return;
    this.loading = true;
    this.element.ariaBusy = "true";
    this.point(null);
    this.fetching.abort();
    this.seeking.abort();
    clearTimeout(this.restTimer);
    const kept = this.tiles.find(this.viewport, this.canvas.clientWidth);
    if (kept) this.show(kept);
    this.restTimer = setTimeout(() => this.rest(kept), this.tile ? REST_MS : 0);
    this.repaint();
  }

  /** @param {Tile | undefined} kept */
  async rest(kept) {
    const { signal } = this.fetching = new AbortController();
    this.on.rested(this.viewport.span());
    try {
      this.show(kept ?? await this.tiles.fetch(this.viewport, this.canvas.clientWidth, signal));
    } catch (error) {
      if (signal.aborted) return;
      this.on.failed(error);
    }
    this.loading = false;
    this.repaint();
  }

  /** @param {Tile} tile */
  show(tile) {
    if (tile === this.tile) return;
    this.tile = tile;
    this.looks = looksOf(tile.summary.labels, setting("id"));
    this.arrange();
    this.on.loaded(tile);
  }

  arrange() {
    fill(this.labels, ...this.rows.arrange(this.tile?.rows ?? [], () => this.arrange()));
    this.element.style.setProperty("--rows", `${this.rows.height}px`);
    this.repaint();
  }

  repaint() {
    if (this.frame) return;
    this.frameTime = performance.now();
    this.frame = requestAnimationFrame(() => this.paint());
  }

  paint() {
    const { viewport, tile, looks, pointed } = this;
    this.frame = 0;
    if (viewport.moving) viewport.advance(Math.max(performance.now() - this.frameTime, 16));
    const ticks = ticksOf(viewport, this.canvas.clientWidth);
    paintRuler(this.ruler, ticks);
    const scene = {
      viewport,
      looks,
      pointed,
      ticks,
      rows: this.rows.list,
      scrolled: this.scroller.scrollTop,
    };
    if (tile) paintLanes(this.canvas, { ...scene, tile });
    if (viewport.moving) return this.repaint();
    if (this.loading || this.element.ariaBusy === "false") return;
    this.element.ariaBusy = "false";
    this.point(this.pointer);
  }

  /** Returns the slice at the pointer, or the nearest within reach. @param {MouseEvent} event */
  find({ clientX, clientY }) {
    const { left, top, width } = this.canvas.getBoundingClientRect();
    const [x, y] = [clientX - left, clientY - top + this.scroller.scrollTop];
    const row = this.rows.list.find(({ top, height }) => top <= y && y < top + height);
    if (!row || !this.tile) return null;
    const start = this.viewport.place(this.tile.span.from) * width;
    let [found, nearest] = [/** @type {Slice | null} */ (null), REACH_PIXELS];
    for (const slice of row.slices) {
      const [from, to] = edgesOf(slice, start, width / this.viewport.shown.length);
      const distance = Math.max(0, from - x, x - to + 1);
      if (distance <= nearest) [found, nearest] = [slice, distance];
    }
    if (!found) return null;
    const label = found[4] === null ? null : this.tile.summary.labels[found[4]];
    return { row, lane: row.lane, slice: found, label, origin: this.tile.span.from };
  }

  /** @param {MouseEvent | null} event */
  hovered(event) {
    this.pointer = event;
    this.point(this.viewport.moving ? null : event);
  }

  /** The record of the slice that is pointed at, once it has come. @type {Launch | null} */
  record = null;

  /** @param {MouseEvent | null} event */
  point(event) {
    const found = event && this.find(event);
    if (found?.slice !== this.pointed?.slice) {
      this.describing.abort();
      this.record = null;
      this.pointed = found;
      this.canvas.style.cursor = found ? "pointer" : "";
      this.repaint();
      if (found) this.fetchRecord(found);
    }
    tooltip(found && event, ...found ? describe(found, this.record) : []);
  }

  /** The details are an addition, so a failure to get them is left unsaid. @param {import("./details.js").Pointed} found */
  async fetchRecord(found) {
    const { signal } = this.describing = new AbortController();
    await new Promise((resolve) => setTimeout(resolve, REST_MS));
    const record = signal.aborted ? null : await recordOf(found, signal).catch(() => null);
    if (!record) return;
    this.record = record;
    this.point(this.pointer);
  }

  /** Puts the longest of some joined launches under the pointer. Returns false if it was not found.
   * @param {import("./details.js").Pointed} found @param {MouseEvent} event */
  async seek(found, event) {
    const at = event.offsetX / this.canvas.clientWidth;
    this.seeking.abort();
    const { signal } = this.seeking = new AbortController();
    this.canvas.ariaBusy = "true";
    const longest = await longestOf(found, signal).catch(() => null);
    this.canvas.ariaBusy = "false";
    if (signal.aborted) return true;
    if (!longest) return false;
    const length = Math.max(longest.duration_ns / JOINED_SHARE, LEAST_NS);
    const start = (found.origin - this.viewport.origin) * 1e3 + longest.start_ns;
    this.viewport.aim(start + longest.duration_ns / 2 - at * length, length);
    this.moved();
    return true;
  }

  /** @param {MouseEvent} event */
  async clicked(event) {
    const found = this.find(event);
    if (!found) return;
    const { label, origin, slice: [start_ns, duration_ns, count] } = found;
    if (label && isLaunch(found)) {
      return go(
        viewAddress("kernel", {
          id: label.kernel_id,
          kind: label.kind === "kernel" ? null : label.kind,
        }),
      );
    }
    if (isJoinedLaunches(found) && await this.seek(found, event)) return;
    const margin_ns = duration_ns * (count > 1 && label ? 1 / JOINED_SHARE - 1 : 0.1) / 2;
    const start = (origin - this.viewport.origin) * 1e3 + start_ns;
    this.viewport.aim(start - margin_ns, duration_ns + 2 * margin_ns);
    this.moved();
  }
}
