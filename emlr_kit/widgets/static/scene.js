// The model and rows that Python sent, and the model's arithmetic for rows that are edited here.
import { distinct } from "./colours.js";
import { brief, range } from "./dom.js";

export function unpack(description, data) {
  const numbers = new Float64Array(
    data.buffer.slice(data.byteOffset, data.byteOffset + data.byteLength),
  );
  const scene = structuredClone(description);
  for (const [name, [start, length]] of Object.entries(description.arrays)) {
    scene[name] = numbers.subarray(start, start + length);
  }
  scene.n = scene.positions.length;
  scene.d = scene.spread.length;
  scene.column = (feature) => scene.cells.subarray(feature * scene.n, (feature + 1) * scene.n);
  scene.labels = (feature) => scene.categories[feature - scene.d];
  scene.standardised = (leaf, j) =>
    (scene.slopes[leaf * scene.d + j] * scene.spread[j]) / scene.targetSpread;
  scene.byImportance = range(scene.features.length).sort(
    (a, b) => scene.importances[b] - scene.importances[a],
  );
  scene.sloped = range(scene.d).filter((j) =>
    scene.leaves.some((_, leaf) => scene.slopes[leaf * scene.d + j]),
  );

  scene.order = range(scene.leaves.length);
  scene.parent = [-1];
  scene.nodeLeaf.forEach((leaf, node) => {
    if (leaf >= 0) Object.assign(scene.leaves[leaf], { node, colour: distinct(leaf) });
    else scene.parent[scene.left[node]] = scene.parent[scene.right[node]] = node;
  });
  return scene;
}

/** Where a row of X is among the rows shown, or -1. */
export function indexOfRow(scene, position) {
  let [low, high] = [0, scene.n];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (scene.positions[middle] < position) low = middle + 1;
    else high = middle;
  }
  return scene.positions[low] === position ? low : -1;
}

export function showValue(scene, feature, value) {
  if (Number.isNaN(value)) return "missing";
  return feature < scene.d ? brief(value, 4, scene.spread[feature]) : scene.labels(feature)[value];
}

/** The condition that leads from a node's parent to it. */
export function branchText(scene, node) {
  if (node === 0) return "all rows";
  const parent = scene.parent[node];
  const [feature, isLeft] = [scene.feature[parent], scene.left[parent] === node];
  const name = scene.features[feature];
  if (feature >= scene.d) {
    const goesHere = (_, code) =>
      Boolean(scene.categoryLeft[scene.categoryStart[parent] + code]) === isLeft;
    return `${name}: ${scene.labels(feature).filter(goesHere).slice(0, 30).join(", ") || "missing"}`;
  }
  if (scene.threshold[parent] === Infinity) return `${name} ${isLeft ? "present" : "missing"}`;
  return `${name} ${isLeft ? "≤" : ">"} ${brief(scene.threshold[parent], 5, scene.spread[feature])}`;
}

/** A row's leaf and prediction, with terms that add up to it. */
export function explain(scene, values) {
  let node = 0;
  while (scene.feature[node] >= 0) {
    const [value, start] = [values[scene.feature[node]], scene.categoryStart[node]];
    const known = start >= 0 ? scene.categoryLeft[start + value] : value <= scene.threshold[node];
    node = (Number.isNaN(value) ? scene.missingLeft[node] : known)
      ? scene.left[node]
      : scene.right[node];
  }
  const leaf = scene.nodeLeaf[node];
  const clamp = (value, limits, at) =>
    Math.min(Math.max(value, limits[at]), limits[limits.length / 2 + at]);
  const terms = range(scene.d).map((j) => {
    const offset = clamp(values[j], scene.inputLimits, j) - scene.centre[leaf * scene.d + j];
    return Number.isFinite(offset) ? scene.slopes[leaf * scene.d + j] * offset : 0;
  });
  const free = terms.reduce((sum, term) => sum + term, scene.level[leaf]);
  const prediction = clamp(free, scene.outputLimits, leaf);
  const wild = range(scene.d).filter(
    (j) => Math.abs(clamp(values[j], scene.trainedLimits, j) - values[j]) > 0,
  );
  return { leaf, level: scene.level[leaf], terms, guard: prediction - free, prediction, wild };
}
