// A stream as it learns. Python does the learning and sends a bounded history.
import { errorChart, leafChart, slopeChart } from "./live/charts.js";
import { createRequests } from "./live/requests.js";
import {
  button,
  counted,
  html,
  notice,
  onKeys,
  onWidth,
  panel,
  root,
  ruleList,
} from "./shared/dom.js";
import { hideStill, onConnection } from "./shared/notebook.js";

const STANDING_OUT = {
  "refit due": "emlr-refit",
  "errors high": "emlr-warning",
  "faulty labels": "emlr-warning",
  "faulty inputs": "emlr-warning",
};
const GRACE = 1500; // milliseconds in which a view that has gone may come back, as a moved cell's does
const openViews = new Map(); // how many each widget has
const ENDED = ["finished", "stopped", "failed"];

function render({ model, el }) {
  const requests = createRequests(model, draw);
  const ask = (action, value) => () => requests.send(action, value);
  let connected = true;

  const play = button(
    "",
    () => requests.send(model.get("_view").state === "playing" ? "pause" : "play"),
    { class: "emlr-play" },
  );
  const step = button("Step", ask("step"));
  const skips = [
    button("Skip it", ask("skip", false)),
    button("Skip all bad rows", ask("skip", true)),
  ];
  const [title, count, problem, slopeTitle] = [html("b"), html("span"), html("div"), html("span")];
  const verdict = html("span", { role: "status" });
  const failure = html("div", { class: "emlr-notice emlr-failure", role: "alert" }, problem, skips);
  const [notices, rule] = [html("div"), html("div")];
  const leaf = html("input", {
    type: "number",
    min: 0,
    required: true,
    onchange: chooseLeaf,
    onkeydown: onKeys({ Enter: chooseLeaf }),
  });
  const column = html("select", {
    "aria-label": "Column",
    onchange: () => requests.send("selected_column", column.value || null),
  });
  const charts = [errorChart, leafChart, slopeChart].map((draw) => ({ draw, box: html("div") }));
  // On the press, since a redraw between press and release would lose a click.
  charts[1].box.onpointerdown = ({ target }) => {
    const band = target.closest("[data-leaf]");
    if (band && connected) requests.send("selected_leaf", Number(band.dataset.leaf));
  };

  function chooseLeaf() {
    if (leaf.reportValidity()) requests.send("selected_leaf", leaf.valueAsNumber);
  }

  /** Run `update` only if `value` has changed, so as not to disturb a reader or a typist. */
  const last = new Map();
  function ifChanged(name, value, update) {
    if (last.get(name) === JSON.stringify(value)) return;
    last.set(name, JSON.stringify(value));
    update(value);
  }

  function drawControls(view) {
    const ended = ENDED.includes(view.state);
    const waiting = connected && !ended && requests.waitingFor("play", "pause");
    const label = { play: "Starting…", pause: "Pausing…" }[waiting];
    play.textContent = label ?? (connected && view.state === "playing" ? "Pause" : "Play");
    play.disabled = step.disabled = !connected || ended || view.state === "held up";
    leaf.disabled = column.disabled = !connected;
    if (view.state !== "held up" && skips.includes(document.activeElement)) play.focus();
    skips.forEach((skip) => (skip.hidden = !connected || view.state !== "held up"));
    leaf.max = view.nLeaves - 1;
    ifChanged("leaf", view.leaf, (number) => (leaf.value = number));
    ifChanged("columns", view.columns, (names) =>
      column.replaceChildren(
        new Option("most important", ""),
        ...names.map((name) => new Option(name, name)),
      ),
    );
    ifChanged("column", view.column, (name) => (column.value = name ?? ""));
  }

  function drawWords(view) {
    title.textContent = `Learning ${view.target}`;
    count.textContent = `${counted(view.rows, "row")}, ${connected ? view.state : "disconnected"}`;
    ifChanged("verdict", view.verdict, (text) => (verdict.textContent = text));
    verdict.className = STANDING_OUT[view.health] ?? (view.hasAlarm ? "emlr-warning" : "");
    ifChanged("problem", view.problem, (text) => (problem.textContent = text));
    failure.hidden = !view.problem;
    const still = view.state === "playing" ? " Rows are still being learned." : "";
    const notes = [
      !connected && "Cut off from its kernel: this is only the run as it last stood.",
      connected &&
        requests.overdue &&
        `The kernel has not answered yet; another cell may be running.${still} Let that cell end, or interrupt it.`,
      ...view.notes,
    ];
    ifChanged("notes", notes.filter(Boolean), (texts) =>
      notices.replaceChildren(...texts.map((text) => notice(text))),
    );
    slopeTitle.textContent = `Lasting slopes in leaf ${view.leaf}`;
    ifChanged("rule", view.rule, (conditions) => rule.replaceChildren(ruleList(conditions)));
  }

  function draw() {
    const view = model.get("_view");
    if (!view.ends) return;
    drawControls(view);
    drawWords(view);
    grid.classList.toggle("emlr-dead", !connected);
    for (const { draw, box } of charts)
      if (box.clientWidth) box.replaceChildren(...draw(view, box.clientWidth));
  }

  const pickers = [html("label", {}, "Leaf", leaf), html("label", {}, "Column", column)];
  const grid = html("div", { class: "emlr-grid" }, [
    panel("errors", "Error, scored before learning", [], charts[0].box),
    panel("leaves", "Updated error by leaf", [], charts[1].box),
    panel("lasting", slopeTitle, pickers, rule, charts[2].box),
  ]);
  const controls = html("div", { class: "emlr-controls" }, play, step, verdict);
  // The buttons come first, so that a notice which appears cannot move them from under the pointer.
  el.append(root(html("h2", {}, title, count), controls, notices, failure, grid), hideStill(model));
  model.on("change:_view", draw);
  draw();
  const name = model.get("_still_class");
  const countViews = (by) => openViews.set(name, (openViews.get(name) ?? 0) + by);
  function pauseIfUnseen() {
    if (!openViews.get(name) && model.get("_view").state === "playing")
      model.send({ id: null, action: "unseen" });
  }
  countViews(1);
  const stops = [
    () => {
      countViews(-1);
      if (connected) setTimeout(pauseIfUnseen, GRACE);
    },
    onWidth(grid, draw),
    onConnection(model, el, (now) => {
      if (now === connected) return;
      connected = now;
      draw();
    }),
    requests.close,
    () => model.off("change:_view", draw),
  ];
  return () => stops.forEach((stop) => stop());
}

export default { render };
