// The selected row: its path, and terms that add up to its prediction. Its values can be edited.
import { diverging } from "./colours.js";
import { hint, html, panel, whole } from "./dom.js";
import { conditionList } from "./leaf.js";
import { explain, indexOfRow } from "./scene.js";

export function rowView(scene, selection) {
  const [title, body, place] = [html("span"), html("div"), html("span", { class: "emlr-hint" })];
  const move = (by) => () => draw((at + by + selection.rows.length) % selection.rows.length);
  const reset = html("button", { onclick: () => draw(at) }, "Undo edits");
  const steps = [
    html("button", { onclick: move(-1), "aria-label": "Previous row" }, "‹"),
    html("button", { onclick: move(1), "aria-label": "Next row" }, "›"),
  ];
  // One number of decimals for all terms, so that they can be seen to add up.
  const decimals = Math.min(Math.max(3 - Math.floor(Math.log10(scene.targetSpread)), 0), 20);
  const show = (number) => number.toFixed(decimals).replace("-", "−");
  let [at, drawn] = [0, null];

  function rowAt(position) {
    const [index, sent] = [indexOfRow(scene, position), selection.firstRow];
    if (index >= 0)
      return {
        values: scene.features.map((_, j) => scene.column(j)[index]),
        actual: scene.actual[index],
      };
    return sent?.position === position
      ? { values: sent.values.map(Number), actual: Number(sent.actual) }
      : null;
  }

  function draw(newAt) {
    at = newAt;
    const [count, position] = [selection.rows.length, selection.rows[at]];
    const row = count ? rowAt(position) : null;
    drawn = row && position;
    title.textContent = count ? `Row ${position}` : "Row";
    place.textContent = count > 1 ? `${whole(at + 1)} of ${whole(count)}` : "";
    steps.forEach((button) => (button.hidden = count < 2));
    reset.hidden = true;
    const absent = count
      ? "This row is not in the sample shown."
      : "Click a point to see how its prediction adds up.";
    body.replaceChildren(...(row ? editor(row) : [hint(absent)]));
  }

  function editor({ values, actual }) {
    const [path, verdict] = [
      html("div"),
      html("p", { class: "emlr-verdict", "aria-live": "polite" }),
    ];
    const line = (name, control) =>
      html(
        "tr",
        {},
        html("th", { title: name }, name),
        html("td", {}, control),
        html("td", { class: "emlr-term" }),
      );
    const [level, guard, total] = ["at the leaf's centre", "guard", "prediction"].map((name) =>
      line(name),
    );
    const lines = scene.features.map((name, j) => line(name, control(j, values, update)));
    total.className = "emlr-total";

    function update(edited) {
      const result = explain(scene, values);
      const largest = Math.max(...result.terms.map(Math.abs)) || 1;
      lines.forEach(({ lastChild: cell }, j) => {
        const term = result.terms[j];
        cell.textContent = term ? `${term > 0 ? "+" : ""}${show(term)}` : "";
        cell.style.background = diverging((0.6 * (term ?? 0)) / largest);
      });
      level.lastChild.textContent = show(result.level);
      [guard.lastChild.textContent, guard.hidden] = [show(result.guard), !result.guard];
      Object.assign(total.lastChild, {
        textContent: show(result.prediction),
        title: result.prediction,
      });
      const wild = result.wild.length
        ? ` Out of range: ${result.wild.map((j) => scene.features[j]).join(", ")}.`
        : "";
      const known = !edited && Number.isFinite(actual) ? `; actual ${show(actual)}` : "";
      verdict.textContent = `${edited ? "As edited: leaf" : "Leaf"} ${result.leaf}, predicted ${show(result.prediction)}${known}.${wild}`;
      path.replaceChildren(conditionList(scene, result.leaf));
      reset.hidden = !edited;
    }

    update(false);
    return [
      verdict,
      path,
      html(
        "div",
        { class: "emlr-terms" },
        html("table", {}, html("tbody", {}, level, lines, guard, total)),
      ),
    ];
  }

  function control(j, values, update) {
    const labels = scene.labels(j);
    const options =
      labels &&
      [["", "(missing)"], ...labels.entries()].map(([value, text]) =>
        html("option", { value }, text),
      );
    const input = labels
      ? html("select", {}, options)
      : html("input", {
          type: "number",
          step: "any",
          placeholder:
            Number.isNaN(values[j]) || Number.isFinite(values[j]) ? "missing" : values[j],
        });
    input.ariaLabel = scene.features[j];
    input.value = Number.isFinite(values[j]) ? values[j] : "";
    input.oninput = () => {
      values[j] = input.value === "" ? NaN : Number(input.value);
      update(true);
    };
    return input;
  }

  let rows = selection.rows;
  selection.onChange(() => {
    // Python echoes a selection back, and that must not wipe an edit that has begun.
    const same =
      drawn !== null && rows.length === selection.rows.length && drawn === selection.rows[at];
    rows = selection.rows;
    if (!same) draw(0);
  });
  draw(0);
  return { element: panel("detail emlr-row", title, [reset, place, ...steps], body) };
}
