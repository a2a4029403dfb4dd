// The explorer: linked views of one model and one table.
import { counted, html, onWidth, root, whole } from "./dom.js";
import { heatmapView } from "./heatmap.js";
import { leafView } from "./leaf.js";
import { rowView } from "./row.js";
import { scatterView } from "./scatter.js";
import { unpack } from "./scene.js";
import { createSelection } from "./selection.js";
import { treeView } from "./tree.js";

export function render({ model, el }) {
  const scene = unpack(model.get("_scene"), model.get("_data"));
  const selection = createSelection(model, scene);
  const views = [treeView, scatterView, heatmapView, leafView, rowView].map((view) =>
    view(scene, selection),
  );
  const rows =
    scene.n < scene.totalRows
      ? `a random sample of ${whole(scene.n)} of ${whole(scene.totalRows)} rows`
      : counted(scene.n, "row");
  const facts = html("span", {}, `${counted(scene.leaves.length, "leaf", "leaves")}, ${rows}`);
  const heading = html("h2", {}, `Model tree for ${scene.target}`, facts);
  el.append(
    root(
      heading,
      html(
        "div",
        { class: "emlr-grid" },
        views.map((view) => view.element),
      ),
    ),
  );
  const stops = views.filter((view) => view.chart).map((view) => onWidth(view.chart, view.draw));
  return () => [...stops, selection.close].forEach((stop) => stop());
}

export default { render };
