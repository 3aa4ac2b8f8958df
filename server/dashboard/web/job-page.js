// One job: its progress, curves, settings and model.

import { access, download, get, path, withQuery } from "./api.js";
import { datasetName, recentDatasets } from "./datasets.js";
import { fill, h, patch } from "./dom.js";
import { ensembleCard } from "./ensemble.js";
import { evaluationCard } from "./evaluation.js";
import { importanceCard } from "./explanations.js";
import { count, duration, figure, flatten, range, sentence, setting, words } from "./format.js";
import { JobCharts } from "./job-charts.js";
import {
  epochsOf,
  intervalOf,
  jobProgress,
  lossOf,
  metricName,
  metricOf,
  timeLeft,
} from "./job-facts.js";
import { hasEnded, stateButtons } from "./lifecycle.js";
import { linkTo, nameOf } from "./links.js";
import { poll } from "./poll.js";
import { predictionCard } from "./prediction.js";
import { explainsSplit, validationCard } from "./validation.js";
import {
  badge,
  button,
  card,
  factList,
  jsonDetails,
  linkButton,
  notice,
  pageHead,
  prose,
  tiles,
  timeAgo,
  warningList,
} from "./widgets.js";

/** @param {import("./router.js").View} view */
export async function jobPage(view) {
  const { signal } = view;
  /** @returns {Promise<Api.Job>} */
  const fetchJob = () => get(path`v1/jobs/${view.id}`, { signal });
  const [first, datasets] = await Promise.all([fetchJob(), recentDatasets(signal)]);
  const summary = h("div", { class: "stack" });
  const stack = () => h("div", { class: "stack" });
  const [validation, importance, ensemble, evaluation, model] = Array.from({ length: 5 }, stack);
  const charts = new JobCharts(view, first, () => refresh());
  view.show(
    nameOf(first),
    summary,
    validation,
    importance,
    charts.element,
    ensemble,
    evaluation,
    h("div", { class: "columns" }, model, specCard(first)),
  );

  let shown = "";
  let showing = new AbortController();
  /** A paused job may have trained on between two polls, and then has another model. @param {Api.Job} job */
  function showModel(job) {
    const version = JSON.stringify(job.result && [job.progress.step, job.result]);
    if (version === shown) return;
    shown = version;
    showing.abort();
    showing = new AbortController();
    const current = AbortSignal.any([signal, showing.signal]);
    const usable = access.write && job.result !== null;
    fill(validation, validationCard(job, datasets, current));
    fill(ensemble, ensembleCard(job));
    fill(importance, job.result && importanceCard(job, datasets, current));
    fill(evaluation, usable && evaluationCard(job, datasets, current));
    fill(model, usable && [predictionCard(job, datasets, current), exportCard(job)]);
  }

  const refresh = poll(signal, async () => {
    const job = await fetchJob();
    patch(summary, head(job, datasets, refresh), remarks(job), figures(job));
    showModel(job);
    await charts.update(job);
    return !hasEnded(job);
  });
}

/** @param {Api.Job} job @param {Api.Dataset[]} datasets @param {() => void} refresh */
function head(job, datasets, refresh) {
  const { dataset, target, optimizer, schedule } = job.spec;
  const subtitle = [
    access.write ? linkTo("datasets", { id: dataset }, datasetName(datasets, dataset)) : dataset,
    ` → ${setting(target)} · ${optimizer.name} with ${schedule.name} · `,
    timeAgo(job.created_at),
    job.node && ` · on ${job.node}`,
    job.sweep && [" · in ", linkTo("sweeps", { id: job.sweep }, "a sweep")],
  ];
  return pageHead(
    [nameOf(job), badge(job.state)],
    subtitle,
    access.write && linkButton("Clone", withQuery("#/jobs/new", { from: job.id })),
    stateButtons("jobs", job, refresh),
  );
}

/** @param {Api.Job} job */
function remarks({ error, warnings, diagnosis }) {
  return h(
    "div",
    { class: "stack tight" },
    error && notice("danger", h("b", {}, `${words(error.code)}. `), prose(sentence(error.detail))),
    diagnosis.map(({ kind, evidence, advice }) =>
      notice(
        "info",
        h("b", {}, `${words(kind)}. `),
        sentence(evidence),
        " ",
        prose(sentence(advice)),
      ),
    ),
    warningList(warnings.filter((text) => !explainsSplit(text))),
  );
}

/** @param {Api.Job} job */
function figures(job) {
  const { progress, result } = job;
  const metrics = result?.metrics;
  const validated = result?.validation_loss != null;
  return tiles([
    ["Epoch", epochsOf(job), hasEnded(job) ? `${count(progress.step)} steps` : jobProgress(job)],
    ["Training loss", lossOf(job)],
    validated && [
      "Validation loss",
      figure(result.validation_loss),
      (result.model?.recipes.length ?? 1) > 1
        ? "of the blend"
        : result.best_epoch != null && `at epoch ${count(result.best_epoch)}`,
    ],
    validated && [metricName(job), metricOf(job), intervalOf(job) ?? "on the validation rows"],
    metrics?.positive_class != null && ["F1", figure(metrics.f1), range(metrics.intervals.f1)],
    ["Training time", duration(progress.seconds), timeLeft(job)],
    ["Rows a second", count(progress.samples_per_second), job.kernel],
  ]);
}

/** @param {Api.Job} job */
function specCard(job) {
  const settings = flatten(job.spec).filter(([name]) => name !== "model.recipes");
  return card(
    "Settings",
    factList(settings.map(([name, value]) => [name, setting(value)])),
    jsonDetails("As JSON", job.spec),
  );
}

/** @param {Api.Job} job */
function exportCard(job) {
  /** @param {string} label @param {string} format */
  const offer = (label, format) =>
    button(label, () =>
      download(path`v1/jobs/${job.id}/model`, { format }, `${nameOf(job)}.${format}`),
    );
  return card(
    "Download the model",
    h("div", { class: "actions" }, offer("ONNX", "onnx"), offer("Safetensors", "safetensors")),
  );
}
