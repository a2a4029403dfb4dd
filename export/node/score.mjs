// Score a CSV file with an exported model:  node score.mjs model.onnx rows.csv [--state FILE]
//
// A graph that learns takes its labels from the target's column, each after predicting its row.
// With --key COLUMN, a label may come on a later line that repeats its row's key: see late.mjs.
// With --state, what it has learned, and what its lags remember, carry over to the next run.
// A model that uses the time reads it from its column, as ISO text such as 2024-01-31 07:00.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { parse } from "csv-parse/sync";
import protobuf from "protobufjs";
import { scoreWithLateLabels } from "./late.mjs";
import { loadState, saveState } from "./state.mjs";
import { requiringTime, secondsOf } from "./time.mjs";

process.env.ORT_DISABLE_TELEMETRY = "1"; // before the runtime loads
const ort = await import("onnxruntime-node");

const USAGE = "Usage: node score.mjs model.onnx rows.csv [--state FILE] [--key COLUMN]";
const MISSING = /^(|NA|N\/A|NaN|null)$/i;
const SPELT = { true: 1, false: 0, inf: Infinity, "-inf": -Infinity };

// onnxruntime's JavaScript API does not show a model's metadata, so it is read from the bytes.
function readMetadata(bytes) {
  const schema = `message Model { repeated Entry entries = 14; }
                  message Entry { optional string key = 1; optional string value = 2; }`;
  const { entries } = protobuf.parse(schema).root.lookupType("Model").decode(bytes);
  return Object.fromEntries(entries.map(({ key, value }) => [key, value]));
}

const labelOf = (text) => (text?.trim() ? Number(text) : NaN); // a word is none

function inputsOf(header, rows, metadata, names) {
  const sharedCodes = JSON.parse(metadata.na_values ?? "[]");
  const ownCodes = new Map(Object.entries(JSON.parse(metadata.na_values_by_column ?? "{}")));
  const unused = JSON.parse(metadata.unused_columns ?? "[]");
  const isCode = (word, column) =>
    sharedCodes.includes(word) || ownCodes.get(column)?.includes(word);

  function toNumber(text, column) {
    const cell = text.trim().toLowerCase();
    if (MISSING.test(cell) || isCode(text.trim(), column)) return NaN;
    const value = Object.hasOwn(SPELT, cell) ? SPELT[cell] : Number(cell);
    if (Number.isNaN(value))
      throw new Error(`Column "${column}" must hold numbers, but has "${text}".`);
    return value;
  }

  // A column that the model does not use keeps its place in the tensor, as a blank.
  function tensor(type, columns, convert) {
    const positions = columns.map((column) => {
      if (unused.includes(column)) return -1;
      if (!header.includes(column)) throw new Error(`The file has no column "${column}".`);
      return header.indexOf(column);
    });
    const cells = rows.flatMap((row) => positions.map((at) => convert(row[at] ?? "", header[at])));
    return new ort.Tensor(type, cells, [rows.length, columns.length]);
  }

  const inputs = { X: tensor(metadata.dtype, JSON.parse(metadata.numeric_columns), toNumber) };
  if (names.includes("categories")) {
    const toCategory = (text) => text || metadata.missing_category;
    inputs.categories = tensor("string", JSON.parse(metadata.category_columns), toCategory);
  }
  if (names.includes("y")) {
    const at = header.indexOf(metadata.target);
    inputs.y = new ort.Tensor(metadata.dtype, rows.map((row) => labelOf(row[at])));
  }
  return inputs;
}

// A function that gives a row's seconds, given those of the row before it.
function timeReader(header, metadata) {
  const clock = JSON.parse(metadata.clock);
  let at = header.indexOf(clock.name);
  if (at < 0 && clock.in_index && header[0] === "") at = 0; // as pandas writes an unnamed index
  if (at < 0) {
    const absent = `The file has no column "${clock.name}"`;
    if (metadata.time === "required") throw new Error(`${absent}, and this model needs the time.`);
    console.error(`${absent}, so its rows are taken to be ${clock.step} seconds apart.`);
  }
  // The file of the fit may have had the time of day in a second column.
  const [, timeOfDay] = JSON.parse(metadata.time_in_files ?? "{}").columns ?? [];
  const places = [at, header.indexOf(timeOfDay)];
  return (row, previous) => {
    const text = places.flatMap((place) => row[place]?.trim() || []).join(" ");
    return MISSING.test(text) || text === "NaT" ? NaN : secondsOf(text, clock, previous);
  };
}

