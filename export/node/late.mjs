// Late labels, for a graph that was exported with them.
//
// The graph hands out each row's terms. They wait here, under the row's key, until a line comes
// with that key and a label. The terms and the label then go back to the graph together.

const MOST_WAITING = 10_000; // rows; the oldest are forgotten

// Each line has its `row`, `key` and `label`, and `isBlank` if it has no readings. `waiting` maps
// keys to terms. `score(late, rows)` makes one call to the graph, and returns the rows' terms.
export async function scoreWithLateLabels(lines, waiting, score) {
  for (const { row, key, label, isBlank } of lines) {
    const hasLabel = !Number.isNaN(label);
    if (hasLabel && waiting.has(key)) {
      await score([{ terms: waiting.get(key), label }], []);
      waiting.delete(key);
    } else if (hasLabel && isBlank) {
      console.error(`No row with the key "${key}" is waiting for a label, so it is skipped.`);
    } else {
      const terms = await score([], [row]);
      if (!hasLabel && key) waiting.set(key, [...terms]);
      if (waiting.size > MOST_WAITING) waiting.delete(waiting.keys().next().value);
    }
  }
}
