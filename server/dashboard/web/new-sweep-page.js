// A new sweep: a comparison of optimizers, a search, or a learning-rate range test.

import { fill, h } from "./dom.js";
import { fieldGrid, objectInput } from "./form.js";
import { checklistInput } from "./inputs.js";
import { JobForm } from "./job-form.js";
import { bodyFields, formsOf, namesOf } from "./schema.js";
import { SearchSpace } from "./search-space.js";
import { submissionForm } from "./submission.js";
import { card, note, pageHead, select } from "./widgets.js";

const SECTIONS = { "What the trials have in common": ["dataset", "target", "epochs"] };

/** @typedef {{label: string, help: string, element: HTMLElement, read: () => object}} Kind */

/** @param {import("./router.js").View} view */
export async function newSweepPage(view) {
  const [fields, job] = await Promise.all([
    bodyFields("/v1/sweeps"),
    JobForm.open(view, SECTIONS, { ofTrials: true }),
  ]);
  if (!job) return;
  /** @type {Record<string, Kind>} */
  const kinds = {
    comparison: comparison(fields, job.fields),
    search: search(fields, job.fields),
    range_test: rangeTest(fields),
  };
  const holder = h("div", { class: "stack" });
  const help = note();
  const menu = select(
    "Kind of sweep",
    Object.entries(kinds).map(([name, { label }]) => [name, label]),
    view.query.kind,
    (kind) => {
      view.remember({ kind });
      showKind();
    },
  );
  function showKind() {
    fill(holder, kinds[menu.value].element);
    fill(help, kinds[menu.value].help);
  }
  showKind();

  view.show(
    "New sweep",
    pageHead("New sweep", "Many variants of one job, ranked on the same validation rows."),
    submissionForm("sweeps", job, {
      verb: "Start the sweep",
      read: () => ({ ...kinds[menu.value].read(), job: job.read() }),
      more: card("What to vary", h("div", {}, menu), holder),
      aside: [help],
    }),
  );
}

/** @param {Api.Fields} fields @param {string[]} names */
const only = (fields, ...names) => Object.fromEntries(names.map((name) => [name, fields[name]]));

/** @param {Api.Schema} schema the fields of an object, or of a switch that is on */
const innerFields = (schema) => formsOf(schema).find((form) => form.properties)?.properties ?? {};

/** @param {Api.Fields} fields @param {Api.Fields} jobFields @returns {Kind} */
function comparison(fields, jobFields) {
  const contenders = objectInput(
    innerFields(fields.compare),
    {
      "/compare/optimizers": checklistInput(namesOf(jobFields.optimizer), "inline"),
      "/compare/schedules": checklistInput(namesOf(jobFields.schedule), "inline"),
    },
    "/compare",
  );
  contenders.write({ optimizers: ["sgd", "momentum", "rmsprop", "adam"] });
  const common = objectInput(only(fields, "name", "seeds", "rank_by"));
  return {
    label: "Compare optimizers and schedules",
    help: "Each optimizer with each schedule has its rate tuned on an equal budget. The winners are run again on fresh seeds, and tested against each other.",
    element: fieldGrid(contenders.element, common.element),
    read: () => ({ ...common.read(), compare: contenders.read() ?? {} }),
  };
}

/** @param {Api.Fields} fields @param {Api.Fields} jobFields @returns {Kind} */
function search(fields, jobFields) {
  const space = new SearchSpace(jobFields);
  const common = objectInput(
    only(fields, "name", "seeds", "rank_by", "samples", "seed", "halving"),
  );
  return {
    label: "Search over settings",
    help: "Every combination of the listed values is tried, with each random draw. Halving drops the worst points early.",
    element: h("div", { class: "stack" }, space.element, fieldGrid(common.element)),
    read: () => ({ ...common.read(), ...space.read() }),
  };
}

/** @param {Api.Fields} fields @returns {Kind} */
function rangeTest(fields) {
  const range = objectInput(innerFields(fields.range_test), {}, "/range_test");
  const common = objectInput(only(fields, "name"));
  return {
    label: "Find a learning rate",
    help: "One short run raises the rate step by step, and suggests one from how the loss responds. The optimizer is under More settings.",
    element: fieldGrid(common.element, range.element),
    read: () => ({ ...common.read(), range_test: range.read() ?? true }),
  };
}
