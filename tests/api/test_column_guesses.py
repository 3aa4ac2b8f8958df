"""What a column is taken for in training: an id, codes, classes, or numbers with sentinels."""

import numpy as np
import pytest

ROWS = 1200
SMALL = {"model": {"hidden": [16]}, "validation": False}


@pytest.fixture
def draw():
    return np.random.default_rng(0)


def upload(daemon, columns, **query):
    rows = [",".join(map(str, row)) for row in zip(*columns.values())]
    return daemon.upload("\n".join([",".join(columns), *rows, ""]), **query)


def plan(daemon, columns, target="y", query=None, **spec):
    spec = {"dataset": upload(daemon, columns, **query or {})["id"], "target": target,
            "validation": False, **spec}
    return daemon.post("/v1/jobs", spec, dry_run=True).expect(200)


def predict(daemon, job, rows):
    return daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}).expect(200)


def warned(answer, *words):
    return any(all(word in warning for word in words) for warning in answer["warnings"])


def rising(draw, gap):
    return np.cumsum(draw.integers(1, gap, ROWS))


@pytest.mark.parametrize("name, make", [
    ("", lambda draw: rising(draw, 9)),
    ("", lambda draw: np.arange(ROWS) % 400),
    ("Unnamed: 0", lambda draw: draw.permutation(rising(draw, 9000))),
    ("...1", lambda draw: rising(draw, 9)),
    ("V1", lambda draw: draw.permutation(rising(draw, 9))),
    ("ref", lambda draw: rising(draw, 90000)),
    ("host_id", lambda draw: draw.choice(draw.integers(1, 10 ** 8, 4 * ROWS), ROWS)),
    ("index", lambda draw: draw.permutation(rising(draw, 9000))),
])
def test_row_labels_and_ids_with_gaps_are_left_out(daemon, draw, name, make):
    job = plan(daemon, {name: make(draw), "x": draw.normal(size=ROWS),
                        "y": np.repeat(list("abc"), ROWS // 3)})
    assert job["spec"]["features"] == ["x"]
    assert warned(job, "left out", f'"{name or "c1"}"')


@pytest.mark.parametrize("make", [
    lambda draw: rising(draw, 90000),
    lambda draw: np.arange(ROWS) * 5,
    lambda draw: 1_700_000_000 + rising(draw, 9),
])
def test_a_sorted_amount_is_kept(daemon, draw, make):
    amount = make(draw)
    x = draw.normal(size=ROWS)
    job = plan(daemon, {"a": amount, "x": x, "y": amount / 7 + x * amount.std() / 20})
    assert (job["spec"]["features"], job["warnings"]) == (["a", "x"], [])


def clusters(draw, labels):
    centres = draw.normal(size=(labels.max() + 1, 4))
    return {f"x{i}": centres[labels, i] + draw.normal(size=ROWS) / 2 for i in range(4)}


def following(draw, values):
    return {"x": values + draw.normal(size=ROWS) * values.std(), "z": draw.normal(size=ROWS)}


@pytest.mark.parametrize("name, make, inputs, task, stated", [
    ("y", lambda draw: draw.integers(0, 26, ROWS), clusters, "classification", True),
    ("y", lambda draw: draw.integers(0, 26, ROWS), following, "classification", True),
    ("y", lambda draw: draw.integers(0, 60, ROWS), clusters, "classification", True),
    ("y", lambda draw: draw.geometric(0.4, ROWS).clip(1, 8), clusters, "classification", True),
    ("y", lambda draw: draw.integers(1, 4, ROWS), following, "classification", True),
    ("y", lambda draw: draw.choice([10, 25, 50, 99], ROWS), following, "regression", True),
    ("y", lambda draw: draw.choice([4.99, 9.99, 20, 50], ROWS), following, "regression", True),
    ("price", lambda draw: draw.integers(5, 9, ROWS), clusters, "regression", True),
    ("y", lambda draw: draw.poisson(4, ROWS).clip(0, 12), following, "regression", True),
    ("visits", lambda draw: draw.integers(0, 13, ROWS), following, "regression", True),
    ("y", lambda draw: draw.integers(18, 90, ROWS), following, "regression", False),
    ("y", lambda draw: draw.normal(size=ROWS), following, "regression", False),
    ("y", lambda draw: draw.integers(0, 2, ROWS), following, "classification", False),
])
def test_the_likelier_task_is_taken_and_a_doubt_is_stated(daemon, draw, name, make, inputs, task,
                                                          stated):
    target = make(draw)
    job = plan(daemon, {**inputs(draw, target), name: target}, target=name)
    assert job["spec"]["task"] == task
    assert warned(job, f'"{name}"', f"guess is {task}", "`task`") == stated


def coded(draw, codes, name="c"):
    which, x = draw.integers(0, len(codes), ROWS), draw.normal(size=ROWS)
    return {name: np.array(codes)[which], "x": x, "y": draw.normal(size=len(codes))[which] + x}


@pytest.mark.parametrize("name, codes", [
    ("c", range(1, 41)),
    ("c", [10001 + n * n * 7 + n for n in range(60)]),
    ("amount", [n ** 3 + 2845 for n in range(300)]),
    ("host_id", [n ** 3 for n in range(300)]),
    ("zip", [2000, 2010, 2011, 2026, 2031, 2060]),
])
@pytest.mark.parametrize("classes", [False, True])
def test_codes_become_categories(daemon, draw, name, codes, classes):
    columns = coded(draw, codes, name)
    job = plan(daemon, {**columns, "y": columns["y"] > 0} if classes else columns)
    assert job["spec"]["categorical"] == [name]
    assert warned(job, "categories", f'"{name}"', "`features`")


def test_codes_numbered_from_the_commonest_down_become_categories(daemon, draw):
    shares = 1 / np.arange(1, 61)
    codes = draw.choice(60, ROWS, p=shares / shares.sum())
    job = plan(daemon, {"c": codes + 1, "y": draw.normal(size=60)[codes] + draw.normal(size=ROWS)})
    assert job["spec"]["categorical"] == ["c"]


def test_amounts_that_repeat_stay_numbers(daemon, draw):
    columns = {"a": draw.integers(18, 90, ROWS), "b": draw.integers(1990, 2024, ROWS),
               "c": draw.poisson(9, ROWS), "d": draw.integers(1, 60, ROWS) * 50 - 1,
               "zip": draw.integers(0, 256, ROWS), "e": draw.choice(rising(draw, 90)[:80], ROWS)}
    y = sum(np.sin(2 * (column - column.min()) / np.ptp(column)) for column in columns.values())
    job = plan(daemon, {**columns, "y": y + draw.normal(size=ROWS) / 9})
    assert "categorical" not in job["spec"] and job["warnings"] == []


@pytest.mark.parametrize("unit", [1, 10])
def test_an_amount_that_heaps_at_round_numbers_stays_a_number(daemon, draw, unit):
    """Lots of one estate share a width, so the price jumps from one width to the next."""
    width = draw.normal(60, 12, ROWS)
    width = np.choose(draw.choice(4, ROWS, p=[0.6, 0.25, 0.12, 0.03]),
                      [width.round(), (width / 10).round() * 10, 0, 11]).astype(int)
    job = plan(daemon, {"width": unit * width,
                        "y": draw.normal(size=200)[width] + draw.normal(size=ROWS)})
    assert "categorical" not in job["spec"]


def test_neither_groups_nor_copies_make_codes_of_their_amounts(daemon, draw):
    patient = np.repeat(np.arange(60), 20)
    job = plan(daemon, {"patient": [f"p{n}" for n in patient],
                        "pulse": draw.integers(50, 120, 60)[patient],
                        "y": draw.normal(size=60)[patient] + draw.normal(size=ROWS) / 9})
    assert "categorical" not in job["spec"]
    copies = {name: np.tile(draw.integers(0, 99, 240), 5) for name in "abc"}
    job = plan(daemon, {**copies, "y": np.tile(draw.normal(size=240), 5)})
    assert "categorical" not in job["spec"]


def test_codes_are_learnt_can_be_overruled_and_survive_posting_the_spec(daemon, draw):
    columns = coded(draw, range(100, 140))
    job = daemon.train(dataset=upload(daemon, columns), target="y", **SMALL)
    rows = [{"c": int(c), "x": x} for c, x in zip(columns["c"], columns["x"])]
    answers = predict(daemon, job, rows)["predictions"]
    assert np.mean((answers - columns["y"]) ** 2) < 0.05 * columns["y"].var()
    assert predict(daemon, daemon.train(**job["spec"]), rows)["predictions"] == answers
    for spec in ({"features": ["c", "x"]}, {"preset": "plain"}):
        assert "categorical" not in plan(daemon, columns, **spec)["spec"]
    assert plan(daemon, columns, categorical=["x"])["spec"]["categorical"] == ["x"]


def spiked(draw, values, spike):
    return np.where(draw.random(ROWS) < 0.03, spike, values)


@pytest.mark.parametrize("make, spike, is_missing", [
    *[(lambda draw: draw.normal(12, 9, ROWS).round(1), spike, True)
      for spike in (-9999, -999, -99, -999.9, 999, 9999)],
    (lambda draw: draw.integers(18, 90, ROWS), -1, True),
    (lambda draw: draw.lognormal(10, 1, ROWS).round(), -999, True),
    (lambda draw: draw.integers(1, 6, ROWS), 99, True),
    (lambda draw: draw.integers(0, 30, ROWS), -1, False),
    (lambda draw: draw.integers(18, 90, ROWS), 0, False),
    (lambda draw: draw.integers(18, 90, ROWS), 99, False),
    (lambda draw: draw.integers(1, 900, ROWS), 999, False),
    (lambda draw: draw.integers(0, 20000, ROWS) * (draw.random(ROWS) < 0.1), 99999, False),
])
def test_only_a_sentinel_that_stands_apart_is_missing(daemon, draw, make, spike, is_missing):
    job = plan(daemon, {"t": spiked(draw, make(draw), spike), "y": draw.normal(size=ROWS)})
    assert warned(job, f"{spike} counts as missing", '"t"', "`missing`") == is_missing
    assert len(job["warnings"]) == is_missing


def test_a_sentinel_is_missing_at_prediction_unless_overruled(daemon, draw):
    t = draw.normal(12, 9, ROWS).round(1)
    columns = {"t": spiked(draw, spiked(draw, t, -9999), 9999), "y": 2 * t}
    job = daemon.train(dataset=upload(daemon, columns), target="y", epochs=30, **SMALL)
    answer = predict(daemon, job, [{"t": -9999}, {"t": 9999}, {"t": None}, {"t": 20}])
    assert len(set(answer["predictions"][:3])) == 1 and answer["warnings"] == []
    assert answer["predictions"][3] == pytest.approx(40, abs=4)
    assert plan(daemon, columns, query={"missing": "NA"})["warnings"] == []
    assert plan(daemon, columns, preset="plain")["warnings"] == []


def test_rows_whose_target_is_a_sentinel_are_left_out(daemon, draw):
    x = draw.normal(size=ROWS)
    y = spiked(draw, 12 + 9 * x, -9999)
    data = upload(daemon, {"x": x, "y": y})
    job = daemon.train(dataset=data, target="y", model={"hidden": [16]})
    assert warned(job, "-9999", '"y"') and job["result"]["validation_r2"] > 0.98
    scores = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": data["id"]}).expect(200)
    assert scores["rows"] == np.sum(y != -9999) and scores["r2"] > 0.98


@pytest.mark.parametrize("rows, preset, floored", [
    (400, "auto", True), (20, "auto", False), (400, "plain", False)])
def test_a_target_that_is_never_negative_is_not_predicted_so(daemon, draw, rows, preset, floored):
    x = draw.normal(size=rows)
    y = np.exp(1.5 * x)
    data = upload(daemon, {"x": x, "y": y})
    job = daemon.train(dataset=data, target="y", preset=preset, model={"hidden": []}, epochs=200,
                       bins=0, optimizer={"name": "adam", "learning_rate": 0.05}, validation=False)
    answers = np.array(predict(daemon, job, [{"x": value} for value in x])["predictions"])
    assert answers.min() == 0 if floored else answers.min() < 0
    scores = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": data["id"]}).expect(200)
    assert scores["mae"] == pytest.approx(np.abs(answers - y).mean(), rel=1e-4)
