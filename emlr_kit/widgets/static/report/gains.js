// The gains as a table, with each one's interval drawn for the largest leaves.
import { extent, linear } from "../shared/axes.js";
import { css, distinct } from "../shared/colours.js";
import {
  brief,
  clamp,
  counted,
  hint,
  html,
  legendEntry,
  percent,
  svg,
  wrappable,
} from "../shared/dom.js";

const WHISKER_GAP = 5; // pixels from one leaf's interval to the next
const WIDEST = 3; // times the span of the gains and zero: an interval is cut off beyond this

export function gainTable({ gains, moreGains, leaves, largestLeaf }, scene) {
  const isTree = scene.leaves.length > 1;
  const coverage = `${brief(100 * scene.coverage)}%`;
  // The leaves have their colours in the explorer, unless the tree is so large that those repeat.
  const areDistinct = new Set(leaves.map(({ id }) => distinct(id))).size === leaves.length;
  const colours = leaves.map(({ id }, at) =>
    isTree ? css(distinct(areDistinct ? id : at)) : "var(--predicted)",
  );
  const hasIntervals = gains.some(({ byLeaf }) => byLeaf.some(([, lower]) => lower !== "nan"));
  const isLagged = gains.some(({ timing }) => timing);
  const heads = [
    "input",
    isTree ? `gain in leaf ${largestLeaf}` : "gain",
    hasIntervals
      ? `${coverage} interval${isTree ? "s by leaf" : ""}`
      : "no intervals: fit the model again",
    ...(isLagged ? ["delay", "time constant"] : []),
  ];
  const lines = gains.map(({ label, text, byLeaf, timing }) => {
    const numbers = byLeaf.map((each) => each.map(Number));
    return html(
      "tr",
      {},
      html("th", {}, wrappable(label)),
      html("td", {}, text.replaceAll(/(?<!e)-/g, "−")),
      html("td", {}, whiskers(numbers, colours)),
      isLagged &&
        (timing ?? ["", ""]).map((length, at) => html("td", { title: heads[3 + at] }, length)),
    );
  });
  const keys = leaves.map(({ id, share }, at) => {
    const rule = scene.leaves[id].conditions.join(" and ");
    return legendEntry(colours[at], `Leaf ${id} (${percent(share)} of rows): ${rule}`);
  });
  const sentences = [
    `A gain is the change in ${scene.target} for one unit more of an input${scene.hasMemory ? ", once the plant has settled" : ""}.`,
    "The upright line is zero.",
    lines.some((line) => line.querySelector("[stroke-dasharray]")) &&
      "A dotted interval runs off the scale.",
    leaves.length < scene.leaves.length && `The ${leaves.length} largest leaves are drawn.`,
    moreGains > 0 && `Not listed: ${counted(moreGains, "lesser gain")}.`,
  ];
  const head = html(
    "tr",
    {},
    heads.map((name) => html("td", {}, name)),
  );
  return [
    html(
      "div",
      { class: "emlr-gains" },
      html("table", {}, html("thead", {}, head), html("tbody", {}, lines)),
    ),
    isTree && html("div", { class: "emlr-keys" }, keys),
    hint(sentences.filter(Boolean).join(" ")),
  ];
}

/** Each is [gain, lower, upper]. Places are percentages, so that it fits any width. */
function whiskers(numbers, colours) {
  const [least, most] = extent([0, ...numbers.map(([gain]) => gain)], 0);
  const room = WIDEST * (most - least);
  const ends = numbers.flat().filter(Number.isFinite);
  const [low, high] = extent([0, ...ends.map((end) => clamp(end, least - room, most + room))], 0);
  const x = (value) => `${linear([low, high], [3, 97])(clamp(value, low, high))}%`;
  const height = WHISKER_GAP * (numbers.length + 1);
  const shapes = numbers.flatMap(([gain, lower, upper], at) => {
    const y = WHISKER_GAP * (at + 1);
    const style = { stroke: colours[at], fill: colours[at] };
    const isCut = lower < low || upper > high;
    const line = {
      x1: x(lower),
      x2: x(upper),
      y1: y,
      y2: y,
      style,
      "stroke-dasharray": isCut && "2 2",
    };
    return [
      !Number.isNaN(lower) && svg("line", { class: "emlr-whisker", ...line }),
      svg("circle", { cx: x(gain), cy: y, r: 2, style }),
    ];
  });
  const zero = svg("line", { class: "emlr-zero", x1: x(0), x2: x(0), y1: 0, y2: height });
  return html(
    "div",
    { class: "emlr-forest" },
    html("span", {}, brief(low, 2)),
    svg("svg", { height }, zero, shapes),
    html("span", {}, brief(high, 2)),
  );
}
