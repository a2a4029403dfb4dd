// Readings that cannot be believed, as core/quality judges them. The tests hold this to Python's.
import { clamp } from "../shared/dom.js";

/** Where a gauge's flag is among a row's values. With no dead zero in any row, it is past them. */
const deadCellOf = (scene, { input, deadCell }) => deadCell ?? scene.width + input;

export const isDeadZero = (scene, values, input) =>
  scene.doubts.gauges.some((gauge) => gauge.input === input && values[deadCellOf(scene, gauge)]);

/** Put a reading into a row's values, and judge its zeros again, since they depend on each other. */
export function setReading(scene, values, input, reading) {
  const { gauges, frozen, heldCell } = scene.doubts;
  for (const gauge of gauges) if (values[deadCellOf(scene, gauge)]) values[gauge.input] = 0;
  values[input] = reading;
  const goesOn = ({ input, floor }) => Math.abs(values[input]) >= floor;
  for (const gauge of gauges) {
    const others = gauges.filter((other) => other !== gauge);
    const isDead =
      values[gauge.input] === 0 &&
      (gauge.dropsOut ||
        others.every(goesOn) ||
        others.some((other) => other.group === gauge.group && goesOn(other)));
    values[deadCellOf(scene, gauge)] = Number(isDead);
    if (isDead) values[gauge.input] = NaN;
  }
  for (const { cell } of frozen.filter((each) => each.input === input)) {
    if (values[cell] > 0) values[heldCell] = Math.max(values[heldCell] - values[cell], 0);
    values[cell] = NaN;
  }
}

/** The inputs that are `frozen`, those that make the row `unusual`, and the `variance` they add. */
export function doubtsOf(scene, values) {
  const { combined, precision, usualDistance, mostSpreads, heldCell } = scene.doubts;
  const frozen = scene.doubts.frozen.filter(({ cell }) => values[cell] >= 0);
  const doubts = {
    frozen: frozen.map(({ input }) => input),
    unusual: [],
    variance: values[heldCell] ?? 0,
  };
  const scores = combined.map(
    ({ input, mean, spread, low, high }) => (clamp(values[input], low, high) - mean) / spread,
  );
  const timesScores = (row) => row.reduce((sum, each, k) => sum + each * scores[k], 0);
  const pulls = precision.map(timesScores);
  if (frozen.length || !(timesScores(pulls) > usualDistance)) return doubts;
  const blames = pulls.map((pull, k) => pull ** 2 / precision[k][k]);
  combined.forEach(({ input, effect }, k) => {
    doubts.variance += (effect * Math.min(Math.abs(pulls[k]) / precision[k][k], mostSpreads)) ** 2;
    if (blames[k] >= Math.max(...blames) / 2) doubts.unusual.push(input);
  });
  return doubts;
}
