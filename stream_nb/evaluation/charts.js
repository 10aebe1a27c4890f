// Draws what charts.py describes. Call drawCharts again to update: the reader's zoom is kept.
"use strict";

const resizer = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.offsetParent) Plotly.Plots.resize(target);
});

function drawCharts(container, charts) {
  const first = !container.charts;
  container.charts = charts;
  container.classList.add("charts");
  const ids = new Set(charts.map((chart) => `chart-${chart.id}`));
  for (const card of [...container.children].filter((card) => !ids.has(card.id))) {
    resizer.unobserve(card.lastChild);
    Plotly.purge(card.lastChild);
    card.remove();
  }
  const cards = charts.map((chart, index) => cardOf(container, chart, index));
  const drawn = charts.map((chart, index) => plot(cards[index].lastChild, chart));
  if (first) {
    const redraw = () => drawCharts(container, container.charts);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  }
  return Promise.all(drawn);
}

function cardOf(container, chart, index) {
  let card = document.getElementById(`chart-${chart.id}`);
  if (!card) {
    card = document.createElement("section");
    card.id = `chart-${chart.id}`;
    card.append(...["h2", "p", "div"].map((tag) => document.createElement(tag)));
    container.insertBefore(card, container.children[index] ?? null);
    resizer.observe(card.lastChild);
  }
  card.className = chart.wide ? "card wide" : "card";
  card.children[0].textContent = chart.title;
  card.children[1].textContent = chart.note;
  card.lastChild.style.height = `${chart.layout.height ?? 320}px`;
  return card;
}

function plot(element, chart) {
  const { color, backgroundColor, fontFamily } = getComputedStyle(element.parentNode);
  const axis = { automargin: true, ticks: "", zeroline: false, gridcolor: "rgba(139,147,161,0.2)" };
  const { height, ...layout } = structuredClone(chart.layout);
  layout.uirevision = chart.id;
  layout.template = {
    layout: {
      font: { color, family: fontFamily },
      paper_bgcolor: backgroundColor,
      plot_bgcolor: backgroundColor,
      hoverlabel: { bgcolor: backgroundColor, font: { color } },
      margin: { l: 40, r: 12, t: 12, b: 40 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      xaxis: axis,
      yaxis: axis,
    },
    data: { heatmap: [{ textfont: { color } }] },
  };
  return Plotly.react(element, chart.data, layout, { displayModeBar: false });
}
