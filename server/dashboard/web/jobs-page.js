// The table of jobs. The daemon filters, sorts and pages it.

import { access } from "./api.js";
import { MAX_COMPARED } from "./compare-page.js";
import { datasetChoices, datasetName, recentDatasets } from "./datasets.js";
import { h } from "./dom.js";
import { figure, plural, setting, words } from "./format.js";
import { epochsOf, f1Of, intervalOf, jobProgress, lossOf, scoreOf, timeLeft } from "./job-facts.js";
import { hasEnded } from "./lifecycle.js";
import { compareAddress, linkTo, nameOf } from "./links.js";
import { pagedList } from "./pager.js";
import { go } from "./router.js";
import { bodyFields, namesOf, queryFields } from "./schema.js";
import {
  badge,
  button,
  emptyState,
  linkButton,
  pageHead,
  select,
  table,
  timeAgo,
} from "./widgets.js";

/** @import { View } from "./router.js" */

const FILTERS = ["name", "state", "dataset", "optimizer", "schedule", "tag", "sweep"];

/** @param {View} view */
export async function jobsPage(view) {
  const [datasets, listFields, jobFields] = await Promise.all([
    recentDatasets(view.signal),
    queryFields("get", "/v1/jobs"),
    bodyFields("/v1/jobs"),
  ]);
  const picker = new Picker();

  const list = pagedList(
    view,
    "jobs",
    (jobs) =>
      jobs.length ? table("Jobs", columns(datasets, picker, sorter), jobs) : noJobs(view, datasets),
    () => Object.fromEntries([...FILTERS, "sort"].map((name) => [name, view.query[name]])),
  );

  /** @param {string} name @param {string} value */
  function change(name, value) {
    view.remember({ [name]: value });
    list.restart();
  }

  /** @type {Sorter} */
  function sorter(title, ...orders) {
    const current = () => view.query.sort || String(listFields.sort.default);
    const next = () => orders[(orders.indexOf(current()) + 1) % orders.length];
    const direction = current().startsWith("-") ? "descending" : "ascending";
    return {
      title: button(title, () => change("sort", next()), "plain"),
      sorted: orders.includes(current()) ? direction : undefined,
    };
  }

  /** @param {string} name @param {string} label @param {import("./widgets.js").Choice[]} choices */
  const menu = (name, label, choices) =>
    select(words(name), [["", label], ...choices], view.query[name] ?? "", (value) =>
      change(name, value),
    );

  /** @param {string} name @param {string} placeholder @param {string} event */
  function box(name, placeholder, event) {
    const input = h("input", {
      type: "search",
      "aria-label": words(name),
      placeholder,
      value: view.query[name],
    });
    input.addEventListener(event, () => change(name, input.value.trim()));
    return input;
  }

  const { sweep } = view.query;
  view.show(
    "Jobs",
    pageHead(
      "Jobs",
      sweep && ["The trials of ", linkTo("sweeps", { id: sweep })],
      picker.button,
      access.write && linkButton("New job", "#/jobs/new", "primary"),
    ),
    h(
      "section",
      { class: "card" },
      h(
        "search",
        { class: "toolbar filters" },
        box("name", "Search by name", "input"),
        menu("state", "Any state", namesOf(listFields.state)),
        access.write && menu("dataset", "Any data set", datasetChoices(datasets)),
        menu("optimizer", "Any optimizer", namesOf(jobFields.optimizer)),
        menu("schedule", "Any schedule", namesOf(jobFields.schedule)),
        box("tag", "Tag, as name:value", "change"),
      ),
      list.element,
    ),
  );
}

/** The jobs that are ticked for comparing, over all pages and filters. */
class Picker {
  /** @type {Set<string>} */
  #ids = new Set();
  button = button("", () => go(compareAddress([...this.#ids])));

  constructor() {
    this.#refresh();
  }

  #refresh() {
    const { size } = this.#ids;
    this.button.disabled = size < 2 || size > MAX_COMPARED;
    this.button.textContent =
      size > MAX_COMPARED
        ? `Compare up to ${MAX_COMPARED}`
        : `Compare ${size ? plural(size, "job") : "jobs"}`;
    this.button.title = size < 2 ? "Tick two or more jobs" : "";
  }

  /** @param {Api.Job} job */
  box(job) {
    const box = h("input", {
      type: "checkbox",
      value: job.id,
      "aria-label": `Compare ${nameOf(job)}`,
    });
    box.checked = this.#ids.has(job.id);
    box.addEventListener("change", () => {
      this.#ids[box.checked ? "add" : "delete"](job.id);
      this.#refresh();
    });
    return box;
  }
}

/** A heading that steps through some orders. @typedef {(title: string, ...orders: string[]) => Omit<Column, "cell">} Sorter */
/** @typedef {import("./widgets.js").Column<Api.Job>} Column */

/** @param {Api.Dataset[]} datasets @param {Picker} picker @param {Sorter} sorter @returns {Column[]} */
function columns(datasets, picker, sorter) {
  return [
    { title: "", kind: "pick", cell: (job) => picker.box(job) },
    {
      title: "Job",
      cell: (job) => [
        linkTo("jobs", job),
        h("small", {}, `${datasetName(datasets, job.spec.dataset)} → ${setting(job.spec.target)}`),
      ],
    },
    { title: "State", cell: (job) => badge(job.state) },
    {
      title: "Progress",
      cell: (job) =>
        hasEnded(job)
          ? h("small", {}, plural(job.progress.epoch, "epoch"))
          : [jobProgress(job), h("small", {}, timeLeft(job) || `epoch ${epochsOf(job)}`)],
    },
    {
      title: "Optimizer",
      kind: "wide",
      cell: ({ spec }) => [
        `${spec.optimizer.name} at ${figure(spec.optimizer.learning_rate)}`,
        h("small", {}, spec.schedule.name),
      ],
    },
    { title: "Loss", kind: "number wide", cell: lossOf },
    {
      ...sorter("Validation loss", "best"),
      kind: "number",
      cell: (job) => figure(job.result?.validation_loss),
    },
    {
      ...sorter("Score", "-validation_metric"),
      kind: "number",
      cell: (job) => [scoreOf(job), h("small", {}, f1Of(job) || intervalOf(job))],
    },
    {
      ...sorter("Created", "-created_at", "created_at"),
      kind: "number",
      cell: (job) => timeAgo(job.created_at),
    },
  ];
}

/** @param {View} view @param {Api.Dataset[]} datasets */
function noJobs(view, datasets) {
  if (FILTERS.some((name) => view.query[name]))
    return emptyState(
      "No job matches",
      "Try fewer filters.",
      linkButton("Show all jobs", "#/jobs"),
    );
  if (!access.write)
    return emptyState("No jobs yet", "They appear here as soon as someone submits one.");
  if (datasets.length)
    return emptyState(
      "No jobs yet",
      "Choose a data set and the column to predict. The rest has good defaults.",
      linkButton("Train a model", "#/jobs/new", "primary"),
    );
  return emptyState(
    "Start with a table",
    "Upload a CSV file, choose the column to predict, and watch the model train.",
    linkButton("Upload a data set", "#/datasets", "primary"),
  );
}
