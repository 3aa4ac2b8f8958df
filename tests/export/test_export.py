"""Exported models, run by the code in the manual, give the daemon's own predictions."""

import datetime
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.torch

from harness import Daemon
from harness.mixed_table import FEATURES, mixed_rows, to_csv
from harness.reviews import reviews

MANUAL = {}
for block in re.findall(r"```python\n(.*?)```",
                        (Path(__file__).parents[2] / "docs/models.md").read_text(), re.S):
    exec(block, MANUAL)

TRAINING = mixed_rows(1200)
TRAINING[0]["colour"] = "rare"
USUAL = mixed_rows(200, seed=1)
ROWS = USUAL + [{**USUAL[0], **cells} for cells in [
    {"colour": "unseen"}, {"colour": "rare"}, {"zone": 100000007}, {"size": 500.5},
    {"size": -1e4, "depth": 1e3}, {"day": "1969-07-20"}, dict.fromkeys(FEATURES)]]


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as shared:
        yield shared


def with_seconds(row):
    if not row.get("day"):
        return row
    return {**row, "day": datetime.datetime.fromisoformat(row["day"] + "T00:00Z").timestamp()}


def check(daemon, folder, training, rows, **spec):
    """Gives the job, and leaves its exports in the folder under their formats' names."""
    job = daemon.train(dataset=daemon.upload(to_csv(training)), epochs=15, **spec)
    answer = daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}).expect(200)
    expected = np.reshape(answer.get("probabilities", answer["predictions"]), (len(rows), -1))
    files = {name: folder / name for name in ("onnx", "safetensors")}
    for name, path in files.items():
        reply = daemon.get(f"/v1/jobs/{job['id']}/model", format=name)
        reply.expect(200)
        assert f".{name}" in reply.headers["Content-Disposition"]
        path.write_bytes(reply.body)

    model = onnx.load(files["onnx"])
    onnx.checker.check_model(model, full_check=True)
    (names,) = model.metadata_props
    assert json.loads(names.value) == answer[names.key]

    rows = list(map(with_seconds, rows))
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    outputs = MANUAL["run_onnx"](files["onnx"], columns)
    np.testing.assert_allclose(outputs[-1], expected, rtol=1e-4, atol=1e-12)
    if "classes" in answer:
        assert outputs[0].tolist() == answer["predictions"]
    np.testing.assert_allclose(MANUAL["run_torch"](files["safetensors"], rows), expected,
                               rtol=1e-4, atol=1e-12)
    return job


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh", "sigmoid", "silu", "gelu"])
@pytest.mark.parametrize("target", ["kind", "price"])
def test_every_activation(daemon, tmp_path, target, activation):
    check(daemon, tmp_path, TRAINING, ROWS, target=target, features=FEATURES, categorical=["zone"],
          model={"activation": activation})


@pytest.mark.parametrize("spec", [
    {"features": ["colour"]},
    {"features": ["size"]},
    {"features": ["colour", "depth"], "target": ["price", "size"]},
    {"model": {"hidden": []}},
    {"scaling": "minmax"},
    {"target": "price", "loss": "poisson"},
    {"class_weights": {"low": 0, "top": 5}},
    {"preset": "plain", "scaling": "standard"},
], ids=json.dumps)
def test_other_shapes_and_encodings(daemon, tmp_path, spec):
    check(daemon, tmp_path, TRAINING, ROWS, **{"target": "kind", "features": FEATURES, **spec})


EMBEDDED = {"hidden": [16], "embedding": 4, "bins": 64, "roughness": 2}
SMOOTH = {"hidden": [8, 8], "activation": "silu", "dropout": 0.1, "embedding": 8, "bins": 5}


@pytest.mark.parametrize("target", ["kind", "price"])
@pytest.mark.parametrize("spec", [
    {"model": {"members": 1}},
    {"model": {"members": 1}, "quantiles": True},
    {"model": {"members": 3}, "preset": "plain", "scaling": "standard"},
    {"model": {"recipes": [EMBEDDED]}},
    {"model": {"recipes": [EMBEDDED]}, "bins": 0},
    {"model": {"recipes": [EMBEDDED]}, "bins": 7, "quantiles": False},
    {"model": {"recipes": [{**EMBEDDED, "bins": 0}]}},
    {"model": {"recipes": [{**EMBEDDED, "hidden": [], "bins": 1}]}, "bins": 2},
], ids=json.dumps)
def test_kinds_of_member(daemon, tmp_path, target, spec):
    check(daemon, tmp_path, TRAINING, ROWS, target=target, features=FEATURES, **spec)


