// Polls the API and hands the answers to the parts of the page.

import { ask, Refused } from "./api.js";
import { clearForm, showForm } from "./classify.js";
import { byId, el, plural, show } from "./dom.js";
import { featuresOf, showProfile, showTelling } from "./fields.js";
import { rateChart, showEmpty, showLateLabels, showRejections, showTiles, showUnscored } from "./overview.js";

const POLL = 1000; // milliseconds
const QUERIES_EVERY = 5000; // milliseconds; /status does not show that there have been any
const PATIENCE = 4; // seconds for an answer that takes no work
const REST = 20; // times as long as the model took to describe, since the learner waits for that
const LONGEST_REST = 30_000; // milliseconds
const CURVES = ["accuracy", "log-loss"];
const WATCHED = ["classes", "inputs"];
const STATES = {
  stream: "Reading a stream",
  http: "Learning from POST /learn",
  snapshots: "Following snapshots",
};

let status = null; // the latest, while the server answers
let answered = null; // when it last did
let run = {}; // what is known of the server since it started

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function refresh() {
  if (!status) await ask("readyz", { seconds: PATIENCE }); // other requests wait through a start
  status = await ask("status", { seconds: PATIENCE });
  answered = new Date();
  if (status.started !== run.started) {
    run = { started: status.started, curves: [], took: 0, restUntil: 0 };
    byId("learned").hidden = byId("unscored").hidden = byId("empty").hidden = true;
    clearForm();
  }
  byId("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  const described = describeIfDue(run);
  if (!run.model) await Promise.race([described, sleep(1000 * PATIENCE)]); // the page fills in at once
  await showStatus();
}

function showStatus() {
  showTiles(status, run.recent);
  showLateLabels(status);
  showRejections(status);
  if (run.failure) setState(`The model could not be read, so what is shown of it may be old. ${run.failure}`, "lost");
  else setState(STATES[status.source], "live");
  return drawCharts(byId("curves"), status.records ? [...run.curves, rateChart(status)] : []);
}

/** Runs beside the polling, so that a slow answer holds up nothing else. */
async function describeIfDue(run) {
  const began = performance.now();
  const period = Math.floor(began / QUERIES_EVERY);
  const version = JSON.stringify([status.records, status.read, status.snapshot, status.late_labels, period]);
  if (version === run.version || began < run.restUntil) return;
  run.restUntil = Infinity;
  try {
    const took = await describe(run, status);
    // One slow answer, such as the first, says nothing of the next.
    const rest = Math.min(REST * took, REST * run.took, LONGEST_REST);
    Object.assign(run, { version, took, restUntil: began + rest, failure: null });
  } catch (error) {
    console.warn(error);
    Object.assign(run, { restUntil: 0, failure: error.message });
  }
  if (status) showStatus();
}

/** Returns how long the server took. */
async function describe(run, status) {
  const began = performance.now();
  const model = await ask("model"); // first, so that the evaluation has all of its records
  const [evaluation, charts] = await Promise.all([ask("evaluation"), ask("charts")]);
  await Promise.all([showForm(model), showProfile(model)]);
  const took = performance.now() - began;
  const curves = charts.filter((chart) => CURVES.includes(chart.id)).map((chart) => ({ ...chart, wide: false }));
  Object.assign(run, { model, recent: evaluation.window, curves });
  const classes = plural(Object.keys(model.classes).length, "class", "classes");
  const sizes = model.records ? `: ${classes}, ${plural(featuresOf(model).length, "field")}` : "";
  show("about", "Predicts ", el("b", model.settings.label ?? "a label"), sizes, model.settings.adaptive ? ", adaptive mode" : "");
  byId("learned").hidden = !model.records;
  showEmpty(status, model);
  showUnscored(status, model, evaluation);
  showTelling(model);
  await drawCharts(byId("watch"), charts.filter((chart) => WATCHED.includes(chart.id)));
  await drawCharts(byId("details"), charts.filter((chart) => ![...CURVES, ...WATCHED].includes(chart.id)));
  return took;
}

function setState(text, kind) {
  show("state", text);
  byId("state").className = kind;
}

function lock() {
  document.querySelector("main").hidden = true;
  byId("unlock").hidden = false;
  byId("wrong-token").hidden = !sessionStorage.getItem("token");
  byId("token").focus();
  setState("Locked", "");
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    status = null;
    if (error instanceof Refused && error.status === 401) return lock();
    console.warn(error);
    const cause = error.status ? error.message : "No answer from the server.";
    const age = answered ? ` What is shown is from ${answered.toLocaleTimeString("en-GB")}.` : "";
    setState(`${cause}${age} Trying again.`, "lost");
  }
  setTimeout(poll, POLL);
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("unlock").hidden = true;
  poll();
});
byId("field").addEventListener("change", () => showProfile(run.model));
poll();
