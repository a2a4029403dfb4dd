// The selected leaf: its rule, its equation and its residuals.
import { linear } from "./axes.js";
import { css, scaleTop } from "./colours.js";
import { brief, counted, hint, html, panel, svg } from "./dom.js";

const BINS = 31;

export function conditionList(scene, leaf) {
  const conditions = scene.leaves[leaf].conditions;
  return html(
    "ul",
    { class: "emlr-rule" },
    (conditions.length ? conditions : ["all rows"]).map((text) => html("li", {}, text)),
  );
}

export function leafView(scene, selection) {
  const [title, body] = [html("span"), html("div")];
  const copy = html("button", { onclick: copyEquation, title: "Copy it with every digit" });

  async function copyEquation() {
    const { exact } = scene.leaves[selection.leaf];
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
    if (leaf === null) {
      title.replaceChildren("Leaf");
      return body.replaceChildren(
        hint("Click a leaf in the tree to see its rule and its equation."),
      );
    }
    const { colour, equation } = scene.leaves[leaf];
    const error = `${scene.actual.length ? "mean absolute" : "expected"} error ${brief(scene.errors[leaf], 3)}`;
    title.replaceChildren(
      html("i", { class: "emlr-swatch", style: { background: css(colour) } }),
      `Leaf ${leaf}`,
    );
    body.replaceChildren(
      conditionList(scene, leaf),
      html(
        "code",
        {},
        equation.split(/(?= [+-] [\d.e+-]+ \* )/).map((term) => html("span", {}, term)),
      ),
      hint(
        `${counted(scene.counts[leaf], "row")} here, fitted to ${counted(scene.trainedRows[leaf], "row")}; ${error}.`,
      ),
      ...residualChart(scene, leaf),
    );
  }

  selection.onChange(draw);
  draw();
  return { element: panel("detail", title, [copy], body) };
}

function residualChart(scene, leaf) {
  const residuals = scene.actual
    .map((actual, row) => (scene.leaf[row] === leaf ? actual - scene.predicted[row] : NaN))
    .filter(Number.isFinite);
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
