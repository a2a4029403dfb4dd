// Building elements. Text always goes in as text nodes, so names from the data are never markup.

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "style") Object.assign(element.style, value);
    else if (key.startsWith("on")) element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function root(...children) {
  // The last two classes keep Jupyter from typesetting dollar signs, and the flag from taking keys.
  const attributes = {
    class: "emlr tex2jax_ignore mathjax_ignore",
    "data-lm-suppress-shortcuts": true,
  };
  return html("div", attributes, ...children);
}

export function panel(name, title, controls, ...body) {
  const header = html("header", {}, html("h3", {}, title), ...controls);
  return html("section", { class: `emlr-panel emlr-${name}` }, header, ...body);
}

export function menu(label, choices, value, onChange) {
  const options = choices.map(([key, text]) => html("option", { value: key }, text));
  const select = html(
    "select",
    { "aria-label": label, onchange: () => onChange(select.value) },
    options,
  );
  select.value = value;
  return html("label", {}, label, select);
}

export function hint(text) {
  return html("p", { class: "emlr-hint" }, text);
}

/** Call `draw` whenever the element has a new width. Returns a function that stops this. */
export function onWidth(element, draw) {
  let width = 0;
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => {
      if (element.clientWidth && element.clientWidth !== width) draw((width = element.clientWidth));
    }),
  );
  observer.observe(element);
  return () => observer.disconnect();
}

export const range = (count) => Array.from({ length: count }, (_, index) => index);
export const whole = (number) => Math.round(number).toLocaleString("en-US");
export const counted = (number, one, many = `${one}s`) =>
  `${whole(number)} ${number === 1 ? one : many}`;

/** A number to so many digits, or more if it takes more to tell steps of `scale` apart. */
export function brief(number, digits = 4, scale = 0) {
  if (number == null || Number.isNaN(number)) return "–";
  const extra = scale ? Math.max(0, Math.ceil(Math.log10(Math.abs(number) / scale))) : 0;
  const rounded = Number(number.toPrecision(Math.min(digits + extra, 17)));
  const text = rounded && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
  return text.replace("-", "−");
}
