// The history: actual and predicted with the interval, above a band coloured by leaf.
import { axes, extent, linear, zoomed } from "../shared/axes.js";
import {
  brief,
  button,
  clamp,
  counted,
  hint,
  html,
  legendEntry,
  onKeys,
  panel,
  percent,
  range,
  svg,
  whole,
} from "../shared/dom.js";
import { gather, scoreRows, timeAxis } from "./periods.js";
import { createPlot, openRowMarks } from "./plot.js";
import { firstAtLeast, statusText } from "./scene.js";
import { paintBands, traces } from "./traces.js";

const STRIPS = {
  chart: { top: 8, height: 190 },
  leaves: { top: 206, height: 30 },
  status: { top: 240, height: 8 },
};
const PERIOD_PIXELS = 2;
const LEAST_ROWS_IN_VIEW = 8;

export function timelineView(scene, selection) {
  const time = timeAxis(scene);
  const hasStatus = scene.status.some(Boolean);
  const foot = hasStatus ? STRIPS.status : STRIPS.leaves;
  const bottom = foot.top + foot.height;
  const keys = {
    ArrowLeft: () => shift(-1),
    ArrowRight: () => shift(1),
    ArrowDown: zoomToSelection,
    ArrowUp: () => zoom([(x.start + x.end) / 2], 2),
    Escape: () => selection.chooseLeaf(null),
  };
  const plot = createPlot(
    bottom + 20,
    { hover, click, drag, zoom, upright: true },
    {
      tabindex: 0,
      role: "application",
      "aria-label": "Timeline. Left and right move the period; down and up zoom.",
      onkeydown: onKeys(keys),
    },
  );
  const zoomIn = button("Zoom in", zoomToSelection);
  const zoomOut = button("Show all", () => view(time.bounds));
  const [summary, legend] = [hint(""), html("div", { class: "emlr-keys" })];
  const show = (value) => brief(value, 4, scene.targetSpread);
  const placeOf = scene.dateOf ?? ((row) => whole(scene.positions[row]));
  const between = (start, end) =>
    end - start > 1
      ? `${scene.dateOf ? "" : "Rows "}${placeOf(start)} to ${placeOf(end - 1)}`
      : `${scene.dateOf ? "" : "Row "}${placeOf(start)}`;
  let [width, span, x, y, periods, overall] = [800, time.bounds];

  function draw(newWidth = width) {
    width = newWidth;
    x = linear(span, [68, width - 30]);
    periods = gather(scene, time, x, PERIOD_PIXELS);
    y = linear(valueSpan(periods), [STRIPS.chart.top + STRIPS.chart.height, STRIPS.chart.top]);
    const name = (text, { top, height }) =>
      svg("text", { x: x.start - 6, y: top + height / 2 + 4, "text-anchor": "end" }, text);
    plot.resize(width);
    plot.under.replaceChildren(
      axes(
        { scale: x, title: "", kind: scene.dateOf ? "dates" : "rows" },
        { scale: y, title: scene.target },
        bottom - y.start,
      ),
      ...traces(periods, y),
      name("leaf", STRIPS.leaves),
      hasStatus ? name("not ok", STRIPS.status) : "",
    );
    const [start, end] = [periods[0]?.start ?? 0, periods.at(-1)?.end ?? 0];
    const each = (end - start) / periods.length;
    const averaged = periods.length < end - start;
    const entries = [
      scene.actual.length > 0 && legendEntry("var(--ink)", "actual"),
      scene.actual.length > 0 && averaged && legendEntry("var(--range)", "its range"),
      legendEntry("var(--predicted)", "predicted"),
      legendEntry("var(--interval)", `${brief(100 * scene.coverage)}% interval`),
      averaged &&
        html(
          "span",
          {},
          `each point is the mean of about ${counted(Math.max(Math.round(each), 2), "row")}`,
        ),
    ];
    legend.replaceChildren(...entries.filter(Boolean));
    overall = end > start ? describe(between(start, end), range(end, start)) : "No rows in view.";
    zoomOut.disabled = span === time.bounds;
    paint();
  }

  function describe(subject, rows) {
    const { labelled, error, held } = scoreRows(scene, rows);
    const score = `; mean absolute error ${brief(error, 3)}, ${percent(held)} within the interval`;
    const some =
      scene.actual.length && labelled < rows.length ? `, ${whole(labelled)} with a label` : "";
    return `${subject}: ${counted(rows.length, "row")}${some}${labelled ? score : ""}.`;
  }

  /** The selected rows as [start, end], if they follow each other with none left out. */
  function selectedPeriod() {
    const [start, end] = [selection.mask.indexOf(1), selection.mask.lastIndexOf(1) + 1];
    return start >= 0 && !selection.mask.subarray(start, end).includes(0) ? [start, end] : null;
  }

  function paint() {
    paintBands(plot.context, scene, selection, periods, STRIPS);
    const [period, { open, edit, indices, leaf }] = [selectedPeriod(), selection];
    const marks = [];
    if (period) {
      const [left, right] = edges(...period).map((place) => clamp(x(place), x.start, x.end));
      const box = { x: left, width: right - left, y: y.end, height: bottom - y.end };
      if (right > left) marks.push(svg("rect", { class: "emlr-period", ...box }));
    }
    if (
      (edit || indices.length === 1) &&
      time.places[open] >= x.low &&
      time.places[open] <= x.high
    ) {
      const at = (value) => [x(time.places[open]), y(clamp(value, y.low, y.high))];
      marks.push(...openRowMarks(at(scene.predicted[open]), edit && at(edit.prediction)));
    }
    plot.over.replaceChildren(...marks);
    const wholeLeaf = !edit && leaf !== null && selection.rows.length === scene.counts[leaf];
    const subject = period ? between(...period) : wholeLeaf ? `Leaf ${leaf}` : "Selection";
    summary.textContent = indices.length
      ? describe(subject, indices)
      : `${overall} Drag to select a period.`;
    zoomIn.textContent = indices.length ? "Zoom to selection" : "Zoom in";
  }

  const edges = (start, end) => [
    time.places[start] - time.step / 2,
    time.places[end - 1] + time.step / 2,
  ];

  function periodAt(pixel) {
    return periods.find(({ left, right }) => pixel >= left && pixel <= Math.max(right, left + 1));
  }

  function hover([pixel]) {
    const period = periodAt(pixel);
    if (!period) return null;
    const { start, end, actual, predicted, lower, upper, flagged } = period;
    const [count, leaf] = [end - start, commonest(period.leaves)];
    const share = period.leaves.filter((each) => each === leaf).length / count;
    const mean = count > 1 ? "mean " : "";
    return [
      between(start, end),
      count > 1
        ? `${whole(count)} rows, ${percent(share)} in leaf ${leaf}`
        : `${scene.dateOf ? `row ${scene.positions[start]}, ` : ""}leaf ${leaf}`,
      Number.isFinite(actual) && `${mean}actual: ${show(actual)}`,
      `${mean}predicted: ${show(predicted)} (${show(lower)} to ${show(upper)})`,
      count === 1 &&
        Number.isFinite(actual) &&
        `actual − predicted: ${brief(actual - predicted, 3)}`,
      flagged > 0 && (count > 1 ? `${counted(flagged, "row")} not ok` : statusText(scene, start)),
    ];
  }

  function click([pixel, level]) {
    const period = periodAt(pixel);
    const { top, height } = STRIPS.leaves;
    if (!period) selection.chooseLeaf(null);
    else if (level < top) selection.choosePeriod(period.start, period.end);
    else if (level > top + height && hasStatus)
      selection.chooseRows(range(scene.n).filter((row) => scene.status[row]));
    else {
      const place = Math.floor(((top + height - level) / height) * period.leaves.length);
      selection.chooseLeaf(period.leaves[clamp(place, 0, period.leaves.length - 1)]);
    }
  }

  function drag([left], [right]) {
    const rowAt = (pixel) => firstAtLeast(time.places, x.invert(clamp(pixel, x.start, x.end)));
    selection.choosePeriod(rowAt(left), rowAt(right));
  }

  /** Move the period by its own length. With none, start at the first tenth of the view. */
  function shift(way) {
    const period = selectedPeriod();
    if (!period) return drag([x.start], [x.start + (x.end - x.start) / 10]);
    const length = period[1] - period[0];
    const start = clamp(period[0] + way * length, 0, scene.n - length);
    selection.choosePeriod(start, start + length);
    const [low, high] = edges(start, start + length);
    const by = Math.min(low - span[0], 0) || Math.max(high - span[1], 0);
    if (by) view([span[0] + by, span[1] + by]);
  }

  function view(newSpan) {
    const tooClose = (LEAST_ROWS_IN_VIEW * time.step) / (newSpan[1] - newSpan[0]);
    span = zoomed(newSpan, (newSpan[0] + newSpan[1]) / 2, Math.max(tooClose, 1), time.bounds);
    draw();
  }

  function zoom([pixel], factor) {
    view(zoomed(span, x.invert(pixel), factor, time.bounds));
  }

  function zoomToSelection() {
    const [start, end] = [selection.mask.indexOf(1), selection.mask.lastIndexOf(1) + 1];
    if (start < 0) zoom([(x.start + x.end) / 2], 0.5);
    else view(extent(edges(start, end), 0.03));
  }

  selection.onChange(() => periods && paint());
  const controls = [legend, zoomIn, zoomOut];
  return {
    element: panel("timeline", "Over time", controls, plot.element, summary),
    chart: plot.element,
    draw,
  };
}

/** A span that holds the predictions, and the labels but for those so far off as to flatten it. */
function valueSpan(periods) {
  const [low, high] = extent(
    periods.flatMap(({ lower, predicted, upper }) => [lower, predicted, upper]),
    0,
  );
  const labels = Float64Array.from(periods, (each) => each.actual)
    .filter(Number.isFinite)
    .sort();
  const tail = Math.ceil(0.05 * labels.length);
  const [from, to] = extent([low, high, labels[tail], labels.at(-1 - tail)], 0);
  const near = (value) => value >= from - (to - from) && value <= to + (to - from);
  return extent([from, to, ...periods.flatMap(({ least, most }) => [least, most]).filter(near)]);
}

function commonest(sorted) {
  let [best, longest] = [sorted[0], 0];
  for (let from = 0, to = 1; to <= sorted.length; to++) {
    if (sorted[to] === sorted[from]) continue;
    if (to - from > longest) [best, longest] = [sorted[from], to - from];
    from = to;
  }
  return best;
}
