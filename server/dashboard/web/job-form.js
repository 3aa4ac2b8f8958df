// The form for a job. Each change is put to the daemon as a dry run, whose answer fills in the blanks.

import { get, path, post } from "./api.js";
import { Chart, colorAt } from "./chart.js";
import { datasetChoices, recentDatasets } from "./datasets.js";
import { isAbort, toast } from "./dialog.js";
import { fill, h } from "./dom.js";
import { networksOf, OF_EACH_RECIPE } from "./ensemble.js";
import { fieldGrid, markFaults, objectInput } from "./form.js";
import { count, setting } from "./format.js";
import { checklistInput, choiceInput, inputFor, menuInput } from "./inputs.js";
import { splitOf } from "./job-facts.js";
import { bodyFields } from "./schema.js";
import { card, emptyState, factList, failure, linkButton, warningList } from "./widgets.js";

const TYPING_PAUSE_MS = 250;
const COLUMN_LISTS = ["more_targets", "features", "ignore", "categorical", "text"];
// The daemon takes a list as the target. Here it is split, so that the usual case is one menu.
const TARGET_FIELDS = {
  target: { description: "The column to predict." },
  more_targets: { description: "Other columns for a regression to predict as well." },
};
const OF_TWO_CLASSES = ["positive_class", "threshold"];
/** @param {string[]} names */
const ofValidation = (...names) => names.map((name) => `validation/${name}`);
const OF_THE_SPLIT = ofValidation(
  "split",
  "column",
  "known_groups",
  "copies_together",
  "copies_within",
  "folds",
  "fraction",
);
// A clone names all of these, which would keep the daemon from choosing them for another target.
const OF_THE_TARGET = [
  ...OF_TWO_CLASSES,
  ...OF_THE_SPLIT,
  "class_weights",
  "task",
  "loss",
  "scale_targets",
];
/** The fields that no longer apply once an input gets a new value. @type {Record<string, string[]>} */
const OUTDATES = {
  "/validation/split": ofValidation("column", "known_groups"),
  "/validation/copies_together": ofValidation("copies_within"),
  "/validation/folds": ofValidation("fraction"),
  "/validation/fraction": ofValidation("folds"),
  "/validation/dataset": [...OF_THE_SPLIT, ...ofValidation("seed")],
};

// What the daemon chose along with a cloned ensemble's recipes.
const OF_THE_ENSEMBLE = ["model/recipes", "model/members", "quantiles", "bins", "validation/folds"];
/** The inputs that call for other recipes than a clone's. */
const REPLACE_RECIPES = ["hidden", "members", "from_job", "weights"].map(
  (name) => `/model/${name}`,
);
/** The setting of a clone's recipes that gives way to an input. @type {Record<string, string>} */
const OVERRIDES = {
  "/model/activation": "activation",
  "/model/dropout": "dropout",
  "/optimizer": "weight_decay",
  "/optimizer/weight_decay": "weight_decay",
  "/loss": "log_target",
};

/** @param {Record<string, any>} object @param {readonly string[]} names */
const without = (object, names) =>
  Object.fromEntries(Object.entries(object).filter(([name]) => !names.includes(name)));

/** The daemon's choices, less those that hold for only some recipes. @param {Api.Spec} spec */
function suggestionsOf(spec) {
  const { model } = spec;
  const varied = OF_EACH_RECIPE.filter((name) =>
    model.recipes?.some((recipe) => setting(recipe[name]) !== setting(model[name])),
  );
  const marks = Object.fromEntries(varied.map((name) => [name, "by recipe"]));
  return { ...spec, model: { ...model, ...marks } };
}

/** A sweep's trial is one network unless it asks for more. @param {Record<string, any>} spec */
function asTrial(spec) {
  const { hidden, recipes, from_job: parent } = spec.model ?? {};
  if (hidden && recipes) return { ...spec, model: without(spec.model, ["recipes", "members"]) };
  return recipes || parent ? spec : { ...spec, model: { members: 1, ...spec.model } };
}

/** @param {Api.DryRun} run */
const sizeOf = (run) =>
  factList([
    ["Split", splitOf(run.spec)],
    ["Training rows", count(run.training_rows)],
    ["Validation rows", count(run.validation_rows)],
    ["Networks", networksOf(run.spec.model)],
    ["Parameters", count(run.parameters)],
  ]);

