// Linear scales, and the axes drawn for them.
import { dateTicks } from "./dates.js";
import { brief, clamp, range, svg, whole } from "./dom.js";

const BULK_TAIL = 0.01; // the bulk of some values leaves out this share at each end
const LEAST_ROOM = 12; // pixels for a tick; an axis gives up room down to this to have two
const FAR = 10; // widths of the bulk, beyond which a value would flatten a chart

export function extent(values, padding = 0.04) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    if (value < low) low = value;
    if (value > high) high = value;
  }
  if (low > high) return [0, 1];
  const margin = low < high ? padding * (high - low) : Math.abs(low) / 10 || 1;
  return [low - margin, high + margin];
}

/** The extent of all but those values that are far from the rest, or null if none is. */
export function bulkExtent(values) {
  const sorted = values.filter(Number.isFinite).sort();
  const tail = Math.floor(BULK_TAIL * sorted.length);
  const [low, high] = [sorted[tail], sorted.at(-1 - tail)];
  const isFar = (value) => high > low && Math.max(low - value, value - high) > FAR * (high - low);
  return isFar(sorted[0]) || isFar(sorted.at(-1))
    ? extent(sorted.filter((value) => !isFar(value)))
    : null;
}

export function linear([low, high], [start, end]) {
  const scale = (value) => start + ((value - low) / (high - low)) * (end - start);
  const invert = (pixel) => low + ((pixel - start) / (end - start)) * (high - low);
  return Object.assign(scale, { low, high, start, end, invert });
}

/** Scale a span about one of its values, staying within `bounds` and within float64's reach. */
export function zoomed([low, high], about, factor, bounds) {
  const full = bounds[1] - bounds[0];
  const size = clamp((high - low) * factor, Math.max(1e-7 * full, 1e-13 * Math.abs(about)), full);
  const start = clamp(about - (size * (about - low)) / (high - low), bounds[0], bounds[1] - size);
  return size < full ? [start, start + size] : bounds;
}

export function shorten(text, letters) {
  return text.length > letters ? `${text.slice(0, Math.max(letters - 1, 1))}…` : text;
}

function tickLabel(value, step) {
  const isLong = step >= 1000 && Math.abs(value) < 1e15;
  return isLong ? whole(value).replace("-", "−") : brief(value, 2, step);
}

/** The pixels that an upright axis needs for its ticks. */
export function tickRoom(scale, room) {
  return 10 + 6.5 * Math.max(2, ...ticks({ scale, room }).map(([, label]) => label.length));
}

/** Each is [value, label], and then the end of the span that it names, if the axis has spans. */
export function ticks({ scale, labels, kind, room = 85 }) {
  const count = Math.max(Math.abs(scale.end - scale.start) / room, 1);
  if (kind === "dates") return dateTicks(scale.low, scale.high, count);
  if (labels) {
    const every = Math.ceil((scale.high - scale.low) / (1.5 * count));
    return labels
      .map((label, code) => [code, shorten(label, 9)])
      .filter(([code]) => code % every === 0 && code >= scale.low && code <= scale.high);
  }
  const rough = Math.max((scale.high - scale.low) / count, kind === "rows" ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const first = Math.ceil(scale.low / step);
  const values = range(Math.max(Math.floor(scale.high / step) - first + 1, 0) || 0).map(
    (k) => (first + k) * step,
  );
  if (values.length < 2 && room > LEAST_ROOM && kind !== "rows")
    return ticks({ scale, room: 0.7 * room });
  return values.map((value) => [
    value,
    kind === "rows" ? whole(value) : tickLabel(value, step),
    value + step,
  ]);
}

/**
 * Grid lines, ticks and titles. An axis is { scale, title }, with `labels` for categories, or a
 * `kind` of "rows" or "dates". It may give the `room` for each tick, in pixels. `footer` leaves so
 * many pixels between the plot and its x ticks.
 */
export function axes(x, y, footer = 0) {
  const [left, right, bottom, top] = [x.scale.start, x.scale.end, y.scale.start, y.scale.end];
  const text = (at, content) => svg("text", { "text-anchor": "middle", ...at }, content);
  const across = ticks(x).flatMap(([value, label]) => [
    svg("line", { x1: x.scale(value), x2: x.scale(value), y1: top, y2: bottom }),
    text({ x: x.scale(value), y: bottom + footer + 15 }, label),
  ]);
  const up = ticks({ room: 45, ...y }).flatMap(([value, label]) => [
    svg("line", { x1: left, x2: right, y1: y.scale(value), y2: y.scale(value) }),
    text({ x: left - 6, y: y.scale(value) + 4, "text-anchor": "end" }, label),
  ]);
  const turned = `translate(11,${(top + bottom) / 2}) rotate(-90)`;
  return svg("g", { class: "emlr-axes" }, across, up, [
    text(
      { class: "emlr-title", x: (left + right) / 2, y: bottom + footer + 32 },
      shorten(x.title, (right - left) / 7),
    ),
    text({ class: "emlr-title", transform: turned }, shorten(y.title, (bottom - top) / 6)),
  ]);
}
