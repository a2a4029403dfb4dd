// Lines over the scatter. Each is drawn only where it is exactly true for the axes shown.
import { css } from "../shared/colours.js";
import { range, svg } from "../shared/dom.js";

export function overlays(scene, x, y) {
  const line = (kind, [x1, y1], [x2, y2], style = {}) =>
    svg("line", {
      class: kind,
      x1: x.scale(x1),
      y1: y.scale(y1),
      x2: x.scale(x2),
      y2: y.scale(y2),
      style,
    });
  if (x.isTarget && y.isTarget) {
    const [low, high] = [Math.max(x.scale.low, y.scale.low), Math.min(x.scale.high, y.scale.high)];
    return low < high ? [line("emlr-diagonal", [low, low], [high, high])] : [];
  }
  return [...boundaries(scene, x, y, line), ...(y.isTarget ? fittedLines(scene, x, y, line) : [])];
}

/** A split is a line in this plane only if every split above it is on one of the axes. */
function boundaries(scene, x, y, line) {
  const lines = [];
  const pending = [[0, [x.scale.low, y.scale.low], [x.scale.high, y.scale.high]]];
  while (pending.length) {
    const [node, low, high] = pending.pop();
    const [feature, threshold] = [scene.feature[node], scene.threshold[node]];
    const axis = [x.feature, y.feature].indexOf(feature);
    if (axis < 0 || feature >= scene.d) continue;
    if (threshold >= high[axis]) pending.push([scene.left[node], low, high]);
    else if (threshold <= low[axis]) pending.push([scene.right[node], low, high]);
    else {
      const [from, to] = [low.with(axis, threshold), high.with(axis, threshold)];
      lines.push(line("emlr-boundary", from, to));
      pending.push([scene.left[node], low, to], [scene.right[node], from, high]);
    }
  }
  return lines;
}

/** An equation is a line against this column only if it has no other term. */
function fittedLines(scene, x, y, line) {
  const j = x.feature;
  if (!(j < scene.d)) return [];
  const inView = ({ scale }, value) => value >= scale.low && value <= scale.high;
  const spans = scene.leaves.map(() => [-1, -1]); // the rows with the least and greatest x
  x.values.forEach((value, row) => {
    const [leaf, span] = [scene.leaf[row], spans[scene.leaf[row]]];
    const onLine =
      scene.level[leaf] +
      scene.slopes[leaf * scene.d + j] * (value - scene.centre[leaf * scene.d + j]);
    const unguarded = Math.abs(onLine - scene.predicted[row]) < 1e-6 * scene.targetSpread;
    if (!unguarded || !inView(x, value) || !inView(y, onLine)) return;
    if (!(x.values[span[0]] <= value)) span[0] = row;
    if (!(x.values[span[1]] >= value)) span[1] = row;
  });
  const alone = (leaf) => range(scene.d).every((k) => k === j || !scene.slopes[leaf * scene.d + k]);
  return scene.order
    .filter((leaf) => spans[leaf][0] >= 0 && alone(leaf))
    .flatMap((leaf) => {
      const ends = spans[leaf].map((row) => [x.values[row], scene.predicted[row]]);
      return [
        line("emlr-halo", ...ends),
        line("emlr-fitted", ...ends, { stroke: css(scene.leaves[leaf].colour) }),
      ];
    });
}
