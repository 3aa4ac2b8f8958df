"""Each row's contributions, against Shapley values worked out from plain predictions."""

import csv
import io
import itertools
import math
import re

import numpy as np
import pytest

from harness.archive import tensors_of
from harness.columns import csv_of, rows_of
from harness.store import stored_model


def predict(daemon, job, rows, **query):
    return daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}, **query)


def explain(daemon, job, rows):
    return predict(daemon, job, rows, explain=True).expect(200)


def shapley_values(answer, row, background):
    """By the definition. `answer` gives a number for each of some rows."""
    names, count = list(row), len(row)
    subsets = [frozenset(subset) for size in range(count + 1)
               for subset in itertools.combinations(names, size)]
    answers = answer([{name: (row if name in subset else other)[name] for name in names}
                      for subset in subsets for other in background])
    worth = dict(zip(subsets, np.reshape(answers, (len(subsets), -1)).mean(1)))
    return worth[frozenset()], {
        name: sum((worth[subset | {name}] - worth[subset]) / count
                  / math.comb(count - 1, len(subset)) for subset in subsets if name not in subset)
        for name in names}


def numbers(rows, count, seed=0):
    values = np.random.default_rng(seed).normal(size=(count, rows)).round(3)
    return {f"x{i}": column for i, column in enumerate(values)}


def train_on_all(daemon, inputs, y, **spec):
    """With at most 32 rows, all are the background."""
    return daemon.train(dataset=daemon.upload(csv_of({**inputs, "y": y})), target="y",
                        features=list(inputs), validation=False, epochs=100, **spec)


@pytest.mark.parametrize("count, tolerance", [(5, 1e-5), (8, 0.03)])
def test_they_are_the_shapley_values(daemon, count, tolerance):
    x = {**numbers(24, count), "shade": ["red", "green", "blue"] * 8}
    y = 50 + 10 * (x["x0"] * x["x1"] * x["x2"] + x["x3"] + np.equal(x["shade"], "red"))
    job = daemon.train(dataset=daemon.upload(csv_of({**x, "y": y})), target="y", features=list(x),
                       validation={"folds": 5}, epochs=100)
    assert job["spec"]["model"]["members"] > 1 and job["spec"]["quantiles"]
    row = {**rows_of(numbers(1, count, seed=1))[0], "shade": "red", "x4": None}
    base, exact = shapley_values(lambda rows: predict(daemon, job, rows).json["predictions"],
                                 row, rows_of(x))
    found = explain(daemon, job, [row])
    assert found["base"] == [pytest.approx(base)]
    largest = max(map(abs, exact.values()))
    assert found["contributions"] == [pytest.approx(exact, abs=tolerance * largest)]


def test_a_linear_model_of_many_columns_gives_weight_times_distance_from_the_mean(daemon):
    x, weights = numbers(30, 120), np.linspace(-2, 2, 120)
    matrix = np.array(list(x.values())).T
    job = train_on_all(daemon, x, matrix @ weights, preset="plain",
                       scaling="none", scale_targets=False,
                       optimizer={"name": "sgd", "learning_rate": 1e-12},
                       model={"hidden": [], "weights": [{"weight": [list(weights)], "bias": [0]}]})
    found = explain(daemon, job, rows_of(x)[:1])["contributions"][0]
    assert list(found.values()) == pytest.approx(weights * (matrix[0] - matrix.mean(0)), abs=1e-4)


@pytest.mark.parametrize("labels", [["no", "no", "=yes"], ["a", "b", "c"]])
def test_classes_are_explained_in_probability(daemon, labels):
    x = numbers(30, 3)
    job = train_on_all(daemon, x, [labels[i] for i in np.digitize(x["x0"], [-0.5, 0.5])])
    rows = rows_of(x)[:8]
    found = explain(daemon, job, rows)
    assert len(set(found["predictions"])) > 1
    assert found["explained_classes"] == (["=yes"] * 8 if "no" in labels else found["predictions"])
    for i, row in enumerate(rows):
        place = found["classes"].index(found["explained_classes"][i])
        base, exact = shapley_values(
            lambda rows: [each[place] for each in predict(daemon, job, rows).json["probabilities"]],
            row, rows_of(x))
        assert found["base"][i] == pytest.approx(base, abs=1e-6)
        assert found["contributions"][i] == pytest.approx(exact, abs=1e-6)
    lines = list(csv.DictReader(io.StringIO(
        predict(daemon, job, rows, explain=True, format="csv").text)))
    assert [line["explained_class"] for line in lines] == [
        label.replace("=", "'=") for label in found["explained_classes"]]
    assert [float(line["contribution_x0"]) for line in lines] == [
        each["x0"] for each in found["contributions"]]


@pytest.fixture(scope="module")
def mixed(daemon):
    """A default job with two targets, whose data set is gone, and its table."""
    x = {**numbers(600, 7), '=a,"b"': ["u", "v", "w"] * 200,
         "day": [f"2024-{1 + i % 12:02}-{1 + i * 7 % 28:02}" for i in range(600)]}
    targets = {"y": x["x0"] * x["x1"] + 2 * x["x2"], "z": 1e6 + x["x3"]}
    dataset = daemon.upload(csv_of({**x, **targets}))
    job = daemon.train(dataset=dataset, target=["y", "z"], epochs=15,
                       validation={"split": "random"})
    daemon.delete(f"/v1/datasets/{dataset['id']}").expect(204)
    return job, rows_of(x)


