"""From raw columns to a model: what is kept, scaled, weighted and warned of."""

import datetime
import random

import pytest

from harness.mixed_table import mixed_rows, to_csv

SMALL = {"model": {"hidden": [16]}}


def upload(daemon, **columns):
    return daemon.upload(to_csv([dict(zip(columns, row)) for row in zip(*columns.values())]))


def predict(daemon, job, *rows):
    return daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": list(rows)}).expect(200)


def evaluate(daemon, job, data):
    return daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": data["id"]}).expect(200)


def warned(job, *words):
    return any(all(word in warning for word in words) for warning in job["warnings"])


def noise(count, seed=0):
    draw = random.Random(seed)
    return [round(draw.gauss(0, 1), 4) for _ in range(count)]


def signs(values):
    return [1 if value > 0 else -1 for value in values]


@pytest.mark.parametrize("scaling", ["auto", "standard", "minmax"])
def test_a_constant_column_does_not_move_predictions(daemon, scaling):
    x = noise(100)
    data = upload(daemon, x=x, fixed=[14.62] * 100, y=[2 * value for value in x])
    job = daemon.train(dataset=data, target="y", features=["x", "fixed"], scaling=scaling, **SMALL)
    same, near = predict(daemon, job, {"x": 1, "fixed": 14.62},
                         {"x": 1, "fixed": 14.63})["predictions"]
    assert same == near == pytest.approx(2, abs=0.4)


def test_a_named_column_of_timestamps_is_learnt(daemon):
    data = upload(daemon, t=[1700000000 + i for i in range(60)], other=noise(60),
                  y=["late" if i >= 30 else "early" for i in range(60)])
    job = daemon.train(dataset=data, target="y", features=["t"])
    assert evaluate(daemon, job, data)["accuracy"] >= 0.95


def test_labels_keep_their_spelling(daemon):
    x = noise(100)
    job = daemon.train(dataset=upload(daemon, x=x, y=signs(x)), target="y", **SMALL)
    answer = predict(daemon, job, {"x": -2}, {"x": 2})
    assert answer["classes"] == answer["predictions"] == ["-1", "1"]
    assert job["warnings"] == []


@pytest.mark.parametrize("values, task, guessed", [
    (["a", "b", "c"], "classification", False),
    ([0.5, 1.5], "classification", False),
    (range(20), "classification", True),
    (range(21), "classification", True),
    (range(30, 70), "regression", False),
    ([0.5, 1, 2], "regression", True),
])
def test_the_task_follows_from_the_target(daemon, values, task, guessed):
    data = upload(daemon, x=noise(100), y=list(values) * 50)
    job = daemon.submit(dataset=data, target="y", epochs=1)
    assert (job["spec"]["task"], warned(job, "guess", "task")) == (task, guessed)


def test_ids_constants_and_free_text_are_left_out(daemon):
    count = 20000
    x = noise(count)
    data = upload(daemon, row=range(count), code=[f"k{i}" for i in range(count)],
                  CustomerId=random.Random(0).sample(range(10**8), count), fixed=[7] * count,
                  paid=random.Random(1).sample(range(10**8), count), x=x, y=signs(x))
    job = daemon.train(dataset=data, target="y", epochs=1, **SMALL)
    assert job["spec"]["features"] == ["paid", "x"]
    for column in ("row", "code", "CustomerId", "fixed"):
        assert warned(job, "left out", f'"{column}"')


def test_a_counter_is_kept_when_it_is_all_there_is(daemon):
    data = upload(daemon, x=range(100), y=[3 * i + 1000 for i in range(100)])
    job = daemon.train(dataset=data, target="y")
    assert predict(daemon, job, {"x": 50})["predictions"] == [pytest.approx(1150, abs=8)]


def test_plain_drops_and_scales_nothing(daemon):
    data = upload(daemon, row=range(100), fixed=[7] * 100, y=[1000.5] * 100)
    job = daemon.train(dataset=data, target="y", preset="plain", epochs=1,
                       model={"weights": [{"weight": [[0, 100]], "bias": [0.5]}]})
    assert job["spec"]["features"] == ["row", "fixed"]
    assert job["spec"]["validation"] is False
    assert daemon.history(job)[0]["loss"] == 300 ** 2


