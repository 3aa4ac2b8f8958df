// Figures of a job that several pages show.

import { count, duration, figure, percent } from "./format.js";
import { progressBar } from "./widgets.js";

/** @param {Api.Job} job */
export const metricName = (job) => (job.spec.task === "regression" ? "R²" : "Accuracy");

/** On the validation rows. @param {Api.Job} job */
export const metricOf = ({ spec, result }) =>
  spec.task === "regression" ? figure(result?.validation_r2) : percent(result?.validation_accuracy);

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
