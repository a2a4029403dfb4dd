// What the timeline draws of its periods: curves in SVG, which follows the theme, and bands in pixels.
import { ALARM, css } from "../shared/colours.js";
import { clamp, svg } from "../shared/dom.js";

const ROOMY = 5; // pixels a period, from which each label gets a dot
const FADED = 0.16; // the opacity of the leaf band where rows are not selected
const RARE = 0.5; // the share of rows with a label
// So that one row among hundreds can still be seen:
const LEAST_LIT = 4; // pixels of the leaf band
const LEAST_FLAG = 0.4; // opacity in the status strip

/** Runs of periods with no gap in time, and a value of this `name` in each. */
function runsOf(periods, name) {
  const runs = [];
  periods.forEach((period, at) => {
    if (Number.isNaN(period[name])) return;
    if (period.follows && !Number.isNaN(periods[at - 1][name])) runs.at(-1).push(period);
    else runs.push([period]);
  });
  return runs;
}

/** Actual and predicted, over the interval. Values beyond the axis lie along its edge. */
export function traces(periods, y) {
  const height = (value) => y(clamp(value, y.low, y.high)).toFixed(1);
  const through = (run, name) => run.map((each) => `${each.x.toFixed(1)},${height(each[name])}`);
  const path = (kind, parts) => svg("path", { class: `emlr-${kind}`, d: parts.join("") });
  // A closing step of no length makes a lone point show as a dot.
  const curve = (run, name) => `M${through(run, name).join("L")}h0`;
  const area = (run) =>
    `M${[...through(run, "upper"), ...through(run, "lower").reverse()].join("L")}Z`;
  const [predicted, labelled] = [runsOf(periods, "predicted"), runsOf(periods, "actual")];
  // Labels as rare as a laboratory's are samples, which no line should join.
  const isRare = (each) => each.labelled < RARE * (each.end - each.start);
  const actual = labelled.filter((run) => !run.every(isRare));
  const dotted = labelled.flatMap((run) =>
    run.length === 1 || run.every(isRare)
      ? run
      : run.filter((each) => each.right - each.left >= ROOMY),
  );
  const ranges = periods.filter((each) => each.least < each.most);
  const beyond = (each) => (each.most > y.high ? [-1] : []).concat(each.least < y.low ? [1] : []);
  return [
    path(
      "range",
      ranges.map((each) => `M${through([each], "least")}V${height(each.most)}`),
    ),
    path("interval", predicted.map(area)),
    path(
      "actual",
      actual.map((run) => curve(run, "actual")),
    ),
    path(
      "predicted",
      predicted.map((run) => curve(run, "predicted")),
    ),
    path(
      "labels",
      dotted.map((each) => curve([each], "actual")),
    ),
    path(
      "beyond",
      periods.flatMap((each) =>
        beyond(each).map((way) => `M${each.x - 4},${way < 0 ? y.end : y.start}h8l-4,${6 * way}z`),
      ),
    ),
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
    if (period.flagged) fill(status, css(ALARM, Math.max(period.flagged / count, LEAST_FLAG)));
  }
  context.putImageData(band, 0, pixel(leaves.top));
}
