// Which rows a job holds out and why, and its model's scores on them.

import { access, download, get, path, withQuery } from "./api.js";
import { datasetName } from "./datasets.js";
import { messageOf } from "./dialog.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { intervalLevels, USUAL_LEVEL } from "./intervals.js";
import { splitOf } from "./job-facts.js";
import { nameOf } from "./links.js";
import { truthChart } from "./score-charts.js";
import { scoreReport } from "./scores.js";
import { button, card, linkButton, note, prose } from "./widgets.js";

const MAX_ROWS_DRAWN = 1000;
const MAX_TARGETS_DRAWN = 6;

// For when the daemon gives no reason of its own.
const PURPOSES = {
  random: "This suits rows that are independent of each other, with no groups or drift in time.",
  group: "No group is on both sides, so the score is that of new groups.",
  time: "The score is that of rows later than those that trained.",
  dataset: "The score is that of its rows, which are taken to be independent.",
  none: "So there is no score on rows that the model did not learn from.",
};

/** The daemon gives its reasons as warnings that name the field to change. @param {string} warning */
export const explainsSplit = (warning) => /`validation\.(split|column|copies_\w+)`/.test(warning);

/** @param {Api.Job} job @param {Api.Dataset[]} datasets */
function explanation({ spec, warnings }, datasets) {
  const { validation } = spec;
  const other = validation && validation.dataset;
  const reasons = warnings.filter(explainsSplit).map((text) => `${sentence(text)}.`);
  const kind = validation ? (other ? "dataset" : (validation.split ?? "random")) : "none";
  return h(
    "div",
    { class: "split" },
    h("p", {}, splitOf(spec), other && `: ${datasetName(datasets, other)}`),
    (reasons.length ? reasons : [PURPOSES[kind]]).map((text) => note(prose(text))),
  );
}

/** A regression's predictions against the truth, or why they are not shown. @param {Api.Job} job @param {AbortSignal} signal */
function truthCharts(job, signal) {
  if (job.spec.task !== "regression") return [];
  if (!access.write) return [note("Predictions against truth need the full token.")];
  const holder = h("div", { class: "contents" });
  const interval = intervalLevels(job).find((level) => level === USUAL_LEVEL);
  const query = { limit: MAX_ROWS_DRAWN, interval };
  get(path`v1/jobs/${job.id}/validation`, { query, signal }).then(
    (/** @type {Api.ValidationRows} */ sample) =>
      fill(
        holder,
        sample.targets
          .slice(0, MAX_TARGETS_DRAWN)
          .map((_, at) => truthChart(sample, at, interval, signal)),
      ),
    (error) => fill(holder, note(`No predictions against truth. ${messageOf(error)}.`)),
  );
  return [holder];
}

/** @param {Api.Job} job @param {Api.Dataset[]} datasets @param {AbortSignal} signal */
export function validationCard(job, datasets, signal) {
  const { metrics, known_group_metrics: known } = job.result ?? {};
  const save = () =>
    download(
      path`v1/jobs/${job.id}/validation`,
      { format: "csv" },
      `${nameOf(job)}-validation.csv`,
    );
  const actions = h(
    "div",
    { class: "actions" },
    linkButton(
      "Clone with another split",
      withQuery("#/jobs/new", { from: job.id, at: "validation" }),
    ),
    metrics && button("Download the rows", save),
  );
  return card(
    "Validation",
    h("div", { class: "page-head" }, explanation(job, datasets), access.write && actions),
    metrics && scoreReport(metrics, signal, { known, charts: truthCharts(job, signal) }),
    job.result &&
      job.spec.validation &&
      !metrics &&
      note("No further scores of these rows were stored with this model."),
  );
}
