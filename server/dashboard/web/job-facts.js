// Figures of a job that several pages show.

import { count, duration, figure, percent, range } from "./format.js";
import { progressBar } from "./widgets.js";

/** @param {Api.Job} job */
export const metricName = (job) => (job.spec.task === "regression" ? "R²" : "Accuracy");

/** On the validation rows. @param {Api.Job} job */
export const metricOf = ({ spec, result }) =>
  spec.task === "regression" ? figure(result?.validation_r2) : percent(result?.validation_accuracy);

/** That metric's 95% interval. @param {Api.Job} job */
export function intervalOf({ result }) {
  const { r2, accuracy } = result?.metrics?.intervals ?? {};
  return range(r2) ?? range(accuracy, percent);
}

/** Of two classes, where accuracy alone can hide that one is never found. @param {Api.Job} job */
export const f1Of = ({ result }) =>
  result?.metrics?.positive_class != null && `F1 ${figure(result.metrics.f1)}`;

/** Which rows are held out. @param {Api.Spec} spec */
export function splitOf({ validation }) {
  if (!validation) return "No rows are held out";
  const { dataset, split = "random", column, folds, fraction } = validation;
  if (dataset) return "Another data set";
  const rows = {
    random: "Random rows",
    group: `Whole groups of ${column}`,
    time: column ? `The latest rows by ${column}` : "The last rows of the file",
  };
  return `${rows[split]}, ${folds ? `in ${folds} folds` : `${percent(fraction)} held out`}`;
}

/** For a column that has both metrics. @param {Api.Job} job */
export const scoreOf = (job) => `${job.result?.validation_r2 == null ? "" : "R² "}${metricOf(job)}`;

/** @param {Api.Job} job */
export const lossOf = (job) => figure(job.result?.loss ?? job.progress.loss);

/** @param {Api.Job} job */
export const epochsOf = ({ progress }) => `${count(progress.epoch)} of ${count(progress.epochs)}`;

/** @param {Api.Job} job */
export const timeLeft = ({ state, progress }) =>
  state === "running" && progress.eta_seconds != null && `${duration(progress.eta_seconds)} left`;

/** @param {Api.Job} job */
export const jobProgress = ({ progress }) =>
  progressBar(progress.step / (progress.steps || 1), "Progress");
