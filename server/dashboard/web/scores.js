// An evaluation's figures, confusion matrix and charts: a job's own, or those on any data set.

import { h } from "./dom.js";
import { count, figure, percent, plural, range } from "./format.js";
import { calibrationChart, precisionRecallChart } from "./score-charts.js";
import { note, table, warningList } from "./widgets.js";

/** @import { Column } from "./widgets.js" */
/** @typedef {[name: Api.ScoreName, label: string]} Score */

const MAX_CLASSES_SHOWN = 40;

/** @type {Score[]} */
const SCORES = [
  ["accuracy", "Accuracy"],
  ["precision", "Precision"],
  ["recall", "Recall"],
  ["f1", "F1"],
  ["average_precision", "Average precision"],
  ["auc", "AUC"],
  ["log_loss", "Log loss"],
  ["brier", "Brier score"],
  ["r2", "R²"],
  ["d2", "D²"],
  ["rmse", "RMSE"],
  ["mae", "MAE"],
  ["loss", "Loss"],
];

/** @param {string} name */
export const scoreLabel = (name) => SCORES.find(([each]) => each === name)?.[1] ?? name;

/** @param {import("./dom.js").Child} title @param {Api.Metrics | null | undefined} metrics @returns {Column<Score>} */
export const scoreColumn = (title, metrics) => ({
  title: [title, h("small", {}, metrics && plural(metrics.rows, "row"))].flat(),
  kind: "estimate",
  cell: ([name]) => [
    h("b", {}, figure(metrics?.[name])),
    " ",
    h("small", {}, range(metrics?.intervals[name])),
  ],
});

/** A row for each figure that any of the evaluations has. @param {Api.Metrics[]} evaluations @param {Column<Score>[]} columns */
export const scoreTable = (evaluations, columns) =>
  table(
    "Scores",
    [{ title: "", kind: "label", cell: ([, label]) => label }, ...columns],
    SCORES.filter(([name]) => evaluations.some((metrics) => name in metrics)),
  );

/**
 * @param {Api.Metrics} metrics @param {AbortSignal} signal
 * @param {{known?: Api.Metrics, charts?: HTMLElement[]}} extras what only a job's own scores have
 */
export function scoreReport(metrics, signal, { known, charts = [] } = {}) {
  const figures = scoreTable(
    [metrics],
    [
      scoreColumn(known ? "New groups" : "Model", metrics),
      {
        title: ["Baseline", h("small", {}, "best constant")],
        kind: "estimate",
        cell: ([name]) => figure(metrics.baseline[name]),
      },
      ...(known ? [scoreColumn("Known groups", known)] : []),
    ],
  );
  const explanation = note(
    "Beside each figure is its 95% interval.",
    known && " Known groups are new rows of groups that trained; the rest here is of new groups.",
  );
  return h(
    "div",
    { class: "stack" },
    warningList(metrics.warnings),
    h(
      "div",
      { class: "columns report" },
      h("div", { class: "stack tight" }, figures, explanation),
      metrics.classes &&
        h(
          "div",
          { class: "stack tight" },
          h("h3", {}, "Confusion matrix"),
          confusion(metrics),
          decision(metrics),
        ),
      targetTable(metrics),
      precisionRecallChart(metrics, signal),
      calibrationChart(metrics, signal),
      charts,
    ),
  );
}

/** @param {Api.Metrics} metrics */
function decision({ positive_class: positive, threshold }) {
  if (positive == null) return note("Precision, recall, F1 and AUC are means over the classes.");
  return h(
    "p",
    { class: "decision" },
    "The positive class is ",
    h("b", {}, positive),
    ". It is answered when its probability is above ",
    h("b", {}, figure(threshold)),
    ", and precision, recall and F1 refer to it.",
  );
}

/** @param {Api.Metrics} metrics */
function targetTable({ targets = [] }) {
  if (targets.length < 2) return null;
  /** @type {Column<Api.TargetMetrics>[]} */
  const columns = SCORES.filter(([name]) => name in targets[0]).map(([name, title]) => ({
    title,
    kind: "number",
    cell: (target) => figure(target[name]),
  }));
  return table("Targets", [{ title: "Target", cell: ({ name }) => name }, ...columns], targets);
}

/** @param {Api.Metrics} metrics */
function confusion({ classes = [], confusion_matrix: matrix }) {
  if (!matrix || classes.length > MAX_CLASSES_SHOWN)
    return note(`The confusion matrix is shown for up to ${MAX_CLASSES_SHOWN} classes.`);
  /** @param {string} scope @param {string} name */
  const heading = (scope, name) => h("th", { scope, title: name }, name);
  const rows = matrix.map((counts, actual) => {
    const total = counts.reduce((a, b) => a + b) || 1;
    return h(
      "tr",
      {},
      heading("row", classes[actual]),
      counts.map((amount, predicted) =>
        h(
          "td",
          {
            class: actual === predicted && "right",
            style: { "--share": percent(0.55 * Math.sqrt(amount / total)) },
          },
          count(amount),
        ),
      ),
    );
  });
  return h(
    "div",
    { class: "scroll matrix" },
    h(
      "table",
      { "aria-label": "Confusion matrix" },
      h(
        "tr",
        {},
        h("th", {}, "is ↓ called →"),
        classes.map((name) => heading("col", name)),
      ),
      rows,
    ),
  );
}
