// Requests to Python. The kernel reads none while a cell runs, so each is open until it is answered.

const PATIENCE = 700; // milliseconds, after which the view says that it is waiting

export function createRequests(model, onChange) {
  let [open, timer] = [[], null];

  function settle() {
    const answered = open.findIndex(({ id }) => id === model.get("_view").answered);
    open = open.slice(answered + 1);
  }

  model.on("change:_view", settle);
  return {
    send(action, value) {
      const id = `${Date.now()}-${Math.random()}`;
      open.push({ id, action, sent: performance.now() });
      model.send({ id, action, value });
      timer = setTimeout(onChange, PATIENCE + 10);
      onChange();
    },
    /** The latest of these actions that has not been answered, if any. */
    waitingFor: (...actions) => open.findLast(({ action }) => actions.includes(action))?.action,
    get overdue() {
      return open.length > 0 && performance.now() - open[0].sent >= PATIENCE;
    },
    close() {
      clearTimeout(timer);
      model.off("change:_view", settle);
    },
  };
}
