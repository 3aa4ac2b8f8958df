"""Metrics, against what the predictions for the same rows work out to."""

from unittest.mock import ANY

import numpy as np
import pytest

from harness.mixed_table import FEATURES, mixed_rows, to_csv

# test_scores.py holds these to scikit-learn's.
OF_ANY_TASK = dict.fromkeys(["baseline", "intervals"], ANY)
OF_CLASSES = dict.fromkeys(["positive_class", "threshold", "precision", "recall", "brier",
                            "average_precision", "calibration", "precision_recall"], ANY)
TRAINING, ROWS = mixed_rows(400), mixed_rows(3000, seed=1)


def train(daemon, rows, target, **spec):
    return daemon.train(dataset=daemon.upload(to_csv(rows)), target=target,
                        **{"features": FEATURES, "model": {"hidden": [16]}, "epochs": 40, **spec})


@pytest.fixture(scope="module")
def kinds(daemon):
    return train(daemon, TRAINING, "kind")


def evaluate(daemon, job, rows):
    return daemon.post(f"/v1/jobs/{job['id']}/evaluate",
                       {"dataset": daemon.upload(to_csv(rows))["id"]})


def predict(daemon, job, rows):
    return daemon.post(f"/v1/jobs/{job['id']}/predict", to_csv(rows)).expect(200)


def auc(scores, members):
    gaps = scores[members][:, None] - scores[~members]
    return np.mean((gaps > 0) + (gaps == 0) / 2)


@pytest.mark.parametrize("names", [["low", "mid", "top"], ["low", "low", "top"]])
def test_classification(daemon, names):
    rename = dict(zip(["low", "mid", "top"], names))
    training, rows = ([{**row, "kind": rename[row["kind"]]} for row in part]
                      for part in (TRAINING, ROWS))
    job = train(daemon, training, "kind")
    answer = predict(daemon, job, rows)
    classes, chances = answer["classes"], np.array(answer["probabilities"])
    truth = np.array([classes.index(row["kind"]) for row in rows])
    confusion = np.zeros((len(classes),) * 2, int)
    np.add.at(confusion, (truth, chances.argmax(axis=1)), 1)
    scored = [1] if len(classes) == 2 else [0, 1, 2]
    log_loss = pytest.approx(-np.log(chances[np.arange(len(rows)), truth]).mean(), rel=1e-5)

    assert evaluate(daemon, job, rows).expect(200) == {
        **OF_ANY_TASK, **OF_CLASSES,
        "rows": len(rows), "classes": classes, "confusion_matrix": confusion.tolist(),
        "loss": log_loss, "log_loss": log_loss, "warnings": [],
        "accuracy": pytest.approx(confusion.trace() / len(rows)),
        "auc": pytest.approx(np.mean([auc(chances[:, i], truth == i) for i in scored]), rel=1e-5),
        "f1": pytest.approx(np.mean(
            (2 * confusion.diagonal() / (confusion.sum(axis=0) + confusion.sum(axis=1)))[scored]))}


def test_regression_is_scored_in_the_original_units_and_its_loss_in_scaled_ones(daemon):
    job = train(daemon, TRAINING, "price")
    truth = np.array([row["price"] for row in ROWS])
    misses = predict(daemon, job, ROWS)["predictions"] - truth
    errors = {"rmse": pytest.approx(np.sqrt(np.mean(misses ** 2)), rel=1e-5),
              "mae": pytest.approx(np.abs(misses).mean(), rel=1e-5),
              "r2": pytest.approx(1 - np.mean(misses ** 2) / truth.var(), rel=1e-5)}
    assert evaluate(daemon, job, ROWS).expect(200) == {
        **errors, "rows": len(ROWS), "targets": [{"name": "price", **errors}], "warnings": [],
        **OF_ANY_TASK, "d2": errors["r2"],
        "loss": pytest.approx(np.mean(misses ** 2) / truth.var(), rel=0.3)}


def test_the_loss_on_the_validation_set_is_the_jobs_own(daemon):
    validation = {"dataset": daemon.upload(to_csv(ROWS))["id"]}
    job = train(daemon, TRAINING, "price", validation=validation)
    assert evaluate(daemon, job, ROWS).expect(200)["loss"] == pytest.approx(
        job["result"]["validation_loss"], rel=1e-4)


def test_rows_without_a_known_class_are_left_out_and_counted(daemon, kinds):
    extra = [{**ROWS[0], "kind": None}, {**ROWS[0], "kind": "other"}]
    found = evaluate(daemon, kinds, ROWS[:50] + extra).expect(200)
    assert "2 of 52" in found["warnings"][0]
    assert {**found, "warnings": []} == evaluate(daemon, kinds, ROWS[:50]).expect(200)
    assert "no row" in evaluate(daemon, kinds, extra).expect(422)["detail"]


def test_columns_may_be_typed_otherwise_than_in_training(daemon):
    grades = ["1", "2", "3", "A", "B", "C", "D"]
    rows = [{"grade": grades[i % 7], "size": i % 5 + 0.5, "colour": "rgb"[i % 3],
             "y": ["1", "2", "2", "x", "y", "z", "z"][i % 7]} for i in range(210)]
    job = train(daemon, rows, "y", features=["grade", "size", "colour"], epochs=200)
    numeric = [{**row, "size": None, "colour": None} for row in rows if row["grade"].isdigit()]
    assert evaluate(daemon, job, numeric).expect(200)["accuracy"] == 1


@pytest.mark.parametrize("column", ["depth", "kind"])
def test_an_absent_column_is_named(daemon, kinds, column):
    rows = [{name: cell for name, cell in row.items() if name != column} for row in ROWS[:50]]
    assert column in evaluate(daemon, kinds, rows).expect(422)["detail"]


@pytest.mark.parametrize("body", [{}, {"dataset": "nowhere"}])
def test_a_data_set_is_needed(daemon, kinds, body):
    problem = daemon.post(f"/v1/jobs/{kinds['id']}/evaluate", body).expect(422)
    assert problem["errors"][0]["pointer"] == "/dataset"
