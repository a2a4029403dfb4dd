// Each input's effect on the prediction, as small charts on one scale. See widgets/effects.py.
import { axes, extent, linear, shorten, tickRoom } from "../shared/axes.js";
import { brief, clamp, counted, hint, html, panel, svg, whole, wrappable } from "../shared/dom.js";

const [NARROWEST_CARD, CARD_GAP, EFFECT_TICK] = [160, 10, 22]; // pixels
const NAME_SHARE = 0.5; // of a card's width, for the names of categories
const MOST_ACROSS = 5;
const BAND_ROOM = 0.4; // of the curves' span: how much further the scale may reach for their bands

export function effectsView(scene, selection) {
  const cards = html("div");
  let marks = [];

  function draw(width) {
    const drawn = effectCards(scene.effects, width, 128);
    cards.replaceChildren(drawn.element);
    marks = drawn.marks;
    markRow();
  }

  function markRow() {
    for (const { feature, mark } of marks)
      mark(selection.edit?.values[feature] ?? scene.column(feature)[selection.open]);
  }

  selection.onChange(markRow);
  const more = scene.inputsNotDrawn
    ? ` Not drawn: ${counted(scene.inputsNotDrawn, "lesser input")}.`
    : "";
  const caption = hint(`${effectsCaption(scene, scene.effects)} A ring marks the open row.${more}`);
  const title = `Effects on ${scene.target}`;
  return { element: panel("effects", title, [], cards, caption), chart: cards, draw };
}

export function effectsCaption(scene, effects) {
  const parts = [
    `How the prediction changes with each input${scene.hasMemory ? " at steady state" : ""}, on average over these rows.`,
    effects.some(({ deciles }) => deciles) && "Ticks divide the rows into tenths.",
    effects.some(({ band }) => band) &&
      `Bands are ${brief(100 * scene.coverage)}% intervals for the change from the median.`,
  ];
  return parts.filter(Boolean).join(" ");
}

/** A grid of charts, and for each numeric input a function that marks one of its values. */
export function effectCards(effects, width, height) {
  const fitting = Math.floor((width + CARD_GAP) / (NARROWEST_CARD + CARD_GAP));
  const isAlone = fitting <= 2 && effects.filter(({ kind }) => kind !== "week").length === 1;
  const spanOf = ({ kind }) => (kind === "week" || isAlone ? 2 : 1);
  const needed = effects.reduce((sum, effect) => sum + spanOf(effect), 0);
  const most = clamp(fitting, 2, MOST_ACROSS);
  const across = Math.max(Math.ceil(needed / Math.ceil(needed / most)), 2);
  const [low, high] = extent([0, ...effects.flatMap(({ y }) => y)], 0);
  const room = BAND_ROOM * (high - low);
  const bands = effects.flatMap(({ band }) => band?.flat() ?? []);
  const span = extent([low, high, ...bands.map((each) => clamp(each, low - room, high + room))]);
  const y = linear(span, [height - 20, 4]);
  const marks = [];
  const cards = effects.map((effect) => {
    const own = ((width + CARD_GAP) / across) * spanOf(effect) - CARD_GAP;
    const pixels = [tickRoom(y, EFFECT_TICK), own - 8];
    const { x, shapes, mark, isSideways } = DRAWERS[effect.kind](effect, pixels, y);
    if (mark) marks.push({ feature: effect.feature, mark });
    const d = isSideways
      ? `M${x.scale(0)},${y.start}V${y.end}`
      : `M${pixels[0]},${y(0)}H${pixels[1]}`;
    const zero = svg("path", { class: "emlr-zero", d });
    const grid = axes(
      { title: "", room: 42, ...x },
      { scale: y, title: "", room: EFFECT_TICK, labels: isSideways && [] },
    );
    const others = effect.others ? `, less ${whole(effect.others)} rarer` : "";
    return html(
      "figure",
      { style: { gridColumn: `span ${spanOf(effect)}` } },
      html("figcaption", {}, wrappable(effect.name + others)),
      svg("svg", { viewBox: `0 0 ${own} ${height}`, role: "img" }, grid, zero, shapes),
    );
  });
  const style = { gridTemplateColumns: `repeat(${across}, minmax(0, 1fr))` };
  return { element: html("div", { class: "emlr-cards", style }, cards), marks };
}

