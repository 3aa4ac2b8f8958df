// Several jobs' curves overlaid, with the settings in which they differ.

import { get, path } from "./api.js";
import { Chart, colorAt } from "./chart.js";
import { CurveView, dotsOf, lossDots } from "./curves.js";
import { h, patch } from "./dom.js";
import { duration, figure, flatten, setting } from "./format.js";
import { epochsOf, lossOf, scoreOf, splitOf } from "./job-facts.js";
import { hasEnded } from "./lifecycle.js";
import { linkTo, nameOf } from "./links.js";
import { poll } from "./poll.js";
import { scoreColumn, scoreTable } from "./scores.js";
import {
  badge,
  card,
  emptyState,
  linkButton,
  note,
  pageHead,
  select,
  swatch,
  table,
} from "./widgets.js";

export const MAX_COMPARED = 10;

/** @type {{name: keyof Api.Point, label: string, by: "step" | "epoch"}[]} */
const MEASURES = [
  { name: "loss", label: "Training loss", by: "step" },
  { name: "validation_loss", label: "Validation loss", by: "epoch" },
  { name: "validation_accuracy", label: "Validation accuracy", by: "epoch" },
  { name: "validation_r2", label: "Validation R²", by: "epoch" },
  { name: "learning_rate", label: "Learning rate", by: "step" },
  { name: "grad_norm", label: "Gradient norm", by: "step" },
];

/** @param {import("./router.js").View} view */
export async function comparePage(view) {
  const { signal } = view;
  const ids = [...new Set(view.query.jobs?.split(","))].slice(0, MAX_COMPARED);
  if (!ids.length)
    return view.show(
      "Compare",
      emptyState(
        "Nothing to compare",
        "Tick two or more jobs in the table.",
        linkButton("All jobs", "#/jobs"),
      ),
    );
  /** @returns {Promise<Api.Job[]>} */
  const fetchJobs = () => Promise.all(ids.map((id) => get(path`v1/jobs/${id}`, { signal })));
  const first = await fetchJobs();

  const curves = new CurveView(view, () => refresh());
  const chart = new Chart("Curves", signal, curves.zoom);
  const menu = select(
    "Measure",
    MEASURES.map(({ name, label }) => [name, label]),
    view.query.y,
    (y) => curves.change({ y }),
  );
  const results = h("div");
  const scores = h("div", { class: "stack tight" });
  view.show(
    "Compare",
    pageHead("Compare", ""),
    h("section", { class: "card tall" }, curves.toolbar([menu]), chart.element),
    card("Results", results),
    card("Validation", scores),
    card("Settings that differ", differences(first)),
  );

  const refresh = poll(signal, async () => {
    const jobs = await fetchJobs();
    patch(results, resultTable(jobs));
    patch(scores, jobs.some((job) => job.result?.metrics) && scoresOf(jobs));
    const { name, by } = MEASURES[menu.selectedIndex];
    const axes = { ...curves.axes, empty: "None of these jobs has this measure" };
    const points = await curves.fetch(ids, by);
    /** Overlaid bands would hide each other. @param {Api.Point[]} curve */
    const dots = (curve) =>
      name === "loss" ? lossDots(curve).map(({ x, y }) => ({ x, y })) : dotsOf(curve, name);
    const lines = jobs.map((job, index) => ({
      label: nameOf(job),
      color: colorAt(index),
      dots: dots(points[index]),
    }));
    chart.draw(lines, axes);
    return !jobs.every(hasEnded);
  });
}

/** @param {Api.Job} job @param {number} index */
const jobLabel = (job, index) => [swatch(colorAt(index)), linkTo("jobs", job)];

/** @param {Api.Job[]} jobs */
function resultTable(jobs) {
  return table(
    "Results",
    [
      { title: "Job", cell: jobLabel },
      { title: "State", cell: (job) => badge(job.state) },
      { title: "Split", kind: "wide", cell: (job) => splitOf(job.spec) },
      { title: "Epoch", kind: "number", cell: epochsOf },
      { title: "Time", kind: "number", cell: (job) => duration(job.progress.seconds) },
      { title: "Loss", kind: "number", cell: lossOf },
      {
        title: "Validation loss",
        kind: "number",
        cell: (job) => figure(job.result?.validation_loss),
      },
      { title: "Score", kind: "number", cell: scoreOf },
    ],
    jobs,
  );
}

/** @param {Api.Job[]} jobs */
function scoresOf(jobs) {
  const tasks = jobs.map(({ spec }) =>
    JSON.stringify([spec.dataset, spec.target, spec.validation]),
  );
  return [
    scoreTable(
      jobs.flatMap((job) => job.result?.metrics ?? []),
      jobs.map((job, index) => scoreColumn(jobLabel(job, index), job.result?.metrics)),
    ),
    note(
      "Beside each figure is its 95% interval.",
      new Set(tasks).size > 1 &&
        " The data, target or split differs, so these are not like for like.",
    ),
  ];
}

/** @param {Api.Job[]} jobs */
function differences(jobs) {
  const specs = jobs.map((job) => new Map(flatten(job.spec)));
  const names = [...new Set(specs.flatMap((spec) => [...spec.keys()]))]
    .sort()
    .filter(
      (name) => name !== "name" && new Set(specs.map((spec) => setting(spec.get(name)))).size > 1,
    );
  if (!names.length) return note("These jobs have the same settings.");
  const columns = jobs.map((job, index) => ({
    title: jobLabel(job, index),
    cell: (/** @type {string} */ name) => setting(specs[index].get(name)),
  }));
  return table("Settings that differ", [{ title: "Setting", cell: String }, ...columns], names);
}