def test_they_add_up_and_ignore_the_other_rows(daemon, mixed):
    job, rows = mixed
    found = explain(daemon, job, rows[:12])
    assert found["predictions"] == predict(daemon, job, rows[:12]).json["predictions"]
    for answer, base, parts in zip(found["predictions"], found["base"], found["contributions"],
                                   strict=True):
        assert list(parts) == list(rows[0])
        assert base + np.sum(list(parts.values()), 0) == pytest.approx(answer, abs=1e-5)
    assert explain(daemon, job, rows[7:8])["contributions"] == found["contributions"][7:8]


def test_the_base_is_near_the_mean_answer(daemon, mixed):
    job, rows = mixed
    answers = np.array(predict(daemon, job, rows).json["predictions"])
    miss = explain(daemon, job, rows[:1])["base"][0] - answers.mean(0)
    assert np.all(abs(miss) < 0.15 * answers.std(0))


def test_csv_has_the_same_figures(daemon, mixed):
    job, rows = mixed
    found = explain(daemon, job, rows[:3])
    header, *lines = csv.reader(io.StringIO(
        predict(daemon, job, rows[:3], explain=True, format="csv").text))
    assert header == ["y", "z", "base_y", "base_z",
                      *(f"contribution_{target}_{name}" for name in rows[0] for target in "yz")]
    assert [list(map(float, line[2:])) for line in lines] == [
        sum(parts.values(), base) for base, parts in zip(found["base"], found["contributions"])]


def test_they_come_with_intervals(daemon, mixed):
    job, rows = mixed
    bounded = predict(daemon, job, rows[:3], interval=0.8).expect(200)
    assert predict(daemon, job, rows[:3], interval=0.8, explain=True).json == {
        **bounded, **explain(daemon, job, rows[:3])}
    short, long = (predict(daemon, job, rows[:3], interval=0.8, explain=flag, format="csv").text
                   for flag in (False, True))
    assert all(map(str.startswith, long.splitlines(), short.splitlines()))


def test_a_long_reply_is_whole_in_both_formats(daemon):
    x = numbers(30, 2)
    job = train_on_all(daemon, x, x["x0"] > 0, model={"hidden": [4]})
    rows = rows_of(numbers(12000, 2, seed=1))
    found = explain(daemon, job, rows)
    place = found["classes"].index(found["explained_classes"][0])
    sums = [base + sum(parts.values())
            for base, parts in zip(found["base"], found["contributions"])]
    assert sums == pytest.approx([each[place] for each in found["probabilities"]], abs=1e-6)
    lines = csv.DictReader(io.StringIO(predict(daemon, job, rows, explain=True, format="csv").text))
    assert [float(line["contribution_x1"]) for line in lines] == [
        parts["x1"] for parts in found["contributions"]]


def test_too_many_rows_are_refused_with_the_limit(daemon):
    x = numbers(32, 8)
    job = daemon.train(dataset=daemon.upload(csv_of({**x, "y": x["x0"] + x["x1"]})), target="y",
                       preset="plain", validation=False, epochs=1, model={"hidden": [1024, 1024]})
    problem = predict(daemon, job, rows_of(x) * 20, explain=True).expect(413)
    most = int(re.search(r"at most (\d+) rows", problem["detail"])[1])
    assert most == 2 ** 40 // (32 * 65 * (9 * 1024 + 1025 * 1024 + 1025))


def test_levels_that_a_row_lacks_do_not_count_against_the_limit(daemon):
    x = {**numbers(4000, 7), "shop": [f"s{i % 2000}" for i in range(4000)]}
    job = daemon.train(dataset=daemon.upload(csv_of({**x, "y": x["x0"]})), target="y",
                       categorical=["shop"], preset="plain", validation=False, epochs=1,
                       model={"hidden": [512, 512]})
    problem = predict(daemon, job, rows_of(x), explain=True).expect(413)
    most = int(re.search(r"at most (\d+) rows", problem["detail"])[1])
    assert most == 2 ** 40 // (32 * 65 * (9 * 512 + 513 * 512 + 513))


def test_a_row_that_overflows_has_no_figures(daemon):
    x = numbers(20, 2)
    job = train_on_all(daemon, x, 100 * x["x0"], preset="plain", model={"hidden": []},
                       scaling="none", scale_targets=False,
                       optimizer={"name": "sgd", "learning_rate": 0.1})
    found = explain(daemon, job, [{"x0": 1e300, "x1": 0}, {"x0": 1, "x1": 0}])
    assert found["predictions"][0] is None and found["contributions"][0]["x0"] is None
    assert found["contributions"][1]["x0"] == pytest.approx(100 * (1 - x["x0"].mean()), 1e-3)


def test_an_ensembles_exports_hold_no_training_row(daemon, mixed):
    job, _ = mixed
    *_, background = tensors_of(stored_model(daemon, job))["background.dense"]
    rows = np.frombuffer(background, np.float32).reshape(32, -1)
    for kind in "onnx", "safetensors":
        export = daemon.get(f"/v1/jobs/{job['id']}/model", format=kind)
        assert export.status == 200 and not any(row[:2].tobytes() in export.body for row in rows)


def test_exports_hold_no_training_row(daemon):
    x = {"x0": np.arange(20) + 0.123, "x1": np.arange(20) ** 2 + 0.456}
    job = train_on_all(daemon, x, x["x0"], preset="plain", scaling="none",
                       optimizer="adam")
    cells = [np.float32(cell).tobytes() for cell in x["x1"]]
    assert all(cell in stored_model(daemon, job) for cell in cells)
    for kind in "onnx", "safetensors":
        export = daemon.get(f"/v1/jobs/{job['id']}/model", format=kind)
        assert export.status == 200 and not any(cell in export.body for cell in cells)
