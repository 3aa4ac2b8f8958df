"""The auto preset learns well on its own, and beside whatever a job names."""

import math
import random

import pytest

from harness.mixed_table import FEATURES, mixed_rows, to_csv

OPTIMIZERS = ["sgd", "momentum", "rmsprop", "adam", "adamw", "adagrad", "nadam", "lion", "muon"]
SCHEDULES = ["constant", "inverse_time", "exponential", "inverse_sqrt", "staircase", "cosine",
             "plateau", "linear", "one_cycle", "cosine_restarts"]
ONE = {"members": 1}


@pytest.fixture(scope="module")
def score(daemon):
    """The R² on fresh rows, which the table's noise and blanks keep below 0.95. Those rows
    are of the same days, so the trend along `day` calls for no time split."""
    data, fresh = (daemon.upload(to_csv(mixed_rows(500, seed))) for seed in (0, 1))

    def train(**spec):
        job = daemon.train(dataset=data, target="price", features=FEATURES,
                           validation={"split": "random"}, **spec)
        assert job["warnings"] == []
        reply = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": fresh["id"]})
        return reply.expect(200)["r2"]

    return train


@pytest.fixture(scope="module")
def linear(score):
    return score(model={"hidden": []}, bins=0)


@pytest.fixture(scope="module")
def constant_rate(score):
    return score(optimizer="adam", schedule="constant", model=ONE)


def test_defaults_come_close_to_the_noise(score):
    assert score() > 0.9


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("spec", [
    {"model": ONE}, {"model": {"members": 10, "hidden": [32, 32]}, "epochs": 30}],
    ids=["one", "ensemble"])
def test_any_optimizer_beats_a_linear_model(score, linear, optimizer, spec):
    assert score(optimizer=optimizer, **spec) > linear > 0.7


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_any_schedule_learns_about_as_well_as_a_constant_rate(score, constant_rate, schedule):
    assert score(optimizer="adam", schedule=schedule, model=ONE) > constant_rate - 0.05


