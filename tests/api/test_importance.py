"""Permutation importance: that it is right, that it is honest, and where it comes from."""

import numpy as np
import pytest
from sklearn.metrics import d2_pinball_score, d2_tweedie_score, log_loss, r2_score

from harness.columns import csv_of, rows_of
from harness.sweeps import run_sweep


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    strong, weak, noise, error = rng.normal(size=(4, rows)).round(4)
    shade = rng.choice(["red", "green", "blue"], rows)
    y = 3 * strong + weak + 3 * (shade == "red") + 0.3 * error
    return {"noise": noise, "weak": weak, "shade": shade, "strong": strong, "y": 100 + 5 * y}


def importance(daemon, job, **query):
    return daemon.get(f"/v1/jobs/{job['id']}/importance", **query).expect(200)


def by_name(found):
    return {column["name"]: column for column in found["columns"]}


@pytest.fixture(scope="module")
def default_job(daemon):
    """Its data set is gone."""
    dataset = daemon.upload(csv_of(table(1000)))
    job = daemon.train(dataset=dataset, target="y")
    assert job["spec"]["model"]["members"] > 1 and job["spec"]["quantiles"]
    daemon.delete(f"/v1/datasets/{dataset['id']}").expect(204)
    return job


def test_the_default_job_finds_the_true_figures_and_keeps_them(daemon, default_job):
    found = importance(daemon, default_job)
    assert (found["metric"], found["measured_on"], found["warnings"]) == ("r2", "validation", [])
    # Shuffling a term of a sum adds twice its variance to the squared error.
    variances = {"strong": 9, "shade": 2, "weak": 1, "noise": 0}
    assert list(by_name(found)) == list(variances)
    for name, column in by_name(found).items():
        low, high = column["interval"]
        assert low <= column["importance"] <= high
        assert column["importance"] == pytest.approx(2 * variances[name] / 12.09, 0.2, 0.005)


def assert_agrees_with_shuffling(daemon, job, new, scorer):
    def score(columns):
        answer = daemon.post(f"/v1/jobs/{job['id']}/predict", csv_of(columns)).expect(200)
        return scorer(new["y"], answer.get("probabilities", answer["predictions"]))

    found = importance(daemon, job, dataset=daemon.upload(csv_of(new))["id"])
    assert (found["measured_on"], found["rows"]) == ("dataset", len(new["y"]))
    rng, whole = np.random.default_rng(0), score(new)
    for name, column in by_name(found).items():
        falls = [whole - score({**new, name: rng.permutation(new[name])}) for _ in range(6)]
        assert column["importance"] == pytest.approx(np.mean(falls), 0.06, 0.003)
    return found


def test_an_ensembles_agrees_with_shuffling_the_cells(daemon, default_job):
    assert_agrees_with_shuffling(daemon, default_job, table(1000, seed=1), r2_score)


@pytest.mark.parametrize("loss, metric, scorer", [
    ("cross_entropy", "log_loss", lambda *pair: -log_loss(*pair)),
    ("squared", "r2", r2_score),
    ("poisson", "d2", lambda *pair: d2_tweedie_score(*pair, power=1)),
    ("quantile", "d2", d2_pinball_score)])
def test_it_agrees_with_shuffling_the_cells(daemon, loss, metric, scorer):
    classes = loss == "cross_entropy"
    learnt, new = table(400), table(1500, seed=1)
    if classes:
        for each in learnt, new:
            each["y"] = np.array(["a", "b", "c"])[np.digitize(each["y"], [97, 110])]
    job = daemon.train(dataset=daemon.upload(csv_of(learnt)), target="y", epochs=20,
                       model={"hidden": [16]}, loss=loss)
    assert assert_agrees_with_shuffling(daemon, job, new, scorer)["metric"] == metric


@pytest.mark.parametrize("validation", [{"folds": 4}, {"fraction": 0.3}, False])
def test_a_memorised_id_counts_only_on_training_rows_and_with_a_warning(daemon, validation):
    rng = np.random.default_rng(2)
    signal, error = rng.normal(size=(2, 300))
    columns = {"id": [f"k{i}" for i in range(300)], "signal": signal, "y": signal + error}
    job = daemon.train(dataset=daemon.upload(csv_of(columns)), target="y", preset="plain",
                       features=["id", "signal"], categorical=["id"], validation=validation,
                       min_level_rows=1, model={"hidden": []}, epochs=300,
                       optimizer={"name": "adam", "learning_rate": 0.03}, early_stopping=False)
    assert daemon.history(job, by="epoch")[-1]["loss"] < 0.01
    found = importance(daemon, job)
    assert by_name(found)["signal"]["interval"][0] > 0.1
    if validation:
        assert (found["measured_on"], found["warnings"]) == ("validation", [])
        assert abs(by_name(found)["id"]["importance"]) < 0.01
    else:
        assert found["measured_on"] == "training" and "memorised" in found["warnings"][0]
        assert by_name(found)["id"]["importance"] > 0.5


def test_plain_jobs_and_trials_measure_on_request(daemon):
    dataset, held_out = (daemon.upload(csv_of(table(rows, rows))) for rows in (500, 70))
    spec = {"dataset": dataset["id"], "target": "y", "epochs": 30, "validation": {"fraction": 0.2},
            "scale_targets": True}
    asked, unasked = (daemon.train(**spec, preset="plain") for _ in range(2))
    apart = daemon.train(**{**spec, "validation": {"dataset": held_out["id"]}}, preset="plain")
    sweep = run_sweep(daemon, job=spec, grid={"seed": [1, 2]})
    trials = daemon.get("/v1/jobs", sweep=sweep["id"]).json["jobs"]
    for job, rows in (asked, 100), (apart, 70), (trials[0], 100):
        found = importance(daemon, job)
        assert (found["measured_on"], found["rows"]) == ("validation", rows)
        assert found["columns"][0]["name"] == "strong"

    daemon.delete(f"/v1/datasets/{dataset['id']}").expect(204)
    for job in unasked, trials[1]:
        assert daemon.get(f"/v1/jobs/{job['id']}/importance").expect(409)["code"] == (
            "dataset_deleted")
        assert importance(daemon, job, dataset=held_out["id"])["rows"] == 70


def test_a_named_data_set_is_checked_and_needs_the_full_token(start_daemon):
    daemon = start_daemon(env={"DESCENTD_TOKEN": "full", "DESCENTD_READ_TOKEN": "read"})
    columns = table(100)
    job = daemon.train(dataset=daemon.upload(csv_of(columns), name="own"), target="y", epochs=2)
    path, reader = f"/v1/jobs/{job['id']}/importance", {"Authorization": "Bearer read"}
    daemon.get(path, reader).expect(200)
    daemon.get(path, reader, dataset="own").expect(403)
    assert daemon.get(path, dataset="none").expect(422)["errors"][0]["pointer"] == "/dataset"

    gaps = daemon.upload(csv_of({**columns, "y": [None] * 40 + list(columns["y"][40:])}))
    assert importance(daemon, job, dataset=gaps["id"])["rows"] == 60
    lone = daemon.upload(csv_of({name: [cell] for name, cell in rows_of(columns)[0].items()}))
    assert daemon.get(path, dataset=lone["id"]).expect(422)["code"] == "too_few_rows"
    del columns["weak"]
    narrow = daemon.upload(csv_of(columns))
    assert '"weak"' in daemon.get(path, dataset=narrow["id"]).expect(422)["detail"]
