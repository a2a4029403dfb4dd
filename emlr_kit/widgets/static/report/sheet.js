// The report's first page, which prints on one sheet. widgets/report.py has its words and numbers.
import { effectCards, effectsCaption } from "../explorer/effects.js";
import { brief, button, counted, hint, html, notice, onWidth, root } from "../shared/dom.js";
import { gainTable } from "./gains.js";
import { newRowsPart } from "./totals.js";

// Pixels that fit within the margins of both A4 and Letter.
const [PRINTED_WIDTH, PRINTED_HEIGHT] = [700, 950];
const MOST_CURVES = 12; // counting the weekly profile as two

export function renderReport(report, scene, el) {
  const part = (title, ...body) => html("section", {}, html("h3", {}, title), ...body);
  const effects = curvesThatFit(scene.effects);
  const cards = html("div");
  const newRows = report.newRows && newRowsPart(report.newRows, scene);
  const fewer = scene.effects.length - effects.length + scene.inputsNotDrawn;
  const sheet = html(
    "article",
    { class: "emlr-sheet" },
    html(
      "header",
      {},
      html("h1", {}, `Model of ${scene.target}`),
      html("span", {}, "Fingerprint ", html("b", {}, report.fingerprint)),
      button("Print", () => print()),
    ),
    hint(report.fit),
    scene.notes.map((note) => notice(note)),
    part(
      "What it uses",
      html("p", {}, report.uses),
      report.equation &&
        html(
          "code",
          {},
          html(
            "div",
            { class: "emlr-equation" },
            report.equation.map((part) => html("span", {}, `${part} `)),
          ),
        ),
    ),
    html(
      "div",
      { class: "emlr-facts" },
      part("Held-out error", heldOutBars(report)),
      part("Rows set aside", html("p", {}, report.setAside)),
    ),
    report.gains.length > 0 && part("Gains", gainTable(report, scene)),
    effects.length > 0 &&
      part(
        "Curves",
        cards,
        hint(
          effectsCaption(scene, effects) +
            (fewer ? ` Not drawn: ${counted(fewer, "lesser input")}.` : ""),
        ),
      ),
    newRows && part(newRows.title, newRows.body),
    report.notes.length > 0 && part("Notes from the fit", hint(report.notes.join(" "))),
  );

  function draw() {
    if (effects.length) cards.replaceChildren(effectCards(effects, cards.clientWidth, 108).element);
    newRows?.draw();
  }

  /** Lay it out for paper, wider and then scaled down if it would not fit otherwise. */
  function fitToPaper() {
    sheet.classList.add("emlr-printed");
    for (let scale = 1; scale > 0.3; scale -= 0.03) {
      Object.assign(sheet.style, { zoom: "", width: `${PRINTED_WIDTH / scale}px` });
      draw();
      const fits = scale * sheet.offsetHeight <= PRINTED_HEIGHT;
      sheet.style.zoom = scale;
      if (fits) break;
    }
  }

  addEventListener("beforeprint", fitToPaper);
  addEventListener("afterprint", () => {
    sheet.classList.remove("emlr-printed");
    Object.assign(sheet.style, { zoom: "", width: "" });
    draw();
  });
  el.classList.add("emlr-with-report");
  el.append(root(sheet));
  onWidth(sheet, draw);
}

/** The calendar's curves always stay. */
function curvesThatFit(effects) {
  const places = { week: 2, season: 1 };
  const room = effects.reduce((left, { kind }) => left - (places[kind] ?? 0), MOST_CURVES);
  return effects.filter(({ kind }, at) => at < room || kind in places);
}

function heldOutBars({ heldOut, heldOutOn, typicalError, cvRmse }) {
  if (!heldOut)
    return [html("p", {}, `${brief(typicalError, 3)}, with no plain line to compare it with.`)];
  const longest = Math.max(...heldOut.map(([mae]) => mae)) || 1;
  const share = cvRmse ? ` The model's CV(RMSE) is ${brief(100 * cvRmse, 2)}%.` : "";
  const line = (name, [mae, rmse]) =>
    html(
      "tr",
      {},
      html("th", {}, name),
      html("td", {}, html("i", { style: { width: `${(100 * mae) / longest}%` } })),
      html("td", {}, `MAE ${brief(mae, 3)}`),
      html("td", {}, `RMSE ${brief(rmse, 3)}`),
    );
  return [
    html(
      "table",
      { class: "emlr-held-out" },
      line("this model", heldOut[0]),
      line("plain line", heldOut[1]),
    ),
    hint(`On ${heldOutOn}.${share}`),
  ];
}
