"""Jobs of several networks: how many they get, that they repeat, and the data that they take."""

import os

import numpy as np
import pytest

from harness import eventually, futures
from harness.daemon import free_port
from harness.fake_slurm import FakeSlurm
from harness.futures import independent, to_csv
from harness.samples import outcome, quadrants
from harness.store import stored_model
from harness.sweeps import run_sweep

ROUGH = {"hidden": [24], "embedding": 4, "bins": 32, "roughness": 2}
SMOOTH = {"hidden": [16, 8], "activation": "silu", "embedding": 8, "bins": 4}
USELESS = {"hidden": [1], "activation": "sigmoid", "dropout": 0.9}
SMALL = {"target": "y", "epochs": 30, "model": {"recipes": [ROUGH, SMOOTH]}}
JOB = {"dataset": "table", "target": "y"}


@pytest.fixture(scope="module", autouse=True)
def table(daemon):
    daemon.upload(to_csv(independent(np.random.default_rng(0), 300)), name="table")


@pytest.fixture
def draw():
    return np.random.default_rng(1)


def post(daemon, **spec):
    return daemon.post("/v1/jobs", {**JOB, **spec}, dry_run=True)


def resolved(daemon, **spec):
    return post(daemon, **spec).expect(200)["spec"]


def train(daemon, table, **spec):
    return daemon.train(dataset=daemon.upload(to_csv(table)), **spec)


def predictions(daemon, job, rows):
    return daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}).expect(200)["predictions"]


def evaluation(daemon, job, table):
    body = {"dataset": daemon.upload(to_csv(table))["id"]}
    return daemon.post(f"/v1/jobs/{job['id']}/evaluate", body).expect(200)


def refusal(reply):
    problem = reply.expect(422)
    return problem["errors"][0]["pointer"], problem["detail"]


LINEAR = [{"weight": [[1, 0, 0]], "bias": [0]}]


@pytest.mark.parametrize("spec", [
    {"preset": "plain"}, {"model": {"hidden": [8]}}, {"model": {"hidden": []}},
    {"model": {"weights": LINEAR}}, {"model": {"members": 1}}, {"validation": False}])
def test_jobs_that_get_one_network(daemon, spec):
    spec = resolved(daemon, **spec)
    assert (spec["model"]["members"], spec["quantiles"]) == (1, False)
    assert "recipes" not in spec["model"]


def test_a_default_job_has_a_member_of_each_recipe_for_each_fold(daemon):
    for validation in True, {"folds": 2}, {"folds": 20}:
        spec = resolved(daemon, validation=validation)
        recipes = len(spec["model"]["recipes"])
        assert recipes > 1 and spec["model"]["members"] == recipes * spec["validation"]["folds"]


def test_the_most_recipes_on_the_most_folds_keep_to_the_most_members(daemon):
    job = daemon.train(**JOB, epochs=1, validation={"folds": 20},
                       model={"recipes": [{"hidden": [2]}] * 8})
    assert 8 <= job["spec"]["model"]["members"] <= 100
    assert resolved(daemon, **job["spec"]) == job["spec"]


@pytest.mark.parametrize("members", [2, 3, 4, 7, 12, 13, 100])
@pytest.mark.parametrize("spec", [
    {}, {"validation": {"folds": 3}}, {"validation": {"fraction": 0.2}}, {"validation": False},
    {"preset": "plain"}], ids=["default", "folds", "fraction", "none", "plain"])
def test_named_members_are_trained(daemon, spec, members):
    job = daemon.train(**JOB, **spec, epochs=1, batch_size=150,
                       model={"members": members, "hidden": [4]})
    model = job["spec"]["model"]
    assert model["members"] == members
    assert sum(recipe["members"] for recipe in job["result"]["model"]["recipes"]) == members
    assert all(recipe["hidden"] == [4] for recipe in model.get("recipes", []))
    assert np.isfinite(predictions(daemon, job, [{"x0": 0, "x1": 0, "x2": 0}]))


