// What a view owes the notebook around it.
import { html } from "./dom.js";

const KERNEL_ENDS = ["restarting", "autorestarting", "terminating", "dead"];

/** A style that hides the widget's still picture, for as long as this view stands in for it. */
export function hideStill(model) {
  const name = model.get("_still_class");
  return html("style", {}, name && `.${name} { display: none !important; }`);
}

/** Call `listener(connected)` whenever the widget loses or regains Python. Returns a way to stop. */
export function onConnection(model, el, listener) {
  const kernel = model.widget_manager?.kernel; // JupyterLab and Notebook have it; others may not
  let ended = false;

  function check() {
    ended ||= Boolean(kernel?.isDisposed) || KERNEL_ENDS.includes(kernel?.status);
    // This is how Jupyter marks a view that it has restored from a saved state.
    const restored = el.closest(".jupyter-widgets-disconnected");
    listener(!ended && !restored && (kernel?.connectionStatus ?? "connected") === "connected");
  }

  const signals = [kernel?.statusChanged, kernel?.connectionStatusChanged, kernel?.disposed];
  signals.forEach((signal) => signal?.connect(check));
  check();
  return () => signals.forEach((signal) => signal?.disconnect(check));
}