@pytest.mark.parametrize("spec", [{"target": "kind"}, {"target": ["price", "size"]}], ids=str)
def test_a_blend_of_unlike_recipes(daemon, tmp_path, spec):
    """Without validation no recipe is left out."""
    job = check(daemon, tmp_path, TRAINING, ROWS, **spec, features=FEATURES[1:], validation=False,
                model={"members": 6, "recipes": [EMBEDDED, {"hidden": [8]}, SMOOTH]})
    tensors = safetensors.torch.load_file(tmp_path / "safetensors")
    assert {name.split(".")[1] for name in tensors} == set("012345")
    assert job["result"]["model"]["members"] == 6


@pytest.mark.parametrize("recipes", [[{"hidden": [], "log_target": True}],
                                     [{**SMOOTH, "log_target": True}, EMBEDDED]], ids=len)
def test_a_log_target_also_beyond_its_highest(daemon, tmp_path, recipes):
    training = [{"x": n / 100, "y": 1.05 ** (n / 3)} for n in range(300)]
    check(daemon, tmp_path, training, [{"x": x} for x in (-5, 0, 1.234, 2.99, 4, 50)], target="y",
          validation=False, optimizer={"learning_rate": 0.1}, model={"recipes": recipes})


@pytest.mark.parametrize("spec, is_plain", [
    ({}, False), ({"model": {"members": 2}, "preset": "plain", "scaling": "standard"}, False),
    ({"model": {"members": 1}, "quantiles": True}, False), ({"model": {"members": 1}}, True)])
def test_only_one_plain_network_has_the_released_names(daemon, tmp_path, spec, is_plain):
    """The released `run_torch` starts by reading "0.weight", and could only misread the others."""
    check(daemon, tmp_path, TRAINING, ROWS, target="kind", features=FEATURES, **spec)
    with safetensors.safe_open(tmp_path / "safetensors", "pt") as file:
        assert ("0.weight" in file.keys()) == ("activation" in file.metadata()) == is_plain


@pytest.mark.parametrize("threshold", [0.05, {"recall": 0.99}], ids=json.dumps)
def test_labels_follow_the_threshold(daemon, tmp_path, threshold):
    rows = [{"x": n % 50 / 10, "y": "rare" if n % 50 > 30 and n % 3 == 0 else "usual"}
            for n in range(600)]
    check(daemon, tmp_path, rows, rows[:50], target="y", threshold=threshold)


def test_columns_may_have_the_names_of_the_graphs_own_values(daemon, tmp_path):
    names = {"predictions": "size", "predictions_": "depth", "constant/1": "colour", "kind": "kind"}
    rows = [{new: row[old] for new, old in names.items()} for row in USUAL]
    check(daemon, tmp_path, rows, rows, target="kind")


def test_sentinels_and_a_target_that_is_never_negative(daemon, tmp_path):
    def row(n):
        return {"t": {0: -9999, 1: 9999}.get(n % 20, n % 37 - 9.5), "u": n % 11,
                "y": 50.5 * (n % 11 == 10), "z": -1.5 - n % 11}

    rows = [row(n) for n in range(40)] + [{**row(5), "u": -9999}]
    check(daemon, tmp_path, [row(n) for n in range(300)], rows, target=["y", "z"],
          model={"hidden": []})


TEXTS = ["Straße, STRASSE; İstanbul ΟΔΟΣ", "ｆｕｌｌ ﬁne x² ½ snake_case don't",
         "很好吃。とても美味しい 맛있어요", "อร่อยมาก ແຊບ ឆ្ងាញ់ ကောင်း", "बहुत स्वादिष्ट لذيذ جدا",
         "yum👍🏽❤️ €5 ©", " é" * 4990 + " tasty tasty tasty stale"]


@pytest.mark.parametrize("spec", [{}, {"features": ["review"]}, {"model": {"hidden": [12]}},
                                  {"text": ["review", "shop"], "target": "weight"}], ids=json.dumps)
def test_words(daemon, tmp_path, spec):
    usual = reviews(400)
    odd = [{**usual[0], "review": text} for text in TEXTS]
    rows = reviews(30, seed=1) + odd + [{**usual[0], "review": text} for text in (None, "unseen")]
    check(daemon, tmp_path, usual + 2 * odd, rows,
          **{"target": "verdict", "text": ["review"], **spec})


@pytest.mark.parametrize("first", [EMBEDDED, {"hidden": [8]}], ids=["embedding", "dense"])
def test_a_text_without_terms(daemon, tmp_path, first):
    rows = [{"code": f"w{n}", **row} for n, row in enumerate(reviews(200))]
    check(daemon, tmp_path, rows, rows[:20], target="verdict", text=["code", "review"],
          model={"recipes": [first]})