def test_inputs_come_in_the_order_of_features(daemon):
    data = upload(daemon, a=[1, 1], b=[10, 10], y=[0, 0])
    job = daemon.train(dataset=data, target="y", features=[" B", "a"], preset="plain", epochs=1,
                       model={"weights": [{"weight": [[1, 0]], "bias": [0]}]})
    assert job["spec"]["features"] == ["b", "a"]
    assert daemon.history(job)[0]["loss"] == 100


def test_rows_without_a_target_are_counted_and_left_out(daemon):
    x = noise(100)
    data = upload(daemon, x=x, y=[None] * 7 + signs(x)[7:])
    job = daemon.train(dataset=data, target="y", validation=False, batch_size=1, epochs=1, **SMALL)
    assert job["progress"]["steps"] == 93
    assert warned(job, "7 rows", "missing")


def test_numbers_can_be_categories_and_blanks_can_be_learnt(daemon):
    codes = [100 + i % 10 for i in range(300)]
    data = upload(daemon, code=codes, extra=[None if i % 3 else 5 + i % 7 for i in range(300)],
                  y=[code % 2 + (10.5 if i % 3 else 0) for i, code in enumerate(codes)])
    job = daemon.train(dataset=data, target="y", categorical=["code"], model={"hidden": []})
    assert evaluate(daemon, job, data)["r2"] > 0.995


def test_weekends_are_learnt_from_dates(daemon):
    days = [datetime.date(2021, 1, 1) + datetime.timedelta(i) for i in range(400)]
    data = upload(daemon, day=days, y=["rest" if day.weekday() > 4 else "work" for day in days])
    job = daemon.train(dataset=data, target="y")
    answer = predict(daemon, job, {"day": "2022-03-05"}, {"day": "2022-03-09"})
    assert answer["predictions"] == ["rest", "work"]


def test_several_targets_are_predicted_in_their_own_units(daemon):
    x = noise(200)
    data = upload(daemon, x=x, tiny=[v / 1000 for v in x], huge=[1e9 - 1e4 * v for v in x])
    job = daemon.train(dataset=data, target=["huge", "tiny"])
    [[huge, tiny]] = predict(daemon, job, {"x": 1})["predictions"]
    assert (huge, tiny) == (pytest.approx(1e9 - 1e4, abs=1e3), pytest.approx(1e-3, abs=1e-4))


@pytest.mark.parametrize("weighting, share, label", [
    ({}, 0.2, "0"),
    ({"class_weights": {"1.0": 12}}, 0.2, "1"),
    ({"class_weights": {"1.0": 3}}, 0.2, "0"),
    ({"row_weights": "w"}, 1 / 3, "0"),
    ({"row_weights": "w", "class_weights": {"0": 0.4}}, 1 / 3, "1"),
])
def test_row_weights_move_the_odds_and_class_weights_the_label(daemon, weighting, share, label):
    data = upload(daemon, x=[0] * 100, w=[1, 1, 1, 1, 2] * 20, y=[0, 0, 0, 0, 1] * 20)
    job = daemon.train(dataset=data, target="y", features=["x"], preset="plain", epochs=200,
                       model={"hidden": []}, optimizer={"name": "sgd", "learning_rate": 1},
                       **weighting)
    answer = predict(daemon, job, {"x": 0})
    assert answer["probabilities"][0][1] == pytest.approx(share, abs=1e-3)
    assert answer["predictions"] == [label]


def test_a_validation_data_set_is_matched_by_name(daemon):
    held_out = mixed_rows(80, seed=1)
    other = daemon.upload(to_csv([dict(reversed(row.items())) for row in held_out]
                                 + [{**held_out[0], "kind": "new"}]))
    job = daemon.train(dataset=daemon.upload(to_csv(mixed_rows(300))), target="kind",
                       validation={"dataset": other["id"]}, epochs=20, **SMALL)
    assert warned(job, "1 row", "validation")
    loss = evaluate(daemon, job, daemon.upload(to_csv(held_out)))["loss"]
    assert job["result"]["validation_loss"] == pytest.approx(loss, rel=1e-4)
