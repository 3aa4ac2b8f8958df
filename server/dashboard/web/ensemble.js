// The networks that answer together: their recipes, and each one's part in the blend.

import { ABSENT, count, figure, percent, plural, setting } from "./format.js";
import { card, note, table } from "./widgets.js";

/** A recipe has its own of each, in place of the model's. */
export const OF_EACH_RECIPE = /** @type {const} */ (["hidden", "activation", "dropout"]);

/** @param {Api.ModelSettings} model */
export function networksOf({ members = 1, recipes = [] }) {
  return recipes.length > 1 ? `${count(members)}, of ${recipes.length} recipes` : count(members);
}

/** @param {Api.Recipe} recipe */
const layersOf = ({ hidden, activation }) =>
  hidden.length ? `${setting(hidden)} ${activation}` : "linear";

/** @param {Api.Recipe} recipe */
function traitsOf(recipe) {
  const traits = [
    recipe.embedding && `embeddings of ${recipe.embedding}`,
    recipe.bins && `${recipe.bins} bins`,
    recipe.dropout && `dropout ${recipe.dropout}`,
    recipe.log_target && "log target",
    recipe.keeps_last && "keeps its last weights",
  ];
  return traits.filter(Boolean).join(", ") || ABSENT;
}

/** Nothing for one plain network. @param {Api.Job} job */
export function ensembleCard({ spec: { model }, result }) {
  const { members = 1, recipes = [model] } = model;
  if (members === 1 && !model.recipes) return null;
  const served = result?.model;
  /** @param {string} title @param {(recipe: Api.RecipeResult) => string} show */
  const outcome = (title, show) => ({
    title,
    kind: "number",
    /** @param {unknown} _ @param {number} index */
    cell: (_, index) => (served ? show(served.recipes[index]) : ABSENT),
  });
  return card(
    "Ensemble",
    table(
      "Recipes",
      [
        { title: "Layers", cell: layersOf },
        { title: "With", kind: "wide", cell: traitsOf },
        { title: "Members", kind: "number", cell: () => count(members / recipes.length) },
        outcome("Weight", ({ weight }) => (weight ? percent(weight) : "left out")),
        outcome("Validation loss", (recipe) => figure(recipe.validation_loss)),
        outcome("Best epoch", (recipe) => count(recipe.best_epoch)),
      ],
      recipes,
    ),
    served &&
      note(
        `The model has ${plural(served.members, "network")} and `,
        `${plural(served.parameters, "parameter")}.`,
      ),
  );
}
