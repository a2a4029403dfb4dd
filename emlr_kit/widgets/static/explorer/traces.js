// What the timeline draws of its periods: curves in SVG, which follows the theme, and bands in pixels.
import { ALARM, css } from "../shared/colours.js";
import { clamp, svg } from "../shared/dom.js";

const ROOMY = 5; // pixels a period, from which each label gets a dot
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

/**
 * A function that paints the leaf band, the status strip, and a tint over the chart where selected
 * rows are. The whole band is drawn only here, so that a new selection costs little.
 */
export function bandPainter(context, scene, periods, { chart, leaves, status }) {
  const { width, height } = context.canvas;
  const band = new OffscreenCanvas(width, height).getContext("2d");
  const colours = scene.leaves.map(({ colour }) => css(colour));

  function box(on, { left, right }, top, height, colour) {
    const [from, to, up, down] = [left, right, top, top + height].map((at) =>
      Math.round(at * devicePixelRatio),
    );
    on.fillStyle = colour;
    on.fillRect(from, up, Math.max(to - from, 1), down - up);
  }

  /** Sorted leaves, stacked from the band's foot, each as tall as its share of the rows. */
  function stack(on, period, sorted, height) {
    const foot = leaves.top + leaves.height;
    const leafAt = (pixel) => sorted[Math.floor(((pixel + 0.5) / height) * sorted.length)];
    for (let from = 0, to = 1; to <= height; to++) {
      if (to < height && leafAt(to) === leafAt(from)) continue;
      box(on, period, foot - to, to - from, colours[leafAt(from)]);
      from = to;
    }
  }

  for (const period of periods) stack(band, period, period.leaves, leaves.height);
  return (selection) => {
    context.clearRect(0, 0, width, height);
    context.globalAlpha = selection.active ? 0.16 : 1;
    context.drawImage(band.canvas, 0, 0);
    context.globalAlpha = 1;
    const tint = scene.leaves[selection.leaf]?.colour;
    for (const period of periods) {
      const count = period.end - period.start;
      const strength = Math.max(period.flagged / count, LEAST_FLAG);
      if (period.flagged) box(context, period, status.top, status.height, css(ALARM, strength));
      const lit = [];
      for (let row = period.start; row < period.end; row++)
        if (selection.mask[row]) lit.push(scene.leaf[row]);
      if (!lit.length) continue;
      const share = lit.length / count;
      const sorted = share < 1 ? Uint32Array.from(lit).sort() : period.leaves;
      stack(context, period, sorted, Math.max(Math.round(share * leaves.height), LEAST_LIT));
      if (tint && !selection.edit)
        box(context, period, chart.top, chart.height, css(tint, 0.22 * share));
    }
  };
}
