// The model's arithmetic, for rows that are edited on the page. The tests hold it to Python's.
import { clamp, range } from "../shared/dom.js";
import { doubtsOf, setReading } from "./doubts.js";

// What a term's formula may use. See core/terms/expressions.py.
const OPERATIONS = {
  add: (a, b) => a + b,
  subtract: (a, b) => a - b,
  multiply: (a, b) => a * b,
  divide: (a, b) => a / b,
  less: (a, b) => a < b,
  at_most: (a, b) => a <= b,
  equals: (a, b) => a === b,
  and: (a, b) => a && b,
  or: (a, b) => a || b,
  abs: Math.abs,
  sqrt: Math.sqrt,
  floor: Math.floor,
  exp: Math.exp,
  sin: Math.sin,
  minimum: Math.min,
  maximum: Math.max,
  entry: (values, position) => values[position],
  step_function: (breaks, values, at) => values[breaks.findLastIndex((each) => each <= at) + 1],
  where: (flag, then, otherwise) => (flag ? then : otherwise),
  clamp: (value, low, high) => clamp(value, low, high),
  present: (value) => !Number.isNaN(value),
  finite: Number.isFinite,
  missing: () => NaN,
};

function workOut(formula, steps, cells) {
  const known = [];
  function valueOf([operation, ...operands]) {
    const [first] = operands;
    if (operation === "constant") return Number(first);
    if (operation === "series") return first;
    if (operation === "cell") return cells[first];
    if (operation === "step") return (known[first] ??= valueOf(steps[first]));
    return OPERATIONS[operation](...operands.map(valueOf));
  }
  return valueOf(formula);
}

/** A copy of a row with one value or its time changed, and with the terms that this value reaches. */
export function withValue(scene, { values, position }, feature, typed) {
  const edited = [...values];
  const value = isCode(scene, feature, typed) ? NaN : typed;
  if (feature < scene.inputs && !Object.is(value, values[feature]))
    setReading(scene, edited, feature, value);
  else edited[feature] = value;
  const hasChanged = (cell) => !Object.is(edited[cell], values[cell]);
  for (const term of scene.terms) {
    if (term.reads.some(hasChanged) && position <= term.lastEditable)
      edited[term.feature] = workOut(term.formula, scene.steps, edited);
  }
  return edited;
}

/** A copy of a row's values as they would be once the plant had rested at its inputs. */
export function atRest(scene, values) {
  const rested = [...values];
  for (const term of scene.terms)
    rested[term.feature] = workOut(term.atRest ?? term.formula, scene.steps, rested);
  return rested;
}

/** `missingCodes` has a row for each numeric column, padded with NaN. */
function isCode(scene, feature, value) {
  const width = scene.missingCodes.length / scene.inputs;
  const codes = scene.missingCodes.subarray(feature * width, (feature + 1) * width);
  return codes.includes(value);
}

function leafOf(scene, values) {
  let node = 0;
  while (scene.feature[node] >= 0) {
    const [feature, start] = [scene.feature[node], scene.categoryStart[node]];
    const value = values[feature];
    let left = start >= 0 ? scene.categoryLeft[start + value] : value <= scene.threshold[node];
    if (Number.isNaN(value) || scene.isUnseen(feature, value)) left = scene.missingLeft[node];
    node = left ? scene.left[node] : scene.right[node];
  }
  return scene.nodeLeaf[node];
}

/**
 * A row's leaf, prediction, interval and status. `level`, `terms` and `guard` add up to the
 * prediction, and `used` has the values that the equation took.
 */
export function explain(scene, values) {
  const leaf = leafOf(scene, values);
  const hold = (value, limits, at) => clamp(value, limits[at], limits[limits.length / 2 + at]);
  const bound = (value) => hold(value, scene.targetBounds, 0);
  const [slopes, centre] = [scene.slopes, scene.centre].map((all) => all.subarray(leaf * scene.d));
  const [numeric, every] = [range(scene.d), range(scene.features.length)];
  const used = numeric.map((j) => {
    const held = hold(values[j], scene.inputLimits, j);
    return Number.isFinite(held) ? held : centre[j];
  });
  const terms = numeric.map((j) => slopes[j] * (used[j] - centre[j]));
  const free = scene.level[leaf] + terms.reduce((sum, term) => sum + term, 0);
  const prediction = hold(free, scene.outputLimits, leaf);

  const missing = every.filter((j) => Number.isNaN(values[j]));
  const unseen = every.filter((j) => scene.isUnseen(j, values[j]));
  const outside = (limits) =>
    numeric.filter((j) => values[j] < limits[j] || values[j] > limits[scene.d + j]);
  const [wild, held] = [outside(scene.trainedLimits), outside(scene.inputLimits)];
  const pulledIn = Math.abs(bound(free) - prediction);
  const { frozen, unusual, variance } = doubtsOf(scene, values);
  // Where several apply, the first is given.
  const [status, causes] = [
    ["out of range", wild, pulledIn > 0],
    ["unseen category", unseen],
    ["frozen input", frozen],
    ["missing input", missing],
    ["unusual combination", unusual],
    ["ok", [], true],
  ].find(([, causes, applies]) => causes.length || applies);

  const doubtful = [
    ...numeric.filter((j) => used[j] !== values[j]),
    ...[...missing, ...unseen].filter((j) => j >= scene.d),
  ];
  const errors = doubtful.map((j) => scene.missingError[j]);
  const spread = scene.normalQuantile * Math.hypot(Math.sqrt(variance), ...errors);
  const stretch = held.reduce(
    (sum, j) =>
      sum + Math.abs(slopes[j] * (clamp(values[j], -scene.largest, scene.largest) - centre[j])),
    pulledIn,
  );
  const [lower, upper] = [-1, 1].map((way, side) =>
    bound(prediction + way * (Math.hypot(scene.reaches[2 * leaf + side], spread) + stretch)),
  );
  return {
    leaf,
    level: scene.level[leaf],
    terms,
    used,
    guard: prediction - free,
    prediction,
    lower,
    upper,
    status: scene.statuses.indexOf(status),
    causes,
  };
}
