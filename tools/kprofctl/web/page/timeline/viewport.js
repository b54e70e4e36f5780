// Keeps the stretch of time that the timeline shows, and moves it smoothly.

import { clamp, DAY } from "../format.js";

export const LEAST_NS = 200;
const MOST_NS = 20_000 * DAY * 1e3;
/** A move has come most of its way after this long. */
const EASING_MS = 45;

/** @typedef {{start: number, length: number}} Stretch Nanoseconds, with the start counted from an origin. */

/**
 * A double cannot hold nanoseconds since the epoch. So times count from `origin`, a whole
 * microsecond, which is moved to the shown stretch whenever that comes to rest.
 */
export class Viewport {
  /** @param {Span} span */
  constructor(span) {
    this.origin = span.from;
    /** @type {Stretch} */
    this.shown = { start: 0, length: (span.until - span.from) * 1e3 };
    /** @type {Stretch} */
    this.target = this.shown;
  }

  get moving() {
    return this.shown !== this.target;
  }

  /** @param {number} start @param {number} length */
  aim(start, length) {
    const fitted = clamp(length, LEAST_NS, MOST_NS);
    this.target = {
      start: Math.max(start + (length - fitted) / 2, -this.origin * 1e3),
      length: fitted,
    };
  }

  /** @param {number} factor below 1 to zoom in @param {number} at the place that stays, from 0 to 1 */
  zoom(factor, at) {
    const { start, length } = this.target;
    const fitted = clamp(length * factor, LEAST_NS, MOST_NS);
    this.aim(start + at * (length - fitted), fitted);
  }

  /** @param {number} share of the width */
  pan(share) {
    this.aim(this.target.start + share * this.target.length, this.target.length);
  }

  /** Comes nearer to the target, and arrives once the rest is too small to see. @param {number} elapsed_ms */
  advance(elapsed_ms) {
    const [from, to] = [this.shown, this.target];
    const left = Math.exp(-elapsed_ms / EASING_MS);
    const [start, length] = [(from.start - to.start) * left, (from.length - to.length) * left];
    if (Math.abs(start) + Math.abs(length) > to.length / 1e3) {
      this.shown = { start: to.start + start, length: to.length + length };
      return;
    }
    const whole = Math.floor(to.start / 1e3);
    this.origin += whole;
    this.shown = this.target = { start: to.start - whole * 1e3, length: to.length };
  }

  /** Returns the target in whole microseconds. @param {number} margin on each side, as a share @returns {Span} */
  span(margin = 0) {
    const { start, length } = this.target;
    const from = Math.max(0, this.origin + Math.floor((start - margin * length) / 1e3));
    return { from, until: this.origin + Math.ceil((start + (1 + margin) * length) / 1e3) };
  }

  /** Returns where a time is shown, from 0 to 1. @param {number} origin in microseconds @param {number} offset_ns */
  place(origin, offset_ns = 0) {
    return ((origin - this.origin) * 1e3 + offset_ns - this.shown.start) / this.shown.length;
  }
}
