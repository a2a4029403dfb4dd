// The explorer on a page of its own, with a stand-in for the widget's model.
import { render } from "./explorer.js";

const state = JSON.parse(document.getElementById("state").textContent);
const encoded = atob(state._data);
state._data = new Uint8Array(encoded.length);
for (let at = 0; at < encoded.length; at++) state._data[at] = encoded.charCodeAt(at);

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
render({ model: standIn, el: document.querySelector("main") });
