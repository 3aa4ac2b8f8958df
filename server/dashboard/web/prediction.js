// A box to try the model on a typed row, or on pasted CSV.

import { path, post } from "./api.js";
import { firstRows } from "./datasets.js";
import { toast } from "./dialog.js";
import { fill, h } from "./dom.js";
import { contributionsOf } from "./explanations.js";
import { count, figure, percent, setting } from "./format.js";
import { intervalLevels, intervalName, USUAL_LEVEL } from "./intervals.js";
import { card, note, progressBar, requestButton, select, table, warningList } from "./widgets.js";

const MAX_INPUTS = 40;
const MAX_ROWS_SHOWN = 100;
const MAX_CLASSES_SHOWN = 5;

/** @param {Api.Job} job @param {Api.Dataset[]} datasets @param {AbortSignal} signal */
export function predictionCard(job, datasets, signal) {
  const dataset = datasets.find(({ id }) => id === job.spec.dataset);
  const names = featuresOf(job.spec, dataset);
  const inputs =
    names.length > MAX_INPUTS
      ? []
      : names.map((name) => h("input", { name, placeholder: "missing" }));
  if (dataset && inputs.length)
    firstRows(dataset, 1, signal).then(
      ([row]) => inputs.forEach((input) => (input.value ||= String(row?.[input.name] ?? ""))),
      toast,
    );

  const csv = h("textarea", {
    rows: 4,
    "aria-label": "Rows as CSV",
    placeholder: "A header, then a row on each line",
  });
  const pasting = h(
    "details",
    { open: !inputs.length },
    h("summary", {}, "Paste rows as CSV"),
    csv,
  );
  const result = h("div", { class: "stack", "aria-live": "polite" });
  const levels = intervalLevels(job);
  const interval = select(
    "Prediction interval",
    [["", "No interval"], ...levels.map(levelChoice)],
    String(USUAL_LEVEL),
    () => result.hasChildNodes() && predict.click(),
  );
  const predict = requestButton("Predict", result, async () => {
    const row = Object.fromEntries(inputs.map(({ name, value }) => [name, value.trim() || null]));
    const body = pasting.open && csv.value.trim() ? csv.value : { rows: [row] };
    const query = { interval: interval.value };
    /** @type {Api.Predictions} */
    const reply = await post(path`v1/jobs/${job.id}/predict`, { query, body, signal });
    const [first, ...others] = reply.predictions;
    const explained = first != null && !others.length && contributionsOf(job, body, signal);
    fill(result, warningList(reply.warnings), answer(reply), explained);
  });
  const fields = h(
    "div",
    { class: "fields compact" },
    inputs.map((input) => h("label", { class: "field" }, input.name, input)),
  );
  fields.addEventListener("keydown", (event) => event.key === "Enter" && predict.click());
  const actions = h("div", { class: "actions" }, predict, levels.length > 0 && interval);
  return card("Try a prediction", fields, pasting, actions, result);
}

/** @param {number} level @returns {[string, string]} */
const levelChoice = (level) => [String(level), intervalName(level)];

/** @param {unknown} values one number, or one for each target @param {number} target */
const figureOf = (values, target) => figure(/** @type {number[]} */ ([values].flat())[target]);

/** @param {Api.Spec} spec @param {Api.Dataset} [dataset] */
function featuresOf(spec, dataset) {
  const unused = [spec.target, spec.ignore, spec.row_weights].flat();
  const names = spec.features ?? dataset?.columns.map(({ name }) => name) ?? [];
  return [names].flat().filter((name) => !unused.includes(name));
}

/** @param {Api.Predictions} reply */
function answer({ predictions, classes, probabilities, lower, upper, targets = [] }) {
  if (predictions.length === 1 && predictions[0] != null && classes && probabilities)
    return likeliest(String(predictions[0]), classes, probabilities[0]);
  /** @type {import("./widgets.js").Column<Api.Predictions["predictions"][0]>[]} */
  const columns =
    classes && probabilities
      ? [
          { title: "Prediction", cell: setting },
          {
            title: "Probability",
            kind: "number",
            cell: (label, row) => percent(probabilities[row]?.[classes.indexOf(String(label))]),
          },
        ]
      : targets.flatMap((title, at) => {
          /** @type {typeof columns} */
          const both = [
            { title, cell: (values) => figureOf(values, at) },
            {
              title: "Interval",
              cell: (_, row) => `${figureOf(lower?.[row], at)} to ${figureOf(upper?.[row], at)}`,
            },
          ];
          return lower ? both : both[0];
        });
  return [
    table("Predictions", columns, predictions.slice(0, MAX_ROWS_SHOWN)),
    predictions.length > MAX_ROWS_SHOWN &&
      note(`The first ${MAX_ROWS_SHOWN} of ${count(predictions.length)} rows.`),
  ];
}

/** The answer comes first, though it need not be the likeliest. @param {string} label @param {string[]} classes @param {number[]} probabilities */
function likeliest(label, classes, probabilities) {
  const ranked = classes
    .map((name, index) => ({ name, share: probabilities[index] }))
    .sort((a, b) => Number(b.name === label) - Number(a.name === label) || b.share - a.share);
  const shares = table(
    "Predictions",
    [
      { title: "Prediction", cell: ({ name }, rank) => (rank ? name : h("b", {}, name)) },
      { title: "", cell: ({ name, share }) => progressBar(share, name) },
      { title: "Probability", kind: "number", cell: ({ share }) => percent(share) },
    ],
    ranked.slice(0, MAX_CLASSES_SHOWN),
  );
  const overruled = ranked[0].share < ranked[1]?.share;
  return [shares, overruled && note("The job's threshold or class weights decide the answer.")];
}
