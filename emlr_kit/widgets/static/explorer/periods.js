// The rows of a history, gathered into the narrow periods that the timeline can tell apart.
import { firstAtLeast } from "./scene.js";

const GAP_STEPS = 5; // a pause of this many usual steps is a gap, which no line may cross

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
export function gather(scene, { places, step }, scale, pixels) {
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
      ...summarise(scene, start, end),
    };
    if (period.follows)
      period.left = periods.at(-1).right = (periods.at(-1).right + period.left) / 2;
    periods.push(period);
  }
  return periods;
}

function summarise(scene, start, end) {
  let [predicted, lower, upper, actual, labelled, flagged] = [0, 0, 0, 0, 0, 0];
  let [least, most] = [Infinity, -Infinity];
  for (let row = start; row < end; row++) {
    predicted += scene.predicted[row];
    lower += scene.lower[row];
    upper += scene.upper[row];
    if (scene.status[row]) flagged++;
    const value = scene.actual[row];
    if (!Number.isFinite(value)) continue;
    actual += value;
    labelled++;
    if (value < least) least = value;
    if (value > most) most = value;
  }
  const count = end - start;
  return {
    predicted: predicted / count,
    lower: lower / count,
    upper: upper / count,
    actual: actual / labelled,
    least,
    most,
    labelled,
    flagged,
    leaves: scene.leaf.slice(start, end).sort(),
  };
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
