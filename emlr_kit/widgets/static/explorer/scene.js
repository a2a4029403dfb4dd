// The model and rows that Python sent.
import { distinct } from "../shared/colours.js";
import { dateFormat } from "../shared/dates.js";
import { brief, range } from "../shared/dom.js";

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
  scene.rowNumbers = scene.numbers.length ? scene.numbers : scene.positions;
  scene.labels = (feature) => scene.categories[feature - scene.d];
  // Categories that training did not have are numbered after those that it had.
  scene.isUnseen = (feature, value) => value >= scene.knownCategories[feature - scene.d];
  const termOf = (feature) => scene.terms[feature - scene.inputs];
  // A term that no rule or equation can hold is there only to flag a row.
  scene.isHidden = (feature) => termOf(feature)?.isHidden;
  scene.words = (feature, value) => termOf(feature)?.words.find(([each]) => each === value)?.[1];
  scene.standardised = (leaf, j) =>
    (scene.slopes[leaf * scene.d + j] * scene.spread[j]) / scene.targetSpread;
  scene.byImportance = range(scene.features.length).sort(
    (a, b) => scene.importances[b] - scene.importances[a],
  );
  scene.sloped = range(scene.d).filter((j) =>
    scene.leaves.some((_, leaf) => scene.slopes[leaf * scene.d + j]),
  );
  scene.errorName = scene.actual.length ? "mean absolute error" : "expected error";
  if (scene.times.length) {
    const format = dateFormat(scene.times);
    scene.dateOf = (row) => format(scene.times[row]);
  }
  // Rows are sent oldest first, so their positions fall if X has its newest row first.
  scene.rising = scene.newestFirst ? scene.positions.map((position) => -position) : scene.positions;

  scene.order = range(scene.leaves.length);
  scene.parent = [-1];
  scene.nodeLeaf.forEach((leaf, node) => {
    if (leaf >= 0) Object.assign(scene.leaves[leaf], { node, colour: distinct(leaf) });
    else scene.parent[scene.left[node]] = scene.parent[scene.right[node]] = node;
  });
  return scene;
}

export function firstAtLeast(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Where a row of X is among the rows shown, or -1. */
export function indexOfRow(scene, position) {
  if (position === undefined) return -1;
  if (scene.positions[position] === position) return position; // no search, unless it is a sample
  const index = firstAtLeast(scene.rising, scene.newestFirst ? -position : position);
  return scene.positions[index] === position ? index : -1;
}

export function showValue(scene, feature, value) {
  if (Number.isNaN(value)) return "missing";
  if (feature >= scene.d) return scene.labels(feature)[value];
  return scene.words(feature, value) ?? brief(value, 4, scene.spread[feature]);
}

export function errorText(scene, leaf) {
  const error = scene.errors[leaf];
  return Number.isNaN(error) ? "no label to score" : `${scene.errorName} ${brief(error, 3)}`;
}

/** A row's status, or "" if it is ok. */
export const statusText = (scene, row) =>
  scene.status[row] ? scene.statuses[scene.status[row]] : "";
