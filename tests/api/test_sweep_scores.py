"""What a sweep measures its trials on and by, and what it claims for its winner."""

import statistics

import numpy as np
import pytest

from harness.mixed_table import to_csv
from harness.sweeps import run_sweep

RATE = "optimizer.learning_rate"
JOB = {"target": "y", "preset": "plain", "model": {"hidden": [8]}, "epochs": 6, "batch_size": 50,
       "optimizer": {"name": "adam", "learning_rate": 0.02}}
LOWER_IS_BETTER = {"loss", "log_loss", "brier", "rmse", "mae"}


def upload(daemon, count, target, seed=0, width=4):
    """`target` makes the other columns from the inputs and from noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(width, count)).round(4)
    columns = {**{f"x{i}": cells for i, cells in enumerate(x)}, **target(x, rng.normal(size=count))}
    rows = zip(*(cells.tolist() for cells in columns.values()))
    return daemon.upload(to_csv([dict(zip(columns, row)) for row in rows]))["id"]


def even(x, noise):
    return {"y": np.where(x[0] + x[1] + noise > 0, "yes", "no")}


def rare(x, noise):
    return {"y": np.where(x[0] + 1.5 * noise > 3.5, "fraud", "ok")}


def amount(x, noise):
    return {"y": x[0] + x[1] + noise}


def coin(x, noise):
    return {"y": np.where(noise > 0, "yes", "no")}


def patients(x, noise):
    patient = np.arange(len(noise)) // 12
    return {"patient": np.char.add("p", patient.astype(str)), "y": 3 * noise[patient] + x[0]}


def drifting(x, noise):
    day = np.arange(len(noise))
    return {"day": (np.datetime64("2020-01-01") + day).astype(str), "y": x[0] + noise + day / 100}


def metrics(daemon, job):
    return daemon.job(job)["result"]["metrics"]


@pytest.mark.parametrize("target, name, figure", [
    *((even, name, name) for name in ("loss", "accuracy", "log_loss", "auc", "f1", "precision",
                                      "recall", "average_precision", "brier")),
    *((amount, name, name) for name in ("loss", "rmse", "mae", "r2", "d2")),
    (even, "metric", "accuracy"), (amount, "metric", "r2")])
def test_any_figure_ranks_in_its_own_direction(daemon, target, name, figure):
    sweep = run_sweep(daemon, job={**JOB, "dataset": upload(daemon, 500, target)}, rank_by=name,
                      grid={RATE: [1e-5, 0.02, 1e-3]}, seeds=2)
    assert (sweep["rank_by"], sweep["figure"]) == (name, figure)
    means = [row["mean"] for row in sweep["leaderboard"]]
    assert means == sorted(means, reverse=figure not in LOWER_IS_BETTER) and means[0] != means[-1]
    for row in sweep["leaderboard"]:
        own = [metrics(daemon, job) for job in row["jobs"]]
        assert row["scores"] == [each[figure] for each in own]
        assert row["validation_interval"] == pytest.approx(
            np.mean([each["intervals"][figure] for each in own], axis=0))
    best = metrics(daemon, sweep["best_job"])
    assert sweep["baseline"] == best["baseline"][figure]
    assert sweep["winner"]["uncorrected"] == best[figure]


@pytest.mark.parametrize("fields", [{}, {"halving": {"factor": 2, "rounds": 2}}])
def test_trials_that_overfit_show_what_they_serve(daemon, fields):
    job = {**JOB, "dataset": upload(daemon, 300, even, width=12), "model": {"hidden": [64]},
           "epochs": 80}
    for row in run_sweep(daemon, job=job, grid={RATE: [0.01, 0.03]}, **fields)["leaderboard"]:
        trial, = row["jobs"]
        served, history = metrics(daemon, trial), daemon.history(trial, by="epoch")
        assert row["mean"] == row["loss"] == served["loss"]
        assert row["metric"] == served["accuracy"]
        assert row["loss"] > 1.5 * min(point["validation_loss"] for point in history)


@pytest.mark.parametrize("grid", [
    {"class_weights": [None, "balanced"]}, {"threshold": [0.9, 0.15]},
    {"threshold": [0.15], "epochs": [6, 1], RATE: [0.02, 0.3]}])
def test_a_model_that_never_fires_does_not_win(daemon, grid):
    sweep = run_sweep(daemon, job={**JOB, "dataset": upload(daemon, 4000, rare)}, grid=grid)
    assert sweep["rank_by"] == "f1" and "ranked by `f1`" in sweep["warnings"][0]
    assert metrics(daemon, sweep["best_job"])["recall"] > 0
    if len(grid) == 1:
        assert sweep["leaderboard"][-1]["mean"] == 0
        assert sweep["leaderboard"][-1]["metric"] > sweep["leaderboard"][0]["metric"]


def test_the_loss_breaks_ties(daemon):
    job = {**JOB, "dataset": upload(daemon, 4000, rare), "threshold": 0.999}
    board = run_sweep(daemon, job=job, grid={RATE: [1e-3, 0.02]})["leaderboard"]
    assert [(row["params"][RATE], row["mean"]) for row in board] == [(0.02, 0), (1e-3, 0)]


def test_all_trials_take_the_split_that_the_data_asks_for(daemon):
    job = {**JOB, "dataset": upload(daemon, 1200, patients)}
    sweep = run_sweep(daemon, job=job, grid={"features": [["x0", "patient"], ["x0"], ["x1"]]})
    chosen = sweep["spec"]["job"]["validation"]
    assert (chosen["split"], chosen["column"]) == ("group", "patient")
    assert 'whole groups of "patient"' in " ".join(sweep["warnings"])
    held = [[row["row"] for row in
             daemon.get(f"/v1/jobs/{row['jobs'][0]}/validation").expect(200)["rows"]]
            for row in sweep["leaderboard"]]
    assert held[0] == held[1] == held[2]
    assert len(held[0]) == 12 * len({(n - 1) // 12 for n in held[0]})
    assert sweep["winner"]["score"] > 0.7 * sweep["baseline"]


def test_a_halving_on_a_time_split_is_the_same_when_posted_again(daemon):
    sweep = run_sweep(daemon, job={**JOB, "dataset": upload(daemon, 800, drifting)}, rank_by="mae",
                      grid={RATE: [1e-4, 1e-3, 0.01, 0.1]}, halving={"factor": 2})
    chosen = sweep["spec"]["job"]["validation"]
    assert (chosen["split"], chosen["column"], chosen["fraction"]) == ("time", "day", 0.2)
    for row in sweep["leaderboard"]:
        assert row["mean"] == metrics(daemon, row["jobs"][0])["mae"]
    again = run_sweep(daemon, **sweep["spec"])
    assert (again["spec"], again["winner"]) == (sweep["spec"], sweep["winner"])


@pytest.mark.parametrize("count, target, named, size", [
    (400, even, None, {"fraction": 0.2}), (60, even, None, {"folds": 5}),
    (600, rare, None, {"folds": 5}), (400, even, {"folds": 3}, {"folds": 3}),
    (60, even, {"fraction": 0.3}, {"fraction": 0.3})])
def test_trials_pay_for_folds_only_where_a_fifth_is_too_little(daemon, count, target, named, size):
    job = {**JOB, "dataset": upload(daemon, count, target), "preset": "auto", "validation": named}
    chosen = daemon.job(run_sweep(daemon, job=job)["best_job"])["spec"]["validation"]
    assert {name: chosen[name] for name in ("fraction", "folds") if name in chosen} == size


def test_a_sweep_from_a_job_needs_rows_that_it_has_not_learnt(daemon):
    job = {**JOB, "dataset": upload(daemon, 400, even)}
    job["model"] = {"from_job": daemon.train(**job)["id"]}
    refusal = daemon.post("/v1/sweeps", {"job": job, "seeds": 2}).expect(422)
    assert refusal["errors"][0]["pointer"] == "/job/model/from_job"
    assert "newer rows" in refusal["detail"]
    assert run_sweep(daemon, job={**job, "dataset": upload(daemon, 400, even, 1)})["winner"]
    assert run_sweep(daemon, job={**job, "validation": False})["best_job"]


def search(daemon, target, seed, **fields):
    job = {**JOB, "dataset": upload(daemon, 500, target, seed, width=20), "epochs": 4}
    return run_sweep(daemon, job=job, samples=120, **fields, random={
        RATE: {"log_uniform": [0.01, 0.1]}, "seed": {"integer": [0, 10 ** 6]}})


@pytest.mark.parametrize("fields", [{}, {"halving": {"factor": 2, "rounds": 2}}])
def test_the_best_of_many_trials_on_noise_is_no_better_than_chance(daemon, fields):
    winners = [search(daemon, coin, seed, rank_by="auc", **fields)["winner"] for seed in range(3)]
    assert statistics.mean(winner["uncorrected"] for winner in winners) > 0.58
    assert statistics.mean(winner["score"] for winner in winners) == pytest.approx(0.5, abs=0.05)
    for winner in winners:
        assert winner["interval"][0] < 0.5 and winner["candidates"] == 120
        assert "may be no better" in winner["summary"]


def test_with_a_signal_the_winners_score_is_that_on_fresh_rows(daemon):
    fresh, misses = upload(daemon, 5000, even, 99, width=20), []
    for seed in range(3):
        sweep = search(daemon, even, seed, rank_by="accuracy")
        truth = daemon.post(f"/v1/jobs/{sweep['best_job']}/evaluate",
                            {"dataset": fresh}).expect(200)["accuracy"]
        winner = sweep["winner"]
        assert winner["interval"][0] < truth < winner["interval"][1]
        assert "no better" not in winner["summary"]
        misses.append([winner["score"] - truth, winner["uncorrected"] - truth])
    corrected, uncorrected = np.mean(misses, axis=0)
    assert abs(corrected) < 0.04 < uncorrected


def test_a_lone_or_clear_winner_keeps_its_own_score(daemon):
    job = {**JOB, "dataset": upload(daemon, 3000, amount)}
    for rates in [0.02], [0.02, 1e-6]:
        sweep = run_sweep(daemon, job=job, grid={RATE: rates})
        own = metrics(daemon, sweep["best_job"])
        assert sweep["winner"]["score"] == own["loss"]
        assert sweep["winner"]["interval"] == own["intervals"]["loss"]
