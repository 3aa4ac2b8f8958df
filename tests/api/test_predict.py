"""Predictions, and the life of the model behind them."""

import csv
import gzip
import io
import json
import math

import numpy as np
import pytest

from harness import eventually
from harness.mixed_table import FEATURES, mixed_rows, to_csv

ROWS = mixed_rows(40, seed=1)
SMALL = {"model": {"hidden": [32]}, "epochs": 150}


@pytest.fixture(scope="module")
def dataset(daemon):
    return daemon.upload(to_csv(mixed_rows(600)))


@pytest.fixture(scope="module")
def kinds(daemon, dataset):
    return daemon.train(dataset=dataset, target="kind", features=FEATURES, categorical=["zone"],
                        **SMALL)


@pytest.fixture(scope="module")
def prices(daemon, dataset):
    return daemon.train(dataset=dataset, target="price", features=FEATURES, **SMALL)


def post(daemon, job, rows, headers=None, **query):
    body = {"rows": rows} if isinstance(rows, list) else rows
    return daemon.post(f"/v1/jobs/{job['id']}/predict", body, headers, **query)


def predict(daemon, job, rows, **query):
    return post(daemon, job, rows, **query).expect(200)


def test_labels_come_with_their_probabilities(daemon, kinds):
    answer = predict(daemon, kinds, ROWS)
    assert answer["classes"] == ["low", "mid", "top"] and answer["warnings"] == []
    assert np.sum(answer["probabilities"], axis=1) == pytest.approx(1, abs=1e-5)
    assert answer["predictions"] == [answer["classes"][i]
                                     for i in np.argmax(answer["probabilities"], axis=1)]
    assert np.mean([label == row["kind"] for label, row in zip(answer["predictions"], ROWS)]) > 0.6


def test_numbers_are_in_the_original_units(daemon, prices):
    answer = predict(daemon, prices, ROWS)
    assert answer["targets"] == ["price"]
    assert np.median(np.abs(np.subtract(answer["predictions"], [r["price"] for r in ROWS]))) < 500


def test_several_targets_give_a_list_for_each_row(daemon, dataset):
    job = daemon.train(dataset=dataset, target=["price", "size"], **SMALL)
    answer = predict(daemon, job, ROWS)
    assert answer["targets"] == ["price", "size"]
    assert np.mean(answer["predictions"], axis=0) == pytest.approx([5600, 50], rel=0.15)


def test_a_target_far_from_zero_keeps_its_digits(daemon):
    rows = [{"x": i % 50 / 2, "y": 1700000000.5 + i % 50} for i in range(200)]
    job = daemon.train(dataset=daemon.upload(to_csv(rows)), target="y", **SMALL)
    assert predict(daemon, job, rows[25:26])["predictions"] == [pytest.approx(1700000025.5, abs=8)]


@pytest.mark.parametrize("write", [
    lambda rows: [dict(reversed(row.items())) for row in rows],
    lambda rows: [{f" {name.upper()} ": cell for name, cell in row.items()} for row in rows],
    lambda rows: [{**row, "notes": {"any": ["thing"]}} for row in rows],
    lambda rows: [{name: str(cell) for name, cell in row.items() if cell is not None}
                  for row in rows],
    lambda rows: "\ufeff" + json.dumps({"rows": rows}, indent=2) + "\n",
    to_csv,
    lambda rows: to_csv([dict(reversed(row.items())) for row in rows], delimiter=";"),
    lambda rows: to_csv([{name: row[name] for name in FEATURES} for row in rows], delimiter="\t"),
    lambda rows: gzip.compress(to_csv(rows).encode()),
], ids=["reordered", "shouted", "extra", "texts", "pretty", "csv", "semicolons", "tabs", "gzip"])
def test_the_way_rows_are_written_makes_no_difference(daemon, kinds, write):
    answer, expected = predict(daemon, kinds, write(ROWS)), predict(daemon, kinds, ROWS)
    assert answer["probabilities"] == expected["probabilities"]


def test_an_empty_row_does_not_shift_the_answers(daemon, prices):
    empty = dict.fromkeys(ROWS[0])
    rows = [empty, ROWS[0], empty, empty, ROWS[1]]
    assert predict(daemon, prices, to_csv(rows) + "\n") == predict(daemon, prices, rows)
    padded = predict(daemon, prices, to_csv(rows + [empty, empty]))
    assert padded["predictions"] == predict(daemon, prices, rows)["predictions"]
    assert padded["warnings"] == ["the empty rows at the end get no answer (2 in all)"]


