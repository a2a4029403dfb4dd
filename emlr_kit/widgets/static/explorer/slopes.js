// Each leaf's error and standardised slopes.
// Only the lines in view exist, so a thousand leaves cost little.
import { colourScale, css } from "../shared/colours.js";
import {
  brief,
  clamp,
  hint,
  html,
  onKeys,
  panel,
  swatch,
  whole,
  wordsOf,
  wrappable,
} from "../shared/dom.js";
import { errorText } from "./scene.js";

const LINE = 24;
const LINES = 12;
const MOST_COLUMNS = 60;

export function slopesView(scene, selection) {
  const features = scene.byImportance
    .filter((j) => scene.sloped.includes(j))
    .slice(0, MOST_COLUMNS);
  const slopeColours = colourScale(
    scene.order.flatMap((leaf) => features.map((j) => scene.standardised(leaf, j))),
    true,
  );
  const largestError = Math.max(...scene.errors.filter(Number.isFinite)) || 1;
  const columns = [
    { name: "leaf", value: (leaf) => leaf },
    { name: "rows", value: (leaf) => scene.counts[leaf] },
    { name: "error", title: scene.errorName, value: (leaf) => scene.errors[leaf] },
    ...features.map((j) => ({
      name: scene.shortNames[j],
      title: scene.features[j],
      least: j < scene.inputs ? undefined : 96, // a term's name has several parts
      value: (leaf) => scene.standardised(leaf, j),
    })),
  ];
  const leaves = [...scene.order];
  let scrolled = 0; // kept here, since to ask the page would make it lay itself out
  // A column is wide enough for the longest word of its name.
  const widths = columns.map(({ name, least = 52 }) =>
    Math.min(Math.max(least, ...wordsOf(name).map((word) => 7 * word.length + 8)), 100),
  );
  const layout = {
    gridTemplateColumns: widths
      .map((width, at) => `minmax(${width}px, ${at < 3 ? 0 : 1}fr)`)
      .join(" "),
  };
  const buttons = columns.map((column) =>
    html(
      "button",
      { title: column.title ?? column.name, role: "columnheader", onclick: () => sort(column) },
      html("span", {}, wrappable(column.name)),
    ),
  );
  const body = html("div", { class: "emlr-lines", style: { height: `${leaves.length * LINE}px` } });
  const sheet = html(
    "div",
    { style: { minWidth: `${widths.reduce((sum, width) => sum + width + 1)}px` } },
    html("div", { class: "emlr-line emlr-head", style: layout }, buttons),
    body,
  );
  const scroller = html(
    "div",
    {
      class: "emlr-scroller",
      tabindex: 0,
      role: "grid",
      "aria-label": "Slopes by leaf. Up and down select.",
      onscroll: () => showFrom(scroller.scrollTop),
      onkeydown: onKeys(selection.leafKeys(leaves, "ArrowUp", "ArrowDown")),
    },
    sheet,
  );

  function sort(column) {
    const button = buttons[columns.indexOf(column)];
    const sign = button.ariaSort === "descending" ? 1 : -1;
    buttons.forEach((each) => (each.ariaSort = null));
    button.ariaSort = sign > 0 ? "ascending" : "descending";
    const unknown = (leaf) => Number.isNaN(column.value(leaf)); // these go last either way
    leaves.sort(
      (a, b) => unknown(a) - unknown(b) || sign * (column.value(a) - column.value(b)) || a - b,
    );
    showFrom((scroller.scrollTop = 0));
  }

  function line(leaf, place) {
    const cells = features.map((j) => {
      const value = scene.standardised(leaf, j);
      const title = `${scene.features[j]}: ${brief(scene.slopes[leaf * scene.d + j])} per unit`;
      const text =
        Math.abs(value) < 0.005
          ? "·"
          : value.toFixed(Math.abs(value) < 10 ? 2 : 0).replace("-", "−");
      return html("span", { title, style: { background: slopeColours.paint(value) } }, text);
    });
    const bar = (100 * scene.errors[leaf]) / largestError || 0;
    const error = {
      class: "emlr-bar",
      title: errorText(scene, leaf),
      style: { backgroundSize: `${bar}% 100%` },
    };
    return html(
      "div",
      {
        class: `emlr-line ${leaf === selection.leaf ? "emlr-on" : ""}`,
        role: "row",
        style: { ...layout, top: `${place * LINE}px` },
        onclick: () => selection.chooseLeaf(leaf),
      },
      html("span", { class: "emlr-name" }, swatch(css(scene.leaves[leaf].colour)), `${leaf}`),
      html("span", {}, whole(scene.counts[leaf])),
      html("span", error, brief(scene.errors[leaf], 3)),
      cells,
    );
  }

  function showFrom(top) {
    scrolled = top;
    const first = Math.max(Math.floor(top / LINE) - 2, 0);
    body.replaceChildren(
      ...leaves.slice(first, first + LINES + 6).map((leaf, k) => line(leaf, first + k)),
    );
  }

  function reveal() {
    const top = leaves.indexOf(selection.leaf) * LINE;
    const inView = top >= scrolled && top <= scrolled + (LINES - 1) * LINE;
    if (top < 0 || inView) return showFrom(scrolled);
    showFrom(clamp(top - (LINES / 2) * LINE, 0, Math.max(leaves.length - LINES, 0) * LINE));
    const target = scrolled;
    requestAnimationFrame(() => (scroller.scrollTop = target));
  }

  selection.onChange(reveal);
  const cut =
    scene.sloped.length > features.length
      ? ` The ${MOST_COLUMNS} most important columns are shown.`
      : "";
  const caption = features.length
    ? `Slopes are in target SDs per column SD. Click a name to sort.${cut}`
    : "No equation has a slope.";
  return {
    element: panel(
      "slopes",
      "Errors and slopes",
      features.length ? [slopeColours.legend] : [],
      scroller,
      hint(caption),
    ),
    chart: scroller,
    draw: reveal,
  };
}
