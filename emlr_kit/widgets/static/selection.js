// The one selection that all views share, kept in the widget's model.

export function createSelection(model, scene) {
  const listeners = [];
  let queued = false;

  function changed() {
    if (queued) return;
    queued = true; // a leaf and its rows change together, and are drawn once
    queueMicrotask(() => {
      queued = false;
      listeners.forEach((listener) => listener());
    });
  }

  function choose(leaf, rows) {
    model.set("selected_leaf", leaf);
    model.set("selected_rows", rows);
    model.save_changes();
  }

  const events = ["change:selected_leaf", "change:selected_rows", "change:_first_row"];
  events.forEach((event) => model.on(event, changed));
  return {
    get leaf() {
      return model.get("selected_leaf") ?? null;
    },
    get rows() {
      return model.get("selected_rows");
    },
    get firstRow() {
      return model.get("_first_row");
    },
    chooseLeaf(leaf) {
      choose(leaf, Array.from(scene.positions.filter((_, index) => scene.leaf[index] === leaf)));
    },
    /** Choose rows by where they are among those shown. */
    chooseRows(indices) {
      const leaves = new Set(indices.map((index) => scene.leaf[index]));
      choose(
        leaves.size === 1 ? [...leaves][0] : null,
        indices.map((index) => scene.positions[index]),
      );
    },
    /** Move through `leaves` by an arrow key, Home or End; Escape clears. Says if it did. */
    key(event, leaves, back, forward) {
      const at = leaves.indexOf(this.leaf);
      const to = {
        [back]: Math.max(at - 1, 0),
        [forward]: Math.min(at + 1, leaves.length - 1),
        Home: 0,
        End: leaves.length - 1,
        Escape: -1,
      }[event.key];
      if (to === undefined) return false;
      event.preventDefault();
      event.stopPropagation();
      this.chooseLeaf(leaves[to] ?? null);
      return true;
    },
    onChange: (listener) => listeners.push(listener),
    close: () => events.forEach((event) => model.off(event, changed)),
  };
}
