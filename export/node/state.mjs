// The file in which a graph's state outlasts the program, with a note of the rows that it has had.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";

const digest = (bytes) => createHash("sha256").update(bytes).digest("hex");

const TAIL_BYTES = 1000; // of the log's end, by which the place is found once it is trimmed

// The state to go on from, how many bytes of `csv` are in it already, their last row's time, and
// the terms of the rows that are waiting for a late label.
export function loadState(path, owner, csv) {
  if (!path || !existsSync(path))
    return { state: [], bytesDone: 0, lastTime: NaN, waiting: new Map() };
  let saved;
  try {
    saved = JSON.parse(readFileSync(path, "utf8"));
  } catch {
    throw new Error(`${path} is not a state file.`);
  }
  if (saved?.owner !== owner)
    throw new Error(`${path} holds the state of another model. Name a new file to start afresh.`);
  const lastTime = saved.lastTime ?? NaN;
  const waiting = new Map(saved.waiting?.map(([key, terms]) => [key, terms.map(Number)]));
  return { state: saved.state.map(Number), bytesDone: placeIn(csv, saved), lastTime, waiting };
}

function placeIn(csv, saved) {
  if (digest(csv.subarray(0, saved.bytes)) === saved.digest) return saved.bytes;
  const tail = Buffer.from(saved.tail, "base64");
  const at = csv.indexOf(tail);
  if (at !== csv.lastIndexOf(tail))
    throw new Error("The file has rows that the last run had, but where they end is not clear.");
  if (at >= 0) return at + tail.length;
  console.error("This is another file than the last run's, so it is read from the top.");
  return 0;
}

export function saveState(path, owner, csv, { state, lastTime, waiting }) {
  const tail = csv.subarray(-TAIL_BYTES).toString("base64");
  const saved = { owner, bytes: csv.length, digest: digest(csv), tail, lastTime };
  saved.state = Array.from(state, String); // JSON has no NaN or Infinity
  saved.waiting = Array.from(waiting, ([key, terms]) => [key, terms.map(String)]);
  writeFileSync(`${path}.draft`, JSON.stringify(saved), { flush: true });
  renameSync(`${path}.draft`, path); // so that the file is whole, whenever the program is stopped
}
