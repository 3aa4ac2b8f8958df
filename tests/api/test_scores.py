"""A job's scores, against what scikit-learn makes of the validation rows that it hands out."""

import csv
import io

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from harness import eventually
from harness.mixed_table import to_csv
from harness.store import read_only
from harness.samples import DEFAULTS
from harness.sweeps import run_sweep

SMALL = {"model": {"hidden": [8]}, "epochs": 15, "batch_size": 64, "target": "y"}
FIFTH = {"split": "random", "fraction": 0.2}


def table(count, target, seed=0, digits=4):
    """Rows of two numbers. `target` makes the other columns from them and from noise."""
    a, b, noise = np.random.default_rng(seed).normal(size=(3, count)).round(digits)
    columns = {"a": a, "b": b, **target(a, b, noise)}
    return [dict(zip(columns, row)) for row in zip(*(cells.tolist() for cells in columns.values()))]


def rare(a, b, noise):
    return {"y": np.where(a + b + noise > 2.5, "fraud", "ok")}


def kinds(a, b, noise):
    return {"y": np.array(["=1+1", "b,c", "d", "e"])[np.digitize(a + noise / 2, [-1, 0, 1.5])]}


def amount(a, b, noise):
    return {"y": 1e9 + 3 * a + b * b + noise}


def amounts(a, b, noise):
    return {"y": a + noise, "z": 100 * b - 30 * noise}


def train(daemon, rows, **spec):
    return daemon.train(dataset=daemon.upload(to_csv(rows)),
                        **{**SMALL, "validation": FIFTH, **spec})


def download(daemon, job, **query):
    return daemon.get(f"/v1/jobs/{job['id']}/validation", **query).expect(200)


def column(rows, name):
    return np.array([row[name] for row in rows])


def class_figures(truth, labels, chances, classes, positive):
    scored = [positive] if positive else classes
    members, scores = truth[:, None] == scored, chances[:, [classes.index(c) for c in scored]]
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        truth, labels, labels=scored, average="macro", zero_division=0)
    log_loss = sk.log_loss(truth, chances, labels=classes)
    by_class = list(zip(members.T, scores.T))
    return {"accuracy": sk.accuracy_score(truth, labels), "loss": log_loss, "log_loss": log_loss,
            "precision": precision, "recall": recall, "f1": f1,
            "auc": np.mean([sk.roc_auc_score(*pair) for pair in by_class]),
            "average_precision": np.mean([sk.average_precision_score(*pair) for pair in by_class]),
            "brier": sum(sk.brier_score_loss(*pair) for pair in by_class)}


def errors(truth, answers):
    return {"rmse": np.sqrt(sk.mean_squared_error(truth, answers)),
            "mae": sk.mean_absolute_error(truth, answers), "r2": sk.r2_score(truth, answers)}


def assert_figures(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-9)


def assert_classes_agree(found, rows):
    truth, labels, chances = (column(rows, key) for key in ("truth", "prediction", "probabilities"))
    classes, positive = found["classes"], found["positive_class"]
    assert_figures(found, class_figures(truth, labels, chances, classes, positive))
    shares = (truth[:, None] == classes).mean(axis=0)
    assert_figures(found["baseline"], class_figures(
        truth, [classes[shares.argmax()]] * len(rows), np.tile(shares, (len(rows), 1)), classes,
        positive))
    assert found["confusion_matrix"] == sk.confusion_matrix(truth, labels).tolist()

    watched = np.full(len(rows), classes.index(positive)) if positive else chances.argmax(axis=1)
    came_true, chance = np.array(classes)[watched] == truth, chances[range(len(rows)), watched]
    bins = found["calibration"]
    assert np.allclose([column(bins, "observed"), column(bins, "probability")],
                       calibration_curve(came_true, chance, n_bins=10))
    assert column(bins, "rows").sum() == len(rows)
    assert all(each["low"] <= each["probability"] <= each["high"] for each in bins)
    if not positive:
        assert found["precision_recall"] is None
        return
    precision, recall, thresholds = sk.precision_recall_curve(came_true, chance)
    curve = np.column_stack([thresholds, precision[:-1], recall[:-1]])
    assert len(found["precision_recall"]) <= 100 and found["precision_recall"][-1]["recall"] == 1
    for point in found["precision_recall"]:
        assert np.abs(curve - list(point.values())).max(axis=1).min() < 1e-6


