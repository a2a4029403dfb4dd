// What the timeline draws of its periods: curves in SVG, which follows the theme, and bands in pixels.
import { ALARM, css, distinct, GREY } from "../shared/colours.js";
import { clamp, svg } from "../shared/dom.js";

const ROOMY = 5; // pixels a period, from which each label gets a dot
const FADED = 0.16; // the opacity of the leaf band where rows are not selected
const WIDEST_BAR = 12; // pixels
// So that one row among hundreds can still be seen:
const LEAST_LIT = 4; // pixels of the leaf band
const LEAST_FLAG = 0.4; // opacity in the status strip

const STATUS_COLOURS = {
  "missing input": GREY,
  "unseen category": distinct(7),
  "frozen input": distinct(4),
  "unusual combination": distinct(1),
};
export const statusColour = (scene, status) => STATUS_COLOURS[scene.statuses[status]] ?? ALARM;

/** Runs of periods that pass a test, with no gap in time. */
function runsOf(periods, passes) {
  const runs = [];
  periods.forEach((period, at) => {
    if (!passes(period)) return;
    if (period.follows && passes(periods[at - 1])) runs.at(-1).push(period);
    else runs.push([period]);
  });
  return runs;
}

const heightOn = (y) => (value) => y(clamp(value, y.low, y.high)).toFixed(1);
const pathOf = (kind, parts) => svg("path", { class: `emlr-${kind}`, d: parts.join("") });

/** Whether most labels are as rare as a laboratory's, so that the predictions' mean says nothing of them. */
export function isSampled(periods) {
  const labelled = periods.filter((each) => each.labelled);
  return 2 * labelled.filter((each) => each.isRare).length > labelled.length;
}

/** Actual and predicted, over the interval. Values beyond the axis lie along its edge. */
export function traces(periods, y) {
  const height = heightOn(y);
  const point = ({ x }, value) => `${x.toFixed(1)},${height(value)}`;
  const through = (run, name) => run.map((each) => point(each, each[name]));
  // A closing step of no length makes a lone point show as a dot.
  const curve = (run, name) => `M${through(run, name).join("L")}h0`;
  const area = (run) =>
    `M${[...through(run, "upper"), ...through(run, "lower").reverse()].join("L")}Z`;
  const upright = (each, from, to) => `M${point(each, from)}V${height(to)}`;
  const predicted = runsOf(periods, (each) => !Number.isNaN(each.predicted));
  // Rare labels are samples, which no line should join. Each is drawn beside its own prediction.
  const actual = runsOf(periods, (each) => !each.isRare);
  const samples = periods.filter((each) => each.labelled && each.isRare);
  const dotted = actual.flatMap((run) =>
    run.length === 1 ? run : run.filter((each) => each.right - each.left >= ROOMY),
  );
  const ranges = periods.filter((each) => each.least < each.most);
  const ways = ({ far }) => [...new Set(far.map((value) => (value > y.high ? -1 : 1)))];
  const sampled = isSampled(periods);
  return [
    pathOf(
      "range",
      ranges.map((each) => upright(each, each.least, each.most)),
    ),
    pathOf("interval", sampled ? [] : predicted.map(area)),
    pathOf(
      "whiskers",
      samples.map((each) => upright(each, each.expected.lower, each.expected.upper)),
    ),
    pathOf(
      "actual",
      actual.map((run) => curve(run, "actual")),
    ),
    pathOf(
      sampled ? "backdrop" : "predicted",
      predicted.map((run) => curve(run, "predicted")),
    ),
    pathOf(
      "expected",
      samples.map((each) => `M${point(each, each.expected.predicted)}h0`),
    ),
    pathOf(
      "labels",
      [...dotted, ...samples].map((each) => curve([each], "actual")),
    ),
    pathOf(
      "beyond",
      periods.flatMap((each) =>
        ways(each).map((way) => `M${each.x - 4},${way < 0 ? y.end : y.start}h8l-4,${6 * way}z`),
      ),
    ),
  ];
}

/** Each period's mean of actual less predicted, as a bar from zero. */
export function errorBars(periods, y) {
  const height = heightOn(y);
  const bar = ({ x, left, right, error }) => {
    const half = clamp(0.4 * (right - left), 0.9, WIDEST_BAR / 2);
    return `M${(x - half).toFixed(1)},${height(0)}V${height(error)}h${(2 * half).toFixed(1)}V${height(0)}z`;
  };
  return [
    pathOf("zero", [`M${periods[0]?.left ?? 0},${y(0)}H${periods.at(-1)?.right ?? 0}`]),
    pathOf("over", periods.filter((each) => each.error > 0).map(bar)),
    pathOf("short", periods.filter((each) => each.error < 0).map(bar)),
  ];
}

/** The leaf band, the status strip, and a tint over the chart where selected rows are. */
export function paintBands(context, scene, selection, periods, { chart, leaves, status }) {
  const pixel = (at) => Math.round(at * devicePixelRatio);
  const band = context.createImageData(context.canvas.width, pixel(leaves.height));
  const tint = selection.edit ? null : scene.leaves[selection.leaf]?.colour;

  /** Sorted leaves, stacked from the band's foot, each as tall as its share of the rows. */
  function stack(from, to, sorted, height, opacity) {
    for (let up = 0; up < height; up++) {
      const { colour } = scene.leaves[sorted[Math.floor(((up + 0.5) / height) * sorted.length)]];
      const line = (band.height - 1 - up) * band.width;
      for (let at = 4 * (line + from); at < 4 * (line + to); at += 4) {
        for (let channel = 0; channel < 3; channel++) band.data[at + channel] = colour[channel];
        band.data[at + 3] = 255 * opacity;
      }
    }
  }

  context.clearRect(0, 0, context.canvas.width, context.canvas.height);
  for (const period of periods) {
    const [count, from] = [period.end - period.start, pixel(period.left)];
    const to = Math.max(pixel(period.right), from + 1);
    const fill = ({ top, height }, colour) => {
      context.fillStyle = colour;
      context.fillRect(from, pixel(top), to - from, pixel(height));
    };
    const lit = [];
    for (let row = period.start; row < period.end; row++)
      if (selection.mask[row]) lit.push(scene.leaf[row]);
    const share = lit.length / count;
    stack(from, to, period.leaves, band.height, selection.active && share < 1 ? FADED : 1);
    if (share > 0 && share < 1) {
      const height = Math.max(Math.round(share * band.height), pixel(LEAST_LIT));
      stack(from, to, Uint32Array.from(lit).sort(), height, 1);
    }
    if (share > 0 && tint) fill(chart, css(tint, 0.22 * share));
    const opacity = Math.max(period.flagged / count, LEAST_FLAG);
    if (period.flagged) fill(status, css(statusColour(scene, period.status), opacity));
  }
  context.putImageData(band, 0, pixel(leaves.top));
}
