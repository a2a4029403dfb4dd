// The charts of a running stream. Each has the time along its width, or else the rows.
import { axes, extent, linear } from "../shared/axes.js";
import { ALARM, colourScale, css, distinct, GREY } from "../shared/colours.js";
import { brief, counted, html, legendEntry, svg, whole } from "../shared/dom.js";

const LEFT = 84;
const STRIP = 14; // pixels for each kind of row that was not learned
const [DRIFT_NOTICED, REFIT_DUE] = [1, 2];
const DRIFT_COLOUR = css(distinct(3));

/** Its `ends` are where the periods begin and end. */
function rowAxis({ ends, times }, width) {
  const pixels = [LEFT, width - 30];
  if (times)
    return {
      scale: linear([times[0], times.at(-1)], pixels),
      ends: times,
      title: "",
      kind: "dates",
    };
  const span = [ends[0], Math.max(ends.at(-1), ends[0] + 10)];
  return { scale: linear(span, pixels), ends, title: "rows", kind: "rows" };
}

/** The place and width of a period. */
function spanOf({ scale, ends }, at, least = 0) {
  const x = scale(ends[at]);
  return { x, width: Math.max(scale(ends[at + 1]) - x, least) };
}

/** A line that breaks where a value is null, with a dot for a value that stands alone. */
function curve(rows, values, x, y, colour) {
  const points = values.map((value, at) =>
    value === null ? null : `${x(rows[at]).toFixed(1)},${y(Math.min(value, y.high)).toFixed(1)}`,
  );
  const line = points.map((point, at) => (point ? `${points[at - 1] ? "L" : "M"}${point}` : ""));
  const dots = points.filter((point, at) => point && !points[at - 1] && !points[at + 1]);
  return [
    svg("path", { class: "emlr-curve", d: line.join(""), stroke: css(colour) }),
    svg("path", {
      class: "emlr-dots",
      d: dots.map((at) => `M${at}h0`).join(""),
      stroke: css(colour),
    }),
  ];
}

function chart(x, y, shapes, entries, footer = 0) {
  const size = { width: "100%", height: y.scale.start + footer + 38 };
  return [
    svg("svg", size, axes(x, y, footer), shapes),
    html("div", { class: "emlr-keys" }, entries),
  ];
}

export function errorChart(view, width) {
  const [x, y] = [rowAxis(view, width), linear([0, 1.08 * view.top], [170, 8])];
  const flags = view.flags.flatMap((flag, at) => {
    const span = spanOf(x, at, 3);
    if (flag === DRIFT_NOTICED)
      return svg("rect", { ...span, y: 0, height: 6, fill: DRIFT_COLOUR });
    const shade = { y: y.end, height: y.start - y.end, fill: css(ALARM, 0.16), class: "emlr-due" };
    return flag === REFIT_DUE ? svg("rect", { ...span, ...shade }) : [];
  });
  const middles = view.flags.map((_, at) => (x.ends[at] + x.ends[at + 1]) / 2);
  const curves = [view.frozen, view.updated].flatMap((values, k) =>
    curve(middles, values, x.scale, y, distinct(1 - k)),
  );
  const beyond = middles.filter((_, at) => Math.max(view.frozen[at], view.updated[at]) > y.high);
  const arrows = svg("path", {
    class: "emlr-beyond",
    d: beyond.map((row) => `M${x.scale(row) - 4},${y.end}h8l-4,-6z`).join(""),
  });
  const unused = view.unused.filter(({ total }) => total);
  const strips = unused.map((kind, place) => strip(view, x, kind, y.start + 5 + place * STRIP));
  const entries = [
    ...["frozen (the batch model)", "updated"].map((name, k) =>
      legendEntry(css(distinct(1 - k)), `${name}: ${brief(view.overall[k], 3)} overall`),
    ),
    view.flags.includes(DRIFT_NOTICED) && legendEntry(DRIFT_COLOUR, "drift noticed"),
    view.flags.includes(REFIT_DUE) && legendEntry(css(ALARM, 0.4), "refit due"),
    beyond.length > 0 && html("span", {}, "▲ off the chart"),
    ...unused.map(({ name, total }) =>
      legendEntry(css(colourOfUnused(name)), `${name}: ${counted(total, "row")}`),
    ),
  ];
  const shapes = [...flags, ...curves, arrows, ...strips];
  return chart(
    x,
    { scale: y, title: "mean absolute error" },
    shapes,
    entries,
    strips.length && 4 + strips.length * STRIP,
  );
}

const colourOfUnused = (name) => (["no label", "stopped", "warm-up"].includes(name) ? GREY : ALARM);

/** The periods that had rows of this kind, darker for a greater share. */
function strip(view, x, { name, counts }, y) {
  const marks = counts.flatMap((count, at) => {
    const share = count / (view.ends[at + 1] - view.ends[at]);
    const fill = css(colourOfUnused(name), 0.35 + 0.65 * share);
    return count ? svg("rect", { ...spanOf(x, at, 2), y, height: STRIP - 4, fill }) : [];
  });
  const label = svg("text", { x: LEFT - 6, y: y + STRIP - 5, "text-anchor": "end" }, name);
  return svg("g", { class: "emlr-unused" }, label, marks);
}

export function slopeChart(view, width) {
  const [x, alone] = [rowAxis(view, width), view.column !== null];
  const values = view.slopes.flatMap((slope) => slope.values);
  const y = linear(extent([alone ? view.slopes[0].batch : 0, ...values], 0.08), [150, 8]);
  const shapes = view.slopes.flatMap((slope, k) =>
    curve(x.ends, slope.values, x.scale, y, distinct(k)),
  );
  const entries = view.slopes.map((slope, k) =>
    legendEntry(css(distinct(k)), `${slope.name}: ${brief(slope.now, 3)} per unit`),
  );
  if (alone) {
    const { batch } = view.slopes[0];
    shapes.push(
      svg("path", { class: "emlr-batch", d: `M${x.scale.start},${y(batch)}H${x.scale.end}` }),
    );
    entries.push(html("span", {}, `dashed, the batch model's: ${brief(batch, 3)}`));
  }
  return chart(
    x,
    { scale: y, title: alone ? "slope per unit" : "standardised slope" },
    shapes,
    entries,
  );
}

export function leafChart(view, width) {
  const x = rowAxis(view, width);
  const colours = colourScale(
    view.leaves.flatMap((leaf) => leaf.errors),
    false,
  );
  const step = 172 / view.leaves.length;
  const bands = view.leaves.map(({ id, errors }, place) => {
    const band = { y: 8 + place * step, height: step - 1 };
    const cells = errors.flatMap((error, at) =>
      error === null ? [] : svg("rect", { ...band, ...spanOf(x, at), fill: colours.paint(error) }),
    );
    const frame = svg("rect", {
      ...band,
      class: id === view.leaf ? "emlr-frame emlr-on" : "emlr-frame",
      x: 1,
      width: x.scale.end,
    });
    const label = svg(
      "text",
      { x: LEFT - 6, y: band.y + step / 2 + 4, "text-anchor": "end" },
      `leaf ${id}`,
    );
    return svg("g", { "data-leaf": id }, cells, label, frame);
  });
  const busiest =
    view.nLeaves > view.leaves.length &&
    html("span", {}, `the ${view.leaves.length} busiest of ${whole(view.nLeaves)} leaves`);
  const y = { scale: linear([0, 1], [180, 180]), title: "", labels: [] };
  return chart(x, y, svg("g", { class: "emlr-bands" }, bands), [colours.legend, busiest]);
}