async function main() {
  const options = { state: { type: "string" }, key: { type: "string" } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (positionals.length !== 2) throw new Error(USAGE);
  const [bytes, csv] = positionals.map((path) => readFileSync(path));
  const metadata = readMetadata(bytes);
  const graph = metadata.time === "optional" ? requiringTime(bytes) : bytes;
  const session = await ort.InferenceSession.create(graph);
  const remembers = session.inputNames.includes("state");
  if (values.state && !remembers)
    throw new Error("This graph has no state: it has no lags, and was not exported to learn.");
  if (values.key && !metadata.late_terms)
    throw new Error("--key is for late labels. Export the graph with --learning --late-labels.");

  // Lags alone remember only the inputs, so their state suits any graph with the same lags.
  const owner = session.inputNames.includes("y") ? metadata.fingerprint : metadata.lags;
  let { state, bytesDone, lastTime, waiting } = loadState(values.state, owner, csv);
  const read = (part) => parse(part, { bom: true, skip_empty_lines: true });
  const rowsDone = Math.max(read(csv.subarray(0, bytesDone)).length - 1, 0);
  if (rowsDone) console.error(`Skipping the ${rowsDone} rows that the last run had.`);
  // A last line with no line end may still be being written, so it stays out of the state.
  const whole = values.state ? csv.subarray(0, csv.lastIndexOf("\n") + 1) : csv;
  const [header, ...rows] = read(whole);
  if (!header) throw new Error("The file has no header.");
  const rest = parse(csv.subarray(whole.length), { relax_quotes: true });
  const unfinished = rest.filter((row) => row.length === header.length);

  const names = session.outputNames.filter((name) => !["next_state", "terms"].includes(name));
  const statuses = JSON.parse(metadata.statuses ?? "[]");
  const show = (name, value) => (name === "status" ? statuses[value] : value);
  const [keyAt, labelAt] = [values.key, metadata.target].map((name) => header.indexOf(name));
  if (values.key && keyAt < 0) throw new Error(`The file has no column "${values.key}".`);
  if (session.inputNames.includes("y") && labelAt < 0)
    console.error(`The file has no column "${metadata.target}" to learn from.`);
  const timeOf = metadata.time && timeReader(header, metadata);
  const printed = [names];

  // One call: it learns the late labels, and then predicts and learns the new rows.
  async function score(late, part) {
    const inputs = inputsOf(header, part, metadata, session.inputNames);
    if (remembers) inputs.state = new ort.Tensor("float64", state);
    if (timeOf) {
      const seconds = part.map((row) => (lastTime = timeOf(row, lastTime)));
      inputs.time = new ort.Tensor("float64", seconds);
    }
    if (metadata.late_terms) {
      const terms = late.flatMap((each) => each.terms);
      inputs.late_terms = new ort.Tensor("float64", terms, [late.length, +metadata.late_terms]);
      inputs.late_y = new ort.Tensor(metadata.dtype, late.map((each) => each.label));
    }
    const outputs = await session.run(inputs);
    part.forEach((_, row) => printed.push(names.map((name) => show(name, outputs[name].data[row]))));
    state = outputs.next_state?.data;
    return outputs.terms?.data;
  }

  if (values.key) {
    const unused = JSON.parse(metadata.unused_columns);
    const used = [metadata.numeric_columns, metadata.category_columns]
      .flatMap((list) => JSON.parse(list))
      .filter((name) => !unused.includes(name) && name !== values.key);
    const lines = rows.slice(rowsDone).map((row) => ({
      row,
      key: row[keyAt].trim(),
      label: labelOf(row[labelAt]),
      isBlank: used.length > 0 && used.every((name) => MISSING.test(row[header.indexOf(name)]?.trim())),
    }));
    await scoreWithLateLabels(lines, waiting, score);
  } else await score([], rows.slice(rowsDone));
  const saved = { state, lastTime, waiting };
  const isLabel = (row) => values.key && !Number.isNaN(labelOf(row[labelAt]));
  if (unfinished.length && !unfinished.some(isLabel)) await score([], unfinished);
  console.log(printed.join("\n"));
  if (values.state) saveState(values.state, owner, whole, saved);
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
