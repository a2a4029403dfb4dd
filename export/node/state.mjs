// The file in which a graph's state outlasts the program, with a note of the rows that it has had.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";

const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");

// The state to go on from, and how many rows at the start of `csv` are in it already.
export function loadState(path, owner, csv) {
  if (!path || !existsSync(path)) return { state: [], rowsDone: 0 };
  let saved;
  try {
    saved = JSON.parse(readFileSync(path, "utf8"));
  } catch {
    throw new Error(`${path} is not a state file.`);
  }
  if (saved?.owner !== owner)
    throw new Error(`${path} holds the state of another model. Name a new file to start afresh.`);
  const hasGrown = digest(csv.subarray(0, saved.bytes)) === saved.digest;
  return { state: saved.state.map(Number), rowsDone: hasGrown ? saved.rows : 0 };
}

export function saveState(path, owner, csv, rows, state) {
  const saved = { owner, bytes: csv.length, digest: digest(csv), rows };
  saved.state = Array.from(state, String); // JSON has no NaN or Infinity
  writeFileSync(`${path}.draft`, JSON.stringify(saved), { flush: true });
  renameSync(`${path}.draft`, path); // so that the file is whole, whenever the program is stopped
}
