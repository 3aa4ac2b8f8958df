"""Jobs that are made to go wrong say how, and healthy ones say nothing."""

import pytest

from harness.mixed_table import FEATURES, mixed_rows, to_csv

PLAIN = {"preset": "plain", "scaling": "standard", "model": {"hidden": [32, 32]}, "epochs": 60}


def run(daemon, rows, **spec):
    dataset = daemon.upload(to_csv(mixed_rows(rows)))
    return daemon.wait(daemon.submit(dataset=dataset, **{"target": "kind", "features": FEATURES,
                                                         **spec}))


def findings(job):
    return {finding["kind"]: finding for finding in job["diagnosis"]}


def rate(name, value):
    return {"name": name, "learning_rate": value}


@pytest.mark.parametrize("rows, target", [(100, "kind"), (100, "price"), (600, "kind")])
def test_default_jobs_are_healthy(daemon, rows, target):
    assert run(daemon, rows, target=target)["diagnosis"] == []


def test_a_tiny_rate_is_a_plateau(daemon):
    found = findings(run(daemon, 300, **PLAIN, optimizer=rate("sgd", 1e-7)))
    assert list(found) == ["plateau"]
    assert "learning_rate" in found["plateau"]["advice"]


@pytest.mark.parametrize("target", ["kind", "price"])
@pytest.mark.parametrize("value, kind", [(1e-7, "plateau"), (3, "rate_too_high")])
def test_an_ensembles_rate_is_blamed_too(daemon, target, value, kind):
    job = run(daemon, 300, target=target, epochs=20, optimizer=rate("adamw", value))
    assert job["spec"]["model"]["members"] > 1
    assert job["diagnosis"][0]["kind"] == kind
    assert "learning_rate" in job["diagnosis"][0]["advice"]


def test_neither_the_noise_of_dropout_nor_a_warm_up_is_blamed(daemon):
    noisy = {**PLAIN, "model": {"hidden": [32, 32], "dropout": 0.3}}
    assert "rate_too_high" not in findings(run(daemon, 300, **noisy, optimizer=rate("sgd", 1e-7)))
    assert not findings(run(daemon, 300, **PLAIN, optimizer=rate("sgd", 1e-7),
                            schedule={"name": "constant", "warmup": 59}))


def test_a_schedule_that_starves_the_run_is_blamed(daemon):
    found = findings(run(daemon, 300, **PLAIN, optimizer=rate("adam", 0.03), schedule="staircase"))
    assert list(found) == ["plateau"]
    assert "schedule" in found["plateau"]["advice"]


def test_a_plateau_shows_after_very_many_epochs_and_after_a_restart(start_daemon):
    daemon = start_daemon()
    job = run(daemon, 20, **{**PLAIN, "model": {"hidden": []}, "epochs": 20000},
              optimizer=rate("sgd", 1e-9))
    assert 9000 < findings(job)["plateau"]["since_epoch"] < 11000
    assert daemon.restart().job(job)["diagnosis"] == job["diagnosis"]


def test_memorizing_a_small_table_is_overfitting(daemon):
    spec = {**PLAIN, "epochs": 600, "optimizer": rate("adam", 0.01), "validation": {"fraction": .5}}
    job = run(daemon, 200, **spec)
    assert list(findings(job)) == ["overfitting"]
    best = min(daemon.history(job, by="epoch"), key=lambda point: point["validation_loss"])
    assert abs(findings(job)["overfitting"]["since_epoch"] - best["epoch"]) <= 40
    assert run(daemon, 200, **spec, early_stopping={"patience": 10})["diagnosis"] == []


def test_a_swinging_loss_is_a_rate_too_high(daemon):
    job = run(daemon, 300, **{**PLAIN, "model": {"hidden": [32], "activation": "tanh"}},
              optimizer=rate("sgd", 10), batch_size=32)
    assert list(findings(job)) == ["rate_too_high"]
    assert " 1," in findings(job)["rate_too_high"]["advice"]


def test_a_rate_that_kills_units_is_named_as_the_cause(daemon):
    job = run(daemon, 300, **PLAIN, optimizer=rate("adam", 1), batch_size=32)
    assert list(findings(job))[:2] == ["rate_too_high", "dead_units"]


def test_a_diverged_job_had_a_rate_too_high_and_has_no_model(daemon):
    job = run(daemon, 300, **PLAIN, target="price", optimizer=rate("sgd", 1e6))
    assert list(findings(job)) == ["rate_too_high"]
    daemon.get(f"/v1/jobs/{job['id']}/model").expect(409)


def test_units_that_never_fire_are_dead(daemon):
    weights = [{"weight": [[1]] * 8, "bias": [-1000] * 6 + [0, 1]},
               {"weight": [[0.1] * 8] * 3, "bias": [0] * 3}]
    dataset = daemon.upload(to_csv([{"x": i % 9 - 4, "y": "abc"[i % 9 // 3]} for i in range(90)]))
    job = daemon.train(dataset=dataset, target="y",
                       **{**PLAIN, "model": {"hidden": [8], "weights": weights}})
    assert "75%" in findings(job)["dead_units"]["evidence"]


def xor(daemon, model, optimizer, seed):
    dataset = daemon.upload("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    return daemon.train(dataset=dataset, target="y", preset="plain", epochs=500, model=model,
                        optimizer=optimizer, seed=seed)


ZEROS = [{"weight": [[0, 0]] * 8, "bias": [0] * 8}, {"weight": [[0] * 8] * 2, "bias": [0, 0]}]


@pytest.mark.parametrize("model, optimizer, seed, cause", [
    ({"hidden": [2]}, rate("adam", 0.01), 0, "Widen model.hidden"),
    ({"hidden": [2], "activation": "sigmoid"}, rate("sgd", 0.03), 0, "Widen model.hidden"),
    ({"hidden": []}, rate("adam", 0.01), 0, "Give model.hidden a layer"),
    ({"hidden": [8, 8]}, rate("sgd", 1e-3), 1, "Set optimizer.learning_rate"),
    ({"weights": ZEROS}, rate("adam", 0.01), 0, "Start from random weights"),
])
def test_xor_on_a_plateau_is_told_its_cause(daemon, model, optimizer, seed, cause):
    [finding] = xor(daemon, model, optimizer, seed)["diagnosis"]
    assert finding["kind"] == "plateau" and finding["advice"].startswith(cause)


@pytest.mark.parametrize("seed", [0, 3])
def test_xor_whose_units_a_rate_has_killed_is_told_so(daemon, seed):
    assert list(findings(xor(daemon, {"hidden": [8]}, rate("adam", 1), seed)))[0] == "rate_too_high"


def spike(daemon, epochs):
    """The first rate of a line's four steps an epoch overshoots, and the later ones are sound."""
    return daemon.wait(daemon.submit(
        dataset=daemon.upload("x,y\n" + "1,1\n-1,-1\n" * 4), target="y", task="regression",
        preset="plain", model={"weights": [{"weight": [[0]], "bias": [0]}]}, batch_size=2,
        shuffle=False, epochs=epochs, optimizer=rate("sgd", 2.5),
        schedule={"name": "inverse_time", "decay_rate": 9}))


def test_a_spike_that_the_run_recovers_from_is_not_divergence(daemon):
    job = spike(daemon, 30)
    losses = [point["loss"] for point in daemon.history(job)]
    assert job["state"] == "succeeded" and max(losses) > 1000 * losses[0] > 1e5 * losses[-1]


def test_a_run_that_ends_on_a_spike_has_diverged(daemon):
    assert spike(daemon, 1)["error"]["code"] == "diverged"
