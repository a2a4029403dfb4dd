// The history: actual and predicted with the interval, above the error and a band coloured by leaf.
import { axes, extent, linear, ticks, zoomed } from "../shared/axes.js";
import { css, scaleTop } from "../shared/colours.js";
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
import { gather, labelLimits, scoreRows, timeAxis } from "./periods.js";
import { createPlot, openRowMarks } from "../explorer/plot.js";
import { firstAtLeast } from "../explorer/scene.js";
import { errorBars, isSampled, paintBands, statusColour, traces } from "./traces.js";

const STRIP_HEIGHTS = { chart: 190, error: 56, leaves: 30, status: 10 };
const STRIP_GAP = 8;
const NARROW = 520; // pixels, below which the margins shrink
const TICK_REACH = 36; // pixels on each side of a tick that its name may cover
const PERIOD_PIXELS = 2;
const LEAST_ROWS_IN_VIEW = 8;

export function timelineView(scene, selection) {
  const time = timeAxis(scene);
  const limits = labelLimits(scene);
  const statuses = [...new Set(scene.status)].filter(Boolean).sort();
  const wanted = { chart: true, error: scene.actual.length, leaves: true, status: statuses.length };
  const strips = {};
  let bottom = STRIP_GAP;
  for (const [name, height] of Object.entries(STRIP_HEIGHTS).filter(([name]) => wanted[name])) {
    strips[name] = { top: bottom + STRIP_GAP, height };
    bottom += STRIP_GAP + height;
  }
  const keys = {
    ArrowLeft: () => shift(-1),
    ArrowRight: () => shift(1),
    ArrowDown: zoomToSelection,
    ArrowUp: () => zoom([(x.start + x.end) / 2], 2),
    Escape: () => selection.chooseLeaf(null),
  };
  const plot = createPlot(
    bottom + 20,
    { hover, click, drag, zoom, pan, upright: true },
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
  const placeOf = scene.dateOf ?? ((row) => whole(scene.rowNumbers[row]));
  const between = (start, end) =>
    end - start > 1
      ? `${scene.dateOf ? "" : "Rows "}${placeOf(start)} to ${placeOf(end - 1)}`
      : `${scene.dateOf ? "" : "Row "}${placeOf(start)}`;
  let [width, span, x, y, periods, overall] = [800, time.bounds];

  const across = () => ({ scale: x, title: "", kind: scene.dateOf ? "dates" : "rows" });
  const scaleOf = (values, { top, height }) => linear(values, [top + height, top]);

  function draw(newWidth = width) {
    width = newWidth;
    const isNarrow = width < NARROW;
    x = linear(span, isNarrow ? [48, width - 16] : [68, width - 30]);
    periods = gather(scene, time, x, PERIOD_PIXELS, limits);
    y = scaleOf(valueSpan(periods), strips.chart);
    plot.resize(width);
    plot.under.replaceChildren(
      axes(across(), { scale: y, title: isNarrow ? "" : scene.target }, bottom - y.start),
      ...departureMarks(),
      ...traces(periods, y),
      ...(strips.error ? errorStrip() : []),
      ...trainingMark(),
      nameOf("leaf", strips.leaves),
      strips.status ? nameOf("status", strips.status) : "",
    );
    const [start, end] = [periods[0]?.start ?? 0, periods.at(-1)?.end ?? 0];
    legend.replaceChildren(...keyEntries((end - start) / periods.length).filter(Boolean));
    overall = end > start ? describe(between(start, end), range(end, start)) : "No rows in view.";
    zoomOut.disabled = span === time.bounds;
    paint();
  }

  const nameOf = (text, { top, height }) =>
    svg("text", { x: x.start - 6, y: top + height / 2 + 4, "text-anchor": "end" }, text);

  /** Its scale holds nearly all the errors, so that a few cannot flatten the rest. */
  function errorStrip() {
    const errors = periods.map((each) => each.error);
    const largest = Math.max(...errors.filter(Number.isFinite).map(Math.abs));
    const reach = Number(clamp(largest, scaleTop(errors), 3 * scaleTop(errors)).toPrecision(2));
    const scale = scaleOf([-reach, reach], strips.error);
    return [
      ...errorBars(periods, scale),
      nameOf("error", strips.error),
      nameOf(`+${brief(reach)}`, { top: scale.end, height: 8 }),
      nameOf(brief(-reach), { top: scale.start - 8, height: 8 }),
    ];
  }

  const departuresInView = () =>
    scene.departures.filter(({ start, end }) => end >= x.low && start <= x.high);

  function departureMarks() {
    return departuresInView().map(({ start, end }) => {
      const ends = [start - time.step / 2, end + time.step / 2];
      const [left, right] = ends.map((place) => clamp(x(place), x.start, x.end));
      const height = strips.error.top + strips.error.height - y.end;
      const box = { x: left, width: Math.max(right - left, 2), y: y.end, height };
      return svg("rect", { class: "emlr-departure", ...box });
    });
  }

  function trainingMark() {
    if (scene.trainingEnd === null || scene.trainingEnd < x.low || scene.trainingEnd > x.high)
      return [];
    const at = x(scene.trainingEnd);
    const anchor = at > x.end - 50 ? "end" : at < x.start + 50 ? "start" : "middle";
    return [
      svg("path", { class: "emlr-training", d: `M${at},${y.end - 3}V${strips.leaves.top - 2}` }),
      svg("text", { x: at, y: y.end - 6, "text-anchor": anchor }, "end of training"),
    ];
  }

  function keyEntries(rowsEach) {
    const [labelled, sampled] = [scene.actual.length > 0, isSampled(periods)];
    const mean = `each point is the mean of about ${counted(Math.max(Math.round(rowsEach), 2), "row")}`;
    return [
      labelled && legendEntry("var(--ink)", "actual"),
      periods.some((each) => each.least < each.most) && legendEntry("var(--range)", "its range"),
      legendEntry("var(--predicted)", sampled ? "predicted for the same rows" : "predicted"),
      legendEntry("var(--interval)", `${brief(100 * scene.coverage)}% interval`),
      sampled && legendEntry("var(--backdrop)", "predicted for all rows"),
      labelled && legendEntry("var(--errors)", "error: actual − predicted"),
      departuresInView().length > 0 && legendEntry("var(--departure)", "departure from the model"),
      periods.some((each) => each.far.length) &&
        html("span", {}, html("b", { class: "emlr-not-ok" }, "▲ "), "label far off the chart"),
      ...statuses.map((each) => legendEntry(css(statusColour(scene, each)), scene.statuses[each])),
      rowsEach > 1 && !sampled && html("span", {}, mean),
    ];
  }

  function describe(subject, rows) {
    const { labelled, error, held } = scoreRows(scene, rows);
    const score =
      labelled === 1
        ? `; absolute error ${brief(error, 3)}, ${held ? "within" : "outside"} the interval`
        : `; mean absolute error ${brief(error, 3)}, ${percent(held)} within the interval`;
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
    paintBands(plot.context, scene, selection, periods, strips);
    const [period, { open, edit, indices, leaf }] = [selectedPeriod(), selection];
    const marks = [];
    if (period) {
      const [left, right] = edges(...period).map((place) => clamp(x(place), x.start, x.end));
      const box = { x: left, width: right - left, y: y.end, height: bottom - y.end };
      if (right > left) marks.push(svg("rect", { class: "emlr-period", ...box }));
    }
    if (
      (edit || indices.length === 1 || selection.place > 0) &&
      time.places[open] >= x.low &&
      time.places[open] <= x.high
    ) {
      const at = (value) => [x(time.places[open]), y(clamp(value, y.low, y.high))];
      marks.push(...openRowMarks(at(scene.predicted[open]), edit && at(edit.prediction)));
    }
    plot.over.replaceChildren(...marks);
    const wholeLeaf = !edit && leaf !== null && selection.rows.length === scene.counts[leaf];
    const subject = period ? between(...period) : wholeLeaf ? `Leaf ${leaf}` : nameOfSelection();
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

  const rowsWith = (passes) => range(scene.n).filter((row) => passes(scene.status[row]));

  function nameOfSelection() {
    const { indices } = selection;
    const status = scene.status[indices[0]];
    const isAll = (passes) =>
      indices.every((row) => passes(scene.status[row])) &&
      rowsWith(passes).length === indices.length;
    if (status && isAll((each) => each === status)) return `Status "${scene.statuses[status]}"`;
    return isAll(Boolean) ? 'Any status but "ok"' : "Selection";
  }

  /** The tick whose name is under the pointer, as [start, label, end]. */
  const tickAt = (pixel) => ticks(across()).find(([at]) => Math.abs(x(at) - pixel) < TICK_REACH);

  const departureAt = (row) =>
    scene.departures.find(({ start, end }) => time.places[row] >= start && time.places[row] <= end);

  function hover([pixel, level]) {
    if (level > bottom) return tickAt(pixel) && [`Select ${tickAt(pixel)[1]}`];
    const period = periodAt(pixel);
    if (!period) return null;
    const { start, end, actual, error, labelled, far, flagged, status } = period;
    const { predicted, lower, upper } = labelled ? period.expected : period;
    const [count, leaf] = [end - start, commonest(period.leaves)];
    const share = period.leaves.filter((each) => each === leaf).length / count;
    const mean = (labelled || count) > 1 ? "mean " : "";
    const departure = departureAt(start);
    return [
      between(start, end),
      count > 1
        ? `${whole(count)} rows, ${percent(share)} in leaf ${leaf}`
        : `${scene.dateOf ? `row ${scene.rowNumbers[start]}, ` : ""}leaf ${leaf}`,
      labelled > 0 && labelled < count && `For the ${counted(labelled, "row")} with a label:`,
      labelled > 0 && `${mean}actual: ${show(actual)}`,
      `${mean}predicted: ${show(predicted)} (${show(lower)} to ${show(upper)})`,
      labelled > 0 && `actual − predicted: ${brief(error, 3)}`,
      far.length > 0 && `${counted(far.length, "label")} far off: ${show(far[0])}`,
      flagged > 0 &&
        `${count > 1 ? `${counted(flagged, "row")} not ok: ` : ""}${scene.statuses[status]}`,
      departure &&
        `In a departure of ${brief(departure.mean, 3)} on average, and ${brief(departure.total, 3)} in all`,
    ];
  }

  function click([pixel, level]) {
    const period = periodAt(pixel);
    const { top, height } = strips.leaves;
    const departure = period && level >= strips.error?.top && departureAt(period.start);
    if (level > bottom) {
      const [start, , end] = tickAt(pixel) ?? [];
      if (end !== undefined) chooseBetween(start, end);
    } else if (level > top + height + STRIP_GAP / 2 && strips.status)
      selection.chooseRows(rowsWith(period?.flagged ? (each) => each === period.status : Boolean));
    else if (!period) selection.chooseLeaf(null);
    else if (level < top && departure)
      chooseBetween(departure.start, departure.end + time.step / 2);
    else if (level < top) selection.choosePeriod(period.start, period.end);
    else {
      const place = Math.floor(((top + height - level) / height) * period.leaves.length);
      selection.chooseLeaf(period.leaves[clamp(place, 0, period.leaves.length - 1)]);
    }
  }

  function chooseBetween(...ends) {
    selection.choosePeriod(...ends.map((place) => firstAtLeast(time.places, place)));
  }

  function drag(...corners) {
    chooseBetween(...corners.map(([pixel]) => x.invert(clamp(pixel, x.start, x.end))));
  }

  function pan(pixels) {
    if (span !== time.bounds) view([x.start, x.end].map((end) => x.invert(end + pixels)));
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
  return {
    element: panel("timeline", "Over time", [zoomIn, zoomOut], legend, plot.element, summary),
    chart: plot.element,
    draw,
  };
}

/** A span that holds the predictions and the labels, and the intervals but for any very wide ones. */
function valueSpan(periods) {
  const values = periods.flatMap(({ predicted, expected, least, most }) => [
    predicted,
    expected.predicted,
    least,
    most,
  ]);
  const [low, high] = extent(values, 0);
  const room = (high - low) / 2;
  const drawn = isSampled(periods) ? periods.map((each) => each.expected) : periods;
  const bounds = drawn.flatMap(({ lower, upper }) => [lower, upper]);
  return extent([low, high, ...bounds.filter((each) => each >= low - room && each <= high + room)]);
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
