// Linear scales, and the axes drawn for them.
import { brief, range, svg } from "./dom.js";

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

export function linear([low, high], [start, end]) {
  const scale = (value) => start + ((value - low) / (high - low)) * (end - start);
  return Object.assign(scale, { low, high, start, end });
}

export function shorten(text, letters) {
  return text.length > letters ? `${text.slice(0, Math.max(letters - 1, 1))}…` : text;
}

function ticks(scale, room, labels) {
  const count = Math.max(Math.abs(scale.end - scale.start) / room, 1);
  if (labels) {
    const every = Math.ceil(labels.length / (1.5 * count));
    return labels
      .map((label, code) => [code, shorten(label, 9)])
      .filter(([code]) => code % every === 0);
  }
  const rough = (scale.high - scale.low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const first = Math.ceil(scale.low / step);
  const values = range(Math.max(Math.floor(scale.high / step) - first + 1, 0) || 0).map(
    (k) => (first + k) * step,
  );
  return values.map((value) => [value, brief(value, 2, step)]);
}

/** Grid lines, ticks and titles. An axis is { scale, title, labels }, with labels for categories. */
export function axes(x, y) {
  const [left, right, bottom, top] = [x.scale.start, x.scale.end, y.scale.start, y.scale.end];
  const text = (at, content) => svg("text", { "text-anchor": "middle", ...at }, content);
  const across = ticks(x.scale, 85, x.labels).flatMap(([value, label]) => [
    svg("line", { x1: x.scale(value), x2: x.scale(value), y1: top, y2: bottom }),
    text({ x: x.scale(value), y: bottom + 15 }, label),
  ]);
  const up = ticks(y.scale, 45, y.labels).flatMap(([value, label]) => [
    svg("line", { x1: left, x2: right, y1: y.scale(value), y2: y.scale(value) }),
    text({ x: left - 6, y: y.scale(value) + 4, "text-anchor": "end" }, label),
  ]);
  const turned = `translate(11,${(top + bottom) / 2}) rotate(-90)`;
  return svg("g", { class: "emlr-axes" }, across, up, [
    text(
      { class: "emlr-title", x: (left + right) / 2, y: bottom + 32 },
      shorten(x.title, (right - left) / 7),
    ),
    text({ class: "emlr-title", transform: turned }, shorten(y.title, (bottom - top) / 6)),
  ]);
}
