// A box to score the model on any data set.

import { path, post } from "./api.js";
import { datasetChoices } from "./datasets.js";
import { fill, h } from "./dom.js";
import { scoreReport } from "./scores.js";
import { card, notice, requestButton, select } from "./widgets.js";

const MAX_CELLS_UNASKED = 1e6;

/** @param {Api.Job} job @param {Api.Dataset[]} datasets @param {AbortSignal} signal */
export function evaluationCard(job, datasets, signal) {
  const { dataset: trainedOn, validation } = job.spec;
  const own = (validation && validation.dataset) || trainedOn;
  const menu = select("Data set to evaluate on", datasetChoices(datasets), own);
  const result = h("div", { class: "stack" });
  const evaluate = requestButton("Evaluate", result, async () => {
    const dataset = menu.value;
    /** @type {Api.Metrics} */
    const metrics = await post(path`v1/jobs/${job.id}/evaluate`, { body: { dataset }, signal });
    fill(
      result,
      dataset === trainedOn &&
        notice("warning", "The model was trained on this data set, so expect less on new rows."),
      scoreReport(metrics, signal),
    );
  });
  // Beside a job's own scores, those of its training rows would only flatter.
  const chosen = !job.result?.metrics && datasets.find(({ id }) => id === own);
  if (chosen && chosen.rows * chosen.columns.length <= MAX_CELLS_UNASKED) evaluate.click();
  return card("Evaluate on a data set", h("div", { class: "actions" }, menu, evaluate), result);
}
