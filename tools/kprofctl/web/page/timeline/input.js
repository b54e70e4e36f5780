// Turns the wheel, drags and keys into moves of the timeline.

import { clamp } from "../format.js";

const KEY_ZOOM = 0.75;
const KEY_PAN = 0.12;
/** The wheel halves or doubles the window with this many pixels. */
const WHEEL_DOUBLING = 250;
const LINE_PIXELS = 40;
/** A press that moves no further than this is a click. */
const CLICK_PIXELS = 4;

/**
 * @param {HTMLCanvasElement} canvas @param {HTMLElement} scroller
 * @param {import("./viewport.js").Viewport} viewport
 * @param {{moved(): void, hovered(event: MouseEvent | null): void, clicked(event: MouseEvent): void}} on
 * @param {AbortSignal} signal ends the listening to keys
 */
export function listen(canvas, scroller, viewport, on, signal) {
  /** Zooms keep the time under the pointer where it is. */
  let anchor = 0.5;
  const placeOf = (/** @type {MouseEvent} */ event) =>
    clamp(event.offsetX / canvas.clientWidth, 0, 1);

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) {
      viewport.pan((across || down) / canvas.clientWidth);
    } else viewport.zoom(2 ** (down / WHEEL_DOUBLING), placeOf(event));
    on.moved();
  }, { passive: false });

  /** @type {Record<string, () => void>} */
  const keys = {
    KeyW: () => viewport.zoom(KEY_ZOOM, anchor),
    KeyS: () => viewport.zoom(1 / KEY_ZOOM, anchor),
    KeyA: () => viewport.pan(-KEY_PAN),
    KeyD: () => viewport.pan(KEY_PAN),
  };
  addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.matches("input, select");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !keys[event.code]) return;
    event.preventDefault();
    keys[event.code]();
    on.moved();
  }, { signal });

  /** @type {{x: number, y: number, dragged: boolean} | null} */
  let press = null;
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    press = { x: event.clientX, y: event.clientY, dragged: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    anchor = placeOf(event);
    if (!press) return on.hovered(event);
    const [across, down] = [event.clientX - press.x, event.clientY - press.y];
    if (!press.dragged && Math.hypot(across, down) <= CLICK_PIXELS) return;
    press = { x: event.clientX, y: event.clientY, dragged: true };
    scroller.scrollTop -= down;
    viewport.pan(-across / canvas.clientWidth);
    on.moved();
  };
  canvas.onpointerup = (event) => press && !press.dragged && on.clicked(event);
  canvas.onlostpointercapture = () => press = null;
  canvas.onpointerleave = () => {
    anchor = 0.5;
    on.hovered(null);
  };
}
