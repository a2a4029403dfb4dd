// The tree, from the top down. Each branch is a bar as wide as its share of the rows.
import { css, diverging, scaleTop, sequential } from "./colours.js";
import { brief, counted, html, menu, panel } from "./dom.js";
import { branchText } from "./scene.js";

const BAR = 24;
const BARS = 7; // levels drawn at once; zooming in shows those below

export function treeView(scene, selection) {
  const sizes = nodeSizes(scene);
  let [top, colouring, width] = [0, "leaf", 800];
  const chart = html("div", {
    class: "emlr-icicle",
    tabindex: 0,
    role: "listbox",
    "aria-label": "Leaves. Left and right select; down and up zoom.",
    onkeydown: onKey,
  });
  const legend = html("span", { class: "emlr-legend" });
  const zoomIn = html("button", { onclick: zoomTowardLeaf }, "Zoom in");
  const zoomOut = html("button", { onclick: () => zoom(scene.parent[top]) }, "Zoom out");
  const marker = html("div", { class: "emlr-marker" });
  const boxes = new Map();

  function zoom(node) {
    top = Math.max(node, 0);
    draw();
  }

  function pathToSelected() {
    const path = [];
    for (let node = scene.leaves[selection.leaf]?.node ?? -1; node >= 0; node = scene.parent[node])
      path.unshift(node);
    return path;
  }

  function zoomTowardLeaf() {
    const path = pathToSelected();
    const larger =
      sizes[scene.left[top]] >= sizes[scene.right[top]] ? scene.left[top] : scene.right[top];
    if (scene.feature[top] >= 0) zoom(path.includes(top) ? path[path.indexOf(top) + 1] : larger);
  }

  function onKey(event) {
    const action = { ArrowDown: zoomTowardLeaf, ArrowUp: () => zoom(scene.parent[top]) }[event.key];
    if (selection.key(event, scene.order, "ArrowLeft", "ArrowRight") || !action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  function painter() {
    if (colouring === "leaf") {
      legend.replaceChildren();
      return (leaf) => css(scene.leaves[leaf].colour);
    }
    const signed = colouring !== "error";
    const value = (leaf) =>
      signed ? scene.slopes[leaf * scene.d + Number(colouring)] : scene.errors[leaf];
    const [most, paint] = [scaleTop(scene.order.map(value)), signed ? diverging : sequential];
    const stops = (signed ? [-1, -0.5, 0, 0.5, 1] : [0, 0.5, 1]).map(paint);
    const ramp = html("i", { style: { background: `linear-gradient(90deg,${stops})` } });
    legend.replaceChildren(brief(signed ? -most : 0, 2), ramp, brief(most, 2));
    return (leaf) => paint(value(leaf) / most);
  }

  function draw(newWidth = width) {
    width = newWidth;
    const paint = painter();
    chart.classList.toggle("emlr-by-leaf", colouring === "leaf");
    const parts = [];
    let deepest = 0;
    boxes.clear();
    for (const pending = [[top, 0, 0]]; pending.length;) {
      const [node, start, depth] = pending.pop();
      const share = sizes[node] / sizes[top];
      const place = (level) => ({
        left: `${100 * start}%`,
        width: `${100 * share}%`,
        top: `${level * BAR}px`,
      });
      const room = share * width;
      const size = room < 5 ? "emlr-sliver" : "";
      const hasBar = depth < BARS && room >= 3;
      if (hasBar) {
        const text = node === top && top ? `▴ ${branchText(scene, node)}` : branchText(scene, node);
        const onclick = () =>
          scene.feature[node] < 0 && node !== top
            ? selection.chooseLeaf(scene.nodeLeaf[node])
            : zoom(node === top ? scene.parent[top] : node);
        const bar = html(
          "div",
          { class: `emlr-branch ${size}`, style: place(depth), title: text, onclick },
          room > 34 && text,
        );
        boxes.set(node, bar);
        parts.push(bar);
        deepest = Math.max(deepest, depth + 1);
      }
      const below = hasBar ? depth + 1 : depth;
      if (scene.feature[node] >= 0) {
        pending.push(
          [scene.left[node], start, below],
          [scene.right[node], start + sizes[scene.left[node]] / sizes[top], below],
        );
        continue;
      }
      const leaf = scene.nodeLeaf[node];
      const rows = counted(scene.counts[leaf], "row");
      parts.push(
        html(
          "div",
          {
            class: `emlr-leaf ${size}`,
            role: "option",
            "data-leaf": leaf,
            style: { ...place(below), background: paint(leaf) },
            title: [`Leaf ${leaf}: ${rows}`, ...scene.leaves[leaf].conditions].join("\n"),
            onclick: () => selection.chooseLeaf(leaf),
          },
          room > 24 && html("b", {}, room > 70 ? `Leaf ${leaf}` : `${leaf}`),
          room > 70 && rows,
        ),
      );
    }
    chart.style.height = `${deepest * BAR + 52}px`;
    chart.replaceChildren(...parts, marker);
    zoomOut.disabled = top === 0;
    zoomIn.disabled = scene.feature[top] < 0;
    highlight();
  }

  function highlight() {
    for (const old of chart.querySelectorAll(".emlr-on")) {
      old.classList.remove("emlr-on");
      old.ariaSelected = null;
    }
    const chosen = chart.querySelector(`[data-leaf="${selection.leaf}"]`);
    for (const box of [chosen, ...pathToSelected().map((node) => boxes.get(node))])
      box?.classList.add("emlr-on");
    marker.hidden = !chosen;
    if (!chosen) return;
    chosen.ariaSelected = "true";
    marker.style.left = `${parseFloat(chosen.style.left) + parseFloat(chosen.style.width) / 2}%`;
  }

  selection.onChange(() =>
    selection.leaf === null || pathToSelected().includes(top) ? highlight() : zoom(0),
  );
  const choices = [
    ["leaf", "leaf"],
    ["error", scene.actual.length ? "mean absolute error" : "expected error"],
    ...scene.sloped.map((j) => [j, `slope of ${scene.features[j]}`]),
  ];
  const colours = menu("Colour", choices, colouring, (choice) => {
    colouring = choice;
    draw();
  });
  return { element: panel("tree", "Tree", [legend, colours, zoomIn, zoomOut], chart), chart, draw };
}

/** Each node's rows. A leaf with none keeps a little width, so that it can still be chosen. */
function nodeSizes(scene) {
  const counts = scene.totalRows ? scene.counts : scene.trainedRows;
  const least = counts.reduce((sum, count) => sum + count) / counts.length / 20;
  const sizes = new Float64Array(scene.feature.length);
  for (let node = sizes.length - 1; node >= 0; node--) {
    const isLeaf = scene.feature[node] < 0;
    sizes[node] = isLeaf
      ? Math.max(counts[scene.nodeLeaf[node]], least)
      : sizes[scene.left[node]] + sizes[scene.right[node]];
  }
  return sizes;
}
