// Builds a form from an exported model's metadata, and predicts as it is filled in.
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

const [picker, form, result] = ["model", "row", "result"].map((id) => document.getElementById(id));
const SCHEMA = `message Model { repeated Entry entries = 14; }
                message Entry { optional string key = 1; optional string value = 2; }`;

function addField(name, control) {
  const label = form.appendChild(document.createElement("label"));
  label.append(name, control);
  return control;
}

// Seconds since 1970 for a time by the plant's clock. In a repeated hour it is the first pass.
function secondsOf(wall, zone) {
  if (!zone) return wall;
  const { changes, offsets } = zone;
  const passed = changes.filter((at, k) => at + Math.max(offsets[k], offsets[k + 1]) <= wall);
  return wall - offsets[passed.length];
}

function addTimeField({ name, zone }) {
  const input = Object.assign(document.createElement("input"), { type: "datetime-local" });
  addField(zone ? `${name} (${zone.name})` : name, input);
  return () => secondsOf(input.valueAsNumber / 1000, zone);
}

async function open(file) {
  form.replaceChildren();
  const bytes = new Uint8Array(await file.arrayBuffer());
  // onnxruntime's JavaScript API does not show a model's metadata, so it is read from the bytes.
  const { entries } = protobuf.parse(SCHEMA).root.lookupType("Model").decode(bytes);
  const metadata = Object.fromEntries(entries.map((entry) => [entry.key, entry.value]));
  const session = await ort.InferenceSession.create(bytes);

  // A column that the model does not use keeps its place in the tensor, but is not on the form.
  const unused = JSON.parse(metadata.unused_columns ?? "[]");
  const addIfUsed = (name, control) => (unused.includes(name) ? control : addField(name, control));
  const numbers = JSON.parse(metadata.numeric_columns).map((name) =>
    addIfUsed(name, Object.assign(document.createElement("input"), { type: "number", step: "any" })),
  );
  const choices = JSON.parse(metadata.category_columns).map((name) => {
    const select = document.createElement("select");
    const labels = JSON.parse(metadata.categories)[name];
    select.append(new Option("(missing)", metadata.missing_category));
    select.append(...labels.map((label) => new Option(label, label)));
    return addIfUsed(name, select);
  });

  // One row has no use for the time unless the model follows the calendar.
  const readTime = metadata.time === "required" && addTimeField(JSON.parse(metadata.clock));

  async function predict() {
    const values = numbers.map((input) => input.valueAsNumber); // NaN, so missing, when empty
    const inputs = { X: new ort.Tensor(metadata.dtype, values, [1, values.length]) };
    if (choices.length) {
      const labels = choices.map((select) => select.value);
      inputs.categories = new ort.Tensor("string", labels, [1, labels.length]);
    }
    if (readTime) inputs.time = new ort.Tensor("float64", [readTime()]);
    // A form is a question and no row of the plant's, so it has no label and leaves no state.
    if (session.inputNames.includes("state")) inputs.state = new ort.Tensor("float64", []);
    if (session.inputNames.includes("y")) inputs.y = new ort.Tensor(metadata.dtype, [NaN]);
    if (metadata.late_terms) {
      inputs.late_terms = new ort.Tensor("float64", [], [0, Number(metadata.late_terms)]);
      inputs.late_y = new ort.Tensor(metadata.dtype, []);
    }
    const { prediction, leaf, lower, upper, status } = await session.run(inputs);
    const notes = [`leaf ${leaf.data[0]}`];
    if (lower) notes.push(`from ${lower.data[0]} to ${upper.data[0]}`);
    if (status) notes.push(JSON.parse(metadata.statuses)[status.data[0]]);
    if (Number.isNaN(inputs.time?.data[0])) notes.push("enter the time, which this model needs");
    if (JSON.parse(metadata.lags ?? "[]").length)
      notes.push(inputs.y ? "as the next row after the export" : "once the lags have settled");
    result.textContent = `${metadata.target} = ${prediction.data[0]} (${notes.join("; ")})`;
  }

  form.oninput = predict;
  await predict();
}

form.onsubmit = (event) => event.preventDefault();
picker.onchange = () =>
  open(picker.files[0]).catch((error) => (result.textContent = error.message));
