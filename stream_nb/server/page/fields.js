// What the model has learned of each field, class by class.

import { askValues } from "./api.js";
import { byId, byName, compact, el, figure, label, MOST_ROWS, percent, plural, show, span, table } from "./dom.js";

const TELLING = 8;

export const isText = (field) => ["text", "bernoulli", "complement"].includes(field.kind);

export const featuresOf = (model) =>
  Object.entries(model.fields).filter(([, field]) => field.kind !== "ignored");

/** The commonest, in an order that does not change as records come. */
function classesOf(model) {
  const byWeight = Object.keys(model.classes).sort((a, b) => model.classes[b] - model.classes[a]);
  return byWeight.slice(0, MOST_ROWS).sort(byName);
}

const cutNote = (model) =>
  Object.keys(model.classes).length > MOST_ROWS ? ` The ${MOST_ROWS} commonest classes.` : "";

export async function showProfile(model) {
  const chooser = byId("field");
  const chosen = chooser.value;
  const names = featuresOf(model).map(([name]) => name);
  show("field", names.map((name) => el("option", { value: name }, name)));
  if (!names.length) return show("profile-note", "The records have had no field besides the label.");
  const name = (chooser.value = names.includes(chosen) ? chosen : names[0]);
  const field = model.fields[name];
  const [note, content] =
    field.kind === "numeric"
      ? spreads(field, classesOf(model))
      : shares(field, classesOf(model), await askValues(name));
  if (chooser.value !== name) return;
  show("profile-note", note + cutNote(model));
  show("profile", content);
}

function spreads(field, classes) {
  const rows = classes.filter((c) => Object.hasOwn(field.classes, c)).map((c) => [c, field.classes[c]]);
  const low = Math.min(...rows.map(([, { mean, deviation }]) => mean - deviation));
  const high = Math.max(...rows.map(([, { mean, deviation }]) => mean + deviation));
  const at = (x) => (high > low ? (x - low) / (high - low) : 0.5);
  const row = ([name, { mean, deviation }]) =>
    el(
      "tr",
      label(name),
      el("td.track", el("div", span("range", at(mean - deviation), at(mean + deviation)), span("dot", at(mean), at(mean)))),
      el("td.number", figure(mean)),
      el("td.number.muted", `± ${figure(deviation)}`),
    );
  return ["The mean, with one standard deviation on each side.", table("bars", null, rows.map(row))];
}

function shares(field, classes, { values, distinct, shares }) {
  const rows = classes.filter((c) => Object.hasOwn(shares, c));
  const most = Math.max(1e-9, ...rows.flatMap((c) => shares[c]));
  const cell = (name) => (share, i) =>
    el(
      "td",
      { title: `${values[i]}: ${percent(share)} of ${name}`, style: `--shade: ${(share / most).toFixed(2)}` },
      share < 0.0005 ? "" : (100 * share).toFixed(share < 0.0095 ? 1 : 0),
    );
  const head = [el("td"), ...values.map((value) => el("th", { title: value }, el("span", value)))];
  const unit = isText(field) ? "token" : field.kind === "binned" ? "bin" : "value";
  const some = distinct > values.length ? `The ${values.length} commonest of ` : "";
  const whole = isText(field) && field.kind !== "bernoulli" ? "tokens" : "records, with the field or without";
  const heat = table("heat", head, rows.map((name) => el("tr", label(name), shares[name].map(cell(name)))));
  heat.style.setProperty("--columns", values.length);
  return [`${some}${plural(distinct, unit)}, in percent of the class's ${whole}.`, heat];
}

export function showTelling(model) {
  const counted = featuresOf(model).filter(([, field]) => field.telling);
  byId("telling-card").hidden = !counted.length;
  const chip = ({ name, value, ratio }) =>
    el(
      "span.chip",
      { title: `${name}: ${value}` },
      counted.length > 1 ? el("small", name) : null,
      el("b", value),
      el("small", `×${compact(ratio)}`),
    );
  const row = (c) => {
    const found = counted.flatMap(([name, field]) => field.telling[c].map((one) => ({ name, ...one })));
    const strength = ({ weight, ratio }) => weight * Math.log(ratio);
    const best = found.sort((a, b) => strength(b) - strength(a)).slice(0, TELLING);
    return el("tr", label(c), el("td", best.length ? best.map(chip) : el("span.muted", "none yet")));
  };
  show("telling", table("chips", null, classesOf(model).map(row)));
}
