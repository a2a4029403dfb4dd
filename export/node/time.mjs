// A row's time, as a graph takes it: seconds since 1970, in UTC if the model has a zone.
import protobuf from "protobufjs";

const ISO = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?$/;

// `clock` is from the graph's metadata. A time without an offset is read on that clock, and the
// `previous` row's seconds tell apart the two passes of an hour that the clocks repeat.
export function secondsOf(text, clock, previous) {
  const [, date, time = "00:00", fraction = 0, offset] = ISO.exec(text) ?? [];
  const parsed = new Date(`${date}T${time}Z`);
  // Date would take 30 February for a day in March.
  if (!date || !parsed.toJSON()?.startsWith(date))
    throw new Error(`Column "${clock.name}" must hold times such as 2024-01-31 07:00, not "${text}".`);
  const wall = parsed / 1000 + Number(fraction);
  if (!clock.zone) return wall;
  return offset ? wall - secondsAhead(offset) : toUtc(wall, clock, previous);
}

function secondsAhead(offset) {
  const [hours = 0, minutes = 0] = offset.match(/\d\d/g) ?? [];
  return (offset.startsWith("-") ? -60 : 60) * (60 * hours + Number(minutes));
}

function toUtc(wall, { zone: { changes, offsets }, step }, previous) {
  const hasChanged = (at, k) => at + Math.max(offsets[k], offsets[k + 1]) <= wall;
  const k = changes.findLastIndex(hasChanged) + 1;
  const first = wall - offsets[k];
  const second = wall - offsets[k + 1];
  if (k === changes.length || second < changes[k]) return first;
  const hasPassed = first < previous || (first === previous && step >= second - first);
  return hasPassed && previous <= second ? second : first;
}

// onnxruntime's JavaScript API cannot feed an input that has a default, as an optional `time` has.
// This returns the graph without that default, which is its last initializer.
export function requiringTime(bytes) {
  const schema = `
    message Model { optional int64 version = 1; optional Graph graph = 7; repeated bytes opsets = 8; }
    message Graph { repeated bytes nodes = 1; optional string name = 2; repeated bytes initializers = 5;
                    repeated bytes inputs = 11; repeated bytes outputs = 12; }`;
  const Model = protobuf.parse(schema).root.lookupType("Model");
  const model = Model.decode(bytes);
  model.graph.initializers.pop();
  return Model.encode(model).finish();
}
