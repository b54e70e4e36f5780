// Chooses the colours and the text of the timeline's slices.

import { colour } from "../dom.js";
import { visible } from "../format.js";

const DARK_TEXT = "#11151d";
/** A range takes one of these by its name, much paler than any kernel. */
const RANGE_COLOURS = [
  "#5b8fd6",
  "#4fae9b",
  "#86ad55",
  "#c9a44c",
  "#cf8560",
  "#c9749b",
  "#9a7fd1",
  "#57a7c4",
];

/** @typedef {{fill: number, stripe: number | null, alpha: number, ink: string, text: string}} Look
 * `fill` and `stripe` are pixels as ImageData has them, with no alpha yet. */

/** Returns a number from 0 to 1 that is always the same for a name. @param {string} name */
function hashOf(name) {
  let hash = 7;
  for (let i = 0; i < name.length; i++) {
    hash = Math.imul(hash ^ name.charCodeAt(i), 0x2c1b3c6d) >>> 0;
  }
  return hash / 2 ** 32;
}

/** Returns the pixel between two colours. @param {string} one as #rrggbb @param {string} other @param {number} share of the other */
function mix(one, other = one, share = 0) {
  return [1, 3, 5].reduce((pixel, at, channel) => {
    const [a, b] = [one, other].map((hex) => parseInt(hex.slice(at, at + 2), 16));
    return pixel | Math.round(a + (b - a) * share) << 8 * channel;
  }, 0);
}

/** Returns the name of the colour that a label has in the style sheets and the legend. @param {SliceLabel} label */
export function toneOf({ kind, cause, class: name }) {
  if (kind === "memcpy" || kind === "memset") return "copy";
  return cause ?? (kind === "kernel" ? name : null);
}

/** @param {SliceLabel} label */
export const causeOf = ({ cause, detail }) => detail === "untraced" ? "not traced" : cause;

/** Returns the look of records that were only counted. @returns {Look} */
export const unreadLook = () => ({
  fill: mix(colour("unexplained")),
  stripe: null,
  alpha: 0.7,
  ink: colour("text"),
  text: "Too many to draw: zoom in",
});

/** Kernels of one class differ a little in shade, so that neighbours can be told apart.
 * @param {SliceLabel[]} labels @param {string | null} chosen the id of the kernel that stands out @returns {Look[]} */
export function looksOf(labels, chosen) {
  const [ink, card] = [colour("text"), colour("card")];
  return labels.map((label) => {
    const text = visible(label.short_name ?? causeOf(label) ?? "");
    const tone = toneOf(label);
    const plain = { stripe: null, alpha: 1, ink, text };
    if (label.kind === "step") {
      return { ...plain, fill: mix(colour("compute"), card, 0.75), text: "step" };
    }
    if (!tone) {
      const own = RANGE_COLOURS[Math.floor(hashOf(text) * RANGE_COLOURS.length)];
      return { ...plain, fill: mix(label.kind === "range" ? own : colour("other"), card, 0.55) };
    }
    // Idle time has only a stripe of full colour, so that it is not taken for work.
    if (label.cause) {
      const where = label.range ? ` in ${visible(label.range)}` : "";
      return {
        ...plain,
        fill: mix(colour(tone), card, 0.8),
        stripe: mix(colour(tone)),
        text: text + where,
      };
    }
    const fill = mix(colour(tone), "#ffffff", 0.04 + 0.26 * hashOf(text));
    const dimmed = chosen && label.kernel_id !== chosen;
    return dimmed ? { ...plain, fill, alpha: 0.25 } : { ...plain, fill, ink: DARK_TEXT };
  });
}
