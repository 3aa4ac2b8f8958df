"""Rows to predict on that are unlike training's: each gets a warning that names the column."""

import json
import random

import pytest

from harness.mixed_table import to_csv

QUICK = {"model": {"hidden": [8]}, "epochs": 3, "validation": False}


def ordinary(count, seed):
    draw = random.Random(seed)
    return [{"size": round(draw.uniform(1000, 3000), 1), "share": f"{draw.randint(5, 95)}%",
             "ratio": round(draw.random(), 3), "length": f"{draw.uniform(30, 50):.1f} mm",
             "fee": f"${draw.randint(20, 24)}", "colour": draw.choice(["red", "blue"]),
             "zoned": f"2024-03-{draw.randint(10, 28)}T{draw.randint(10, 23)}:00:00+02:00",
             "local": f"2024-03-{draw.randint(10, 28)} {draw.randint(10, 23)}:00",
             "rare": draw.choice([None, draw.random()]), "y": draw.random()}
            for _ in range(count)]


@pytest.fixture(scope="module")
def job(daemon):
    return daemon.train(dataset=daemon.upload(to_csv(ordinary(200, 0))), target="y", **QUICK)


def warnings_of(daemon, job, rows):
    """Those of a JSON answer, of a CSV answer and of an evaluation."""
    path, text = f"/v1/jobs/{job['id']}", to_csv(rows)
    header = daemon.post(f"{path}/predict", text, format="csv").headers.get("Descentd-Warnings")
    scores = daemon.post(f"{path}/evaluate", {"dataset": daemon.upload(text)["id"]}).expect(200)
    return [daemon.post(f"{path}/predict", {"rows": rows}).expect(200)["warnings"],
            json.loads(header or "[]"), scores["warnings"]]


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("column, cell, words", [
    ("size", None, "blank"),
    ("size", "n/a", "blank or unreadable"),
    ("colour", None, "blank"),
    ("zoned", None, "blank"),
    ("size", 2e6, "far outside"),
    ("size", 2, "far outside"),
    ("local", "1999-03-10 10:00", "far outside"),
    ("share", 0.4, "percentages"),
    ("ratio", "0.5%", "no unit"),
    ("length", "40 cm", '"cm"'),
    ("fee", "\u20ac22", "currency"),
    ("zoned", "2024-03-15T12:00:00", "without an offset"),
    ("local", "2024-03-15T12:00:00-05:00", "with an offset"),
])
def test_a_column_unlike_trainings_is_named(daemon, job, count, column, cell, words):
    rows = [{**row, column: cell} for row in ordinary(count, 1)]
    for warnings in warnings_of(daemon, job, rows):
        assert [f'"{column}"' in text and words in text for text in warnings] == [True]


@pytest.mark.parametrize("count, change", [
    (100, {}), (1, {"rare": None}), (1, {"share": 40, "length": 40, "fee": 22}),
    (1, {"size": 3500}), (1, {"zoned": "2024-03-15T12:00:00Z", "local": "2024-04-02"})])
def test_ordinary_rows_get_no_warning(daemon, job, count, change):
    rows = [{**row, **change} for row in ordinary(count, 2)]
    assert warnings_of(daemon, job, rows) == [[], [], []]


def test_a_column_that_was_often_blank_is_named_if_many_rows_lack_it(daemon, job):
    rows = [{**row, "rare": None} for row in ordinary(30, 3)]
    assert all('"rare"' in text for text, in warnings_of(daemon, job, rows))


def test_a_csv_answer_warns_without_any_category(daemon):
    job = daemon.train(dataset=daemon.upload(to_csv(ordinary(60, 4))), target="y",
                       features=["size"], **QUICK)
    for size in (None, 1e7):
        assert all('"size"' in text
                   for text, in warnings_of(daemon, job, [{"size": size, "y": 1}] * 2))


SPELLINGS = [("False", "True"), (0, 1), (False, True), ("0.0", "1.0"), ("no", "yes")]


@pytest.mark.parametrize("trained", [("False", "True"), (0, 1)])
def test_booleans_work_however_they_are_spelled(daemon, trained):
    def rows(words):
        return [{"flag": words[n % 2], "y": words[1 - n % 2]} for n in range(40)]

    job = daemon.train(dataset=daemon.upload(to_csv(rows(trained))), target="y",
                       **{**QUICK, "epochs": 200})
    path = f"/v1/jobs/{job['id']}"
    expected = daemon.post(f"{path}/predict", {"rows": rows(trained)}).expect(200)
    for words in SPELLINGS:
        for body in ({"rows": rows(words)}, to_csv(rows(words))):
            assert daemon.post(f"{path}/predict", body).expect(200) == expected
        data = daemon.upload(to_csv(rows(words)))
        scores = daemon.post(f"{path}/evaluate", {"dataset": data["id"]}).expect(200)
        assert (scores["rows"], scores["accuracy"], scores["warnings"]) == (40, 1, [])