def test_a_handful_of_rows_is_fitted(daemon):
    xor = daemon.upload("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    squares = daemon.upload("x,y\n" + "".join(f"{x},{x * x}\n" for x in range(-12, 13)))
    for data, task in ((xor, "classification"), (squares, "regression")):
        job = daemon.train(dataset=data, target="y", task=task)
        reply = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": data["id"]})
        assert reply.expect(200)["loss"] < 0.02


def test_an_optimizer_without_decay_serves_its_best_epoch_on_a_small_table(daemon):
    rows = [{**row, "price": other["price"]} for row, other in zip(*(
        mixed_rows(400, seed) for seed in (0, 1)))]
    job = daemon.train(dataset=daemon.upload(to_csv(rows)), target="price", optimizer="adam",
                       model=ONE)
    losses = [point["validation_loss"] for point in daemon.history(job, by="epoch")]
    assert job["result"]["validation_loss"] == pytest.approx(min(losses))
    assert min(losses) < 0.9 * losses[-1]


def formula_table(formula, inputs, rows, seed, noise=0):
    rng = random.Random(seed)
    points = [[rng.uniform(-2, 2) for _ in range(inputs)] for _ in range(rows)]
    return to_csv([{**{f"x{i}": x for i, x in enumerate(point)},
                    "y": formula(*point) + rng.gauss(0, noise) if noise else formula(*point)}
                   for point in points])


def on_fresh_rows(daemon, job, *table, **options):
    fresh = daemon.upload(formula_table(*table, rows=500, seed=1, **options))
    return daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": fresh["id"]}).expect(200)


def resolved(daemon, table, **spec):
    """For one network, unless `spec` says otherwise."""
    spec = {"dataset": daemon.upload(table)["id"], "target": "y", "model": ONE, **spec}
    return daemon.post("/v1/jobs", spec, dry_run="true").expect(200)["spec"]


def test_a_straight_line_is_drawn_to_its_ends(daemon):
    line = to_csv([{"x": x / 10, "y": x / 5} for x in range(200)])
    job = daemon.train(dataset=daemon.upload(line), target="y")
    assert job["result"]["validation_r2"] > 0.999 and job["diagnosis"] == []
    ends = daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": [{"x": 0}, {"x": 19.9}]})
    assert ends.expect(200)["predictions"] == pytest.approx([0, 39.8], abs=0.2)


@pytest.mark.parametrize("formula, inputs, rows", [
    (lambda x: 2 * x, 1, 60),
    (lambda x: x * x, 1, 200),
    (lambda a, b, c, d: a - 2 * b + 3 * c + d, 4, 200),
    (lambda a, b, _: a * b, 3, 200),
    (lambda a, b: a * b + a, 2, 2500),
])
def test_a_formula_is_learnt_almost_exactly(daemon, formula, inputs, rows):
    job = daemon.train(dataset=daemon.upload(formula_table(formula, inputs, rows, 0)), target="y",
                       validation=False)
    assert on_fresh_rows(daemon, job, formula, inputs)["r2"] > 0.999


def test_so_it_is_by_a_default_job(daemon):
    def formula(a, b, _):
        return a * b

    job = daemon.train(dataset=daemon.upload(formula_table(formula, 3, 200, 0)), target="y")
    assert job["spec"]["model"]["members"] > 1
    assert on_fresh_rows(daemon, job, formula, 3)["r2"] > 0.999


def test_regularization_grows_with_the_noise(daemon):
    specs = [resolved(daemon, formula_table(lambda a, b: a + b, 2, 200, 0, noise))
             for noise in (0, 0.15, 1)]
    none, some, full = (spec["model"]["dropout"] for spec in specs)
    assert 0 == none < some < full == 0.2
    none, some, full = (spec["optimizer"]["weight_decay"] for spec in specs)
    assert none < some < full


def test_separable_classes_get_less_regularization(daemon):
    spec = resolved(daemon, formula_table(lambda a, b: "ab"[a * b > 0], 2, 400, 0))
    assert spec["model"]["dropout"] < 0.1


@pytest.mark.parametrize("inputs, rows, copies", [(1, 20, 10), (30, 60, 1), (5, 60, 5)])
def test_noise_is_not_taken_for_a_formula(daemon, inputs, rows, copies):
    header, body = formula_table(lambda *_: 0, inputs, rows, 0, noise=1).split("\n", 1)
    assert resolved(daemon, f"{header}\n{body * copies}")["model"]["dropout"] > 0.1


def curved(a, b, c):
    return math.sin(2 * a) + 0.7 * b * c


@pytest.mark.parametrize("epochs, optimizer, least", [
    (30, "adamw", 0.87), (30, "sgd", 0.8), (5, "adamw", 0.85), (1, "adam", 0.75)])
@pytest.mark.parametrize("validation", [False, True], ids=["one", "ensemble"])
def test_a_few_epochs_are_enough_steps_to_learn_in(daemon, epochs, optimizer, least, validation):
    """The noise keeps R² below 0.9."""
    data = daemon.upload(formula_table(curved, 3, 1000, 0, noise=0.4))
    job = daemon.train(dataset=data, target="y", epochs=epochs, optimizer=optimizer,
                       validation=validation)
    assert on_fresh_rows(daemon, job, curved, 3, noise=0.4)["r2"] > least


@pytest.mark.parametrize("spec, size", [
    ({}, "full"), ({"epochs": 200}, "full"), ({"epochs": 30}, 64), ({"epochs": 1}, 4),
    ({"epochs": 30, "batch_size": "auto"}, "full"), ({"epochs": 30, "batch_size": 500}, 500),
    ({"epochs": 30, "preset": "plain"}, "full"), ({"model": None, "batch_size": "auto"}, "full"),
    ({"model": None, "batch_size": 500}, 500)])
def test_only_an_unnamed_batch_size_follows_the_epochs(daemon, spec, size):
    assert resolved(daemon, formula_table(curved, 3, 1000, 0), **spec)["batch_size"] == size
