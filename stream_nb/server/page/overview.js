// The figures at the top, the notices, the rate and the lag, late labels and rejections.

import { byId, count, el, percent, plural, show, since, table } from "./dom.js";

const BLUE = "#3b82f6";
const ORANGE = "#e08a1e";
const RATE_SAMPLES = 5;
const LATE_COUNTS = {
  waiting: ["Waiting", "events without a label yet"],
  early_labels: ["Early labels", "came before their events"],
  joined: ["Joined", "events that got their label"],
  corrected: ["Corrected", "labels replaced by a later one"],
  defaulted: ["Defaulted", "ended with the default label"],
  expired: ["Expired", "ended with no label"],
  repeated_events: ["Repeated", "came again, and count once"],
  surplus_labels: ["Too late", "labels whose event had gone"],
  dropped: ["Dropped", "waits cut short for room"],
  unlearned: ["Unlearned", "labels of a class too many"],
  kept: ["Kept", "events whose label can still change"],
};

const tile = ([name, value, note]) => el("div.card", el("dt", name), el("dd.value", value), el("dd", note));

/** `recent` is the evaluation's window, once that has come. */
export function showTiles(status, recent = {}) {
  const latest = status.history.slice(-RATE_SAMPLES);
  const rate = latest.reduce((sum, sample) => sum + sample.rate, 0) / (latest.length || 1);
  const rejected = Object.values(status.rejected).reduce((a, b) => a + b);
  const baseline = Math.max(recent.majority_accuracy, recent.previous_accuracy);
  const { snapshot, lag } = status;
  const ifScored = (note) => (recent.records ? note : recent.records === 0 ? "not scored" : "loading");
  const tiles = [
    ["Learned", count(status.records), status.records === 1 ? "record" : "records"],
    ["Rate", rate && rate < 10 ? rate.toFixed(1) : count(rate), "records a second"],
    ["Lag", count(lag), lag == null ? "only for Kafka" : "records waiting"],
    ["Recent accuracy", percent(recent.accuracy), ifScored(`baseline ${percent(baseline)}`)],
    ["Recent log loss", recent.log_loss?.toFixed(3) ?? "–", ifScored(`last ${plural(recent.records, "record")}`)],
    ...(status.last_label ? [["Last label", since(1000 * status.last_label), "ago"]] : []),
    ["Rejected", count(rejected), "in this run"],
    ["Snapshot", count(snapshot?.number), snapshot ? `${since(Date.parse(snapshot.time))} ago` : "none yet"],
  ];
  show("tiles", tiles.map(tile));
}

export function showLateLabels({ late_labels: counts }) {
  byId("late-card").hidden = !counts;
  const worded = ([key, number]) => {
    const [name, note] = LATE_COUNTS[key] ?? [key[0].toUpperCase() + key.slice(1).replaceAll("_", " ")];
    return [name, count(number), note];
  };
  show("late", Object.entries(counts ?? {}).map(worded).map(tile));
}

/** Says why there is no recent score, or why the scores cover only some of the records. */
export function showUnscored({ late_labels: late }, { records, settings }, { records: scored, window }) {
  // An event that is learned with the default label may be scored only when its wait ends.
  const mayWait = settings.default_label != null && (late || window.records);
  byId("unscored").hidden = scored >= records || Boolean(mayWait);
  const some = window.records ? "Only some records were scored" : "The latest records were not scored";
  show("unscored-what", scored ? some : "This model has no score");
  const covered = scored ? `The charts cover ${count(scored)} of the ${count(records)} records. ` : "";
  const [learn, http, output, replay] = ["learn", "--http", "--output", "stream-nb replay"].map((text) => el("code", text));
  show("unscored-why", covered, "To be quick, ", learn, " scores records only with ", http, " or ", output, ". To score a file, run ", replay, " on it.");
}

export function rateChart({ history }) {
  const x = history.map((sample) => sample.time - history.at(-1).time);
  const line = (name, color, key) => ({
    name,
    x,
    y: history.map((sample) => sample[key]),
    mode: "lines",
    line: { color, width: 2 },
  });
  const axis = (key) => ({
    range: [0, 1.15 * Math.max(4, ...history.map((sample) => sample[key]))],
    tickformat: "~s",
    hoverformat: ",.0f",
  });
  const data = [{ ...line("learned a second", BLUE, "rate"), fill: "tozeroy", fillcolor: `${BLUE}22` }];
  if (history.some((sample) => sample.lag != null)) {
    data.push({ ...line("records waiting", ORANGE, "lag"), yaxis: "y2" });
  }
  const layout = {
    xaxis: { title: { text: "seconds from now" }, range: [Math.min(x[0] ?? 0, -30), 0], hoverformat: ".0f" },
    yaxis: axis("rate"),
    yaxis2: { ...axis("lag"), overlaying: "y", side: "right", showgrid: false, tickfont: { color: ORANGE } },
    showlegend: true,
    hovermode: "x unified",
  };
  return { id: "rate", title: "Rate and lag", note: "Up to the last five minutes.", data, layout };
}

export function showRejections({ rejections, source }) {
  const row = ({ time, place, cause, record }) =>
    el(
      "tr",
      el("td.muted", new Date(1000 * time).toLocaleTimeString("en-GB")),
      el("td", place),
      el("td", cause),
      el("td", el("code", { title: record }, record)),
    );
  const head = ["Time", "Place", "Cause", "Record"].map((name) => el("th", name));
  const none = source === "snapshots" ? "None here. The learner shows its own." : "None in this run.";
  show("rejections", rejections.length ? table("log", head, rejections.map(row)) : el("p.muted", none));
}

export function showEmpty({ source }, { records, settings }) {
  byId("empty").hidden = records > 0;
  const label = settings.label ?? "label";
  const byHttp = source === "http";
  const how = byHttp ? " Put a JSON list of your own records into records.json, and send it:" : "";
  show("empty-why", `This page fills in with the first record that has the label “${label}”.${how}`);
  const token = sessionStorage.getItem("token") ? ' -H "Authorization: Bearer $STREAM_NB_TOKEN"' : "";
  show("empty-how", `curl ${new URL("learn", location)}${token} --data-binary @records.json`);
  byId("empty-how").hidden = !byHttp;
}