def assert_agrees(daemon, job, source):
    """`source` is the table that the validation rows are from."""
    found, reply = job["result"]["metrics"], download(daemon, job)
    rows, names = reply["rows"], reply.get("targets", ["y"])
    assert found["rows"] == reply["total"] == len(rows) == len(set(column(rows, "row")))
    truth = column(rows, "truth").reshape(len(rows), -1)
    assert truth.tolist() == [[source[row["row"] - 1][name] for name in names] for row in rows]
    for name, (low, high) in found["intervals"].items():
        assert low <= found[name] <= high and low < high
    if "classes" in found:
        assert_classes_agree(found, rows)
        assert job["result"]["validation_accuracy"] == found["accuracy"]
        return rows
    answers = column(rows, "prediction").reshape(truth.shape)
    assert_figures(found, errors(truth, answers))
    assert_figures(found["baseline"], errors(truth, np.tile(truth.mean(axis=0), (len(rows), 1))))
    for i, target in enumerate(found["targets"]):
        assert_figures(target, errors(truth[:, i], answers[:, i]))
    assert job["result"]["validation_r2"] == found["r2"]
    return rows


@pytest.mark.parametrize("target, spec", [
    (rare, {}), (rare, {"threshold": "f1"}), (rare, {"positive_class": "ok"}), (kinds, {}),
    (kinds, {"class_weights": "balanced"}), (amount, {}), (amounts, {"target": ["y", "z"]}),
    (kinds, {"model": None}), (amount, {"model": None})])
def test_the_figures_are_those_of_the_served_models_answers(daemon, target, spec):
    source = table(2000, target)
    job = train(daemon, source, **spec)
    rows = assert_agrees(daemon, job, source)
    served = daemon.post(f"/v1/jobs/{job['id']}/predict",
                         {"rows": [source[row["row"] - 1] for row in rows]}).expect(200)
    if "classes" in served:
        assert served["predictions"] == column(rows, "prediction").tolist()
        assert np.allclose(served["probabilities"], column(rows, "probabilities"), atol=1e-6)
    else:
        assert np.allclose(served["predictions"], column(rows, "prediction"), rtol=0, atol=1e-4)


@pytest.mark.parametrize("target", [rare, amount])
@pytest.mark.parametrize("split", ["random", "time"])
def test_folds_are_pooled(daemon, target, split):
    source = [{**row, "day": day} for day, row in enumerate(table(800, target))]
    validation = {"split": split, "folds": 3, **({"column": "day"} if split == "time" else {})}
    rows = assert_agrees(daemon, train(daemon, source, validation=validation, ignore="day"), source)
    assert set(column(rows, "fold")) == {1, 2, 3}
    assert len(rows) == (800 if split == "random" else 600)


@pytest.mark.parametrize("target", [rare, amount])
def test_a_default_job_scores_every_row(daemon, target):
    source = table(300, target)
    assert len(assert_agrees(daemon, train(daemon, source, **DEFAULTS), source)) == 300


@pytest.mark.parametrize("target", [rare, kinds, amount])
def test_a_validation_data_set_scores_as_it_evaluates_ties_and_all(daemon, target):
    source = table(1500, target, seed=1, digits=0)
    held_out = {"dataset": daemon.upload(to_csv(source))["id"]}
    job = train(daemon, table(1000, target), validation=held_out)
    assert len(set(map(str, column(assert_agrees(daemon, job, source), "prediction")))) < 60
    evaluation = daemon.post(f"/v1/jobs/{job['id']}/evaluate", held_out).expect(200)
    assert {**evaluation, "warnings": []} == job["result"]["metrics"]


