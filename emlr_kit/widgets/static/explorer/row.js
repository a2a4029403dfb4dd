// The open row: its path, and terms that add up to its prediction. Its values can be edited.
import { diverging } from "../shared/colours.js";
import {
  brief,
  button,
  hint,
  html,
  panel,
  range,
  ruleList,
  whole,
  wrappable,
} from "../shared/dom.js";
import { explain, withValue } from "./arithmetic.js";
import { showValue } from "./scene.js";

export function rowView(scene, selection) {
  const [title, body, place] = [html("span"), html("div"), html("span", { class: "emlr-hint" })];
  const move = (by) => () =>
    selection.openRow((selection.place + by + selection.rows.length) % selection.rows.length);
  const reset = button("Undo edits", move(0));
  const steps = [
    button("‹", move(-1), { "aria-label": "Previous row" }),
    button("›", move(1), { "aria-label": "Next row" }),
  ];
  let drawn = null;

  function openRow() {
    const [index, sent, position] = [
      selection.open,
      selection.firstRow,
      selection.rows[selection.place],
    ];
    if (index >= 0) {
      const values = range(scene.cells.length / scene.n).map((j) => scene.column(j)[index]);
      return { position, values, actual: scene.actual[index], date: scene.dateOf?.(index) };
    }
    return position !== undefined && sent?.position === position
      ? { position, values: sent.values.map(Number), actual: Number(sent.actual) }
      : null;
  }

  function draw() {
    reset.hidden = !selection.edit;
    if (drawn === selection.revision) return;
    drawn = selection.revision;
    const [count, row] = [selection.rows.length, openRow()];
    title.replaceChildren(count ? `Row ${selection.rows[selection.place]}` : "Row");
    if (row?.date) title.append(html("small", {}, row.date));
    place.textContent = count > 1 ? `${whole(selection.place + 1)} of ${whole(count)}` : "";
    steps.forEach((step) => (step.hidden = count < 2));
    const absent = count
      ? "This row is not in the sample shown."
      : "Click a point to see how its prediction adds up.";
    body.replaceChildren(...(row ? editor(scene, selection, row) : [hint(absent)]));
  }

  selection.onChange(draw);
  draw();
  return { element: panel("detail emlr-row", title, [reset, place, ...steps], body) };
}