export class JobForm {
  element = h("div", { class: "stack" });
  /** What the dry run has to say. */
  remarks = h("div", { class: "stack tight", "aria-live": "polite" });
  size = h("div", { class: "stack" });
  #input = objectInput({});
  /** @type {string | undefined} */ #target;
  /** Whether the recipes are a clone's, and not the user's own. */
  #hasClonedRecipes = false;
  #ofTrials = false;
  #timer = 0;
  #checking = new AbortController();
  #building = new AbortController();
  #datasets;
  #sections;
  #signal;

  /**
   * Null if there is no data set to train on, which the page then says.
   * @param {import("./router.js").View} view
   * @param {Record<string, string[]>} sections field names by title; the others go under "More"
   * @param {{spec?: Record<string, any>, ofTrials?: boolean}} options without a `spec`, it starts
   *   from what the address names
   */
  static async open(view, sections, { spec, ofTrials = false }) {
    const [fields, datasets] = await Promise.all([
      bodyFields("/v1/jobs"),
      recentDatasets(view.signal),
    ]);
    if (!datasets.length) {
      view.show(
        "No data sets",
        emptyState(
          "There is nothing to train on yet",
          "Upload a table first.",
          linkButton("Upload a data set", "#/datasets", "primary"),
        ),
      );
      return null;
    }
    const form = new JobForm(fields, datasets, sections, view.signal);
    form.#ofTrials = ofTrials;
    form.#hasClonedRecipes = Boolean(spec?.model.recipes);
    // Beside recipes these have no effect, and without them `hidden` would ask for one network.
    if (spec?.model.recipes) spec = { ...spec, model: without(spec.model, OF_EACH_RECIPE) };
    await form.#build(
      spec ?? { dataset: view.query.dataset ?? datasets[0].id, target: view.query.target },
    );
    return form;
  }

  /** @param {Api.Fields} fields @param {Api.Dataset[]} datasets @param {Record<string, string[]>} sections @param {AbortSignal} signal */
  constructor(fields, datasets, sections, signal) {
    this.fields = fields;
    this.schedule = new Chart("Learning rate", signal);
    this.#datasets = datasets;
    this.#sections = sections;
    this.#signal = signal;
    for (const type of ["input", "change"])
      this.element.addEventListener(type, (event) => this.#changed(event));
    signal.addEventListener("abort", () => this.stopChecking());
  }

  /** @returns {Record<string, any>} */
  read() {
    const { more_targets: more, ...spec } = this.#input.read() ?? {};
    return more && spec.target ? { ...spec, target: [...new Set([spec.target, ...more])] } : spec;
  }

  /** @param {string} pointer @returns {HTMLInputElement | HTMLSelectElement | null} */
  input(pointer) {
    return this.element.querySelector(`[data-pointer="${pointer}"]`);
  }

  stopChecking() {
    clearTimeout(this.#timer);
    this.#checking.abort();
  }

  /** Lays out the inputs for the columns of the spec's data set. @param {Record<string, any>} spec */
  async #build(spec) {
    this.#building.abort();
    this.#building = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#building.signal]);
    /** @type {Api.Dataset} */
    const dataset = await get(path`v1/datasets/${spec.dataset}`, { signal });
    const columns = dataset.columns.map(({ name }) => name);
    const datasetMenu = menuInput(datasetChoices(this.#datasets), null);
    datasetMenu.element.addEventListener("change", () => this.#changeDataset().catch(toast));
    this.#input = objectInput(
      { ...this.fields, ...TARGET_FIELDS },
      {
        "/dataset": datasetMenu,
        "/target": choiceInput(columns, "Choose a column"),
        "/row_weights": choiceInput(columns, "none"),
        // A class such as 007 is no number.
        "/positive_class": inputFor({ type: "string" }),
        "/validation/column": choiceInput(columns),
        "/validation/dataset": menuInput(datasetChoices(this.#datasets), "none"),
        ...Object.fromEntries(COLUMN_LISTS.map((name) => [`/${name}`, checklistInput(columns)])),
      },
    );
    const [target, ...more] = [spec.target].flat();
    this.#input.write({ ...spec, dataset: dataset.id, target, more_targets: more });
    this.#target = target;
    this.#layOut();
    this.#checkSoon();
  }

  /** @param {Event} event */
  #changed(event) {
    const { value, dataset } = /** @type {HTMLInputElement} */ (event.target);
    if (dataset.pointer === "/target") this.#changeTarget(this.#input.read().target);
    else if (value) this.#empty(OUTDATES[dataset.pointer ?? ""] ?? []);
    if (dataset.pointer === "/model/recipes") this.#hasClonedRecipes = false;
    else if (value && this.#hasClonedRecipes) this.#adaptRecipes(dataset.pointer ?? "");
    this.#checkSoon();
  }

  /** Keeps a clone's recipes from overriding the input that has changed. @param {string} pointer */
  #adaptRecipes(pointer) {
    if (REPLACE_RECIPES.includes(pointer))
      return this.#empty(OF_THE_ENSEMBLE.filter((field) => `/${field}` !== pointer));
    const input = this.input("/model/recipes");
    if (!input || !OVERRIDES[pointer]) return;
    /** @type {object[]} */
    const recipes = JSON.parse(input.value);
    input.value = JSON.stringify(recipes.map((recipe) => without(recipe, [OVERRIDES[pointer]])));
  }

  /** @param {string[]} fields */
  #empty(fields) {
    for (const input of fields.map((field) => this.input(`/${field}`))) {
      if (!input?.value) continue;
      input.value = "";
      input.dispatchEvent(new Event("change", { bubbles: true }));
    }
  }

  /** @param {string | undefined} target */
  #changeTarget(target) {
    if (this.#target && this.#target !== target)
      this.#empty([...OF_THE_TARGET, ...(this.#hasClonedRecipes ? OF_THE_ENSEMBLE : [])]);
    this.#target = target;
    for (const list of [this.#input.parts.get("features"), this.#input.parts.get("categorical")])
      list?.write(list.read()?.filter((/** @type {string} */ column) => column !== target));
  }

  async #changeDataset() {
    this.#changeTarget(undefined);
    const spec = this.read();
    for (const name of ["target", "row_weights", ...COLUMN_LISTS]) delete spec[name];
    await this.#build(spec);
    this.element.querySelector("select")?.focus();
  }

  #layOut() {
    const { parts } = this.#input;
    /** Plain fields come first, since a group takes whole rows. @param {string[]} names */
    const grid = (names) =>
      fieldGrid(
        ...names
          .flatMap((name) => parts.get(name)?.element ?? [])
          .sort((a, b) => Number(a.matches(".group")) - Number(b.matches(".group"))),
      );
    const placed = Object.values(this.#sections).flat();
    const others = [...parts.keys()].filter((name) => !placed.includes(name));
    fill(
      this.element,
      Object.entries(this.#sections).map(([title, names]) => card(title, grid(names))),
      h("details", { class: "card" }, h("summary", {}, "More settings"), grid(others)),
    );
  }

  #checkSoon() {
    this.stopChecking();
    this.#checking = new AbortController();
    this.#timer = setTimeout(() => this.#check(), TYPING_PAUSE_MS);
  }

  async #check() {
    const body = this.#ofTrials ? asTrial(this.read()) : this.read();
    if (!body.target) return this.#report(null, "Choose a target to see the schedule");
    try {
      const options = { body, query: { dry_run: true }, signal: this.#checking.signal };
      this.#report(await post("v1/jobs", options));
    } catch (error) {
      if (isAbort(error)) return;
      this.#report(null, "Mend the settings to see the schedule");
      markFaults(this.element, error);
      fill(this.remarks, failure(error));
    }
  }

  /** @param {Api.DryRun | null} run @param {string} [empty] */
  #report(run, empty) {
    markFaults(this.element);
    if (run) this.#input.suggest(suggestionsOf(run.spec));
    for (const name of run ? OF_TWO_CLASSES : [])
      this.#input.parts.get(name)?.element.toggleAttribute("hidden", !run?.spec.positive_class);
    fill(this.size, run && sizeOf(run));
    fill(this.remarks, run && warningList(run.warnings));
    const dots = run?.rates.map((rate) => ({ x: rate.step, y: rate.learning_rate })) ?? [];
    this.schedule.draw([{ label: "", color: colorAt(2), dots }], { xLabel: "Step", empty });
  }
}