def test_csv_has_the_same_rows_with_safe_text_and_a_limit_samples_evenly(daemon):
    job = train(daemon, table(30000, kinds), epochs=1)
    rows = download(daemon, job)["rows"]
    header, *lines = csv.reader(io.StringIO(
        daemon.get(f"/v1/jobs/{job['id']}/validation", format="csv").text))
    assert header == ["row", "fold", "true_y", "y",
                      *(f"probability_{name}" for name in ("=1+1", "b,c", "d", "e"))]
    safe = {"=1+1": "'=1+1"}
    assert [[int(line[0]), int(line[1]), *line[2:4], *map(float, line[4:])] for line in lines] == [
        [row["row"], 1, *(safe.get(row[key], row[key]) for key in ("truth", "prediction")),
         *row["probabilities"]] for row in rows]
    assert download(daemon, job, limit=7)["rows"] == [rows[i * len(rows) // 7] for i in range(7)]


def test_many_classes_have_no_confusion_matrix_in_a_result(daemon):
    source = [{"a": i % 101 + i / 1e4, "y": f"c{i % 101}"} for i in range(1010)]
    found = train(daemon, source, epochs=1)["result"]["metrics"]
    assert len(found["classes"]) == 101 and found["confusion_matrix"] is None


def test_a_job_without_validation_has_no_scores(daemon):
    job = train(daemon, table(200, amount), validation=False, epochs=1)
    assert job["result"]["metrics"] is None
    assert daemon.get(f"/v1/jobs/{job['id']}/validation").expect(409)["code"] == "no_validation"


def test_a_trial_keeps_a_sample_lists_are_brief_and_deleting_leaves_nothing(start_daemon):
    daemon = start_daemon()
    job = {**SMALL, "dataset": daemon.upload(to_csv(table(40000, kinds)))["id"], "epochs": 1,
           "validation": {"split": "random", "fraction": 0.8}}
    sweep = run_sweep(daemon, job=job, grid={"optimizer": ["adam"]})
    listed, = daemon.get("/v1/jobs").expect(200)["jobs"]
    whole = daemon.job(listed)["result"]["metrics"]
    assert listed["result"]["metrics"] == {
        name: value for name, value in whole.items()
        if name not in ("classes", "confusion_matrix", "calibration", "precision_recall")}
    twin = daemon.train(**listed["spec"])
    sample, every = download(daemon, listed), download(daemon, twin)
    assert len(sample["rows"]) < sample["total"] == len(every["rows"]) == whole["rows"]
    assert sample == download(daemon, twin, limit=len(sample["rows"]))
    with read_only(daemon) as db:
        assert dict(db.execute("SELECT name, value FROM figures WHERE job = 1")) == {
            name: whole[name] for name in whole["intervals"]}
        daemon.delete(f"/v1/sweeps/{sweep['id']}").expect(204)
        for name in "scores", "figures", "validation_parts":
            assert db.execute(f"SELECT DISTINCT job FROM {name}").fetchall() == [(2,)]


def test_intervals_say_how_far_split_seeds_differ_and_folds_narrow_them(daemon):
    source = table(7000, lambda a, b, noise: {"y": np.where(a + 0.7 * noise > 0, "yes", "no")})
    *splits, folds = (
        train(daemon, source, epochs=4, validation=validation)["result"]["metrics"]
        for validation in [*({**FIFTH, "fraction": 0.1, "seed": seed} for seed in range(5)),
                           {"split": "random", "folds": 5}])
    assert np.ptp(column(splits, "accuracy")) > 0.01
    for found in splits:
        low, high = found["intervals"]["accuracy"]
        assert low < folds["accuracy"] < high
        assert 2 * np.ptp(folds["intervals"]["accuracy"]) < high - low < 0.1


def warnings_about(job, words):
    return [warning for warning in job["warnings"] if words in warning]


def test_fraud_that_never_fires_scores_zero_and_is_named(daemon):
    source = table(4000, lambda a, b, noise: {"y": np.where(a / 2 + noise > 2.6, "fraud", "ok")})
    job = train(daemon, source)
    found = job["result"]["metrics"]
    assert (found["positive_class"], found["f1"], found["recall"]) == ("fraud", 0, 0)
    assert found["accuracy"] == found["baseline"]["accuracy"] > 0.98
    assert found["intervals"]["recall"][0] == 0 and 0.2 < found["intervals"]["recall"][1] < 0.6
    warning, = warnings_about(job, "never predicts")
    assert all(word in warning for word in ('"fraud"', "threshold", "class_weights"))
    cured = train(daemon, source, threshold={"recall": 0.5})
    assert cured["result"]["metrics"]["recall"] >= 0.5 and not warnings_about(cured, "never")


@pytest.mark.parametrize("target", [lambda a, b, noise: {"y": noise},
                                    lambda a, b, noise: {"y": np.where(noise > 0, "p", "q")}])
@pytest.mark.parametrize("rows, spec", [(5000, {}), (400, DEFAULTS)], ids=["small", "default"])
def test_noise_is_no_better_than_a_constant(daemon, target, rows, spec):
    assert len(warnings_about(train(daemon, table(rows, target), **spec), "no better than")) == 1


def test_a_weak_signal_or_a_tiny_class_is_no_fault(daemon):
    weak = train(daemon, table(20000, lambda a, b, noise: {"y": a / 5 + noise}), epochs=3)
    assert 0 < weak["result"]["metrics"]["r2"] < 0.05 and not warnings_about(weak, "On validation")
    source = table(900, lambda a, b, noise: {"y": np.array(list("abcdefghi"))[
        np.digitize(a, np.linspace(-1.2, 1.2, 8))]})
    source[:3] = [{**row, "y": "z"} for row in source[:3]]
    job = train(daemon, source, epochs=100, validation={"split": "random", "folds": 3})
    assert job["result"]["metrics"]["accuracy"] > 0.8 and not warnings_about(job, "On validation")


def test_known_groups_are_scored_beside_new_ones(daemon):
    levels = np.random.default_rng(1).normal(size=40)
    source = [{**row, "who": f"p{i % 40}", "y": levels[i % 40] + row["y"] / 10}
              for i, row in enumerate(table(1200, lambda a, b, noise: {"y": noise}))]
    validation = {"split": "group", "column": "who", "folds": 3, "known_groups": True}
    result = train(daemon, source, validation=validation, epochs=60, early_stopping=False)["result"]
    assert result["metrics"]["r2"] < 0.3 and result["known_group_metrics"]["r2"] > 0.9


def test_a_model_is_scored_wherever_it_stops_and_warned_of_once(start_daemon):
    daemon = start_daemon("--checkpoint-seconds", 0.02, "--workers", 1)
    source = table(1000, lambda a, b, noise: {"y": noise})
    spec = {**SMALL, "dataset": daemon.upload(to_csv(source)), "validation": FIFTH,
            "epochs": 1_000_000, "early_stopping": False, "batch_size": 4}
    job = daemon.submit(**spec)
    path = f"/v1/jobs/{job['id']}"
    for _ in range(2):
        seen = daemon.job(job)["progress"]["step"]
        eventually(lambda: daemon.job(job)["progress"]["step"] > seen + 500)
        paused = daemon.post(f"{path}/pause").expect(200)
        assert_agrees(daemon, paused, source)
        assert len(warnings_about(paused, "no better than")) == 1
        assert not warnings_about(daemon.post(f"{path}/resume").expect(200), "no better than")

    # After the kill another job takes the worker, so this one ends at its last checkpoint.
    with read_only(daemon) as db:
        eventually(lambda: db.execute("SELECT step FROM jobs").fetchone()[0]
                   > paused["progress"]["step"])
    daemon.submit(**spec, priority=1)
    daemon.kill()
    assert_agrees(daemon, daemon.start().post(f"{path}/cancel").expect(200), source)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_scoring_at_checkpoints_leaves_the_run_as_it_was(daemon, start_daemon, precision):
    spec = {"validation": {"split": "random", "folds": 3}, "threshold": "f1", "batch_size": 7,
            "epochs": 40, "early_stopping": False, "precision": precision,
            "model": {"hidden": [32, 16], "dropout": 0.1}}
    seldom, often = (train(each, table(1500, rare), **spec)["result"]
                     for each in (daemon, start_daemon("--checkpoint-seconds", 0.001)))
    assert often == seldom
