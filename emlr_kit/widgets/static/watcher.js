// A stream as it learns. Python does the learning and sends a bounded history.
import { counted, html, onWidth, panel, root } from "./dom.js";
import { errorChart, leafChart, slopeChart } from "./timelines.js";

function render({ model, el }) {
  function set(name, value) {
    model.set(name, value);
    model.save_changes();
  }

  const play = html("button", {
    class: "emlr-play",
    onclick: () => set("playing", !model.get("playing")),
  });
  const step = html("button", { onclick: () => model.send("step") }, "Step");
  const [title, count, verdict, slopeTitle] = [html("b"), html("span"), html("span"), html("span")];
  const failure = html("p", { class: "emlr-failure", role: "alert" });
  const picker = html("input", { type: "number", min: 0, "aria-label": "Leaf" });
  picker.onchange = () =>
    picker.value && picker.checkValidity() && set("selected_leaf", picker.valueAsNumber);
  const charts = [errorChart, leafChart, slopeChart].map((draw) => ({ draw, box: html("div") }));
  // On the press, since a redraw between press and release would lose a click.
  charts[1].box.onpointerdown = ({ target }) => {
    const band = target.closest("[data-leaf]");
    if (band) set("selected_leaf", Number(band.dataset.leaf));
  };

  function draw() {
    const [view, finished] = [model.get("_view"), model.get("finished")];
    if (!view.ends) return;
    play.textContent = model.get("playing") ? "Pause" : "Play";
    play.disabled = step.disabled = finished;
    title.textContent = `Learning ${view.target}`;
    count.textContent = `${counted(view.rows, "row")}${finished ? (view.error ? ", stopped" : ", finished") : ""}`;
    verdict.textContent = view.verdict;
    [failure.textContent, failure.hidden] = [`The stream stopped. ${view.error}`, !view.error];
    slopeTitle.textContent = `Slopes in leaf ${view.leaf}`;
    picker.max = view.nLeaves - 1;
    if (document.activeElement !== picker) picker.value = view.leaf;
    for (const { draw, box } of charts)
      if (box.clientWidth) box.replaceChildren(...draw(view, box.clientWidth));
  }

  const grid = html("div", { class: "emlr-grid" }, [
    panel("errors", "Error, scored before learning", [], charts[0].box),
    panel("leaves", "Updated error by leaf", [], charts[1].box),
    panel("slopes", slopeTitle, [html("label", {}, "Leaf", picker)], charts[2].box),
  ]);
  el.append(
    root(
      html("h2", {}, title, count),
      html("div", { class: "emlr-controls" }, play, step, verdict),
      failure,
      grid,
    ),
  );
  const events = ["change:_view", "change:playing", "change:finished"];
  events.forEach((event) => model.on(event, draw));
  draw();
  const stop = onWidth(grid, draw);
  return () => {
    stop();
    events.forEach((event) => model.off(event, draw));
  };
}

export default { render };
