// Score a CSV file with an exported model:  node score.mjs model.onnx rows.csv
import { readFileSync } from "node:fs";
import { parse } from "csv-parse/sync";
import protobuf from "protobufjs";

process.env.ORT_DISABLE_TELEMETRY = "1"; // before the runtime loads
const ort = await import("onnxruntime-node");

const MISSING = /^(|NA|N\/A|NaN|null)$/i;
const SPELT = { true: 1, false: 0, inf: Infinity, "-inf": -Infinity };

// onnxruntime's JavaScript API does not show a model's metadata, so it is read from the bytes.
function readMetadata(bytes) {
  const schema = `message Model { repeated Entry entries = 14; }
                  message Entry { optional string key = 1; optional string value = 2; }`;
  const { entries } = protobuf.parse(schema).root.lookupType("Model").decode(bytes);
  return Object.fromEntries(entries.map(({ key, value }) => [key, value]));
}

function toNumber(text, column) {
  const cell = text.trim().toLowerCase();
  if (MISSING.test(cell)) return NaN;
  const value = Object.hasOwn(SPELT, cell) ? SPELT[cell] : Number(cell);
  if (Number.isNaN(value))
    throw new Error(`Column "${column}" must hold numbers, but has "${text}".`);
  return value;
}

async function score(modelPath, csvPath) {
  if (!csvPath) throw new Error("Usage: node score.mjs model.onnx rows.csv");
  const bytes = readFileSync(modelPath);
  const session = await ort.InferenceSession.create(bytes);
  const metadata = readMetadata(bytes);
  const [header, ...rows] = parse(readFileSync(csvPath), { bom: true, skip_empty_lines: true });

  function tensor(type, columns, convert) {
    const positions = columns.map((column) => {
      if (!header.includes(column)) throw new Error(`The file has no column "${column}".`);
      return header.indexOf(column);
    });
    const cells = rows.flatMap((row) => positions.map((at) => convert(row[at], header[at])));
    return new ort.Tensor(type, cells, [rows.length, columns.length]);
  }

  const inputs = { X: tensor(metadata.dtype, JSON.parse(metadata.numeric_columns), toNumber) };
  if (session.inputNames.includes("categories")) {
    const toCategory = (text) => text || metadata.missing_category;
    inputs.categories = tensor("string", JSON.parse(metadata.category_columns), toCategory);
  }
  const outputs = await session.run(inputs);
  const names = session.outputNames;
  const lines = rows.map((_, row) => names.map((name) => outputs[name].data[row]).join(","));
  console.log([names.join(","), ...lines].join("\n"));
}

score(...process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