def test_members_start_from_named_weights(daemon):
    job = daemon.train(**JOB, epochs=1, scaling="none", scale_targets=False,
                       optimizer={"name": "sgd", "learning_rate": 1e-9},
                       model={"members": 3, "weights": LINEAR})
    assert job["result"]["model"]["members"] == 3
    assert predictions(daemon, job, [{"x0": 2, "x1": 5, "x2": 7}]) == pytest.approx([2])


def test_a_trial_has_one_network_unless_it_names_more(daemon):
    def members(**request):
        sweep = run_sweep(daemon, job={**JOB, "epochs": 1}, **request)
        trials = daemon.get("/v1/jobs", sweep=sweep["id"]).json["jobs"]
        return sorted(trial["spec"]["model"]["members"] for trial in trials)

    assert members(grid={"optimizer": ["sgd", "adam"]}) == [1, 1]
    assert members(grid={"model.members": [1, 2, 4]}) == [1, 2, 4]


def test_a_named_activation_and_dropout_hold_for_every_recipe(daemon):
    recipes = resolved(daemon, model={"activation": "tanh", "dropout": 0.3})["model"]["recipes"]
    assert len(recipes) > 1
    assert {(each["activation"], each["dropout"]) for each in recipes} == {("tanh", 0.3)}


@pytest.mark.parametrize("optimizer", ["adam", {"name": "adamw", "weight_decay": 0.5}])
def test_no_recipe_overrides_a_named_decay(daemon, optimizer):
    recipes = resolved(daemon, optimizer=optimizer)["model"]["recipes"]
    assert len(recipes) > 1 and not any("weight_decay" in recipe for recipe in recipes)


@pytest.mark.parametrize("named", [
    {"optimizer": "lion"}, {"schedule": "one_cycle"}, {"loss": "absolute"},
    {"precision": "fp32", "averaging": 0}], ids=lambda named: next(iter(named)))
def test_a_named_setting_reaches_every_recipe(daemon, named):
    def losses(**spec):
        job = daemon.train(**JOB, **spec, epochs=3, batch_size=50)
        return [recipe["validation_loss"] for recipe in job["result"]["model"]["recipes"]]

    assert all(a != b for a, b in zip(losses(), losses(**named), strict=True))


def test_every_member_learns_the_named_quantile(daemon, draw):
    job = daemon.train(**JOB, loss={"name": "quantile", "quantile": 0.9}, epochs=20)
    fresh = independent(draw, 1000)
    rows = [dict(zip(fresh, row)) for row in zip(*fresh.values())]
    assert 0.8 < np.mean(fresh["y"] < predictions(daemon, job, rows)) < 0.97


@pytest.mark.parametrize("spec", [
    {}, {"optimizer": "sgd"}, {"validation": {"split": "time"}}, {"model": {"members": 4}},
    {"preset": "plain", "model": {"members": 2}}, {"model": {"members": 1, "recipes": [ROUGH]}}])
def test_a_spec_posted_again_gives_the_same_model(daemon, spec):
    job = daemon.train(**JOB, **spec, epochs=2, batch_size=100)
    again = daemon.train(**job["spec"])
    assert (again["spec"], again["warnings"]) == (job["spec"], job["warnings"])
    assert stored_model(daemon, again) == stored_model(daemon, job)


@pytest.mark.parametrize("change", [{"optimizer": "sgd"}, {"loss": "huber"}, {"seed": 3}])
def test_a_default_jobs_spec_takes_a_change(daemon, change):
    spec = resolved(daemon)
    assert resolved(daemon, **{**spec, **change})["model"]["members"] == spec["model"]["members"]


