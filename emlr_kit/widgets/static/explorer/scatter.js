// Any two columns, or predicted against actual, coloured by leaf.
import { axes, bulkExtent, extent, linear, zoomed } from "../shared/axes.js";
import { brief, button, clamp, counted, hint, html, menu, panel, range } from "../shared/dom.js";
import { overlays } from "./overlays.js";
import { createPlot, openRowMarks } from "./plot.js";
import { paintPoints } from "./points.js";
import { showValue, statusText } from "./scene.js";

const SCATTER_HEIGHT = 330;
const REACH = 12; // pixels from which the pointer finds a point
const LIT_REACH = 7; // and within which a highlighted point wins over a nearer faded one

export function scatterView(scene, selection) {
  const everyRow = range(scene.n);
  const rootSplit = scene.feature[0] >= 0 ? scene.feature[0] : scene.byImportance[0];
  const chosen = { x: String(rootSplit), y: scene.actual.length ? "actual" : "predicted" };
  const spans = { x: null, y: null }; // set while zoomed in
  const extents = {};
  const plot = createPlot(SCATTER_HEIGHT, { hover, click, drag, zoom, pan });
  const caption = hint("");
  const zoomIn = button("Zoom in", zoomToSelection);
  const zoomOut = button("Show all", () => view(null, null));
  let [width, x, y, xs, ys, backdrop, radius, lines] = [400];

  function source(key) {
    if (key === "actual" || key === "predicted") {
      return {
        title: key === "actual" ? scene.target : `predicted ${scene.target}`,
        values: scene[key],
        isTarget: true,
        show: (value) => brief(value, 4, scene.targetSpread),
        edited: (edit) => (key === "actual" ? scene.actual[selection.open] : edit.prediction),
      };
    }
    const feature = Number(key);
    return {
      title: scene.features[feature],
      values: scene.column(feature),
      feature,
      labels: scene.labels(feature),
      show: (value) => showValue(scene, feature, value),
      edited: (edit) => edit.values[feature],
    };
  }

  /** An axis's values in the rows that can be drawn, as those without a label cannot. */
  function drawable(name) {
    const others = source(chosen[name === "x" ? "y" : "x"]).values;
    return source(chosen[name]).values.filter((_, row) => Number.isFinite(others[row]));
  }

  /** Start with the bulk of the rows in view, so that a fault code cannot squash them. */
  function frameBulk() {
    for (const name of ["x", "y"]) {
      const [{ labels }, values] = [source(chosen[name]), drawable(name)];
      extents[name] = labels ? [-0.6, labels.length - 0.4] : extent(values);
      spans[name] = labels ? null : bulkExtent(values);
    }
  }

  function axis(name, pixels) {
    const bounds = extents[name];
    return { ...source(chosen[name]), bounds, scale: linear(spans[name] ?? bounds, pixels) };
  }

  /** Each row's pixel along an axis, or NaN if it is missing or out of view. */
  function pixelsOf({ values, labels, scale }, step) {
    return values.map((value, row) => {
      // Categories are spread out by a fixed pattern, so that their points do not hide each other.
      const spread = labels ? value + 0.6 * (((row * step) % 1) - 0.5) : value;
      return spread >= scale.low && spread <= scale.high ? scale(spread) : NaN;
    });
  }

  function draw(newWidth = width) {
    width = newWidth;
    [x, y] = [axis("x", [68, width - 12]), axis("y", [SCATTER_HEIGHT - 38, 8])];
    [xs, ys] = [pixelsOf(x, 0.618034), pixelsOf(y, 0.754878)];
    const drawn = everyRow.filter((row) => !Number.isNaN(xs[row] + ys[row])).length;
    const missing = everyRow.filter(
      (row) => !Number.isFinite(x.values[row] + y.values[row]),
    ).length;
    radius = drawn > 20000 ? 1.1 : drawn > 3000 ? 1.7 : 2.6;
    plot.resize(width);
    plot.under.replaceChildren(axes(x, y));
    lines = overlays(scene, x, y);
    backdrop = null;
    zoomOut.disabled = !spans.x && !spans.y;
    caption.textContent = [
      zoomOut.disabled
        ? "Click a point, or drag over several."
        : `${counted(scene.n - missing - drawn, "row")} out of view.`,
      missing ? `Not drawn, for a missing value: ${counted(missing, "row")}.` : "",
    ].join(" ");
    paint();
  }

  function paint() {
    const colourOf = (row) => scene.leaves[scene.leaf[row]].colour;
    const dots = (image, rows, size, opacity, colour) =>
      paintPoints(image, rows, xs, ys, colour, size, opacity, devicePixelRatio);
    const { canvas } = plot.context;
    if (!backdrop) {
      backdrop = plot.context.createImageData(canvas.width, canvas.height);
      dots(backdrop, everyRow, radius, 0.7, colourOf);
    }
    const image = new ImageData(backdrop.data.slice(), canvas.width);
    const rows = selection.indices;
    if (selection.active) {
      for (let at = 3; at < image.data.length; at += 4) image.data[at] *= 0.22;
      const few = rows.length < Math.min(scene.n / 20, 2000);
      const size = rows.length < 4 ? 4 : few ? Math.max(radius, 2.4) : radius;
      if (few) dots(image, rows, size + 1, 0.9, () => [70, 70, 70]);
      dots(image, rows, size, few ? 1 : 0.8, colourOf);
    }
    plot.context.putImageData(image, 0, 0);
    const { open, edit } = selection;
    const edited =
      edit && [x, y].map(({ scale, edited }) => scale(clamp(edited(edit), scale.low, scale.high)));
    plot.over.replaceChildren(...lines, ...openRowMarks([xs[open], ys[open]], edited));
    zoomIn.textContent = rows.length ? "Zoom to selection" : "Zoom in";
  }

  function nearest([px, py]) {
    const among = (rows, reach) => {
      let [best, least] = [-1, reach ** 2];
      for (const row of rows) {
        const distance = (xs[row] - px) ** 2 + (ys[row] - py) ** 2;
        if (distance < least) [best, least] = [row, distance];
      }
      return best;
    };
    const lit = among(selection.indices, LIT_REACH);
    return lit >= 0 ? lit : among(everyRow, REACH);
  }

  function hover(at) {
    const row = nearest(at);
    if (row < 0) return null;
    const error = scene.actual[row] - scene.predicted[row];
    return [
      `Row ${scene.rowNumbers[row]}, leaf ${scene.leaf[row]}`,
      scene.dateOf?.(row),
      ...[x, y].map(({ title, show, values }) => `${title}: ${show(values[row])}`),
      Number.isFinite(error) && `actual − predicted: ${brief(error, 3)}`,
      statusText(scene, row),
    ];
  }

  function click(at) {
    selection.chooseRows([nearest(at)].filter((row) => row >= 0));
  }

  function drag([left, top], [right, bottom]) {
    const inside = (row) =>
      xs[row] >= left && xs[row] <= right && ys[row] >= top && ys[row] <= bottom;
    selection.chooseRows(everyRow.filter(inside));
  }

  function view(xSpan, ySpan) {
    const all = xSpan === x.bounds && ySpan === y.bounds;
    Object.assign(spans, all ? { x: null, y: null } : { x: xSpan, y: ySpan });
    draw();
  }

  function zoom(at, factor) {
    view(
      ...[x, y].map(({ scale, bounds }, k) =>
        zoomed([scale.low, scale.high], scale.invert(at[k]), factor, bounds),
      ),
    );
  }

  function pan(pixels) {
    const [low, high] = [x.scale.start, x.scale.end].map((end) => x.scale.invert(end + pixels));
    if (spans.x) view(zoomed([low, high], low, 1, x.bounds), spans.y);
  }

  function zoomToSelection() {
    const rows = selection.indices.filter((row) => Number.isFinite(x.values[row] + y.values[row]));
    if (!rows.length)
      return zoom(
        [x, y].map(({ scale }) => (scale.start + scale.end) / 2),
        0.5,
      );
    const spanOf = ({ values, labels, scale }) => {
      const [low, high] = extent(
        rows.map((row) => values[row]),
        0.06,
      );
      const first = values[rows[0]];
      const reach = (scale.high - scale.low) / 8; // about a lone value, each press goes closer
      if (labels) return [low - 0.5, high + 0.5];
      return rows.every((row) => values[row] === first)
        ? [first - reach, first + reach]
        : [low, high];
    };
    view(spanOf(x), spanOf(y));
  }

  frameBulk();
  selection.onChange(() => xs && paint());
  const choices = [
    ...(scene.actual.length ? [["actual", `${scene.target} (actual)`]] : []),
    ["predicted", `${scene.target} (predicted)`],
    ...[...scene.features.entries()].filter(([feature]) => !scene.isHidden(feature)),
  ];
  const menus = ["x", "y"].map((name) =>
    menu(name, choices, chosen[name], (key) => {
      chosen[name] = key;
      frameBulk();
      draw();
    }),
  );
  const footer = html("footer", {}, caption, zoomIn, zoomOut);
  return {
    element: panel("scatter", "Rows", menus, plot.element, footer),
    chart: plot.element,
    draw,
  };
}
