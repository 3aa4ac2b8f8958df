"""Resolving what a job names, refusing what it must not, and starting from another job."""

import pytest

from harness.mixed_table import mixed_rows, to_csv

LAYER = {"weight": [[1]], "bias": [0]}
ONE_INPUT = {"features": ["depth"], "target": "price", "preset": "plain"}


@pytest.fixture(scope="module")
def data(daemon):
    rows = [{"id": i, "note": f"note {i}", "blank": None, "one": "x", "w": i % 3, **row}
            for i, row in enumerate(mixed_rows(300))]
    return daemon.upload(to_csv([{**row, "depth": row["depth"] or 0} for row in rows]))


@pytest.fixture(scope="module")
def parent(daemon, data):
    return daemon.train(dataset=data, target="kind", ignore=["price"], epochs=30, validation=False,
                        model={"hidden": [12], "activation": "tanh", "dropout": 0})


def refusal(daemon, **spec):
    [error] = daemon.post("/v1/jobs", spec).expect(422)["errors"]
    return error


@pytest.mark.parametrize("spec", [
    {"target": "kind"},
    {"target": "kind", "preset": "plain", "features": ["depth", "colour"], "optimizer": "rmsprop"},
    {"target": ["PRICE", "size"], "categorical": ["zone"], "batch_size": 32, "row_weights": "w",
     "schedule": "staircase", "validation": {"fraction": 0.3, "seed": 5}, "tags": {"a": "b"}},
    {**ONE_INPUT, "model": {"weights": [LAYER, LAYER]}},
])
def test_a_resolved_spec_gives_the_same_run(daemon, data, spec):
    first = daemon.train(dataset=data, epochs=5, **spec)
    second = daemon.train(**first["spec"])
    assert second["spec"] == first["spec"]
    assert daemon.history(second) == daemon.history(first)


def test_what_is_named_wins_over_the_preset(daemon, data):
    named = {"scaling": "minmax", "bins": 3, "min_level_rows": 9, "scale_targets": False,
             "epochs": 7, "batch_size": 11, "averaging": 0, "early_stopping": False,
             "validation": False,
             "model": {"hidden": [5], "activation": "silu", "dropout": 0, "members": 1}}
    optimizer = {"name": "adamw", "learning_rate": 0.123, "weight_decay": 0, "beta2": 0.5}
    spec = daemon.submit(dataset=data, target="price", optimizer=optimizer,
                         schedule={"name": "cosine", "warmup": 0}, **named)["spec"]
    assert {name: spec[name] for name in named} == named
    assert optimizer.items() <= spec["optimizer"].items() and spec["schedule"]["warmup"] == 0


def test_the_split_has_its_own_seed(daemon, data):
    def loss(**spec):
        job = daemon.train(dataset=data, epochs=1, model={"weights": [LAYER]}, **ONE_INPUT, **spec)
        return daemon.history(job)[0]["loss"]

    assert loss(validation=True, seed=1) == pytest.approx(loss(validation=True, seed=2), rel=1e-5)
    assert loss(validation=True) != pytest.approx(loss(validation={"seed": 1}), rel=1e-5)