function editor(scene, selection, row) {
  // One number of decimals for all terms, so that they can be seen to add up.
  const decimals = Math.min(Math.max(3 - Math.floor(Math.log10(scene.targetSpread)), 0), 20);
  const show = (number) => number.toFixed(decimals).replace("-", "−");
  const original = explain(scene, row.values);
  const [path, verdict] = [
    html("div"),
    html("div", { class: "emlr-verdict", "aria-live": "polite" }),
  ];
  let values = row.values;

  function line(name, control) {
    const [remark, term] = [
      html("td", { class: "emlr-remark" }),
      html("td", { class: "emlr-term" }),
    ];
    const element = html(
      "tr",
      {},
      html("th", {}, wrappable(name)),
      html("td", {}, control),
      remark,
      term,
    );
    return { element, control, remark, term };
  }

  const [level, guard, total] = ["at the leaf's centre", "guard", "prediction"].map((name) =>
    line(name),
  );
  const lines = scene.features.map((name, j) => line(name, control(scene, j, values[j], edit)));
  lines.forEach(({ element }, j) => (element.hidden = scene.isHidden(j)));
  const time = scene.timeCell === null ? [] : [timeLine(scene, values[scene.timeCell], edit)];
  total.element.className = "emlr-total";

  function edit(feature, value) {
    const before = values;
    values = withValue(scene, { ...row, values }, feature, value);
    for (const { feature: j } of scene.terms)
      if (j !== feature && !Object.is(values[j], before[j]))
        setControl(lines[j].control, values[j]);
    const result = explain(scene, values);
    const edited = values.some((value, j) => !Object.is(value, row.values[j]));
    update(result, edited);
    selection.setEdit(edited ? { ...result, values } : null);
  }

  function remarkOn(j, { used, leaf }) {
    const remarks = Object.is(values[j], row.values[j])
      ? []
      : [`was ${showValue(scene, j, row.values[j])}`];
    if (scene.words(j, values[j])) remarks.unshift(scene.words(j, values[j]));
    if (j < scene.d && used[j] !== values[j] && scene.slopes[leaf * scene.d + j])
      remarks.push(`taken as ${showValue(scene, j, used[j])}`);
    return remarks.join(", ");
  }

  function sentence({ leaf, prediction, lower, upper }) {
    const interval = `${brief(100 * scene.coverage)}%: ${show(lower)} to ${show(upper)}`;
    return `${leaf}, predicted ${show(prediction)} (${interval})`;
  }

  function update(result, edited) {
    const largest = Math.max(...result.terms.map(Math.abs)) || 1;
    lines.forEach(({ term: cell, remark }, j) => {
      const term = result.terms[j];
      cell.textContent = term ? `${term > 0 ? "+" : ""}${show(term)}` : "";
      cell.style.background = diverging((0.6 * (term ?? 0)) / largest);
      remark.textContent = remark.title = remarkOn(j, result);
    });
    level.term.textContent = show(result.level);
    guard.element.hidden = !result.guard;
    guard.remark.textContent = `held at its ${result.guard < 0 ? "highest" : "lowest"}`;
    guard.term.textContent = `${result.guard > 0 ? "+" : ""}${show(result.guard)}`;
    Object.assign(total.term, { textContent: show(result.prediction), title: result.prediction });
    const actual = Number.isFinite(row.actual) ? `; actual ${show(row.actual)}` : "";
    const causes = result.causes.map((j) => scene.features[j]).join(", ") || "the prediction";
    const status = scene.statuses[result.status];
    verdict.replaceChildren(
      html(
        "p",
        { class: edited && "emlr-hint" },
        `${edited ? "Was: leaf" : "Leaf"} ${sentence(original)}${actual}.`,
      ),
      edited ? html("p", {}, `As edited: leaf ${sentence(result)}.`) : "",
      html(
        "p",
        { class: result.status ? "emlr-status emlr-not-ok" : "emlr-status" },
        `Status: ${status}${result.status ? ` (${causes})` : ""}.`,
      ),
    );
    path.replaceChildren(ruleList(scene.leaves[result.leaf].conditions));
  }

  update(original, false);
  const elements = (some) => some.map((each) => each.element);
  const table = html(
    "table",
    {},
    html("tbody", {}, level.element, time, elements(lines)),
    html("tfoot", {}, elements([guard, total])),
  );
  const lagged =
    "An edit changes this row alone, and lagged terms remember earlier ones. Edit a term itself to try another past.";
  return [
    verdict,
    path,
    html("div", { class: "emlr-terms" }, table),
    ...(scene.hasMemory ? [hint(lagged)] : []),
  ];
}

/** The row's time by the plant's clock, which the calendar's terms follow. */
function timeLine(scene, seconds, edit) {
  const input = html("input", { type: "datetime-local" });
  input.ariaLabel = scene.timeName;
  input.valueAsNumber = Math.round(1000 * seconds);
  input.oninput = () => edit(scene.timeCell, input.valueAsNumber / 1000);
  const name = html("th", {}, wrappable(scene.timeName));
  return html("tr", {}, name, html("td", { colspan: 3 }, input));
}

function control(scene, j, value, edit) {
  const labels = scene.labels(j);
  const option = ([value, text]) => html("option", { value }, text);
  const input = labels
    ? html("select", {}, [["", "(missing)"], ...labels.entries()].map(option))
    : html("input", { type: "number", step: "any" });
  input.ariaLabel = scene.features[j];
  setControl(input, value);
  input.oninput = () => {
    input.placeholder = "missing";
    edit(j, input.value === "" ? NaN : Number(input.value));
  };
  return input;
}

function setControl(input, value) {
  input.value = Number.isFinite(value) ? value : "";
  input.placeholder = Math.abs(value) === Infinity ? value : "missing";
}
