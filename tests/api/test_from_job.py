"""Training on from another job: what may validate, and what is new in the data."""

import random

import pytest

from harness.mixed_table import to_csv

OVERFIT = {"target": "y", "preset": "plain", "epochs": 150, "batch_size": 32,
           "optimizer": {"name": "adam", "learning_rate": 0.01}}
GO_ON = {**OVERFIT, "epochs": 1, "optimizer": {"name": "sgd", "learning_rate": 1e-6}}


def noise(count, seed=0):
    draw = random.Random(seed)
    return [{name: round(draw.gauss(0, 1), 4) for name in "abcdefghy"} for _ in range(count)]


def memorized(daemon, rows, **spec):
    return daemon.train(**OVERFIT, dataset=daemon.upload(to_csv(rows)), model={"hidden": [128]},
                        **spec)


def child_of(daemon, parent, rows, **spec):
    return daemon.train(**{**GO_ON, **spec}, dataset=daemon.upload(to_csv(rows)),
                        model={"from_job": parent["id"]})


def dry_run(daemon, parent, rows, status=200, **spec):
    job = {**GO_ON, "dataset": daemon.upload(to_csv(rows))["id"],
           "model": {"from_job": parent["id"]}, **spec}
    return daemon.post("/v1/jobs", job, dry_run="true").expect(status)


def test_rows_that_the_parent_learnt_never_validate(daemon):
    rows = noise(400)
    parent = memorized(daemon, rows, validation={"fraction": 0.25})
    other_split = {"validation": {"fraction": 0.25, "seed": 9}}
    assert child_of(daemon, parent, rows, **other_split)["result"]["validation_r2"] < 0
    reordered = [{"note": "x", **dict(reversed(row.items()))} for row in reversed(rows)]
    assert child_of(daemon, parent, reordered, **other_split)["result"]["validation_r2"] < 0


def test_nor_do_those_of_an_ancestor_that_was_deleted(start_daemon):
    daemon, first, second = start_daemon(), noise(200, 1), noise(200, 2)
    grandparent = memorized(daemon, first)
    parent = child_of(daemon, grandparent, second)
    daemon.delete(f"/v1/jobs/{grandparent['id']}").expect(204)
    daemon.delete(f"/v1/datasets/{grandparent['spec']['dataset']}").expect(204)
    daemon.restart()
    plan = dry_run(daemon, parent, first + second + noise(30, 3), validation={"folds": 3})
    assert (plan["training_rows"], plan["validation_rows"], plan["warnings"]) == (430, 30, [])


@pytest.mark.parametrize("classes", [0, 2, 25])
def test_half_of_a_few_new_rows_are_left_to_learn_from(daemon, classes):
    rows = [{**row, "y": f"c{i % classes}" if classes else row["y"]}
            for i, row in enumerate(noise(1900, 8))]
    parent = memorized(daemon, rows[:900], validation=False)

    def held_out(parent, rows, fraction=0.2):
        return dry_run(daemon, parent, rows, validation={"fraction": fraction})["validation_rows"]

    assert held_out(parent, rows[:1000]) == 50
    assert held_out(parent, rows) == 380
    assert held_out(parent, rows[900:], 0.7) == 700
    child = child_of(daemon, parent, rows[:1000], validation={"fraction": 0.2})
    assert child["result"]["metrics"]["rows"] == 50
    assert held_out(child, rows[:1000]) == 50  # its own data set, so all that it held out


def test_a_deleted_table_is_known_when_it_comes_again(daemon):
    rows = noise(200, 4)
    parent = memorized(daemon, rows)
    daemon.delete(f"/v1/datasets/{parent['spec']['dataset']}").expect(204)
    assert dry_run(daemon, parent, rows, validation=True)["validation_rows"] == 0
    assert "deleted" in dry_run(daemon, parent, noise(200, 5), validation=True)["warnings"][0]


def test_a_parent_that_learnt_every_row_leaves_no_score(daemon):
    rows = noise(200, 6)
    parent = memorized(daemon, rows, validation={"folds": 2})
    for _ in range(2):  # the second is resolved from the cache
        child = child_of(daemon, parent, rows, validation=True)
        assert child["spec"]["validation"] is False and child["result"]["validation_r2"] is None
        assert "has learnt from every row" in child["warnings"][0]
    refusal = dry_run(daemon, parent, noise(99, 7), 422,
                      validation={"dataset": parent["spec"]["dataset"]})
    assert "has learnt from every row" in refusal["detail"]


@pytest.mark.parametrize("old, new", [(["b", "d"], "c"), ([10, 30], 20)])
def test_a_new_category_is_learnt(daemon, old, new):
    def table(levels):
        return [{"x": row["a"], "shop": levels[i % len(levels)], "size": "SML"[i % 5 % 3],
                 "y": row["a"] + [0, 2, -3][i % len(levels)]} for i, row in enumerate(noise(600))]

    def answers(job, *levels):
        rows = [{"x": 0, "shop": level, "size": "M"} for level in levels]
        return daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}).expect(200)

    parent = memorized(daemon, table(old), categorical=["shop"])
    untrained = child_of(daemon, parent, table([*old, new]))
    assert answers(untrained, *old, new)["predictions"] == pytest.approx(
        answers(parent, *old, new)["predictions"], abs=1e-3)
    child = child_of(daemon, parent, table([*old, new]), **OVERFIT)
    assert "new categories" in child["warnings"][0] and "shop" in child["warnings"][0]
    answer = answers(child, *old, new)
    assert answer["predictions"] == pytest.approx([0, 2, -3], abs=0.2) and not answer["warnings"]