@pytest.mark.parametrize("spec, pointer, words", [
    ({"target": "knid"}, "/target", 'did you mean "kind"'),
    ({"target": "unheard of"}, "/target", '"colour"'),
    ({"target": "blank"}, "/target", "missing in every row"),
    ({"target": "one"}, "/target", "only one value"),
    ({"target": ["size", "size"]}, "/target", "only once"),
    ({"target": ["size", "depth"], "task": "classification"}, "/target", "one target"),
    ({"target": "note"}, "/validation", "only one of its class"),
    ({"task": "regression"}, "/target", "holds text"),
    ({"features": ["size", "kind"]}, "/features", "already a target"),
    ({"features": ["size"], "ignore": ["size"]}, "/features", "no column is left"),
    ({"ignore": ["sise"]}, "/ignore", '"size"'),
    ({"categorical": ["zon"]}, "/categorical", '"zone"'),
    ({"row_weights": "depth"}, "/row_weights", "negative"),
    ({"row_weights": "colour"}, "/row_weights", "numbers"),
    ({"class_weights": "equal"}, "/class_weights", "balanced"),
    ({"class_weights": {"high": 2}}, "/class_weights", '"low", "mid", "top"'),
    ({"class_weights": {"low": -1}}, "/class_weights", "from 0"),
    ({"class_weights": {"low": 0, "mid": 0, "top": 0}}, "/class_weights", "above 0"),
    ({"target": "price", "class_weights": "balanced"}, "/class_weights", "row_weights"),
    ({"tags": {"a": 1}}, "/tags", "texts"),
    ({"tags": ["a"]}, "/tags", "object"),
    ({"validation": {"fraction": 1}}, "/validation/fraction", "below 1"),
    ({"model": {"hidden": [1000000, 1000000]}}, "/model/hidden", "parameters"),
    ({"epochs": 10**9, "batch_size": 1}, "/epochs", "limit"),
    ({"model": {"weights": []}}, "/model/weights", "layers"),
    ({"model": {"weights": [LAYER], "hidden": [1]}}, "/model/hidden", "`weights`"),
    ({**ONE_INPUT, "model": {"weights": [LAYER, {**LAYER, "weight": [[1, 2]]}]}},
     "/model/weights/1/weight", "1 inputs"),
    ({**ONE_INPUT, "model": {"weights": [{**LAYER, "bias": [1e39]}]}},
     "/model/weights/0/bias", "float32"),
])
def test_a_bad_job_is_told_what_to_change(daemon, data, spec, pointer, words):
    error = refusal(daemon, **{"dataset": data["id"], "target": "kind", **spec})
    assert error["pointer"] == pointer and words in error["detail"]


def test_a_validation_data_set_must_fit(daemon, data):
    other = daemon.upload("size,kind\n1,low\n2,top\n")["id"]
    job = {"dataset": data["id"], "target": "kind"}
    error = refusal(daemon, **job, validation={"dataset": other})
    assert error["pointer"] == "/validation/dataset" and "column" in error["detail"]
    error = refusal(daemon, **job, validation={"dataset": other, "fraction": 0.2})
    assert error["pointer"] == "/validation"


def test_from_job_goes_on_with_the_same_weights_and_encoder(daemon, parent):
    shifted = daemon.upload(to_csv([{**row, "size": 2 * (row["size"] or 0), "w": 9}
                                    for row in mixed_rows(100, seed=3)]))
    child = daemon.train(dataset=shifted, target="kind", optimizer="sgd", validation=False,
                         epochs=3, batch_size="full",
                         model={"from_job": parent["id"], "dropout": 0})
    before = daemon.post(f"/v1/jobs/{parent['id']}/evaluate", {"dataset": shifted["id"]})
    assert daemon.history(child)[0]["loss"] == pytest.approx(before.expect(200)["loss"], rel=1e-4)
    assert child["spec"]["model"] == {**parent["spec"]["model"], "from_job": parent["id"]}
    assert daemon.history(daemon.train(**child["spec"])) == daemon.history(child)


@pytest.mark.parametrize("spec, pointer", [
    ({"target": "colour"}, "/target"),
    ({"scaling": "none"}, "/scaling"),
    ({"features": ["size"]}, "/features"),
    ({"ignore": ["size"]}, "/model/from_job"),
    ({"categorical": ["zone"]}, "/categorical"),
    ({"model": {"hidden": [13]}}, "/model/hidden"),
    ({"model": {"activation": "relu"}}, "/model/activation"),
    ({"model": {"weights": [LAYER]}}, "/model"),
])
def test_from_job_refuses_another_encoder_or_shape(daemon, data, parent, spec, pointer):
    model = {"from_job": parent["id"], **spec.get("model", {})}
    job = {"dataset": data["id"], "target": "kind", **spec, "model": model}
    assert refusal(daemon, **job)["pointer"] == pointer


def test_a_page_of_huge_specs_ends_early(start_daemon):
    daemon = start_daemon()
    dataset = daemon.upload("x,y\n" + "".join(f"{n},{n}\n" for n in range(9)))
    weights = [{"weight": [[0.123456789]] * 700, "bias": [0] * 700},
               {"weight": [[0.123456789] * 700] * 700, "bias": [0] * 700},
               {"weight": [[0.123456789] * 700], "bias": [0]}]
    jobs = [daemon.submit(dataset=dataset, target="y", task="regression", preset="plain", epochs=1,
                          model={"weights": weights})["id"] for _ in range(8)]
    first = daemon.get("/v1/jobs").expect(200)
    second = daemon.get("/v1/jobs", cursor=first["next_cursor"]).expect(200)
    assert 0 < len(first["jobs"]) < 8 and second["next_cursor"] is None
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == jobs[::-1]
