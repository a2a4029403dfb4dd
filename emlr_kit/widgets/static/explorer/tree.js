// The tree, from the top down. Each branch is a bar as wide as its share of the rows.
import { colourScale, css } from "../shared/colours.js";
import { button, counted, html, menu, onKeys, panel, whole } from "../shared/dom.js";
import { errorText } from "./scene.js";

const [BAR, LETTER] = [24, 8]; // pixels: the height of a bar, and the width of a digit at most
const BARS = 7; // levels drawn at once; zooming in shows those below

export function treeView(scene, selection) {
  const sizes = nodeSizes(scene);
  let [top, colouring, width] = [0, "leaf", 800];
  const chart = html("div", {
    class: "emlr-icicle",
    tabindex: 0,
    role: "listbox",
    "aria-label": "Leaves. Left and right select; down and up zoom.",
    onkeydown: onKeys({
      ...selection.leafKeys(scene.order, "ArrowLeft", "ArrowRight"),
      ArrowDown: zoomTowardLeaf,
      ArrowUp: () => zoom(scene.parent[top]),
    }),
  });
  const legend = html("span");
  const crumbs = html("nav", { class: "emlr-path", "aria-label": "Path to this branch" });
  const zoomIn = button("Zoom in", zoomTowardLeaf);
  const zoomOut = button("Zoom out", () => zoom(scene.parent[top]));
  const marker = html("div", { class: "emlr-marker" });
  const [boxes, leafBoxes] = [new Map(), new Map()];

  function zoom(node) {
    top = Math.max(node, 0);
    draw();
  }

  function pathTo(end) {
    const path = [];
    for (let node = end ?? -1; node >= 0; node = scene.parent[node]) path.unshift(node);
    return path;
  }

  const pathToSelected = () => pathTo(scene.leaves[selection.leaf]?.node);

  function drawPath() {
    const jump = (node) => () => {
      zoom(node);
      chart.focus({ preventScroll: true }); // the button has just gone
    };
    const steps = pathTo(top).map((node) => {
      const text = node ? scene.branches[node] : "Whole tree";
      return node === top ? html("b", {}, text) : button(text, jump(node), { title: text });
    });
    crumbs.replaceChildren(...steps.flatMap((step) => ["›", step]).slice(1));
    crumbs.hidden = top === 0;
  }

  function zoomTowardLeaf() {
    const path = pathToSelected();
    const larger =
      sizes[scene.left[top]] >= sizes[scene.right[top]] ? scene.left[top] : scene.right[top];
    if (scene.feature[top] >= 0) zoom(path.includes(top) ? path[path.indexOf(top) + 1] : larger);
  }

  function painter() {
    if (colouring === "leaf") {
      legend.replaceChildren();
      return (leaf) => css(scene.leaves[leaf].colour);
    }
    const signed = colouring !== "error";
    const value = (leaf) =>
      signed ? scene.slopes[leaf * scene.d + Number(colouring)] : scene.errors[leaf];
    const scale = colourScale(scene.order.map(value), signed);
    legend.replaceChildren(scale.legend);
    return (leaf) => scale.paint(value(leaf));
  }

  function draw(newWidth = width) {
    width = newWidth;
    const paint = painter();
    chart.classList.toggle("emlr-by-leaf", colouring === "leaf");
    const parts = [];
    let deepest = 0;
    boxes.clear();
    leafBoxes.clear();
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
        const text = `${node === top && top ? "▴ " : ""}${scene.branches[node]}`;
        const onclick = () =>
          scene.feature[node] < 0 && node !== top
            ? selection.chooseLeaf(scene.nodeLeaf[node])
            : zoom(node === top ? scene.parent[top] : node);
        const bar = html(
          "div",
          { class: `emlr-branch ${size}`, style: place(depth), title: text, onclick },
          room > 34 && branchLabel(text, room),
        );
        boxes.set(node, bar);
        parts.push(bar);
        deepest = Math.max(deepest, depth + 1);
      }
      const below = hasBar ? depth + 1 : depth;
      if (scene.feature[node] >= 0) {
        pending.push(
          [scene.right[node], start + sizes[scene.left[node]] / sizes[top], below],
          [scene.left[node], start, below],
        );
        continue;
      }
      const leaf = scene.nodeLeaf[node];
      const rows = counted(scene.counts[leaf], "row");
      const facts = `Leaf ${leaf}: ${rows}, ${errorText(scene, leaf)}`;
      const box = html(
        "div",
        {
          class: `emlr-leaf ${size}`,
          role: "option",
          "data-leaf": leaf,
          style: { ...place(below), background: paint(leaf) },
          title: [facts, ...scene.leaves[leaf].conditions].join("\n"),
          onclick: () => selection.chooseLeaf(leaf),
        },
        room > 8 * `${leaf}`.length + 4 && html("b", {}, room > 70 ? `Leaf ${leaf}` : `${leaf}`),
        room > 80 && html("span"),
      );
      leafBoxes.set(leaf, box);
      parts.push(box);
    }
    chart.style.height = `${deepest * BAR + 52}px`;
    chart.replaceChildren(...parts);
    zoomOut.disabled = top === 0;
    zoomIn.disabled = scene.feature[top] < 0;
    drawPath();
    highlight();
  }

  function highlight() {
    for (const old of chart.querySelectorAll(".emlr-on")) {
      old.classList.remove("emlr-on");
      old.ariaSelected = null;
    }
    const several = selection.leaf === null && selection.indices.length > 0;
    for (const [leaf, box] of leafBoxes) {
      const [selected, count] = [selection.leafCounts[leaf], box.querySelector("span")];
      box.classList.toggle("emlr-faded", several && !selected);
      if (!count) continue;
      const all = scene.counts[leaf];
      count.textContent =
        several && selected ? `${whole(selected)} of ${whole(all)}` : counted(all, "row");
    }
    const chosen = leafBoxes.get(selection.leaf);
    for (const box of [chosen, ...pathToSelected().map((node) => boxes.get(node))])
      box?.classList.add("emlr-on");
    marker.hidden = !chosen;
    if (!chosen) return;
    chosen.ariaSelected = "true";
    marker.textContent = selection.leaf;
    marker.style.left = `${parseFloat(chosen.style.left) + parseFloat(chosen.style.width) / 2}%`;
  }

  // A leaf chosen elsewhere comes into view by the least zooming out that shows it.
  selection.onChange(() => {
    const path = pathToSelected();
    if (!path.length || path.includes(top)) highlight();
    else zoom(pathTo(top).findLast((node) => path.includes(node)));
  });
  const choices = [
    ["leaf", "leaf"],
    ["error", scene.errorName],
    ...scene.sloped.map((j) => [j, `slope of ${scene.features[j]}`]),
  ];
  const colours = menu("Colour", choices, colouring, (choice) => {
    colouring = choice;
    draw();
  });
  return {
    element: panel(
      "tree",
      "Tree",
      [legend, colours, zoomIn, zoomOut],
      crumbs,
      chart,
      html("div", { class: "emlr-under" }, marker),
    ),
    chart,
    draw,
  };
}

/** A narrow bar cuts the column's name and not the threshold, since a part of a number is false. */
function branchLabel(text, room) {
  const [, name, test, rest] = text.match(/^(.*)( (?:<=|>) \S+)( or missing)?$/s) ?? [];
  if (!test || room < LETTER * (test.length + (rest ? 5 : 3)))
    return html("span", {}, name ?? text);
  return [html("span", {}, name), html("b", {}, test), rest && html("i", {}, rest)];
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