@pytest.mark.parametrize("spec, pointer, words", [
    ({"model": {"members": 0}}, "/model/members", "1"),
    ({"model": {"members": 101}}, "/model/members", "100"),
    ({"model": {"members": 3, "recipes": [ROUGH, SMOOTH]}}, "/model/members", "multiple"),
    ({"model": {"recipes": []}}, "/model/recipes", "no shorter than 1"),
    ({"model": {"recipes": [ROUGH] * 9}}, "/model/recipes", "no longer than 8"),
    ({"model": {"recipes": ROUGH}}, "/model/recipes", "a list of objects"),
    ({"model": {"recipes": [ROUGH, 4]}}, "/model/recipes/1", "an object"),
    ({"model": {"recipes": [{"hiden": [4]}]}}, "/model/recipes/0/hiden", "hidden"),
    ({"model": {"recipes": [{"hidden": [0]}]}}, "/model/recipes/0/hidden/0", "1"),
    ({"model": {"recipes": [{}, {"embedding": 6}]}}, "/model/recipes/1/embedding", "of 4"),
    ({"model": {"recipes": [{"bins": 6}]}}, "/model/recipes/0/bins", "`embedding`"),
    ({"model": {"recipes": [{"hidden": [60000] * 2}]}}, "/model", "fewer members"),
    ({"model": {"recipes": [{"log_target": True}]}, "target": ["y", "x0"]},
     "/model/recipes/0/log_target", "one target"),
    ({"model": {"recipes": [{}], "weights": LINEAR}}, "/model", "`recipes`"),
])
def test_bad_members_and_recipes_are_refused(daemon, spec, pointer, words):
    place, detail = refusal(post(daemon, **spec))
    assert place == pointer and words in detail


# The first recipe, which can only add its columns up, soon stops. The second goes on to the end.
LONG = {"dataset": "quadrants", "target": "y", "epochs": 400, "batch_size": 150,
        "validation": {"folds": 3}, "early_stopping": {"patience": 3}, "averaging": 0,
        "model": {"recipes": [{**ROUGH, "hidden": []}, {"hidden": [32], "keeps_last": True}]}}
QUADRANTS = quadrants(300)
STOPPED_BY = 60


def bits(daemon, job):
    return outcome(daemon, job), stored_model(daemon, job)


@pytest.fixture(scope="module")
def undisturbed(daemon):
    daemon.upload(QUADRANTS, name="quadrants")
    job = daemon.train(**LONG)
    first, second = job["result"]["model"]["recipes"]
    assert first["best_epoch"] < STOPPED_BY and second["best_epoch"] == LONG["epochs"]
    return bits(daemon, job)


def test_on_one_core_and_through_pauses_and_kills(start_daemon, undisturbed):
    daemon = start_daemon("--checkpoint-seconds", 0.01,
                          prefix=["taskset", "-c", min(os.sched_getaffinity(0))])
    daemon.upload(QUADRANTS, name="quadrants")
    job = daemon.submit(**LONG)
    for epoch in 0, STOPPED_BY:
        eventually(lambda: daemon.job(job)["progress"]["epoch"] > epoch)
        paused = daemon.post(f"/v1/jobs/{job['id']}/pause")
        if paused.status == 200:  # a busy machine may have let it end first
            predictions(daemon, job, [{"a": 1, "b": 1}])
            daemon.post(f"/v1/jobs/{job['id']}/resume").expect(200)
        daemon.kill()
        daemon.start()
    assert bits(daemon, job) == undisturbed


def test_on_remote_workers(start_daemon, tmp_path, undisturbed):
    slurm = FakeSlurm(tmp_path)
    remote = start_daemon("--listen", f"127.0.0.1:{free_port()}", "--slurm-partition", "p",
                          "--checkpoint-seconds", 0.01,
                          env={**slurm.env, "DESCENTD_TOKEN": "the-daemons-own-token"})
    remote.upload(QUADRANTS, name="quadrants")
    job = remote.submit(**LONG)
    with slurm.worker(1) as first:
        eventually(lambda: remote.job(job)["progress"]["epoch"] > STOPPED_BY)
        first.kill()
    if remote.job(job)["state"] != "succeeded":
        with slurm.worker(1, restart=1):
            remote.wait(job)
    assert bits(remote, job) == undisturbed


def shops(draw, names, rows=400):
    shop, x = np.arange(rows) % len(names), draw.normal(size=rows)
    return {"x": x, "shop": np.asarray(names)[shop],
            "y": x + np.array([0, 2, -3])[shop] + draw.normal(size=rows) / 10}


def at_zero(daemon, job, names):
    return predictions(daemon, job, [{"x": 0, "shop": name} for name in names])


STILL = {"target": "y", "epochs": 1, "optimizer": {"name": "sgd", "learning_rate": 1e-9}}


