// Colours that stay apart under the common kinds of colour blindness, as [red, green, blue].
import { brief, html } from "./dom.js";

// Okabe and Ito's palette, less black, then five more for larger trees. picture.py has the same.
const DISTINCT = [
  [86, 180, 233],
  [230, 159, 0],
  [0, 158, 115],
  [204, 121, 167],
  [0, 114, 178],
  [213, 94, 0],
  [214, 200, 40],
  [160, 130, 230],
  [130, 215, 170],
  [255, 150, 130],
  [150, 155, 160],
  [140, 160, 50],
];
const BLUE = [40, 130, 210];
const ORANGE = [230, 110, 20];

export const distinct = (index) => DISTINCT[index % DISTINCT.length];
export const css = (colour, opacity = 1) => `rgba(${colour.join(",")},${opacity})`;

// The scales vary opacity, so that their zero is the background of either theme.
export const sequential = (share) =>
  css(ORANGE, Number.isFinite(share) ? 0.08 + 0.8 * Math.min(share, 1) : 0);
export const diverging = (share) =>
  css(share < 0 ? BLUE : ORANGE, 0.85 * Math.min(Math.abs(share), 1) ** 0.7);

export const GREY = [128, 134, 142];
export const ALARM = [220, 50, 47];

/** A top for a colour scale that a few extreme values cannot stretch. */
export function scaleTop(values) {
  const sizes = Float64Array.from(values, Math.abs)
    .filter((size) => size > 0 && size < Infinity)
    .sort();
  return sizes[Math.ceil(0.95 * (sizes.length - 1))] ?? 1;
}

/** A colour scale for these values, and its legend. An end that some values pass says so. */
export function colourScale(values, signed) {
  const [top, paint] = [scaleTop(values), signed ? diverging : sequential];
  const stops = (signed ? [-1, -0.5, 0, 0.5, 1] : [0, 0.5, 1]).map(paint);
  const legend = html(
    "span",
    { class: "emlr-legend" },
    `${values.some((value) => value < -top) ? "≤ " : ""}${brief(signed ? -top : 0, 2)}`,
    html("i", { style: { background: `linear-gradient(90deg,${stops})` } }),
    `${values.some((value) => value > top) ? "≥ " : ""}${brief(top, 2)}`,
  );
  return { legend, paint: (value) => paint(value / top) };
}
