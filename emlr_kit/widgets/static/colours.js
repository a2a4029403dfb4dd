// Colours that stay apart under the common kinds of colour blindness, as [red, green, blue].

// Okabe and Ito's palette, less black.
const DISTINCT = [
  [86, 180, 233],
  [230, 159, 0],
  [0, 158, 115],
  [204, 121, 167],
  [0, 114, 178],
  [213, 94, 0],
  [214, 200, 40],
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

/** A top for a colour scale that a few extreme values cannot stretch. */
export function scaleTop(values) {
  const sizes = Float64Array.from(values, Math.abs)
    .filter((size) => size > 0 && size < Infinity)
    .sort();
  return sizes[Math.ceil(0.95 * (sizes.length - 1))] ?? 1;
}