def test_a_blank_line_in_a_lone_column_is_pointed_out(daemon):
    job = daemon.train(dataset=daemon.upload("x,y\n1,a\n2,b\n"), target="y", **SMALL)
    answer = predict(daemon, job, 'x\n1\n""\n2\n\n3\n')
    assert len(answer["predictions"]) == 4
    assert ["line 5 is blank" in warning for warning in answer["warnings"]] == [True]


def test_a_target_of_dates_says_what_its_predictions_are(daemon):
    data = daemon.upload("x,y\n1,2024-01-01\n2,2024-01-02\n3,2024-01-03\n")
    assert "seconds since 1970" in daemon.train(dataset=data, target="y", **SMALL)["warnings"][0]


@pytest.mark.parametrize("write", [list, to_csv])
def test_an_absent_column_is_named(daemon, kinds, write):
    rows = [{name: cell for name, cell in row.items() if name != "depth"} for row in ROWS]
    assert "depth" in post(daemon, kinds, write(rows)).expect(422)["detail"]


@pytest.mark.parametrize("column, cell", [("colour", "mauve"), ("zone", 7)])
def test_an_unseen_category_gives_an_answer_and_a_warning(daemon, kinds, column, cell):
    rows = [{**ROWS[0], column: cell}]
    answer = predict(daemon, kinds, rows)
    assert all(map(math.isfinite, answer["probabilities"][0]))
    assert len(answer["warnings"]) == 1 and column in answer["warnings"][0]
    header = post(daemon, kinds, rows, format="csv").headers["Descentd-Warnings"]
    assert json.loads(header) == answer["warnings"]


def test_a_constant_column_hardly_matters(daemon):
    rows = [{**row, "fixed": 14.62} for row in mixed_rows(200)]
    job = daemon.train(dataset=daemon.upload(to_csv(rows)), target="price",
                       features=["size", "fixed"], **SMALL)
    same, moved = predict(daemon, job, [rows[0], {**rows[0], "fixed": 14.63}])["predictions"]
    assert moved == pytest.approx(same, rel=0.01)


def test_labels_are_spelled_as_in_the_data_and_stay_text_in_a_spreadsheet(daemon):
    for labels, cells in [(["-1", "1"], ["-1", "1"]), (["=1+1", "b"], ["'=1+1", "b"])]:
        rows = [{"x": (i % 2 - 0.5) * (1 + i / 50), "y": labels[i % 2]} for i in range(60)]
        job = daemon.train(dataset=daemon.upload(to_csv(rows)), target="y", **SMALL)
        assert predict(daemon, job, rows[:2])["predictions"] == labels
        lines = list(csv.reader(io.StringIO(post(daemon, job, rows[:2], format="csv").text)))
        assert [line[0] for line in lines] == ["y", *cells]


@pytest.mark.parametrize("copies", [1, 1200])
def test_csv_and_json_agree_also_when_sent_in_pieces(daemon, kinds, prices, copies):
    body = to_csv(ROWS * copies)
    short, answer = predict(daemon, kinds, ROWS), predict(daemon, kinds, body)
    assert answer["predictions"] == short["predictions"] * copies
    assert np.allclose(answer["probabilities"], short["probabilities"] * copies, atol=1e-5)

    header, *lines = csv.reader(io.StringIO(post(daemon, kinds, body, format="csv").text))
    assert header == ["kind", "probability_low", "probability_mid", "probability_top"]
    assert [line[0] for line in lines] == answer["predictions"]
    assert [list(map(float, line[1:])) for line in lines] == answer["probabilities"]

    header, *lines = post(daemon, prices, body, {"Accept": "text/csv"}).text.split()
    assert header == "price"
    assert list(map(float, lines)) == predict(daemon, prices, body)["predictions"]


def test_json_is_limited_by_the_row_and_not_as_a_whole(start_daemon):
    daemon = start_daemon("--max-body-bytes", 4096)
    job = daemon.train(dataset=daemon.upload(to_csv(ROWS)), target="price", epochs=1)
    assert len(predict(daemon, job, ROWS * 100)["predictions"]) == 4000
    problem = post(daemon, job, [ROWS[0], {**ROWS[0], "notes": "x" * 5000}]).expect(413)
    assert "row 2" in problem["detail"]


