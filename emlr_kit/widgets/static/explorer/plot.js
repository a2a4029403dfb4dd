// What the scatter and the timeline share: a canvas between two SVG layers, and the pointer.
import { html, svg } from "../shared/dom.js";

const LEAST_DRAG = 5; // pixels; anything shorter is a click
const LEAST_SWIPE = 10; // and the same for a finger

/**
 * Places are [x, y] in pixels. `hover(at)` gives a tooltip's lines or null, `drag` gets two opposite
 * corners, and `zoom` a place and a factor. With `upright`, a drag always covers the whole height.
 * A finger never selects by dragging: it scrolls the page, or moves the chart sideways by `pan`.
 */
export function createPlot(height, { hover, click, drag, zoom, pan, upright }, attributes = {}) {
  const [under, canvas, over] = [svg("svg"), html("canvas"), svg("svg")];
  const [brush, tip] = ["emlr-brush", "emlr-tip"].map((name) =>
    html("div", { class: name, hidden: true }),
  );
  const element = html(
    "div",
    { class: "emlr-chart", style: { height: `${height}px` }, ...attributes },
    [under, canvas, over, brush, tip],
  );
  let [anchor, ready] = [null, false];
  const fingers = new Map(); // where each one is

  function pointer(event) {
    const box = element.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  function corners(at) {
    if (!anchor || Math.hypot(at[0] - anchor[0], upright ? 0 : at[1] - anchor[1]) < LEAST_DRAG)
      return null;
    const [low, high] = [Math.min, Math.max].map((pick) => at.map((v, k) => pick(v, anchor[k])));
    return upright ? [low.with(1, 0), high.with(1, height)] : [low, high];
  }

  function moveFinger(event) {
    const [from, to] = [fingers.get(event.pointerId), pointer(event)];
    const apart = (a, b) => Math.max(Math.hypot(a[0] - b[0], a[1] - b[1]), 1);
    if (anchor && apart(anchor, to) < LEAST_SWIPE) return;
    anchor = null;
    fingers.set(event.pointerId, to);
    const other = [...fingers.values()].find((at) => at !== to);
    if (other) zoom(other, apart(from, other) / apart(to, other));
    else pan(from[0] - to[0]);
  }

  element.onpointerdown = (event) => {
    if (event.button || !ready) return;
    if (event.pointerType === "touch") fingers.set(event.pointerId, pointer(event));
    anchor = fingers.size > 1 ? null : pointer(event);
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => {
    if (!ready) return;
    if (fingers.has(event.pointerId)) return moveFinger(event);
    const at = pointer(event);
    const box = corners(at);
    const lines = box ? null : hover(at);
    [brush.hidden, tip.hidden] = [!box, !lines];
    if (box) {
      const [[left, top], [right, bottom]] = box;
      const sides = { left, top, width: right - left, height: bottom - top };
      for (const [side, pixels] of Object.entries(sides)) brush.style[side] = `${pixels}px`;
    }
    if (!lines) return;
    tip.replaceChildren(...lines.filter(Boolean).map((line) => html("div", {}, line)));
    tip.style.left = "0";
    const onRight = at[0] > element.clientWidth / 2;
    tip.style.left = `${onRight ? at[0] - tip.offsetWidth - 12 : at[0] + 12}px`;
    tip.style.top = `${Math.max(at[1] - tip.offsetHeight - 8, 0)}px`;
  };
  element.onpointerup = (event) => {
    const isFinger = fingers.delete(event.pointerId);
    if (!anchor) return;
    const box = !isFinger && corners(pointer(event));
    if (box) drag(...box);
    else click(pointer(event));
    [anchor, brush.hidden] = [null, true];
  };
  element.onpointercancel = (event) => {
    fingers.delete(event.pointerId);
    [anchor, brush.hidden] = [null, true];
  };
  // Or the browser would take two fingers that drift up or down for a scroll.
  element.addEventListener(
    "touchmove",
    (event) => event.touches.length > 1 && event.preventDefault(),
    { passive: false },
  );
  element.onpointerleave = () => (tip.hidden = true);
  // A plain wheel must go on scrolling the notebook. A pinch comes as a wheel with Ctrl.
  element.onwheel = (event) => {
    if (!ready || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    tip.hidden = true;
    zoom(pointer(event), 1.25 ** Math.max(Math.min(event.deltaY / 25, 1), -1));
  };

  function resize(width) {
    [canvas.width, canvas.height] = [width, height].map((size) =>
      Math.round(size * devicePixelRatio),
    );
    ready = true;
  }

  return { element, under, over, resize, context: canvas.getContext("2d") };
}

/** A ring on the open row, and a diamond where an edit has taken it. Either place may be NaN. */
export function openRowMarks([x, y], edited) {
  const [hasRow, hasEdit] = [[x, y], edited].map((at) => at && Number.isFinite(at[0] + at[1]));
  const [x2, y2] = edited ?? [];
  return [
    hasRow && hasEdit && svg("line", { class: "emlr-open", x1: x, y1: y, x2, y2 }),
    hasRow && svg("circle", { class: "emlr-open", cx: x, cy: y, r: 6 }),
    hasEdit && svg("path", { class: "emlr-edited", d: `M${x2},${y2 - 7}l7,7l-7,7l-7,-7z` }),
  ].filter(Boolean);
}