@pytest.mark.parametrize("spec", [
    {"target": "y", "epochs": 30},
    {**SMALL, "model": {"recipes": [USELESS, {**SMOOTH, "log_target": True}, ROUGH]}},
    {**SMALL, "model": {"members": 1, "recipes": [SMOOTH]}},
    {**SMALL, "preset": "plain", "batch_size": 20, "model": {"members": 2}},
], ids=["default", "pruned", "one", "plain"])
def test_a_child_starts_as_its_parent_and_learns_a_new_category(daemon, draw, spec):
    parent = train(daemon, shops(draw, ["b", "d"]), **spec)
    model, later = {"from_job": parent["id"]}, shops(draw, ["b", "d", "c"])
    still = train(daemon, later, **STILL, model=model, validation=False)
    assert still["spec"]["model"]["members"] == parent["result"]["model"]["members"]
    assert at_zero(daemon, still, "bdc") == pytest.approx(at_zero(daemon, parent, "bdc"), abs=1e-3)
    child = train(daemon, later, target="y", epochs=60, batch_size=40, model=model)
    assert at_zero(daemon, child, "bdc") == pytest.approx([0, 2, -3], abs=0.25)
    assert resolved(daemon, **child["spec"]) == child["spec"]


@pytest.fixture(scope="module")
def parent(daemon):
    return daemon.train(**{**JOB, **SMALL})


@pytest.mark.parametrize("validation", [True, {"folds": 2}, {"fraction": 0.3}, {"split": "time"}])
def test_a_child_validates_on_new_rows_however_it_splits_them(daemon, draw, parent, validation):
    child = train(daemon, independent(draw, 200), target="y", epochs=5, validation=validation,
                  model={"from_job": parent["id"]})
    assert child["spec"]["model"]["members"] == parent["result"]["model"]["members"]
    assert 0.6 < child["result"]["validation_r2"] < 0.92  # the noise keeps it near 0.85


def test_a_child_has_no_score_on_rows_that_some_member_learnt(daemon, parent):
    assert resolved(daemon, model={"from_job": parent["id"]})["validation"] is False


@pytest.mark.parametrize("name, value", [("members", 3), ("recipes", [USELESS])])
def test_a_child_keeps_its_parents_members(daemon, parent, name, value):
    pointer, detail = refusal(post(daemon, model={"from_job": parent["id"], name: value}))
    assert pointer == f"/model/{name}" and f"leave `{name}` out" in detail


@pytest.mark.parametrize("name, value", [("hidden", [7]), ("activation", "tanh")])
def test_a_child_is_told_that_it_keeps_its_parents_layers(daemon, parent, name, value):
    warnings = post(daemon, model={"from_job": parent["id"], name: value}).expect(200)["warnings"]
    assert any(f"`model.{name}` has no effect" in text and "from_job" in text for text in warnings)


@pytest.mark.parametrize("members", [2, 10])
def test_a_child_may_repeat_the_spec_of_a_parent_that_dropped_a_recipe(daemon, members):
    parent = daemon.train(**JOB, epochs=30, model={
        "members": members, "recipes": [USELESS, {"hidden": [32], "activation": "silu"}]})
    spec = parent["spec"]
    assert parent["result"]["model"]["members"] == members / 2
    child = daemon.train(**{**spec, "model": {**spec["model"], "from_job": parent["id"]}})
    assert child["spec"]["model"]["recipes"] == spec["model"]["recipes"][1:]


def test_known_groups_get_their_whole_level(daemon, draw):
    """A member that left a group out would answer for it as for a stranger."""
    whole, (user, visit) = independent(draw, 600), np.divmod(np.arange(600), 30)
    whole |= {"user": np.char.add("u", user.astype(str)),
              "y": whole["y"] + 4 * draw.normal(size=20)[user]}
    job = train(daemon, futures.take(whole, visit < 20), target="y")
    assert job["spec"]["validation"]["known_groups"] and job["spec"]["model"]["members"] > 1
    # The noise is 0.5, and a fifth of each level would add 0.8 to it.
    assert evaluation(daemon, job, futures.take(whole, visit >= 20))["rmse"] < 0.8


