// Draws what charts.py describes. Call drawCharts again to update: zoom and scrolling are kept.
"use strict";

const SCALE = [0.01, 0.05, 0.25, 1]; // the shares that the matrix's legend shows
const LEVEL_NAMES = 24; // characters of all column names together, beyond which they stand upright

const resizer = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.offsetParent) plot(target, target.chart);
});

function redrawPlots() {
  for (const element of document.querySelectorAll(".plot")) plot(element, element.chart);
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawPlots);
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.documentElement.classList.toggle("paper", event === "beforeprint");
    redrawPlots();
  });
}

function drawCharts(container, charts) {
  container.classList.add("charts");
  const ids = new Set(charts.map((chart) => `chart-${chart.id}`));
  for (const card of [...container.children].filter((card) => !ids.has(card.id))) {
    resizer.unobserve(card.lastChild);
    Plotly.purge(card.lastChild);
    card.remove();
  }
  const cards = charts.map((chart, index) => cardOf(container, chart, index));
  return Promise.all(charts.map((chart, index) => draw(cards[index].lastChild, chart)));
}

function cardOf(container, chart, index) {
  let card = document.getElementById(`chart-${chart.id}`);
  if (!card) {
    const body = node("div", chart.data ? "plot" : chart.matrix ? "matrix" : "");
    card = node("section", "", node("h2"), node("p"), ...(chart.matrix ? [scale()] : []), body);
    card.id = `chart-${chart.id}`;
    container.insertBefore(card, container.children[index] ?? null);
    if (chart.data) resizer.observe(body);
    if (chart.matrix) body.tabIndex = 0; // so that the keyboard can scroll it
  }
  card.className = chart.wide ? "card wide" : "card";
  card.children[0].textContent = chart.title;
  card.children[1].textContent = chart.note;
  return card;
}

function draw(element, chart) {
  const changed = JSON.stringify(element.chart) !== JSON.stringify(chart);
  element.chart = chart;
  if (chart.data) return plot(element, chart);
  if (changed) element.replaceChildren(chart.matrix ? matrixOf(chart.matrix) : tableOf(chart.table));
}

function plot(element, chart) {
  const { color, backgroundColor, fontFamily } = getComputedStyle(element.parentNode);
  const axis = { automargin: true, ticks: "", zeroline: false, gridcolor: "rgba(139,147,161,0.2)" };
  const layout = structuredClone(chart.layout);
  // Left to size itself, plotly may keep the paper's width after printing.
  Object.assign(layout, { uirevision: chart.id, width: element.clientWidth, height: element.clientHeight });
  if (document.documentElement.matches(".paper")) {
    layout.margin = { autoexpand: false, l: 64, r: 16, t: 52, b: 48 }; // printing waits for no second pass
  }
  layout.template = {
    layout: {
      font: { color, family: fontFamily },
      paper_bgcolor: backgroundColor,
      plot_bgcolor: backgroundColor,
      hoverlabel: { bgcolor: backgroundColor, font: { color } },
      margin: { l: 40, r: 12, t: 12, b: 40 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      dragmode: matchMedia("(any-pointer: coarse)").matches ? false : "zoom", // a swipe must scroll
      xaxis: axis,
      yaxis: axis,
    },
  };
  return Plotly.react(element, chart.data, layout, { displayModeBar: false });
}

/** An element. A string among its children always becomes text. */
function node(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** A name that may wrap between its words. */
const wrapping = (name) => name.split(/(?<=_)/).flatMap((word) => [word, node("wbr")]);

/** The first `names` columns hold names. Behind each row lies a bar. */
function tableOf({ header, rows, names, bars }) {
  const row = (tag, cells) =>
    node("tr", "", ...cells.map((text, i) => (i < names ? node(tag, "name", ...wrapping(text)) : node(tag, "", text))));
  const body = rows.map((cells) => row("td", cells));
  body.forEach((tr, i) => tr.style.setProperty("--bar", `${(100 * bars[i]) / (Math.max(...bars) || 1)}%`));
  return node("table", "figures", node("thead", "", row("th", header)), node("tbody", "", ...body));
}

function shaded(tag, share, right, text) {
  const element = node(tag, right ? "shaded right" : "shaded", text);
  element.style.setProperty("--share", share);
  return element;
}

function scale() {
  const swatches = (right) => SCALE.map((share) => shaded("span", share, right, `${100 * share}%`));
  const keys = [node("span", "", ...swatches(true), " right"), node("span", "", ...swatches(false), " wrong")];
  return node("div", "scale", "Share of the row:", ...keys);
}

function matrixOf({ actual, predicted, counts, totals }) {
  const heading = (name) => node("th", "", node("div", "", ...wrapping(name)));
  const cell = (count, a, p) => {
    if (!count) return node("td");
    const share = count / totals[a];
    const td = shaded("td", share, a === p, count.toLocaleString("en"));
    td.title = `${actual[a]} → ${predicted[p]}: ${td.textContent} (${(100 * share).toFixed(1)}%)`;
    return td;
  };
  const head = node("tr", "", heading("actual ↓ predicted →"), ...predicted.map(heading));
  const rows = counts.map((row, a) => node("tr", "", heading(actual[a]), ...row.map((count, p) => cell(count, a, p))));
  const upright = predicted.length > 4 || predicted.join("").length > LEVEL_NAMES;
  const table = node("table", upright ? "upright" : "", node("thead", "", head), node("tbody", "", ...rows));
  table.style.setProperty("--columns", predicted.length);
  return table;
}
