// Which columns a model depends on, and what each adds to one answer.

import { access, get, path, post } from "./api.js";
import { datasetChoices } from "./datasets.js";
import { messageOf } from "./dialog.js";
import { fill, h } from "./dom.js";
import { figure, percent, plural, range } from "./format.js";
import { card, note, select, table, warningList } from "./widgets.js";

const MAX_COLUMNS_SHOWN = 15;
const MAX_TARGETS_SHOWN = 6;

const CHANGES = { r2: "fall in R²", d2: "fall in D²", log_loss: "rise in log loss" };

/** Makes bars on one scale, which holds 0 and all these values. @param {Api.Figure[]} values */
function barsFor(values) {
  const known = values.map((value) => value ?? 0);
  const least = Math.min(0, ...known);
  const length = Math.max(0, ...known) - least || 1;
  /** @param {string} kind @param {Api.Figure[]} ends */
  const stretch = (kind, ends) => {
    const [from, to] = ends.map((end) => ((end ?? 0) - least) / length).sort((a, b) => a - b);
    return h("i", { class: kind, style: { left: percent(from), width: percent(to - from) } });
  };
  /** @param {Api.Figure} value @param {Api.Figure[]} [interval] */
  return (value, interval) =>
    h(
      "div",
      { class: "bar" },
      stretch("zero", [0, 0]),
      stretch((value ?? 0) < 0 ? "below" : "above", [0, value]),
      interval && stretch("interval", interval),
    );
}

/** @param {Api.Importance} importance */
function importanceReport({ metric, measured_on: source, rows, columns, warnings }) {
  const shown = columns.slice(0, MAX_COLUMNS_SHOWN);
  const bar = barsFor(shown.flatMap(({ importance, interval }) => [importance, ...interval]));
  const scored = plural(rows, source === "dataset" ? "row" : `${source} row`);
  return [
    ...warningList(warnings),
    table(
      "Importance",
      [
        { title: "Column", cell: ({ name }) => name },
        { title: "", kind: "bars", cell: ({ importance, interval }) => bar(importance, interval) },
        { title: "Importance", kind: "number", cell: ({ importance }) => figure(importance) },
        { title: "95% interval", kind: "wide muted", cell: ({ interval }) => range(interval) },
      ],
      shown,
    ),
    note(
      `The ${CHANGES[metric]} on ${scored} when a column is shuffled.`,
      shown.length < columns.length && ` The first ${shown.length} of ${columns.length} columns.`,
    ),
  ];
}

/** @param {Api.Job} job @param {Api.Dataset[]} datasets @param {AbortSignal} signal */
export function importanceCard(job, datasets, signal) {
  const result = h("div", { class: "stack tight" });
  let latest = new AbortController();
  /** @param {string} dataset */
  function measure(dataset) {
    latest.abort();
    latest = new AbortController();
    const current = AbortSignal.any([signal, latest.signal]);
    fill(result, note("Measuring…"));
    get(path`v1/jobs/${job.id}/importance`, { query: { dataset }, signal: current }).then(
      (importance) => fill(result, importanceReport(importance)),
      (error) => current.aborted || fill(result, note(`No importance. ${messageOf(error)}.`)),
    );
  }
  measure("");
  /** @type {import("./widgets.js").Choice[]} */
  const choices = [["", "The job's own rows"], ...datasetChoices(datasets)];
  return card(
    "Importance of the columns",
    access.write && h("div", { class: "actions" }, select("Rows to shuffle", choices, "", measure)),
    result,
  );
}

/** @param {string} subject @param {number} base @param {[string, Api.Figure][]} parts @param {(value: Api.Figure) => string} show */
function contributionReport(subject, base, parts, show) {
  /** @param {[string, Api.Figure][]} some */
  const sum = (some) => some.reduce((total, [, value]) => total + (value ?? NaN), 0);
  parts.sort(([, a], [, b]) => Math.abs(b ?? 0) - Math.abs(a ?? 0));
  const rest = parts.slice(MAX_COLUMNS_SHOWN);
  const shown = parts.slice(0, MAX_COLUMNS_SHOWN);
  if (rest.length) shown.push([plural(rest.length, "other column"), sum(rest)]);
  const bar = barsFor(shown.map(([, value]) => value));
  return [
    table(
      "Contributions",
      [
        { title: "Column", cell: ([name]) => name },
        { title: "", kind: "bars", cell: ([, value]) => bar(value) },
        {
          title: "Contribution",
          kind: "number",
          cell: ([, value]) => ((value ?? 0) > 0 ? "+" : "") + show(value),
        },
      ],
      shown,
    ),
    note(`They take ${subject} from an average of ${show(base)} to ${show(base + sum(parts))}.`),
  ];
}

/** @param {Api.Explained} reply of one row */
function contributionReports({ contributions, base, explained_classes: labels, targets = [] }) {
  /** @param {Api.Figure | Api.Figure[]} values @param {number} target */
  const pick = (values, target) => [values].flat()[target];
  const subjects = labels ? [`the probability of ${labels[0]}`] : targets;
  return subjects.slice(0, MAX_TARGETS_SHOWN).flatMap((subject, target) =>
    contributionReport(
      subject,
      pick(base[0], target) ?? NaN,
      Object.entries(contributions[0]).map(([name, values]) => [name, pick(values, target)]),
      labels ? percent : figure,
    ),
  );
}

/** Asked for apart, so that the answer need not wait. @param {Api.Job} job @param {object | string} body of one row @param {AbortSignal} signal */
export function contributionsOf(job, body, signal) {
  const holder = h("div", { class: "stack tight" });
  post(path`v1/jobs/${job.id}/predict`, { query: { explain: true }, body, signal }).then(
    (reply) => fill(holder, contributionReports(reply)),
    (error) => fill(holder, note(`No contributions. ${messageOf(error)}.`)),
  );
  return holder;
}
