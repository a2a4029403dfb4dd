// Building elements. Text always goes in as text nodes, so names from the data are never markup.

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "style") Object.assign(element.style, value);
    // Not element.onkeydown and the like, which cancel the event if their handler returns false.
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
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

export function button(text, onclick, attributes = {}) {
  return html("button", { type: "button", onclick, ...attributes }, text);
}

export function swatch(background) {
  return html("i", { class: "emlr-swatch", style: { background } });
}

export function legendEntry(background, text) {
  return html("span", {}, swatch(background), text);
}

export function notice(...children) {
  return html("div", { class: "emlr-notice", role: "status" }, ...children);
}

/** A name as words that may wrap, after an underscore too. */
export const wordsOf = (name) => name.split(/(?<=[_ ])/);
export const wrappable = (name) => wordsOf(name).flatMap((word) => [word, html("wbr")]);

export function ruleList(conditions) {
  const items = (conditions.length ? conditions : ["all rows"]).map((text) => html("li", {}, text));
  return html("ul", { class: "emlr-rule" }, items);
}

/** A keydown handler that takes the keys in `actions`, and leaves all others, such as Tab, alone. */
export function onKeys(actions) {
  return (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey)
      return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  };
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

/** The whole numbers from `start` up to `end`. */
export function range(end, start = 0) {
  const numbers = [];
  for (let number = start; number < end; number++) numbers.push(number);
  return numbers;
}

const WHOLE_NUMBERS = new Intl.NumberFormat("en-US");
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
/** Only none is 0%, and only all is 100%. */
export function percent(share) {
  const rounded = Math.round(100 * share);
  return rounded === 0 && share > 0 ? "<1%" : rounded === 100 && share < 1 ? ">99%" : `${rounded}%`;
}
export const whole = (number) => WHOLE_NUMBERS.format(Math.round(number));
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
