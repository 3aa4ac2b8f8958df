// The levels of prediction interval that the page offers.

const PERCENTS = [50, 80, 90, 95, 99];
export const USUAL_LEVEL = 0.9;

/** @param {number} level */
export const intervalName = (level) => `${Math.round(100 * level)}% interval`;

/** Those that a job has enough validation rows for. @param {Api.Job} job */
export function intervalLevels({ spec, result }) {
  const rows = (spec.task === "regression" && result?.metrics?.rows) || 0;
  return PERCENTS.filter((share) => rows * (100 - share) >= 100 + share).map(
    (share) => share / 100,
  );
}
