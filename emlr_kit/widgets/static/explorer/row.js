// The open row: its path, and terms that add up to its prediction. Its values can be edited.
import { diverging } from "../shared/colours.js";
import { dateFormat, timeFrom } from "../shared/dates.js";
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
import { atRest, explain, withValue } from "./arithmetic.js";
import { isDeadZero } from "./doubts.js";
import { rowFinder } from "./finder.js";
import { showValue } from "./scene.js";

const TERM_DIGITS = 6; // in a derived term's field; its title has them all

export function rowView(scene, selection) {
  const [title, body, place] = [html("span"), html("div"), html("span", { class: "emlr-hint" })];
  const move = (by) => () =>
    selection.openRow((selection.place + by + selection.rows.length) % selection.rows.length);
  const reset = button("Undo edits", () => {
    const { feature } = selection.edit;
    move(0)();
    draw(); // now, so that the focus can go from this button to the field that was last edited
    body.querySelector(`[data-cell="${feature}"]`).focus();
  });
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
      const values = range(scene.width).map((j) => scene.column(j)[index]);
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
    const number = scene.rowNumbers[selection.open] ?? selection.rows[selection.place];
    title.replaceChildren(count ? `Row ${number}` : "Row");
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
  const finder = rowFinder(scene, selection);
  return { element: panel("detail emlr-row", title, [reset, place, ...steps], finder, body) };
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
  const typed = new Map(); // by cell, in the order of the edits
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
  const shownOf = (j) => (isDeadZero(scene, values, j) ? 0 : values[j]);
  const lines = scene.features.map((name, j) =>
    line(scene.shortNames[j] ?? name, control(scene, j, shownOf(j), edit)),
  );
  lines.forEach(({ element }, j) => (element.hidden = scene.isHidden(j)));
  const time = scene.timeCell === null ? [] : [timeLine(scene, values[scene.timeCell], edit)];
  total.element.className = "emlr-total";

  function edit(feature, value) {
    const before = values;
    // From the row as it came, so that typing its own value again leaves no trace of the edit.
    typed.delete(feature);
    typed.set(feature, value);
    values = row.values;
    for (const [cell, each] of typed) values = withValue(scene, { ...row, values }, cell, each);
    for (const { feature: j } of scene.terms)
      if (j !== feature && !Object.is(values[j], before[j]))
        setControl(lines[j].control, values[j], TERM_DIGITS);
    const result = explain(scene, values);
    const edited = row.values.some((value, j) => !Object.is(value, values[j]));
    update(result, edited);
    selection.setEdit(edited ? { ...result, values, feature } : null);
  }

  function remarkOn(j, { used, leaf }) {
    const remarks = Object.is(values[j], row.values[j])
      ? []
      : [`was ${showValue(scene, j, row.values[j])}`];
    if (scene.words(j, values[j])) remarks.unshift(scene.words(j, values[j]));
    if (isDeadZero(scene, values, j)) remarks.unshift("dead zero");
    if (j < scene.d && used[j] !== values[j] && scene.slopes[leaf * scene.d + j])
      remarks.push(`taken as ${showValue(scene, j, used[j])}`);
    return remarks.join(", ");
  }

  function sentence({ leaf, prediction, lower, upper }) {
    const interval = `${brief(100 * scene.coverage)}%: ${show(lower)} to ${show(upper)}`;
    return `${leaf}, predicted ${show(prediction)} (${interval})`;
  }

  /** Lags take in an edit only slowly, so this says where it leads. */
  function settledSentence() {
    const [before, after] = [row.values, values].map(
      (each) => explain(scene, atRest(scene, each)).prediction,
    );
    const change = `${after >= before ? "+" : ""}${show(after - before)}`;
    return `At steady state: ${show(after)}, a change of ${change}.`;
  }

  function update(result, edited) {
    const settles = scene.hasMemory && edited && [...typed.keys()].some((j) => j < scene.inputs);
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
      settles ? html("p", { class: "emlr-settled" }, settledSentence()) : "",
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
    html(
      "tbody",
      {},
      level.element,
      time,
      elements(largestFirst(scene, original).map((j) => lines[j])),
    ),
    html("tfoot", {}, elements([guard, total])),
  );
  const lagged =
    "An edit changes this row alone, and its lags remember earlier rows. The steady state is where the edit leads if it lasts.";
  return [
    verdict,
    path,
    html("div", { class: "emlr-terms" }, table),
    ...(scene.hasMemory ? [hint(lagged)] : []),
  ];
}

/** The features in groups, each of a column and its terms, with the largest terms first. */
function largestFirst(scene, { terms }) {
  const groupOf = (j) => scene.terms[j - scene.inputs]?.source ?? j;
  const sizeOf = (j) => Math.abs(terms[j] ?? 0);
  const [features, largest] = [range(scene.features.length), []];
  for (const j of features) largest[groupOf(j)] = Math.max(largest[groupOf(j)] ?? 0, sizeOf(j));
  const isColumn = (j) => groupOf(j) === j;
  return features.sort(
    (a, b) =>
      largest[groupOf(b)] - largest[groupOf(a)] ||
      groupOf(a) - groupOf(b) ||
      isColumn(b) - isColumn(a) ||
      sizeOf(b) - sizeOf(a),
  );
}

/** The row's time by the plant's clock, which the calendar's terms follow. */
function timeLine(scene, seconds, edit) {
  // Not a field for dates, which may put the month first when all the rest of the page does not.
  const input = html("input", { type: "text", "data-cell": scene.timeCell });
  const time = Math.round(1000 * seconds);
  input.ariaLabel = scene.timeName;
  input.value = Number.isNaN(time) ? "" : dateFormat([time])(time);
  input.oninput = () => {
    const text = input.value.trim();
    const isValid = !text || !Number.isNaN(timeFrom(text));
    input.ariaInvalid = !isValid;
    if (isValid) edit(scene.timeCell, timeFrom(text) / 1000);
  };
  const name = html("th", {}, wrappable(scene.timeName));
  return html("tr", {}, name, html("td", { colspan: 3 }, input));
}

function control(scene, j, value, edit) {
  const labels = scene.labels(j);
  const option = ([value, text]) => html("option", { value }, text);
  // Not a field for numbers, which drops a decimal comma and changes under the wheel.
  const input = labels
    ? html("select", {}, [["", "(missing)"], ...labels.entries()].map(option))
    : html("input", { type: "text", autocomplete: "off", spellcheck: "false" });
  input.ariaLabel = scene.features[j];
  input.dataset.cell = j;
  setControl(input, value, scene.terms[j - scene.inputs] && TERM_DIGITS);
  input.oninput = () => {
    const typed = numberFrom(input.value);
    Object.assign(input, { placeholder: "missing", ariaInvalid: typed === null });
    input.title = typed ?? "This is not a number.";
    if (typed !== null) edit(j, typed);
  };
  return input;
}

/** NaN for no text, and null for text that is no number. A lone comma is a decimal comma. */
function numberFrom(text) {
  const plain = text.replace(/\s/g, "").replace("−", "-");
  if (!plain) return NaN;
  const isGrouped = /^[+-]?\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,})$/.test(plain);
  const spelt = isGrouped ? plain.replaceAll(",", "") : plain.replace(",", ".");
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(spelt) ? Number(spelt) : null;
}

function setControl(input, value, digits) {
  input.value = Number.isFinite(value) ? Number(value.toPrecision(digits)) : "";
  input.placeholder = Math.abs(value) === Infinity ? value : "missing";
  if (digits) input.title = value;
}
