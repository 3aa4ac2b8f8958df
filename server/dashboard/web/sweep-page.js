// One sweep: its verdict, charts and leaderboard.

import { get, path, withQuery } from "./api.js";
import { h, patch } from "./dom.js";
import { count, figure, range, sentence, words } from "./format.js";
import { comparisonCard, leaderboardCard } from "./leaderboard.js";
import { hasEnded, stateButtons } from "./lifecycle.js";
import { nameOf } from "./links.js";
import { poll } from "./poll.js";
import { SweepCharts } from "./sweep-charts.js";
import { scoreName, sweepProgress, trialsOf } from "./sweep-facts.js";
import {
  badge,
  jsonDetails,
  linkButton,
  notice,
  pageHead,
  tiles,
  timeAgo,
  warningList,
} from "./widgets.js";

const MAX_POINTS = 500;

/** @param {import("./router.js").View} view */
export async function sweepPage(view) {
  /** @returns {Promise<Api.Sweep>} */
  const fetchSweep = () =>
    get(path`v1/sweeps/${view.id}`, { query: { top: MAX_POINTS }, signal: view.signal });
  const first = await fetchSweep();
  const summary = h("div", { class: "stack" });
  const tables = h("div", { class: "stack" });
  const charts = new SweepCharts(view, first, () => refresh());
  view.show(
    nameOf(first),
    summary,
    charts.element,
    tables,
    h("section", { class: "card" }, jsonDetails("The request as JSON", first.spec)),
  );

  const refresh = poll(view.signal, async () => {
    const sweep = await fetchSweep();
    patch(summary, head(sweep, refresh), remarks(sweep), figures(sweep));
    patch(tables, comparisonCard(sweep), sweep.kind !== "range_test" && leaderboardCard(sweep));
    await charts.update(sweep);
    return !hasEnded(sweep);
  });
}

/** @param {Api.Sweep} sweep @param {() => void} refresh */
function head(sweep, refresh) {
  return pageHead(
    [nameOf(sweep), badge(sweep.state)],
    [`${words(sweep.kind)} · `, timeAgo(sweep.created_at)],
    sweep.best_job && linkButton("Best trial", path`#/jobs/${sweep.best_job}`),
    linkButton("All trials", withQuery("#/jobs", { sweep: sweep.id })),
    stateButtons("sweeps", sweep, refresh),
  );
}

/** @param {Api.Sweep} sweep */
function remarks({ kind, error, warnings, winner, comparison, range_test: rangeTest }) {
  const summary = (comparison ?? rangeTest)?.summary;
  return h(
    "div",
    { class: "stack tight" },
    error && notice("danger", sentence(error.detail)),
    winner && kind !== "range_test" && notice("info", winner.summary),
    summary && notice("info", summary),
    warningList(warnings),
  );
}

/** @param {Api.Sweep} sweep */
function figures(sweep) {
  const { progress, winner, baseline } = sweep;
  const ranks = sweep.kind !== "range_test";
  return tiles([
    ranks &&
      (winner
        ? [
            `${scoreName(sweep)} to expect`,
            figure(winner.score),
            winner.interval && `95%: ${range(winner.interval)}`,
          ]
        : [scoreName(sweep), figure(sweep.leaderboard[0]?.mean), "mean over seeds"]),
    ranks && baseline != null && ["Baseline", figure(baseline), "the best constant answer"],
    ["Trials done", trialsOf(sweep), !hasEnded(sweep) && sweepProgress(sweep)],
    progress.rounds > 1 && ["Round", `${progress.round} of ${progress.rounds}`],
    ["Steps trained", count(progress.steps)],
    !ranks && ["Suggested rate", figure(sweep.range_test?.suggested_rate)],
  ]);
}