const pointsAlong = (xs, ys, x, y) =>
  xs.map((value, at) => `${x(value).toFixed(1)},${y(clamp(ys[at], y.low, y.high)).toFixed(1)}`);
const effectLine = (points) => svg("path", { class: "emlr-effect", d: `M${points.join("L")}` });

const DRAWERS = {
  numbers({ x: xs, y: ys, band, deciles }, pixels, y) {
    const x = linear([xs[0], xs.at(-1)], pixels);
    const [lower, upper] = (band ?? [ys, ys]).map((side) => pointsAlong(xs, side, x, y));
    const ring = svg("circle", { class: "emlr-open", r: 4, display: "none" });
    function mark(value) {
      const at = xs.findIndex((each, k) => k > 0 && each >= value);
      const isInView = at > 0 && value >= x.low;
      ring.setAttribute("display", isInView ? "inline" : "none");
      if (!isInView) return;
      ring.setAttribute("cx", x(value));
      ring.setAttribute("cy", y(linear(xs.slice(at - 1), ys.slice(at - 1))(value)));
    }
    const shapes = [
      svg("path", { class: "emlr-interval", d: `M${[...upper, ...lower.reverse()].join("L")}Z` }),
      svg("path", {
        class: "emlr-rug",
        d: deciles.map((at) => `M${x(at)},${y.start}v-4`).join(""),
      }),
      effectLine(pointsAlong(xs, ys, x, y)),
      ring,
    ];
    return { x: { scale: x }, shapes, mark };
  },
  /** Its bars lie along the effect's scale, so that each has room for its name. */
  categories({ labels, y: ys }, [, right], y) {
    const x = linear([y.low, y.high], [NAME_SHARE * right, right]);
    const down = linear([-0.5, labels.length - 0.5], [y.end, y.start]);
    const height = Math.min(0.7 * (down(1) - down(0)), 14);
    const shapes = labels.flatMap((label, at) => {
      const box = {
        x: x(Math.min(ys[at], 0)),
        width: Math.abs(x(ys[at]) - x(0)),
        y: down(at) - height / 2,
        height,
      };
      const place = { x: x.start - 4, y: down(at) + 4, "text-anchor": "end" };
      return [
        svg("rect", { class: "emlr-interval", ...box }),
        svg("path", { class: "emlr-effect", d: `M${x(ys[at])},${box.y}v${height}` }),
        svg(
          "text",
          place,
          shorten(label, x.start / 6.5),
          svg("title", {}, `${label}: ${brief(ys[at], 3)}`),
        ),
      ];
    });
    return { x: { scale: x }, shapes, isSideways: true };
  },
  season({ labels, y: ys }, pixels, y) {
    const x = linear([-0.5, labels.length - 0.5], pixels);
    return { x: { scale: x, labels }, shapes: [effectLine(pointsAlong([...ys.keys()], ys, x, y))] };
  },
  week({ labels, y: ys }, pixels, y) {
    const x = linear([0, labels.length], pixels);
    const slot = labels.length / ys.length;
    const ends = ys.flatMap((_, at) => [at * slot, (at + 1) * slot]);
    const levels = ys.flatMap((value) => [value, value]);
    const days = labels.flatMap((label, day) => [
      svg("line", { x1: x(day), x2: x(day), y1: y.start, y2: y.end }),
      svg("text", { x: x(day + 0.5), y: y.start + 15, "text-anchor": "middle" }, label),
    ]);
    const shapes = [
      svg("g", { class: "emlr-axes" }, days),
      effectLine(pointsAlong(ends, levels, x, y)),
    ];
    return { x: { scale: x, labels: [] }, shapes };
  },
};
