// The explorer: linked views of one model and one table.
import { effectsView } from "./explorer/effects.js";
import { leafView } from "./explorer/leaf.js";
import { rowView } from "./explorer/row.js";
import { scatterView } from "./explorer/scatter.js";
import { unpack } from "./explorer/scene.js";
import { createSelection } from "./explorer/selection.js";
import { slopesView } from "./explorer/slopes.js";
import { treeView } from "./explorer/tree.js";
import { counted, html, notice, onWidth, root, whole } from "./shared/dom.js";
import { hideStill, onConnection } from "./shared/notebook.js";
import { timelineView } from "./timeline/timeline.js";

export function render({ model, el }) {
  const scene = unpack(model.get("_scene"), model.get("_data"));
  const selection = createSelection(model, scene);
  const views = [
    treeView,
    scene.ordered && timelineView,
    scene.effects.length > 0 && effectsView,
    scatterView,
    slopesView,
    leafView,
    rowView,
  ]
    .filter(Boolean)
    .map((view) => view(scene, selection));
  const rows =
    scene.n < scene.totalRows
      ? `a random sample of ${whole(scene.n)} of ${whole(scene.totalRows)} rows`
      : counted(scene.n, "row");
  const facts = html("span", {}, `${counted(scene.leaves.length, "leaf", "leaves")}, ${rows}`);
  const offline = notice(
    "Cut off from its kernel. You can still look around, but a selection does not reach Python.",
  );
  el.append(
    root(
      html("h2", {}, `Model tree for ${scene.target}`, facts),
      offline,
      scene.notes.map((note) => notice(note)),
      html(
        "div",
        { class: "emlr-grid" },
        views.map((view) => view.element),
      ),
    ),
    hideStill(model),
  );
  const stops = [
    ...views.filter((view) => view.chart).map((view) => onWidth(view.chart, view.draw)),
    onConnection(model, el, (connected) => (offline.hidden = connected)),
    selection.close,
  ];
  return () => stops.forEach((stop) => stop());
}

export default { render };
