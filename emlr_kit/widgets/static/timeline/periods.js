// The rows of a history, gathered into the narrow periods that the timeline can tell apart.
import { extent } from "../shared/axes.js";
import { firstAtLeast } from "../explorer/scene.js";

const GAP_STEPS = 5; // a pause of this many usual steps is a gap, which no line may cross
const RARE = 0.5; // the share of rows with a label, below which labels are samples
const LABEL_TAIL = 0.1; // of the labels at each end may be faults
const FAR_OFF = 3; // times the span of the other labels and of all predictions

/** Where each row stands on the time axis, the usual step between rows, and the span of them all. */
export function timeAxis(scene) {
  // A row with no date, or in the hour that clocks repeat, stands with the row before it.
  let latest = scene.times.find(Number.isFinite);
  const places = scene.times.length
    ? scene.times.map((time) => (latest = time > latest ? time : latest))
    : scene.positions;
  const steps = places.map((place, row) => place - places[row - 1]).filter((step) => step > 0);
  const step = steps.sort()[steps.length >> 1] ?? 1;
  return { places, step, bounds: [places[0] - step / 2, places.at(-1) + step / 2] };
}

/**
 * Periods about `pixels` wide. Each has its rows (`start` up to `end`), its place in pixels (`left`,
 * `x`, `right`), whether it `follows` the one before with no gap, and the means of its values.
 */
export function gather(scene, { places, step }, scale, pixels, limits) {
  const periods = [];
  const [reach, halfStep] = [GAP_STEPS * step, (scale(step) - scale(0)) / 2];
  const span = scale.invert(pixels) - scale.invert(0);
  for (let start = firstAtLeast(places, scale.low), end; places[start] <= scale.high; start = end) {
    const limit = scale.low + span * (Math.floor((places[start] - scale.low) / span) + 1);
    for (end = start + 1; places[end] < limit && places[end] <= scale.high;) end++;
    const [first, last] = [scale(places[start]), scale(places[end - 1])];
    const period = {
      start,
      end,
      x: (first + last) / 2,
      left: Math.max(first - halfStep, scale.start),
      right: Math.min(last + halfStep, scale.end),
      follows: periods.length > 0 && places[start] - places[start - 1] <= Math.max(reach, span),
      ...summarise(scene, start, end, limits),
    };
    if (period.follows)
      period.left = periods.at(-1).right = (periods.at(-1).right + period.left) / 2;
    periods.push(period);
  }
  return periods;
}

/**
 * Like is compared with like: `actual` and `expected` are both means over the labelled rows. So is
 * `predicted`, with its interval, unless the period has none or its labels are rare.
 */
function summarise(scene, start, end, [lowest, highest]) {
  const [every, own] = [0, 1].map(() => ({ predicted: 0, lower: 0, upper: 0 }));
  const add = (sums, row) => {
    sums.predicted += scene.predicted[row];
    sums.lower += scene.lower[row];
    sums.upper += scene.upper[row];
  };
  let [actual, labelled, least, most] = [0, 0, Infinity, -Infinity];
  const [far, statuses] = [[], scene.statuses.map(() => 0)];
  for (let row = start; row < end; row++) {
    add(every, row);
    statuses[scene.status[row]]++;
    const value = scene.actual[row];
    if (value < lowest || value > highest) far.push(value);
    else if (Number.isFinite(value)) {
      add(own, row);
      actual += value;
      labelled++;
      if (value < least) least = value;
      if (value > most) most = value;
    }
  }
  const count = end - start;
  const meansOf = ({ predicted, lower, upper }, rows) => ({
    predicted: predicted / rows,
    lower: lower / rows,
    upper: upper / rows,
  });
  const isRare = labelled < RARE * count;
  return {
    ...(isRare ? meansOf(every, count) : meansOf(own, labelled)),
    expected: meansOf(own, labelled),
    actual: actual / labelled,
    error: (actual - own.predicted) / labelled,
    least,
    most,
    labelled,
    isRare,
    far,
    flagged: count - statuses[0],
    status: statuses.indexOf(Math.max(...statuses.slice(1), 1), 1), // the commonest but "ok", or -1
    leaves: scene.leaf.slice(start, end).sort(),
  };
}

/** Beyond these a label is far off: it would flatten the chart, at any width and zoom. */
export function labelLimits(scene) {
  const tails = (values, share) => {
    const sorted = values.filter(Number.isFinite).sort();
    const tail = Math.floor(share * sorted.length);
    return [sorted[tail], sorted.at(-1 - tail)];
  };
  const [low, high] = extent([...tails(scene.actual, LABEL_TAIL), ...tails(scene.predicted, 0)], 0);
  return [low - FAR_OFF * (high - low), high + FAR_OFF * (high - low)];
}

/** The mean absolute error of some rows, and the share of their labels within the interval. */
export function scoreRows(scene, rows) {
  let [labelled, error, held] = [0, 0, 0];
  for (const row of rows) {
    const actual = scene.actual[row];
    if (!Number.isFinite(actual)) continue;
    labelled++;
    error += Math.abs(actual - scene.predicted[row]);
    if (actual >= scene.lower[row] && actual <= scene.upper[row]) held++;
  }
  return { labelled, error: error / labelled, held: held / labelled };
}
