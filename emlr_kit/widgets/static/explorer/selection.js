// The one selection that all views share. Its leaf and rows are kept in the widget's model.
import { range } from "../shared/dom.js";
import { indexOfRow } from "./scene.js";

export function createSelection(model, scene) {
  const listeners = [];
  let [queued, seen] = [false, {}];

  const selection = {
    rows: [], // positions in X
    indices: [], // where those that are shown lie among the rows shown
    mask: null, // for each row shown, whether it is selected
    leafCounts: null, // selected rows by leaf
    place: 0, // which of `rows` is open in the row panel
    edit: null, // that row's edited values and their result, if it has been edited
    revision: 0, // changes whenever another row is opened
    /** The selected leaf, or the one that an edit has moved the open row to. */
    get leaf() {
      return this.edit?.leaf ?? model.get("selected_leaf") ?? null;
    },
    get active() {
      return this.rows.length > 0 || this.leaf !== null;
    },
    /** Where the open row lies among those shown, or -1. */
    get open() {
      return indexOfRow(scene, this.rows[this.place]);
    },
    get firstRow() {
      return model.get("_first_row");
    },
    chooseLeaf(leaf) {
      const positions = [];
      for (let row = 0; row < scene.n; row++)
        if (scene.leaf[row] === leaf) positions.push(scene.positions[row]);
      choose(leaf, positions);
    },
    /** Choose rows by where they are among those shown. */
    chooseRows(indices) {
      const leaf = scene.leaf[indices[0]] ?? null;
      const shared = indices.every((index) => scene.leaf[index] === leaf);
      choose(
        shared ? leaf : null,
        indices.map((index) => scene.positions[index]),
      );
    },
    /** Choose the rows shown from `start` up to `end`. Python adds any that a sample left out. */
    choosePeriod(start, end) {
      this.chooseRows(range(end, start));
      if (end > start && scene.n < scene.totalRows)
        model.send([scene.positions[start], scene.positions[end - 1]]);
    },
    openRow(place) {
      Object.assign(this, { place, edit: null, revision: this.revision + 1 });
      notify();
    },
    setEdit(edit) {
      this.edit = edit;
      notify();
    },
    /** Key actions that move through `leaves`, for `onKeys`. */
    leafKeys(leaves, back, forward) {
      const go = (to) => () => this.chooseLeaf(leaves[to(leaves.indexOf(this.leaf))] ?? null);
      return {
        [back]: go((at) => Math.max(at - 1, 0)),
        [forward]: go((at) => Math.min(at + 1, leaves.length - 1)),
        Home: go(() => 0),
        End: go(() => leaves.length - 1),
        Escape: go(() => -1),
      };
    },
    onChange: (listener) => listeners.push(listener),
    close: () => events.forEach((event) => model.off(event, read)),
  };

  function choose(leaf, rows) {
    model.set("selected_leaf", leaf);
    model.set("selected_rows", scene.newestFirst ? rows.reverse() : rows);
    model.save_changes();
    selection.openRow(0);
  }

  function notify() {
    if (queued) return;
    queued = true; // a leaf and its rows change together, and are drawn once
    queueMicrotask(() => {
      queued = false;
      listeners.forEach((listener) => listener());
    });
  }

  /** Python echoes a selection back, and that must neither redraw nor wipe an edit. */
  function read() {
    const rows = model.get("selected_rows");
    const same =
      rows.length === selection.rows.length && rows.every((row, at) => row === selection.rows[at]);
    if (!same || !selection.mask) takeRows(rows);
    const now = {
      leaf: model.get("selected_leaf"),
      outside: selection.open < 0 && selection.firstRow?.position,
    };
    if (!same || now.leaf !== seen.leaf || now.outside !== seen.outside) selection.openRow(0);
    seen = now;
  }

  function takeRows(rows) {
    const [mask, leafCounts] = [new Uint8Array(scene.n), new Uint32Array(scene.leaves.length)];
    const indices = [];
    for (const position of rows) {
      const index = indexOfRow(scene, position);
      if (index < 0 || mask[index]) continue;
      mask[index] = 1;
      leafCounts[scene.leaf[index]]++;
      indices.push(index);
    }
    Object.assign(selection, { rows, indices, mask, leafCounts });
  }

  const events = ["change:selected_leaf", "change:selected_rows", "change:_first_row"];
  events.forEach((event) => model.on(event, read));
  read();
  return selection;
}
