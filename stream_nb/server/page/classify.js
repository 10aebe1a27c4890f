// The form that classifies a typed record, and the drawing of why.

import { ask, askValues } from "./api.js";
import { byId, el, label, MOST_ROWS, percent, plural, show, span, table } from "./dom.js";
import { featuresOf, isText } from "./fields.js";

const CLASSES = 4;
const REASONS = 9;
const PATIENCE = 15; // seconds

let model;
let asked = 0;
let inputs = new Map(); // by field; a control's name could shadow a property of the form

/** What is typed stays for as long as its field does. */
export async function showForm(latest) {
  model = latest;
  const all = featuresOf(model);
  const features = all.slice(0, MOST_ROWS);
  const kept = (name, { kind }) => inputs.get(name)?.kind === kind && inputs.get(name);
  inputs = new Map(features.map(([name, field]) => [name, kept(name, field) || newInput(name, field, all.length)]));
  const rows = [...inputs.values()].map(({ row }) => row);
  for (const row of [...byId("inputs").children]) if (!rows.includes(row)) row.remove();
  byId("inputs").append(...rows.filter((row) => !row.isConnected));
  const empty = features.some(([, field]) => field.count_missing) ? "is a missing value" : "says nothing";
  const cut = all.length > MOST_ROWS ? ` These are the first ${MOST_ROWS} fields.` : "";
  show("ask-note", `An empty field ${empty}. The model does not learn the record.${cut}`);
  for (const [name, field] of features) if (field.kind === "categorical") await offerChoices(name, field);
}

export function clearForm() {
  inputs = new Map();
  byId("inputs").replaceChildren();
  clearAnswer();
}

function newInput(name, field, fields) {
  const control = isText(field) ? el("textarea", { rows: fields > 1 ? 3 : 8 }) : el("input", { autocomplete: "off" });
  const caption = el("span", name, " ", el("small", field.kind));
  const list = el("datalist", { id: `choices of ${name}` });
  if (field.kind === "categorical") control.setAttribute("list", list.id);
  const row = el(isText(field) ? "div.wide" : "div", el("label", caption, control), list);
  return { kind: field.kind, row, control, list, choices: [], distinct: 0 };
}

/** A field with more values than are offered is asked again only when they change by a tenth. */
async function offerChoices(name, { distinct }) {
  const input = inputs.get(name);
  const slack = input.distinct > input.choices.length ? input.distinct / 10 : 0;
  if (Math.abs(distinct - input.distinct) <= slack) return;
  const { choices } = await askValues(name);
  Object.assign(input, { choices, distinct });
  input.list.replaceChildren(...choices.map((value) => el("option", { value })));
}

async function classify() {
  const turn = ++asked;
  const record = Object.fromEntries([...inputs].map(([name, { control }]) => [name, control.value]));
  const content = await ask("predict?explain=true", { body: record, seconds: PATIENCE }).then(
    ({ explanation: why, ...answer }) =>
      [verdict(answer), unknowns(why, record), probabilities(answer), reasons(why, record)].flat(),
    (error) => el("p.error", error.status ? error.message : "The server does not answer."),
  );
  if (turn === asked) show("answer", content);
}

/** The typed categories and tokens that add nothing to the log-odds. */
function unknowns(why, record) {
  const notes = [];
  for (const [name, { kind, choices, distinct }] of inputs) {
    const value = record[name]?.trim();
    const tokens = Object.entries(why.tokens[name] ?? {}).filter(([, share]) => share === 0);
    if (tokens.length) {
      const listed = tokens.slice(0, REASONS).map(([token]) => `“${token}”`).join(", ");
      notes.push(`Unknown or neutral in ${name}: ${listed}${tokens.length > REASONS ? ", …" : "."}`);
    }
    const isSilent = kind === "categorical" && value && why.fields[name] === 0;
    if (isSilent && !choices.some((choice) => choice.toLowerCase() === value.toLowerCase())) {
      const what = distinct > choices.length ? "unknown or neutral" : "unknown";
      notes.push(`“${value}” is an ${what} value of ${name}, so it says nothing.`);
    }
  }
  return notes.map((note) => el("p.warning", note));
}

function verdict({ prediction, records }) {
  const note = el("small", `after ${plural(records, "record")}`);
  return el("p.verdict", el("strong", prediction ?? "No class is sure enough"), note);
}

function probabilities({ probabilities }) {
  const likeliest = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, CLASSES);
  const row = ([name, p]) =>
    el("tr", label(name), el("td.track", el("div", span("for", 0, p))), el("td.number", percent(p)));
  return table("bars", null, likeliest.map(row));
}

function reasons(why, record) {
  if (why.against == null) return el("p.muted", "There is no other class to weigh it against.");
  const parts = Object.entries(why.fields).flatMap(([name, share]) =>
    Object.hasOwn(why.tokens, name)
      ? Object.entries(why.tokens[name]).map(([token, share]) => [`“${token}”`, share])
      : [[record[name] ? `${name} = ${record[name]}` : name, share]],
  );
  // An infinite share comes as null. It can only speak for the class that won.
  const ranked = parts
    .map(([name, share]) => [name, share ?? Infinity])
    .filter(([, share]) => share)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const rest = ranked.splice(REASONS);
  if (rest.length) ranked.push([`${rest.length} more`, rest.reduce((sum, [, share]) => sum + share, 0)]);
  ranked.push(["the prior", why.prior]);
  const scale = 2 * Math.max(1e-9, ...ranked.map(([, share]) => Math.abs(share)).filter(Number.isFinite));
  const row = ([name, share]) => {
    const end = Math.min(0.5 + share / scale, 1);
    const bar = share > 0 ? span("for", 0.5, end) : span("against", end, 0.5);
    return el("tr", label(name), el("td.track.centred", el("div", bar)), el("td.number", signed(share)));
  };
  const sides = [el("b.for", why.for), " over ", el("b.against", why.against)];
  const caption = el("p.caption", "Log-odds of ", sides, `: ${signed(why.log_odds ?? Infinity)}`);
  return [caption, table("bars", null, ranked.map(row))];
}

const signed = new Intl.NumberFormat("en", {
  signDisplay: "exceptZero",
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
}).format;

/** Made up from what is typical of a class that is picked at random. */
function fillExample() {
  const classes = Object.keys(model.classes);
  const c = classes[Math.floor(Math.random() * classes.length)];
  for (const [name, { control }] of inputs) control.value = typical(model.fields[name], c) ?? "";
  classify();
}

function typical(field, c) {
  if (field.kind === "numeric") return Object.hasOwn(field.classes, c) ? Number(field.classes[c].mean.toPrecision(4)) : null;
  if (field.kind === "calendar") return new Date().toISOString();
  const values = field.telling[c].map(({ value }) => value);
  if (isText(field)) return values.slice(0, 6).join(" ");
  if (field.kind === "binned") return values[0] && numberIn(values[0]);
  return field.count_missing && values[0] === "(missing)" ? null : values[0];
}

/** A bin's name is a number or an interval. A whole number is chosen if the bin has one. */
function numberIn(bin) {
  const [low, high = low] = bin.replaceAll(/[[)]/g, "").replaceAll("inf", "Infinity").split(",").map(Number);
  const whole = Math.ceil(low > -Infinity ? low : high - 1);
  return whole < high ? whole : (low + high) / 2;
}

function clearAnswer() {
  asked += 1;
  show("answer", el("p.placeholder", "Classify a record to see what each field and token adds."));
}

byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  classify();
});
byId("ask").addEventListener("reset", clearAnswer);
byId("example").addEventListener("click", fillExample);
clearAnswer();
