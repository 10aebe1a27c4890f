// Builds elements. A string always becomes text, so nothing from a record can become markup.

export const MOST_ROWS = 200;

export const byId = (id) => document.getElementById(id);

/** `el("td.number", "12")`, or with properties first: `el("i", { title: "why" })`. */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat().filter((child) => child != null));
  return element;
}

/** Leaves alone what has not changed, so that a selection or a tooltip survives a poll. */
export function show(id, ...children) {
  const fresh = el("div", ...children);
  if (fresh.innerHTML !== byId(id).innerHTML) byId(id).replaceChildren(...fresh.childNodes);
}

/** A row's name, which is never cut. `wrapping` comes from charts.js. */
export const label = (text) => el("th", { scope: "row" }, el("div", wrapping(text)));

export const byName = new Intl.Collator("en", { numeric: true }).compare;

export const table = (name, head, rows) =>
  el(`table.${name}`, head && el("thead", el("tr", head)), el("tbody", rows));

/** A mark that spans from `start` to `end`, both shares of its track. */
export const span = (name, start, end) =>
  el(`i.${name}`, { style: `left: ${100 * start}%; width: ${100 * (end - start)}%` });

const format = (options) => {
  const formatter = new Intl.NumberFormat("en", options);
  return (number) => (number == null ? "–" : formatter.format(number));
};
export const count = format({ maximumFractionDigits: 0 });
export const percent = format({
  style: "percent",
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
});
export const compact = format({ notation: "compact" });
const plain = format({ maximumSignificantDigits: 4 });

export function figure(number) {
  const size = Math.abs(number);
  return size >= 1e9 || (size && size < 1e-4) ? number.toExponential(2) : plain(number);
}

export const plural = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;

export function since(milliseconds) {
  const seconds = Math.max((Date.now() - milliseconds) / 1000, 0);
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? units.at(-1);
  return `${Math.floor(seconds / size)} ${unit}`;
}
