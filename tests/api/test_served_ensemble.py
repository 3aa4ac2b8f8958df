"""What a job says of the ensemble that it serves: its result, its spec and its curvature."""

import numpy as np
import pytest

from harness.mixed_table import FEATURES, mixed_rows, to_csv
from harness.sweeps import run_sweep

JOB = {"dataset": "mixed", "target": "price", "features": FEATURES, "epochs": 30}
USELESS = {"hidden": [1], "activation": "sigmoid", "dropout": 0.9}
GOOD = {"hidden": [32], "activation": "silu", "embedding": 4, "bins": 8}


@pytest.fixture(scope="module", autouse=True)
def table(daemon):
    daemon.upload(to_csv(mixed_rows(300)), name="mixed")


def dry_run(daemon, **spec):
    return daemon.post("/v1/jobs", spec, dry_run=True).expect(200)


def curvature(daemon, job):
    return daemon.post(f"/v1/jobs/{job['id']}/curvature").expect(200)


def test_a_default_job_lists_its_recipes(daemon):
    job = daemon.train(**JOB)
    result, model = job["result"], job["result"]["model"]
    recipes = model["recipes"]
    served = [recipe for recipe in recipes if recipe["weight"] > 0]
    assert len(recipes) == len(job["spec"]["model"]["recipes"]) > 1
    assert sum(recipe["weight"] for recipe in recipes) == pytest.approx(1)
    assert sum(recipe["members"] for recipe in recipes) == job["spec"]["model"]["members"]
    assert sum(recipe["parameters"] for recipe in recipes) == dry_run(daemon, **JOB)["parameters"]
    for name in "members", "parameters":
        assert model[name] == sum(recipe[name] for recipe in served)
    assert result["validation_loss"] <= min(recipe["validation_loss"] for recipe in recipes) * 1.001
    assert result["best_epoch"] == max(recipe["best_epoch"] for recipe in served)
    assert result["loss"] == daemon.history(job, by="epoch")[result["best_epoch"] - 1]["loss"]
    assert daemon.get("/v1/jobs", limit=1).json["jobs"][0]["result"]["model"] == model


def test_each_recipe_has_the_figures_that_it_would_have_alone(daemon):
    """The first recipe's members draw the same seeds with or without the others."""
    overfits = {"hidden": [128, 128], "embedding": 4, "bins": 64, "roughness": 2}
    spec = {**JOB, "target": "kind", "epochs": 60, "early_stopping": {"patience": 60},
            "validation": {"folds": 2}}
    alone = daemon.train(**spec, model={"members": 2, "recipes": [overfits]})["result"]
    both = daemon.train(**spec, model={
        "members": 4, "recipes": [overfits, {**GOOD, "keeps_last": True}]})["result"]
    first, second = both["model"]["recipes"]
    assert first["best_epoch"] == alone["best_epoch"] < second["best_epoch"] == 60
    assert first["validation_loss"] == pytest.approx(alone["validation_loss"], rel=1e-5)


def test_a_recipe_that_does_not_help_is_neither_served_nor_measured(daemon):
    job = daemon.train(**JOB, model={"members": 8, "recipes": [USELESS, GOOD]})
    model = job["result"]["model"]
    assert [recipe["weight"] for recipe in model["recipes"]] == [0, 1]
    assert (model["members"], model["parameters"]) == (4, model["recipes"][1]["parameters"])
    assert model["recipes"][1]["validation_loss"] == pytest.approx(job["result"]["validation_loss"])
    found = curvature(daemon, job)
    assert (found["member"], found["recipe"]) == (0, 1)


def test_one_network_is_one_recipe(daemon):
    job = daemon.train(**JOB, model={"hidden": [8]})
    result = job["result"]
    size = {"members": 1, "parameters": dry_run(daemon, **job["spec"])["parameters"]}
    assert result["model"] == {**size, "recipes": [{
        **size, "weight": 1, "validation_loss": result["validation_loss"],
        "best_epoch": result["best_epoch"]}]}
    assert "member" not in curvature(daemon, job)


def test_curvature_is_of_a_members_own_rows_and_scale(daemon):
    """On the logarithm's scale the target is a straight line, which a linear member fits."""
    x = np.random.default_rng(0).uniform(0, 1, 200).round(4)
    dataset = daemon.upload(to_csv([{"x": at, "y": np.exp(3 * at) - 1} for at in x]))
    job = daemon.train(
        dataset=dataset, target="y", preset="plain", epochs=2000, validation={"folds": 4},
        scale_targets=False, optimizer={"name": "sgd", "learning_rate": 0.3},
        model={"members": 4, "recipes": [{"hidden": [], "log_target": True}]})
    found = curvature(daemon, job)
    folds = daemon.get(f"/v1/jobs/{job['id']}/validation", format="csv").text.splitlines()[1:]
    left_out = [int(line.split(",")[1]) for line in folds]
    learnt = x[[int(line.split(",")[0]) - 1 for line, fold in zip(folds, left_out)
                if fold != min(left_out)]]
    inputs = np.column_stack([learnt, np.ones(len(learnt))])
    assert (found["rows"], found["verdict"]) == (len(learnt), "minimum")
    assert found["grad_norm"] < 1e-5
    assert [found["min_eigenvalue"], found["max_eigenvalue"]] == pytest.approx(
        np.linalg.eigvalsh(2 * inputs.T @ inputs / len(learnt)), rel=1e-4)


@pytest.mark.parametrize("name, value", [("hidden", [7]), ("activation", "tanh"), ("dropout", 0.4)])
def test_a_setting_that_the_recipes_override_is_pointed_out(daemon, name, value):
    first = dry_run(daemon, **JOB)
    spec = first["spec"]
    assert not any("no effect" in text for text in dry_run(daemon, **spec)["warnings"])
    changed = dry_run(daemon, **{**spec, "model": {**spec["model"], name: value}})
    assert any(f"`model.{name}` has no effect" in text for text in changed["warnings"])
    assert changed["spec"]["model"][name] == spec["model"]["recipes"][0][name]


def test_a_sweep_of_an_ensembles_spec_has_one_network_in_each_trial(daemon):
    spec = dry_run(daemon, **{**JOB, "epochs": 3})["spec"]
    sweep = run_sweep(daemon, job=spec, grid={"model.hidden": [[4], [8]]})
    assert any("one network" in text for text in sweep["warnings"])
    trials = daemon.get("/v1/jobs", sweep=sweep["id"], sort="created_at").json["jobs"]
    assert [(trial["spec"]["model"]["hidden"], trial["result"]["model"]["members"])
            for trial in trials] == [([4], 1), ([8], 1)]

    del spec["model"]["hidden"]
    best = daemon.job(run_sweep(daemon, job=spec, grid={"batch_size": [32]})["best_job"])
    assert best["spec"]["model"]["recipes"] == spec["model"]["recipes"]
