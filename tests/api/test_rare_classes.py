"""Which label is answered: the positive class, thresholds and class weights."""

import itertools
import random
import statistics

import pytest

from harness.mixed_table import to_csv
from harness.samples import DEFAULTS

SMALL = {"target": "y", "model": {"hidden": [16]}}


def payments(count, seed):
    """About 2% are `fraud`, which is never the likelier class by much."""
    draw = random.Random(seed)
    frauds = [draw.random() < 0.02 for _ in range(count)]
    return [{"a": round(draw.gauss(1.5 * fraud, 1), 4), "b": round(draw.gauss(0, 1), 4),
             "y": "fraud" if fraud else "ok"} for fraud in frauds]


ROWS, FRESH = payments(5000, 0), payments(5000, 1)


@pytest.fixture
def train(daemon):
    return lambda **spec: daemon.train(**{**SMALL, "dataset": daemon.upload(to_csv(ROWS)), **spec})


def answers(daemon, job, rows):
    return daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}).expect(200)


def precision_and_recall(labels, rows):
    hits = sum(label == row["y"] == "fraud" for label, row in zip(labels, rows))
    return hits / labels.count("fraud"), hits / sum(row["y"] == "fraud" for row in rows)


def test_balanced_weights_move_labels_and_leave_probabilities(daemon, train):
    plain, balanced = (answers(daemon, train(**spec), FRESH)
                       for spec in ({}, {"class_weights": "balanced"}))
    assert balanced["probabilities"] == plain["probabilities"]
    mean = statistics.mean(row[0] for row in balanced["probabilities"])
    assert mean == pytest.approx(0.02, abs=0.005)
    assert precision_and_recall(balanced["predictions"], FRESH)[1] > 0.6
    assert plain["predictions"].count("fraud") < 20


@pytest.mark.parametrize("positive, column, threshold", [(None, 0, 0.1), ("ok", 1, 0.95)])
def test_labels_follow_a_threshold(daemon, train, positive, column, threshold):
    job = train(threshold=threshold, positive_class=positive)
    assert job["spec"]["positive_class"] == (positive or "fraud")
    answer = answers(daemon, job, FRESH)
    assert [label == (positive or "fraud") for label in answer["predictions"]] == [
        row[column] > threshold for row in answer["probabilities"]]


@pytest.mark.parametrize("rule", ["f1", {"recall": 0.8}, {"precision": 0.1}], ids=str)
def test_a_threshold_is_chosen_on_validation_and_served(daemon, train, rule):
    job = train(threshold=rule)
    rows = daemon.get(f"/v1/jobs/{job['id']}/validation").expect(200)["rows"]
    ranked = sorted(rows, key=lambda row: -row["probabilities"][0])
    hits = list(itertools.accumulate(row["truth"] == "fraud" for row in ranked))
    cuts = [{"precision": hit / n, "recall": hit / hits[-1], "f1": 2 * hit / (n + hits[-1])}
            for n, hit in enumerate(hits, 1)]
    if rule == "f1":
        best = max(cuts, key=lambda cut: cut["f1"])
    elif "recall" in rule:
        best = next(cut for cut in cuts if cut["recall"] >= 0.8)
    else:
        best = max((cut for cut in cuts if cut["precision"] >= 0.1), key=lambda cut: cut["recall"])
    metrics = job["result"]["metrics"]
    assert {name: metrics[name] for name in best} == pytest.approx(best)
    answer = answers(daemon, job, FRESH)
    assert [label == "fraud" for label in answer["predictions"]] == [
        row[0] > metrics["threshold"] for row in answer["probabilities"]]


def test_a_default_job_keeps_its_recall_and_calibration_on_fresh_rows(daemon, train):
    # With the hundred frauds of the smaller tables, chance alone moves a recall by 0.06.
    rows, fresh = payments(15000, 0), payments(30000, 1)
    job = train(**DEFAULTS, dataset=daemon.upload(to_csv(rows)), threshold={"recall": 0.8})
    answer, metrics = answers(daemon, job, fresh), job["result"]["metrics"]
    precision, recall = precision_and_recall(answer["predictions"], fresh)
    assert job["spec"]["model"]["members"] > 1
    assert recall == pytest.approx(0.8, abs=0.1)
    assert precision == pytest.approx(metrics["precision"], abs=0.02)
    mean = statistics.mean(row[0] for row in answer["probabilities"])
    assert mean == pytest.approx(0.02, abs=0.005)


def test_a_precision_out_of_reach_is_said_to_be(train):
    job = train(features=["b"], threshold={"precision": 0.9})
    assert any("no `threshold` gives a precision of 0.9" in text for text in job["warnings"])


@pytest.mark.parametrize("cells, named, resolved", [
    ((0, 1), 0, "0"), ((0, 1), 1.0, "1"), (("False", "True"), True, "True"),
    (("no", "yes"), None, "yes"), (("no", "yes"), "NO", "no")])
def test_the_positive_class_is_named_as_it_is_spelled(daemon, cells, named, resolved):
    data = daemon.upload(to_csv([{"x": i % 7, "y": cells[i % 2]} for i in range(40)]))
    job = {"dataset": data["id"], "target": "y", "positive_class": named}
    plan = daemon.post("/v1/jobs", job, dry_run="true").expect(200)
    assert plan["spec"]["positive_class"] == resolved


@pytest.mark.parametrize("spec, pointer, words", [
    ({"positive_class": "scam"}, "/positive_class", '"fraud", "ok"'),
    ({"positive_class": ["fraud"]}, "/positive_class", "no class"),
    ({"threshold": 1}, "/threshold", "between 0 and 1"),
    ({"threshold": "best"}, "/threshold", '"f1"'),
    ({"threshold": {"recall": 90}}, "/threshold", "above 0 to 1"),
    ({"threshold": {"recall": 0.9, "precision": 0.9}}, "/threshold", "one goal"),
    ({"threshold": "f1", "validation": False}, "/threshold", "has none"),
    ({"threshold": 0.3, "target": "a"}, "/threshold", "regression"),
])
def test_bad_settings_are_refused_by_name(daemon, spec, pointer, words):
    job = {**SMALL, "dataset": daemon.upload(to_csv(ROWS))["id"], **spec}
    [error] = daemon.post("/v1/jobs", job).expect(422)["errors"]
    assert error["pointer"] == pointer and words in error["detail"]