def test_members_in_time_have_learnt_the_latest_rows(daemon, draw):
    """Even if there are as many of them as folds."""
    job = train(daemon, {"t": np.arange(400), "y": np.repeat([0, 0, 0, 5], 100) + draw.random(400)},
                target="y", epochs=30, validation={"split": "time", "column": "t", "folds": 3},
                model={"members": 3, "recipes": [ROUGH]})
    assert predictions(daemon, job, [{"t": 380}]) == pytest.approx([5.5], abs=0.3)


def test_a_validation_data_set_scores_the_served_blend(daemon, draw):
    held_out = independent(draw, 200)
    job = daemon.train(**JOB, epochs=20,
                       validation={"dataset": daemon.upload(to_csv(held_out))["id"]})
    assert job["spec"]["model"]["members"] > 1
    found = evaluation(daemon, job, held_out)
    assert found["r2"] == job["result"]["metrics"]["r2"] > 0.7
    assert found["loss"] == pytest.approx(job["result"]["validation_loss"], rel=1e-4)


def test_class_weights_move_the_labels(daemon, draw):
    table, fresh = (futures.labelled(draw, 600, threshold=2) for _ in range(2))
    even, weighted = (evaluation(daemon, train(daemon, table, **SMALL, **spec), fresh)["recall"]
                      for spec in ({}, {"class_weights": "balanced"}))
    assert weighted > even + 0.15


def test_several_targets(daemon, draw):
    table = independent(draw, 400)
    job = train(daemon, {**table, "z": 100 * np.exp(table["x2"] / 2)}, target=["y", "z"], epochs=40)
    assert job["spec"]["model"]["members"] > 1
    (y, z), = predictions(daemon, job, [{"x0": 1, "x1": 0, "x2": 0}])
    assert (y, z) == (pytest.approx(1, abs=0.4), pytest.approx(100, abs=10))


def test_bf16_learns_as_well(daemon):
    full, half = (daemon.train(**{**JOB, **SMALL}, precision=precision)["result"]["validation_r2"]
                  for precision in ("fp32", "bf16"))
    assert half == pytest.approx(full, abs=0.02) and full > 0.7


@pytest.mark.parametrize("columns, spec", [
    (lambda a, b: {"a": np.array(list("pqrs"))[a], "b": np.array(list("tuvw"))[b]}, {}),
    (lambda a, b: {"a": a // 2, "b": b // 2}, {}),
    (lambda a, b: {"a": a + b / 10}, {}),
    (lambda a, b: {"a": a * 1e300, "b": b * 5e-324}, {}),
    (lambda a, b: {"a": np.where(a > 1, "", a.astype(str)), "b": b * 0}, {}),
    (lambda a, b: {"a": a + b / 10}, {"bins": 0}),
    (lambda a, b: {"a": a + b / 10}, {"bins": 32, "quantiles": False}),
    (lambda a, b: {"a": a + b / 10}, {"scaling": "standard"}),
], ids=["categories", "binary", "one", "extreme", "blank", "no_bins", "no_quantiles", "standard"])
def test_any_kind_of_column_is_learnt_and_may_be_blank(daemon, draw, columns, spec):
    a, b = draw.integers(4, size=(2, 200))
    table = {name: column.astype(str) for name, column in columns(a, b).items()}
    job = train(daemon, {**table, "y": np.where(a > 1, "high", "low")}, target="y", epochs=25,
                **spec)
    assert job["spec"]["model"]["members"] > 1 and job["result"]["validation_accuracy"] == 1
    rows = [dict.fromkeys(table, value) for value in (None, 1e30, -1e30)]
    answer = daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}).expect(200)
    assert np.sum(answer["probabilities"], axis=1) == pytest.approx(1)


def test_a_category_of_thousands_of_small_levels_is_learnt(daemon, draw):
    effects, shops = draw.normal(size=4000), draw.integers(4000, size=16000)
    rows = "".join(f"s{shop},{x:.3f},{effects[shop] + 0.1 * x:.3f}\n"
                   for shop, x in zip(shops, draw.normal(size=len(shops))))
    job = daemon.train(dataset=daemon.upload(f"shop,x,y\n{rows}".encode()), target="y", epochs=6,
                       validation={"split": "random", "fraction": 0.1})
    assert job["result"]["metrics"]["r2"] > 0.7
