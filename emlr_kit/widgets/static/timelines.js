// The charts of a running stream. Each has rows along its width.
import { axes, extent, linear } from "./axes.js";
import { css, distinct, scaleTop, sequential } from "./colours.js";
import { brief, html, svg, whole } from "./dom.js";

const LEFT = 62;

function rowScale(view, width) {
  return linear([view.ends[0], Math.max(view.ends.at(-1), view.ends[0] + 10)], [LEFT, width - 14]);
}

function curve(rows, values, x, y, colour) {
  const points = values.flatMap((value, at) =>
    value === null ? [] : `${x(rows[at])},${y(value)}`,
  );
  return svg("polyline", { class: "emlr-curve", points: points.join(" "), stroke: css(colour) });
}

function legendEntry(colour, text) {
  return html(
    "span",
    { title: text },
    html("i", { class: "emlr-swatch", style: { background: colour } }),
    text,
  );
}

function chart(x, y, title, shapes, entries) {
  const picture = svg(
    "svg",
    { width: "100%", height: y.start + 38 },
    axes({ scale: x, title: "rows" }, { scale: y, title }),
    shapes,
  );
  return [picture, html("div", { class: "emlr-keys" }, entries)];
}

export function errorChart(view, width) {
  const x = rowScale(view, width);
  const y = linear([0, 1.08 * extent([0, ...view.frozen, ...view.updated], 0)[1]], [170, 8]);
  const flags = view.flags.flatMap((flag, at) => {
    const span = {
      x: x(view.ends[at]),
      width: Math.max(x(view.ends[at + 1]) - x(view.ends[at]), 3),
    };
    return flag
      ? svg("rect", { ...span, y: 0, height: 6, fill: css(distinct(flag === 1 ? 3 : 5)) })
      : [];
  });
  const curves = [view.frozen, view.updated].map((values, k) =>
    curve(view.ends.slice(1), values, x, y, distinct(1 - k)),
  );
  const entries = [
    ...["frozen", "updated"].map((name, k) =>
      legendEntry(css(distinct(1 - k)), `${name}: ${brief(view.overall[k], 3)} overall`),
    ),
    view.flags.includes(1) && legendEntry(css(distinct(3)), "drift noticed"),
    view.flags.includes(2) && legendEntry(css(distinct(5)), "refit due"),
  ];
  return chart(x, y, "mean absolute error", [...flags, ...curves], entries);
}

export function slopeChart(view, width) {
  const x = rowScale(view, width);
  const y = linear(extent([0, ...view.slopes.flatMap((slope) => slope.values)], 0.08), [180, 8]);
  const curves = view.slopes.map((slope, k) => curve(view.ends, slope.values, x, y, distinct(k)));
  const entries = view.slopes.map((slope, k) =>
    legendEntry(css(distinct(k)), `${slope.name}: ${brief(slope.now, 3)} per unit`),
  );
  return chart(x, y, "standardised slope", curves, entries);
}

export function leafChart(view, width) {
  const x = rowScale(view, width);
  const most = scaleTop(view.leaves.flatMap((leaf) => leaf.errors));
  const step = 172 / view.leaves.length;
  const bands = view.leaves.map(({ id, errors }, place) => {
    const band = { y: 8 + place * step, height: step - 1 };
    const cells = errors.map((error, at) =>
      svg("rect", {
        ...band,
        x: x(view.ends[at]),
        width: x(view.ends[at + 1]) - x(view.ends[at]),
        fill: sequential(error === null ? NaN : error / most),
      }),
    );
    const frame = svg("rect", {
      ...band,
      class: id === view.leaf ? "emlr-frame emlr-on" : "emlr-frame",
      x: 1,
      width: x.end,
    });
    return svg(
      "g",
      { "data-leaf": id },
      cells,
      svg("text", { x: LEFT - 6, y: band.y + step / 2 + 4, "text-anchor": "end" }, `leaf ${id}`),
      frame,
    );
  });
  const rows = axes(
    { scale: x, title: "rows" },
    { scale: linear([0, 1], [180, 180]), title: "", labels: [] },
  );
  const busiest =
    view.nLeaves > view.leaves.length &&
    html("span", {}, `the ${view.leaves.length} busiest of ${whole(view.nLeaves)} leaves`);
  const entries = [
    legendEntry(sequential(0), "0"),
    legendEntry(sequential(1), `${brief(most, 2)} or more`),
    busiest,
  ];
  return [
    svg("svg", { class: "emlr-bands", width: "100%", height: 218 }, rows, bands),
    html("div", { class: "emlr-keys" }, entries),
  ];
}
