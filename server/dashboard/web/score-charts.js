// Charts of an evaluation, each beside a line that tells what to make of it.

import { Chart, colorAt } from "./chart.js";
import { figure, plural } from "./format.js";
import { intervalName } from "./intervals.js";

/** @import { Axes, Line } from "./chart.js" */

// A share of fewer rows is mostly chance.
const FEW_ROWS = 20;
const GREY = colorAt(9);
/** @type {Pick<Axes, "span" | "ySpan">} */
const SHARES = { span: [-0.02, 1.02], ySpan: [0, 1] };

/** @param {string} title @param {Line[]} lines @param {Axes} axes @param {AbortSignal} signal */
function drawn(title, lines, axes, signal) {
  const chart = new Chart(title, signal);
  chart.draw(lines, axes);
  return chart.element;
}

/** @param {string} label @param {[x: number, y: Api.Figure | undefined][]} ends @returns {Line} */
const guide = (label, ...ends) => ({
  label,
  color: GREY,
  dashed: true,
  dots: ends.map(([x, y]) => ({ x, y })),
});

/** @param {Api.Metrics} metrics @param {AbortSignal} signal */
export function precisionRecallChart(metrics, signal) {
  if (!metrics.precision_recall?.length) return null;
  const dots = metrics.precision_recall.map(({ recall, precision, threshold }) => ({
    x: recall,
    y: precision,
    detail: `threshold ${figure(threshold)}`,
  }));
  const chance = metrics.baseline.average_precision;
  /** @type {Line[]} */
  const lines = [
    { label: "Model", color: colorAt(0), dots },
    guide("Baseline", [0, chance], [1, chance]),
    {
      label: `Threshold ${figure(metrics.threshold)}`,
      color: colorAt(1),
      marks: "alone",
      markSize: 5,
      dots: [{ x: metrics.recall ?? 0, y: metrics.precision }],
    },
  ];
  const axes = { ...SHARES, xLabel: "Recall", yLabel: "Precision" };
  return drawn("Precision against recall", lines, axes, signal);
}

/** @param {Api.Metrics} metrics @param {AbortSignal} signal */
export function calibrationChart({ calibration, positive_class: positive }, signal) {
  if (!calibration?.length) return null;
  /** @param {boolean} few */
  const dots = (few) =>
    calibration
      .filter(({ rows }) => few === rows < FEW_ROWS)
      .map((bin) => ({ x: bin.probability, y: bin.observed, detail: plural(bin.rows, "row") }));
  /** @type {Line[]} */
  const lines = [
    { label: "Model", color: colorAt(0), marks: "joined", dots: dots(false) },
    { label: `Under ${FEW_ROWS} rows`, color: colorAt(4), marks: "alone", dots: dots(true) },
    guide("Perfect", [0, 0], [1, 1]),
  ];
  const xLabel = `Probability of ${positive ?? "the likeliest class"}`;
  return drawn("Calibration", lines, { ...SHARES, xLabel, yLabel: "Share observed" }, signal);
}

/**
 * The band is of the prediction intervals, and so needs the prediction along x.
 * @param {Api.ValidationRows} sample @param {number} target which of them
 * @param {number | undefined} level of the sample's intervals @param {AbortSignal} signal
 */
export function truthChart({ rows, total, targets }, target, level, signal) {
  const answers = rows.flatMap(({ row, prediction, truth, lower, upper }) => {
    const [x, y, low, high] = [prediction, truth, lower, upper].map((all) => [all].flat()[target]);
    return x == null || y == null ? [] : { x, y, low, high, detail: `row ${row}` };
  });
  const dots = answers.map(({ x, y, detail }) => ({ x, y, detail }));
  const band = new Map(answers.map(({ x, low, high }) => [x, { x, y: x, low, high }]));
  const label = `${rows.length < total ? "A sample of " : ""}${plural(rows.length, "row")}`;
  /** @type {Line[]} */
  const lines = [
    { label, color: `${colorAt(0)}99`, marks: "alone", markSize: 2, dots },
    {
      ...guide(level ? `Perfect, with the ${intervalName(level)}` : "Perfect"),
      dots: [...band.values()],
    },
  ];
  const axes = { xLabel: "Predicted", yLabel: `True ${targets[target]}` };
  return drawn("Predictions against truth", lines, axes, signal);
}
