// A sweep's tables: the ranking of its points, and the outcome of a comparison.

import { colorAt } from "./chart.js";
import { h } from "./dom.js";
import { ABSENT, count, duration, figure, plural, range } from "./format.js";
import { compareAddress, linkTo } from "./links.js";
import { leaders } from "./sweep-charts.js";
import { paramText, scoreName } from "./sweep-facts.js";
import { card, note, swatch, table } from "./widgets.js";

const MAX_ROWS = 100;

/** @param {Api.Estimate} estimate @param {(value: number) => string} show */
function withInterval({ mean, interval }, show = figure) {
  if (mean == null) return ABSENT;
  return [
    h("b", {}, show(mean)),
    interval && h("span", { class: "muted" }, ` ± ${show((interval[1] - interval[0]) / 2)}`),
  ];
}

/** The color of a row's curve, if it is among those drawn. @param {number} index @param {number} drawn */
const curveSwatch = (index, drawn) => swatch(index < drawn ? colorAt(index) : "none");

/** @param {{jobs: string[]}} row */
function trialLink({ jobs }) {
  if (jobs.length > 1) return h("a", { href: compareAddress(jobs) }, plural(jobs.length, "seed"));
  return jobs.length ? linkTo("jobs", { id: jobs[0] }, "1 seed") : ABSENT;
}

/** @param {Api.Rank} row */
const troubles = ({ pending, diverged, lost }) =>
  Object.entries({ pending, diverged, lost })
    .filter(([, amount]) => amount)
    .map(([name, amount]) => `${amount} ${name}`)
    .join(", ");

/** @param {Api.Sweep} sweep */
export function leaderboardCard(sweep) {
  const rows = sweep.leaderboard;
  const drawn = sweep.comparison ? 0 : leaders(sweep).length;
  const params = [...new Set(rows.flatMap((row) => Object.keys(row.params)))];
  /** @type {import("./widgets.js").Column<Api.Rank>[]} */
  const columns = [
    {
      title: "Rank",
      cell: (_, index) => [curveSwatch(index, drawn), index + 1],
    },
    ...params.map((name) => ({
      title: name,
      cell: (/** @type {Api.Rank} */ row) => paramText(row.params[name]),
    })),
    { title: scoreName(sweep), kind: "number", cell: (row) => withInterval(row) },
    ...(sweep.baseline == null
      ? []
      : [
          {
            title: "95% over rows",
            kind: /** @type {const} */ ("number"),
            cell: (/** @type {Api.Rank} */ row) => range(row.validation_interval) ?? ABSENT,
          },
        ]),
    sweep.rank_by === "loss"
      ? { title: "Accuracy or R²", kind: "number", cell: (row) => figure(row.metric) }
      : { title: "Loss", kind: "number", cell: (row) => figure(row.loss) },
    ...(sweep.kind === "comparison"
      ? [
          {
            title: "Stage",
            cell: (/** @type {Api.Rank} */ row) => (row.stage ? "rerun" : "tuning"),
          },
        ]
      : []),
    { title: "Epochs", kind: "number", cell: (row) => count(row.epochs) },
    {
      title: "Trials",
      kind: "number",
      cell: (row) => [trialLink(row), h("small", {}, troubles(row))],
    },
  ];
  return card(
    "Leaderboard",
    table("Leaderboard", columns, rows.slice(0, MAX_ROWS)),
    note(
      "± is the 95% interval over seeds. ",
      (sweep.winner?.candidates ?? 0) > 1 &&
        "The top rows are flattered by having been picked: report the figure to expect. ",
      sweep.progress.rounds > 1 && "Points of later rounds rank first. ",
      rows.length > MAX_ROWS && `These are the best ${MAX_ROWS}.`,
    ),
  );
}

/** @param {Api.Sweep} sweep */
export function comparisonCard(sweep) {
  if (!sweep.comparison) return null;
  const { contenders, pairs, target_loss: target } = sweep.comparison;
  const drawn = leaders(sweep).length;
  return card(
    "Contenders, each at its best rate",
    table(
      "Contenders",
      [
        {
          title: "Contender",
          cell: ({ label }, index) => [curveSwatch(index, drawn), label],
        },
        {
          title: "Rate",
          kind: "number",
          cell: (row) => [
            figure(row.learning_rate),
            row.rate_at_edge && h("small", {}, "at the range's edge"),
          ],
        },
        { title: scoreName(sweep), kind: "number", cell: (row) => withInterval(row) },
        {
          title: `Steps to a loss of ${figure(target)}`,
          kind: "number",
          cell: (row) => withInterval(row.steps_to_target, count),
        },
        {
          title: "Time to it",
          kind: "number",
          cell: (row) => withInterval(row.seconds_to_target, duration),
        },
        {
          title: "Trials",
          kind: "number",
          cell: (row) => [
            trialLink(row),
            row.diverged > 0 && h("small", {}, `${row.diverged} diverged`),
          ],
        },
      ],
      contenders,
    ),
    pairs.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, "Each pair"),
        table(
          "Pairs",
          [
            { title: "Verdict", kind: "wrap", cell: (pair) => pair.verdict },
            { title: "Difference", kind: "number", cell: (pair) => withInterval(pair.difference) },
            { title: "Corrected p", kind: "number", cell: (pair) => figure(pair.p_value) },
          ],
          pairs,
        ),
      ),
  );
}