@pytest.mark.parametrize("body, status, words", [
    ("", 422, "rows"),
    ('{"row": []}', 422, "rows"),
    ('[{"size": 1}]', 422, "rows"),
    ('{"rows": []}', 422, "at least one"),
    ('{"rows": [[1, 2]]}', 422, "object"),
    ('{"rows": [{"size": [1]}]}', 422, "size"),
    (json.dumps({"rows": [{**ROWS[0], "size": "large"}]}), 422, "size"),
    (json.dumps({"rows": ROWS[:1], "more": 1}), 422, "only field"),
    ('{"rows": [{"size": NaN}]}', 400, "null"),
    ('{"rows": [{"size": 1, "size": 2}]}', 400, "duplicate"),
    ('{"rows": [{"size": 1}', 400, "after row 1"),
    ('{"rows": [{"size": 1}]} x', 400, "after row 1"),
])
def test_a_bad_body_is_explained(daemon, kinds, body, status, words):
    assert words in post(daemon, kinds, body).expect(status)["detail"]


def test_an_overflow_is_no_prediction(daemon):
    weights = [{"weight": [[100], [-100]], "bias": [0, 0]}]
    job = daemon.train(dataset=daemon.upload("x,y\n1.5,a\n-1.5,b\n"), target="y", preset="plain",
                       epochs=1, model={"hidden": [], "weights": weights})
    answer = predict(daemon, job, [{"x": 1e38}, {"x": -1}])
    assert answer["predictions"] == [None, "b"]
    far, overflow = answer["warnings"]
    assert '"x" is far outside' in far and "1 of the rows" in overflow


@pytest.mark.parametrize("scaling", ["auto", "standard", "minmax"])
def test_an_outlier_does_not_drown_the_ramps_beside_it(daemon, scaling):
    """Each column is its value, with a weight of 0, and 16 ramps from -0.2 to 0.2, which add up."""
    data = daemon.upload(to_csv([{"a": i, "b": i * 7 % 200, "y": i / 2} for i in range(200)]))
    layers = [{"weight": [([0] + [1] * 16) * 2] * 64, "bias": [10] * 64},
              {"weight": [[1 / 64] * 64], "bias": [0]}]
    job = daemon.train(dataset=data, target="y", preset="plain", scaling=scaling, bins=16, epochs=1,
                       model={"weights": layers}, optimizer={"name": "sgd", "learning_rate": 1e-30})
    answer = predict(daemon, job, [{"a": 199, "b": 1e12}, {"a": -1e12, "b": 199}])
    assert answer["predictions"] == pytest.approx([10 + 32 * 0.2, 10], rel=1e-5)


def test_a_model_outlives_its_data_set_and_a_restart(start_daemon):
    daemon = start_daemon()
    rows = [{"day": f"{1 + i % 28:02}/{1 + i % 12:02}/2020", "y": i % 12 + 0.5} for i in range(99)]
    dataset = daemon.upload(to_csv(rows))
    job = daemon.train(dataset=dataset, target="y", epochs=5)
    before = predict(daemon, job, [{"day": "2020-02-01"}])
    daemon.delete(f"/v1/datasets/{dataset['id']}").expect(200, 204)
    assert predict(daemon.restart(), job, [{"day": "01/02/2020"}]) == before


def test_the_model_follows_its_job(daemon, dataset):
    job = daemon.submit(dataset=dataset, target="price", epochs=100000, batch_size=4,
                        early_stopping=False, schedule="constant", model={"hidden": [16]})
    path, answers, epoch = f"/v1/jobs/{job['id']}", [], 0
    for action in ["pause", "cancel"]:
        eventually(lambda: daemon.job(job)["progress"]["epoch"] > epoch + 1)
        assert "running" in post(daemon, job, ROWS).expect(409)["detail"]
        daemon.post(f"{path}/{action}").expect(200, 202)
        eventually(lambda: daemon.job(job)["state"] != "running")
        epoch = daemon.job(job)["progress"]["epoch"]
        answers.append(predict(daemon, job, ROWS))
        assert daemon.post(f"{path}/curvature").expect(200)["max_eigenvalue"] > 0
        if action == "pause":
            daemon.post(f"{path}/resume").expect(200, 202)
    assert answers[0] != answers[1]
    daemon.delete(path).expect(200, 204)
    post(daemon, job, ROWS).expect(404)


def test_more_models_than_the_cache_holds_keep_their_own_answers(daemon):
    dataset = daemon.upload("x,y\n1,0.5\n2,1.5\n")
    jobs = [daemon.submit(dataset=dataset, target="y", task="regression", preset="plain", epochs=1,
                          optimizer={"name": "sgd", "learning_rate": 1e-9},
                          model={"hidden": [], "weights": [{"weight": [[0]], "bias": [bias]}]})
            for bias in range(70)]
    for _ in range(2):
        answers = [predict(daemon, daemon.wait(job), [{"x": 1}])["predictions"][0] for job in jobs]
        assert answers == pytest.approx(range(70), abs=1e-3)
