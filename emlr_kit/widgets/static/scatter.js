// Any two columns, or predicted against actual, coloured by leaf.
import { axes, extent, linear } from "./axes.js";
import { brief, counted, hint, html, menu, panel, range, svg } from "./dom.js";
import { overlays } from "./overlays.js";
import { paintPoints } from "./points.js";
import { indexOfRow, showValue } from "./scene.js";

const HEIGHT = 330;

export function scatterView(scene, selection) {
  const everyRow = range(scene.n);
  const rootSplit = scene.feature[0] >= 0 ? scene.feature[0] : scene.byImportance[0];
  const chosen = { x: String(rootSplit), y: scene.actual.length ? "actual" : "predicted" };
  const [grid, lines] = [svg("svg"), svg("svg")];
  const canvas = html("canvas");
  const [brush, tip] = ["emlr-brush", "emlr-tip"].map((name) =>
    html("div", { class: name, hidden: true }),
  );
  const chart = html(
    "div",
    { class: "emlr-chart", style: { height: `${HEIGHT}px` } },
    grid,
    canvas,
    lines,
    brush,
    tip,
  );
  const caption = hint("");
  const radius = scene.n > 20000 ? 1.1 : scene.n > 3000 ? 1.7 : 2.6;
  let [width, x, y, xs, ys, backdrop, anchor] = [400];

  function axis(key, pixels) {
    let source;
    if (key === "actual" || key === "predicted") {
      const title = key === "actual" ? scene.target : `predicted ${scene.target}`;
      source = {
        title,
        values: scene[key],
        isTarget: true,
        show: (value) => brief(value, 4, scene.targetSpread),
      };
    } else {
      const feature = Number(key);
      const show = (value) => showValue(scene, feature, value);
      source = {
        title: scene.features[feature],
        values: scene.column(feature),
        feature,
        labels: scene.labels(feature),
        show,
      };
    }
    return {
      ...source,
      scale: linear(
        source.labels ? [-0.6, source.labels.length - 0.4] : extent(source.values),
        pixels,
      ),
    };
  }

  function draw(newWidth = width) {
    width = newWidth;
    [x, y] = [axis(chosen.x, [68, width - 12]), axis(chosen.y, [HEIGHT - 38, 8])];
    // Categories are spread out by a fixed pattern, so that their points do not hide each other.
    [xs, ys] = [
      [x, 0.618034],
      [y, 0.754878],
    ].map(([{ values, labels, scale }, step]) =>
      values.map((value, row) => scale(labels ? value + 0.6 * (((row * step) % 1) - 0.5) : value)),
    );
    grid.replaceChildren(axes(x, y));
    lines.replaceChildren(...overlays(scene, x, y));
    [canvas.width, canvas.height] = [width, HEIGHT].map((size) =>
      Math.round(size * devicePixelRatio),
    );
    backdrop = null;
    const hidden = everyRow.filter((row) => !Number.isFinite(xs[row] + ys[row])).length;
    caption.textContent = `Click a point, or drag over several.${hidden ? ` Not drawn, for a missing value: ${counted(hidden, "row")}.` : ""}`;
    paint();
  }

  function paint() {
    const context = canvas.getContext("2d");
    const colourOf = (row) => scene.leaves[scene.leaf[row]].colour;
    const dots = (image, rows, size, opacity, colour) =>
      paintPoints(image, rows, xs, ys, colour, size, opacity, devicePixelRatio);
    if (!backdrop)
      dots(
        (backdrop = context.createImageData(canvas.width, canvas.height)),
        everyRow,
        radius,
        0.7,
        colourOf,
      );
    const image = new ImageData(backdrop.data.slice(), canvas.width);
    const rows = selection.rows
      .map((position) => indexOfRow(scene, position))
      .filter((row) => row >= 0);
    if (selection.rows.length || selection.leaf !== null) {
      for (let at = 3; at < image.data.length; at += 4) image.data[at] *= 0.22;
      const few = rows.length < Math.min(scene.n / 20, 2000);
      const size = rows.length < 4 ? 5 : few ? Math.max(radius, 2.4) : radius;
      if (few) dots(image, rows, size + 1, 0.9, () => [70, 70, 70]);
      dots(image, rows, size, few ? 1 : 0.8, colourOf);
    }
    context.putImageData(image, 0, 0);
  }

  function pointer(event) {
    const box = chart.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  function nearest([px, py]) {
    let [best, least] = [-1, 12 ** 2];
    for (let row = 0; row < scene.n; row++) {
      const distance = (xs[row] - px) ** 2 + (ys[row] - py) ** 2;
      if (distance < least) [best, least] = [row, distance];
    }
    return best;
  }

  function dragged([px, py]) {
    if (!anchor || Math.hypot(px - anchor[0], py - anchor[1]) < 5) return null;
    return {
      left: Math.min(px, anchor[0]),
      top: Math.min(py, anchor[1]),
      width: Math.abs(px - anchor[0]),
      height: Math.abs(py - anchor[1]),
    };
  }

  chart.onpointerdown = (event) => {
    if (event.button) return;
    anchor = pointer(event);
    chart.setPointerCapture(event.pointerId);
  };
  chart.onpointermove = (event) => {
    if (!xs) return;
    const [at, box] = [pointer(event), dragged(pointer(event))];
    const row = box ? -1 : nearest(at);
    [brush.hidden, tip.hidden] = [!box, row < 0];
    for (const [side, pixels] of Object.entries(box ?? {})) brush.style[side] = `${pixels}px`;
    if (row < 0) return;
    const facts = [x, y].map(({ title, show, values }) =>
      html("div", {}, `${title}: ${show(values[row])}`),
    );
    tip.replaceChildren(
      html("b", {}, `Row ${scene.positions[row]}, leaf ${scene.leaf[row]}`),
      ...facts,
    );
    tip.style.left = `${at[0] > width / 2 ? at[0] - tip.offsetWidth - 12 : at[0] + 12}px`;
    tip.style.top = `${Math.max(at[1] - tip.offsetHeight - 8, 0)}px`;
  };
  chart.onpointerup = (event) => {
    if (!anchor) return;
    const box = dragged(pointer(event));
    const inside = (row) =>
      xs[row] >= box.left &&
      xs[row] <= box.left + box.width &&
      ys[row] >= box.top &&
      ys[row] <= box.top + box.height;
    selection.chooseRows(
      box ? everyRow.filter(inside) : [nearest(pointer(event))].filter((row) => row >= 0),
    );
    [anchor, brush.hidden] = [null, true];
  };
  chart.onpointerleave = () => (tip.hidden = true);

  selection.onChange(() => xs && paint());
  const choices = [
    ...(scene.actual.length ? [["actual", `${scene.target} (actual)`]] : []),
    ["predicted", `${scene.target} (predicted)`],
    ...scene.features.entries(),
  ];
  const menus = ["x", "y"].map((name) =>
    menu(name, choices, chosen[name], (key) => {
      chosen[name] = key;
      draw();
    }),
  );
  return { element: panel("scatter", "Rows", menus, chart, caption), chart, draw };
}
