// Opening a row at once: the worst one, or one by its number or time.
import { timeFrom } from "../shared/dates.js";
import { button, html, onKeys, range } from "../shared/dom.js";

export function rowFinder(scene, selection) {
  const worst = button("Worst row", openWorst, { title: "The largest error among the rows shown" });
  const wanted = scene.dateOf ? "time or row number" : "row number";
  const field = html("input", {
    type: "search",
    placeholder: wanted,
    "aria-label": `Find a row by its ${wanted}`,
    onkeydown: onKeys({ Enter: find }),
    oninput: () => field.setCustomValidity(""),
  });
  const missOf = (row) => Math.abs(scene.actual[row] - scene.predicted[row]);
  let lastWorst = null;

  /** A row in the selection is opened there. Any other becomes the selection. */
  function open(row) {
    if (selection.mask[row]) selection.openRow(selection.rows.indexOf(scene.positions[row]));
    else selection.chooseRows([row]);
  }

  /** The worst of the selected rows, or of all. Each further press gives the next worst. */
  function openWorst() {
    const isWorse = (a, b) => missOf(a) > missOf(b) || (missOf(a) === missOf(b) && a < b);
    const after = selection.open === lastWorst ? lastWorst : null;
    let found = null;
    for (const row of selection.indices.length > 1 ? selection.indices : range(scene.n)) {
      if (!Number.isFinite(missOf(row)) || (after !== null && !isWorse(after, row))) continue;
      if (found === null || isWorse(row, found)) found = row;
    }
    if (found !== null) open((lastWorst = found));
  }

  function find() {
    const text = field.value.trim();
    const isNumber = /^\d[\d,]*$/.test(text);
    const values = isNumber ? scene.rowNumbers : scene.times;
    const sought = isNumber ? Number(text.replaceAll(",", "")) : timeFrom(text);
    let [nearest, least] = [-1, Infinity];
    values.forEach((value, row) => {
      if (Math.abs(value - sought) < least) [nearest, least] = [row, Math.abs(value - sought)];
    });
    const example = scene.dateOf ? `, or a time such as ${scene.dateOf(0)}` : "";
    field.setCustomValidity(nearest < 0 ? `Type a row's number${example}.` : "");
    if (field.reportValidity()) open(nearest);
  }

  selection.onChange(() => {
    worst.textContent = selection.open === lastWorst ? "Next worst" : "Worst row";
  });
  const controls = [field, button("Find", find), scene.actual.length > 0 && worst];
  return html("div", { class: "emlr-finder", hidden: !scene.n }, controls);
}
