"""Prediction intervals, on fresh rows of generated tables."""

import csv
import io

import numpy as np
import pytest

from harness import Daemon
from harness.mixed_table import to_csv
from harness.samples import DEFAULTS

LEVELS = (0.5, 0.8, 0.9, 0.95)
SMALL = {"model": {"hidden": [32, 32]}, "epochs": 30}
NOISES = {
    "even": lambda rng, level: level + rng.normal(0, 0.5, len(level)),
    "skewed": lambda rng, level: level**2 * rng.lognormal(0, 0.6, len(level)),
    "outlying": lambda rng, level: level + 0.3 * rng.standard_t(2, len(level)),
    "counts": lambda rng, level: rng.poisson(4 * level),
}


def table(noise, rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 3)).round(4)
    y = NOISES[noise](rng, np.exp(x[:, 0] + x[:, 1] ** 2))
    return {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": y}


def rows_of(columns):
    return [dict(zip(columns, row)) for row in zip(*(cells.tolist() for cells in columns.values()))]


def fit(daemon, columns, **spec):
    return daemon.train(dataset=daemon.upload(to_csv(rows_of(columns))),
                        **{"target": "y", **SMALL, **spec})


def ask(daemon, job, columns, **query):
    return daemon.post(f"/v1/jobs/{job['id']}/predict", to_csv(rows_of(columns)), **query)


def bounds(daemon, job, columns, level):
    reply = ask(daemon, job, columns, interval=level).expect(200)
    lower, answers, upper = (np.array(reply[key]) for key in ("lower", "predictions", "upper"))
    assert np.all((lower <= answers) & (answers <= upper))
    return lower, answers, upper


def covered(daemon, job, columns, level):
    lower, _, upper = bounds(daemon, job, columns, level)
    return (lower <= columns["y"]) & (columns["y"] <= upper)


def assert_coverage(daemon, job, columns):
    found = [covered(daemon, job, columns, level).mean() for level in LEVELS]
    assert found == pytest.approx(LEVELS, abs=0.03)


@pytest.mark.parametrize("noise, loss", [
    ("even", "squared"), ("skewed", "squared"), ("outlying", "huber"), ("counts", "poisson"),
    ("skewed", {"name": "quantile", "quantile": 0.9})], ids=str)
def test_fresh_rows_are_covered_as_often_as_was_asked(daemon, noise, loss):
    assert_coverage(daemon, fit(daemon, table(noise, 5000), loss=loss), table(noise, 5000, seed=1))


def test_so_they_are_by_a_default_job(daemon):
    job = fit(daemon, table("skewed", 3000), **DEFAULTS)
    assert_coverage(daemon, job, table("skewed", 5000, seed=1))


def test_an_ensembles_intervals_are_narrower_than_its_folds_errors(daemon):
    """Without noise the folds differ by much of their error, and their mean gains most."""
    def exact(rows, seed):
        x = np.random.default_rng(seed).uniform(-1, 1, (8, rows)).round(4)
        return {**dict(zip("abcdefgh", x)), "y": np.sin(3 * x[:4] * x[4:]).sum(axis=0)}

    job = daemon.train(dataset=daemon.upload(to_csv(rows_of(exact(2000, 0)))), target="y",
                       epochs=30)
    assert job["spec"]["model"]["members"] > 1
    assert_coverage(daemon, job, exact(5000, 1))
    held = daemon.get(f"/v1/jobs/{job['id']}/validation", interval=0.8).json["rows"]
    assert np.mean([row["lower"] <= row["truth"] <= row["upper"] for row in held]) < 0.77


def test_widths_follow_the_noise_and_stay_above_zero(daemon):
    job, fresh = fit(daemon, table("skewed", 5000)), table("skewed", 5000, seed=1)
    lower, answers, upper = bounds(daemon, job, fresh, 0.9)
    inside, fifths = covered(daemon, job, fresh, 0.9), np.array_split(answers.argsort(), 5)
    assert [inside[rows].mean() for rows in fifths] == pytest.approx([0.9] * 5, abs=0.06)
    assert (upper - lower)[fifths[-1]].mean() > 8 * (upper - lower)[fifths[0]].mean()
    assert bounds(daemon, job, fresh, 0.999)[0].min() == 0


def test_a_group_split_gives_intervals_for_new_groups(daemon):
    def patients(count, seed):
        rng = np.random.default_rng(seed)
        ids = np.arange(count).repeat(4)
        a, b, own = rng.normal(size=(3, count))[:, ids].round(3)
        return {"patient": ids, "a": a, "b": b, "y": a + own + rng.normal(0, 0.1, len(ids))}

    job = fit(daemon, patients(2000, 0), ignore=["patient"],
              validation={"split": "group", "column": "patient", "folds": 3})
    assert_coverage(daemon, job, patients(4000, 1))


def test_a_time_split_gives_intervals_for_the_latest_noise(daemon):
    past = table("even", 12000)
    past["y"][:8000] = np.exp(past["a"] + past["b"] ** 2)[:8000]
    job = fit(daemon, past, validation={"split": "time", "fraction": 0.3}, epochs=10)
    assert_coverage(daemon, job, table("even", 5000, seed=1))


def test_csv_long_replies_and_validation_rows_agree_for_several_targets(daemon):
    def both(rows, seed):
        columns = table("even", rows, seed)
        return {**columns, "z": -1000 * columns["y"]}

    job, fresh = fit(daemon, both(1000, 0), target=["y", "z"]), both(30000, 1)
    lower, answers, upper = bounds(daemon, job, fresh, 0.8)
    assert (upper - lower).mean(axis=0) == pytest.approx([1.35, 1350], rel=0.15)
    header, *lines = csv.reader(io.StringIO(
        ask(daemon, job, fresh, interval=0.8, format="csv").text))
    assert header == ["y", "z", "lower_y", "lower_z", "upper_y", "upper_z"]
    assert np.array_equal(np.array(lines, float), np.hstack([answers, lower, upper]))
    assert "lower" not in ask(daemon, job, both(1, 1)).json

    path = f"/v1/jobs/{job['id']}/validation"
    held = daemon.get(path, interval=0.8).json["rows"]
    truth, lower, upper = (np.array([row[key] for row in held])
                           for key in ("truth", "lower", "upper"))
    assert ((lower <= truth) & (truth <= upper)).mean(axis=0) == pytest.approx([0.8] * 2, abs=0.005)
    lines = daemon.get(path, interval=0.8, format="csv").text.splitlines()
    assert lines[0].split(",")[4:] == header


@pytest.mark.parametrize("target, header", [
    ("y", "y,lower,upper"), ("upper", "upper,lower_upper,upper_upper")])
def test_one_targets_columns(daemon, target, header):
    columns = table("even", 100)
    columns[target] = columns.pop("y")
    job = fit(daemon, columns, target=target)
    assert ask(daemon, job, columns, interval=0.5, format="csv").text.splitlines()[0] == header


def test_a_target_that_is_answered_exactly_has_no_width(daemon):
    columns = {**table("even", 100), "y": np.zeros(100)}
    job = fit(daemon, columns, task="regression", preset="plain", validation={"fraction": 0.5},
              model={"weights": [{"weight": [[0, 0, 0]], "bias": [0]}]})
    assert not np.any(bounds(daemon, job, columns, 0.9))


def test_what_has_no_intervals_is_refused(daemon):
    columns = table("even", 100)

    def refusal(job, level):
        return ask(daemon, job, columns, interval=level).expect(400, 422)["detail"]

    assert "is for regression" in refusal(fit(daemon, {**columns, "y": columns["y"] > 1}), 0.9)
    assert "with `validation`" in refusal(fit(daemon, columns, validation=False), 0.9)
    job = fit(daemon, columns, validation={"fraction": 0.19})
    bounds(daemon, job, columns, 0.9)
    assert "needs 39 validation rows, and this model had 19; ask for 0.9 " in refusal(job, 0.95)
    for level in (0, 1, 90, "wide"):
        assert "interval" in refusal(job, level)


def test_intervals_outlive_the_data_set_and_a_kill():
    columns = table("skewed", 300)
    with Daemon() as daemon:
        job = fit(daemon, columns)
        before = ask(daemon, job, columns, interval=0.9).expect(200)
        daemon.delete(f"/v1/datasets/{job['spec']['dataset']}").expect(200, 204)
        daemon.kill()
        daemon.start()
        assert ask(daemon, job, columns, interval=0.9).expect(200) == before
