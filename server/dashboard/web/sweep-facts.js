// Figures of a sweep that several parts show.

import { ABSENT, count, figure, rounded, setting } from "./format.js";
import { progressBar } from "./widgets.js";

/** @param {Api.Sweep} sweep */
export const trialsOf = ({ progress }) =>
  `${count(progress.trials - progress.pending)} of ${count(progress.trials)}`;

/** @param {Api.Sweep} sweep */
export const sweepProgress = ({ progress }) =>
  progressBar(1 - progress.pending / (progress.trials || 1), "Trials done");

/** @type {Record<string, string>} */
const NAMES = { auc: "AUC", rmse: "RMSE", mae: "MAE", r2: "R²", brier: "Brier score" };

/** What the leaderboard ranks by. A sweep of 0.1.0 has no `figure`. @param {Api.Sweep} sweep */
export function scoreName({ figure: name, rank_by: rankBy }) {
  if (!name) return rankBy === "loss" ? "Best loss" : "Best accuracy or R²";
  return NAMES[name] ?? name[0].toUpperCase() + name.slice(1).replace("_", " ");
}

/** @param {[number, number] | null} interval */
export const intervalText = (interval) => (interval ? interval.map(figure).join(" to ") : ABSENT);

/** A swept value, to four digits if it was drawn at random. @param {unknown} value @returns {string} */
export function paramText(value) {
  if (typeof value === "number") return String(rounded(value, 4));
  if (!value || typeof value !== "object" || Array.isArray(value)) return setting(value);
  return Object.entries(value)
    .map(([name, inner]) => (name === "name" ? inner : `${name} ${paramText(inner)}`))
    .join(", ");
}

/** @param {Record<string, unknown>} params */
export const pointLabel = (params) => Object.values(params).map(paramText).join(" · ") || "Trials";
