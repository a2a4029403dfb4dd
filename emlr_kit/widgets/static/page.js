// Any report, and then the explorer with a stand-in for the widget's model, on a page of their own.
import { render } from "./explorer.js";
import { unpack } from "./explorer/scene.js";
import { renderReport } from "./report/sheet.js";

const state = JSON.parse(document.getElementById("state").textContent);
const encoded = atob(state._data);
const compressed = new Uint8Array(encoded.length);
for (let at = 0; at < encoded.length; at++) compressed[at] = encoded.charCodeAt(at);
const inflated = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
state._data = new Uint8Array(await new Response(inflated).arrayBuffer());

const events = new EventTarget();
const standIn = {
  get: (name) => state[name],
  set(name, value) {
    state[name] = value;
    events.dispatchEvent(new Event(`change:${name}`));
  },
  on: (event, listener) => events.addEventListener(event, listener),
  save_changes() {},
  send() {},
};
const main = document.querySelector("main");
if (state.report) renderReport(state.report, unpack(state._scene, state._data), main);
render({ model: standIn, el: main });
