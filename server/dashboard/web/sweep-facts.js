// Figures of a sweep that several parts show.

import { count, rounded, setting } from "./format.js";
import { scoreLabel } from "./scores.js";
import { progressBar } from "./widgets.js";

/** @param {Api.Sweep} sweep */
export const trialsOf = ({ progress }) =>
  `${count(progress.trials - progress.pending)} of ${count(progress.trials)}`;

/** @param {Api.Sweep} sweep */
export const sweepProgress = ({ progress }) =>
  progressBar(1 - progress.pending / (progress.trials || 1), "Trials done");

/** What the leaderboard ranks by. A sweep of 0.1.0 has no `figure`. @param {Api.Sweep} sweep */
export function scoreName({ figure: name, rank_by: rankBy }) {
  if (!name) return rankBy === "loss" ? "Best loss" : "Best accuracy or R²";
  return scoreLabel(name);
}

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
