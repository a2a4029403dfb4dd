// Dates on an axis. A time is milliseconds on the data's own clock, so it is always read as UTC.

const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
const MONTH = 30.44 * DAY;
const MONDAY = 4 * DAY; // the first of 1970, so that weekly ticks fall on Mondays
const FIXED_STEPS = [
  ...[1, 10, 100],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 15, 30].map((count) => count * unit)),
  ...[1, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
];
const MONTH_STEPS = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000];

const iso = (time) => new Date(time).toISOString().replace("T", " ");

/** A function that writes a time with as much detail as any of `times` needs. */
export function dateFormat(times) {
  const needs = (unit) => times.some((time) => Math.abs(time % unit) > 0);
  const length = needs(SECOND) ? 23 : needs(MINUTE) ? 19 : needs(DAY) ? 16 : 10;
  return (time) => (Number.isNaN(time) ? "no date" : iso(time).slice(0, length));
}

/** At most about `count` ticks on round dates, each as [time, label, end of what it names]. */
export function dateTicks(low, high, count) {
  const [rough, found] = [(high - low) / count, []];
  const step = FIXED_STEPS.find((step) => step >= rough);
  if (step) {
    const origin = step >= 7 * DAY ? MONDAY : 0;
    const part = step < SECOND ? [14, 23] : step < MINUTE ? [11, 19] : [11, 16];
    for (let time = origin + step * Math.ceil((low - origin) / step); time <= high; time += step)
      found.push(
        time % DAY
          ? [time, iso(time).slice(...part), time + step]
          : [time, iso(time).slice(0, 10), time + DAY],
      );
    return found;
  }
  const months = MONTH_STEPS.find((months) => months * MONTH >= rough) ?? MONTH_STEPS.at(-1);
  const first = months * Math.floor((12 * new Date(low).getUTCFullYear()) / months);
  for (
    let month = first, time;
    (time = new Date(0).setUTCFullYear(0, month)) <= high;
    month += months
  )
    if (time >= low) {
      const [length, named] = months < 12 ? [7, 1] : [4, 12];
      found.push([time, iso(time).slice(0, length), new Date(0).setUTCFullYear(0, month + named)]);
    }
  return found;
}

/** Milliseconds for text such as 2024-03-05 or 2024-03-05 7:30, or NaN. */
export function timeFrom(text) {
  const parts = text.match(
    /^(\d{4})-(\d\d?)(?:-(\d\d?)(?:[ T]+(\d\d?)(?::(\d\d)(?::([\d.]+))?)?)?)?$/,
  );
  if (!parts) return NaN;
  const [year, month, day = 1, hour = 0, minute = 0, second = 0] = parts.slice(1);
  return Date.UTC(year, month - 1, day, hour, minute) + 1000 * second;
}
