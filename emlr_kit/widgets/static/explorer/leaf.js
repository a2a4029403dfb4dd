// The selected leaf: its rule, its equation and its residuals. Or the leaves that a selection spans.
import { linear } from "../shared/axes.js";
import { css, scaleTop } from "../shared/colours.js";
import {
  brief,
  button,
  counted,
  hint,
  html,
  panel,
  percent,
  ruleList,
  svg,
  swatch,
  whole,
} from "../shared/dom.js";
import { scoreRows } from "../timeline/periods.js";
import { errorText } from "./scene.js";

const MOST_LEAVES_LISTED = 30;
const BINS = 31;

export function leafView(scene, selection) {
  const [title, body] = [html("span"), html("div")];
  const copy = button("", copyEquation, { title: "Copy it with every digit" });

  async function copyEquation() {
    const exact = [...scene.leaves[selection.leaf].exact, ...scene.provisos.exact].join("\n");
    try {
      await navigator.clipboard.writeText(exact);
      copy.textContent = "Copied";
    } catch {
      const code = Object.assign(body.querySelector("code"), { textContent: exact });
      getSelection().selectAllChildren(code); // only secure pages may write to the clipboard
      copy.textContent = "Press Ctrl+C";
    }
  }

  function draw() {
    const leaf = selection.leaf;
    [copy.hidden, copy.textContent] = [leaf === null, "Copy equation"];
    if (leaf !== null) {
      title.replaceChildren(swatch(css(scene.leaves[leaf].colour)), `Leaf ${leaf}`);
      if (selection.edit) title.append(html("small", {}, "where the edited row falls"));
      body.replaceChildren(...leafDetails(scene, leaf));
    } else if (selection.indices.length) {
      const count = selection.leafCounts.filter(Boolean).length;
      title.replaceChildren(
        `${counted(selection.indices.length, "row")} in ${counted(count, "leaf", "leaves")}`,
      );
      body.replaceChildren(...leavesOfSelection(scene, selection));
    } else {
      title.replaceChildren("Leaf");
      body.replaceChildren(hint("Click a leaf in the tree to see its rule and its equation."));
    }
  }

  selection.onChange(draw);
  draw();
  return { element: panel("detail", title, [copy], body) };
}

/** Indented lines run on after their heading, unless they are a table, which is indented further. */
function paragraphs(lines) {
  return lines
    .join("\n")
    .split(/\n(?! {2})/)
    .map((text) =>
      text.includes("\n   ")
        ? html("div", { class: "emlr-aligned" }, text)
        : html("div", {}, text.replace(/:\n {2}/g, ": ").replace(/\n {2}/g, "; ")),
    );
}

function leafDetails(scene, leaf) {
  const {
    conditions,
    rounded: [equation, ...provisos],
  } = scene.leaves[leaf];
  const terms = (line) =>
    line.split(/(?= [+-] [\d.e+-]+ \* )/).map((term) => html("span", {}, term));
  const rows = `${counted(scene.counts[leaf], "row")} here, fitted to ${whole(scene.trainedRows[leaf])}`;
  return [
    ruleList(conditions),
    html(
      "code",
      {},
      html("div", { class: "emlr-equation" }, terms(equation)),
      paragraphs([...provisos, ...scene.provisos.rounded]),
    ),
    hint(`${rows}; ${errorText(scene, leaf)}.`),
    ...residualChart(scene, leaf),
  ];
}

function leavesOfSelection(scene, selection) {
  const counts = selection.leafCounts;
  const leaves = scene.order.filter((leaf) => counts[leaf]).sort((a, b) => counts[b] - counts[a]);
  const byLeaf = [];
  for (const leaf of leaves.slice(0, MOST_LEAVES_LISTED)) byLeaf[leaf] = [];
  for (const row of selection.indices) byLeaf[scene.leaf[row]]?.push(row);
  const lines = leaves.slice(0, MOST_LEAVES_LISTED).map((leaf) => {
    const share = byLeaf[leaf].length / selection.indices.length;
    const name = [swatch(css(scene.leaves[leaf].colour)), `Leaf ${leaf}`];
    const title = `Keep only the selected rows that are in this leaf:\n${scene.leaves[leaf].conditions.join("\n")}`;
    return html(
      "tr",
      {},
      html(
        "th",
        {},
        button(name, () => selection.chooseRows(byLeaf[leaf]), { title }),
      ),
      html("td", {}, whole(byLeaf[leaf].length)),
      html(
        "td",
        { class: "emlr-bar", style: { backgroundSize: `${100 * share}% 100%` } },
        percent(share),
      ),
      html("td", {}, brief(scoreRows(scene, byLeaf[leaf]).error, 3)),
    );
  });
  const names = ["rows", "share", "their error"].map((name) => html("td", {}, name));
  const table = html(
    "table",
    {},
    html("thead", {}, html("tr", {}, html("th", {}, "leaf"), names)),
    html("tbody", {}, lines),
  );
  const more = leaves.length - lines.length;
  return [
    html("div", { class: "emlr-spanned" }, table),
    hint(
      `Click a leaf to narrow the selection to it.${more ? ` ${whole(more)} with fewer rows are not listed.` : ""}`,
    ),
  ];
}

function residualChart(scene, leaf) {
  const residuals = [];
  for (let row = 0; row < scene.actual.length; row++)
    if (scene.leaf[row] === leaf && Number.isFinite(scene.actual[row]))
      residuals.push(scene.actual[row] - scene.predicted[row]);
  if (!residuals.length) return [];
  const reach = Number((1.6 * scaleTop(residuals)).toPrecision(2));
  const toBin = linear([-reach, reach], [0, BINS]);
  const counts = new Array(BINS).fill(0);
  for (const residual of residuals)
    counts[Math.min(Math.max(Math.floor(toBin(residual)), 0), BINS - 1)]++;
  const [tallest, fill] = [Math.max(...counts), css(scene.leaves[leaf].colour)];
  const bars = counts.map((count, bin) =>
    svg("rect", { x: bin + 0.08, width: 0.84, y: tallest - count, height: count, fill }),
  );
  const picture = svg(
    "svg",
    { class: "emlr-histogram", viewBox: `0 0 ${BINS} ${tallest}`, preserveAspectRatio: "none" },
    bars,
  );
  const labels = [`≤ ${brief(-reach)}`, "actual − predicted", `≥ ${brief(reach)}`].map((text) =>
    html("span", {}, text),
  );
  return [picture, html("div", { class: "emlr-ends emlr-hint" }, labels)];
}
