"""Which rows a job holds out, chosen from the data, and the warnings of leaks."""

import csv
import io

import numpy as np
import pytest

from harness import futures
from harness.futures import daily, days, independent, inputs, labelled, take, to_csv, visits
from harness.samples import DEFAULTS

SMALL = {"target": "y", "model": {"hidden": [32]}, "epochs": 150}
INSTANT = {"target": "y", "model": {"hidden": []}, "epochs": 1}
ROWS = 1200
PATIENTS = [f"p{i}" for i in range(60)]


@pytest.fixture
def draw():
    return np.random.default_rng(1)


def post(daemon, table, **spec):
    return daemon.post("/v1/jobs", {"dataset": daemon.upload(to_csv(table))["id"], "target": "y",
                                    **spec}, dry_run=True)


def plan(daemon, table, **spec):
    return post(daemon, table, **spec).expect(200)


def train(daemon, table, **spec):
    return daemon.train(dataset=daemon.upload(to_csv(table)), **spec)


def split_of(job):
    return job["spec"]["validation"]["split"], job["spec"]["validation"].get("column")


def warned(job, *words):
    return any(all(word in warning for word in words) for warning in job["warnings"])


def fresh_score(daemon, job, table):
    body = {"dataset": daemon.upload(to_csv(table))["id"]}
    return daemon.post(f"/v1/jobs/{job['id']}/evaluate", body).expect(200)


def held_out(daemon, job):
    """Each validation row's place in the table, and its fold."""
    text = daemon.get(f"/v1/jobs/{job['id']}/validation", format="csv").text
    return {int(row["row"]) - 1: int(row["fold"]) for row in csv.DictReader(io.StringIO(text))}


def without(table, *names):
    return {name: column for name, column in table.items() if name not in names}


def in_classes(table):
    return {**table, "y": np.array(["low", "mid", "high"])[np.digitize(table["y"], [-1, 1])]}


def with_levels(draw, name, values, effect=1.0):
    """Independent rows with a column that shifts the target, and that nothing else gives away."""
    table, level = independent(draw, ROWS), draw.integers(len(values), size=ROWS)
    shift = effect * draw.normal(size=len(values))[level]
    return {name: np.asarray(values)[level], **table, "y": table["y"] + shift}


def speakers(draw):
    """No input is constant for a speaker, but together they tell who is speaking."""
    who = np.repeat(np.arange(30), 30)
    voices = {name: voice[who] + draw.normal(size=len(who)) / 3
              for name, voice in inputs(draw, 30, 10).items()}
    return {"g": who, **voices, "y": np.array(["ill", "well"])[draw.integers(2, size=30)[who]]}


def panel(draw, step):
    store, day = np.divmod(np.arange(12 * 150), 150)
    table = independent(draw, len(day))
    level = draw.normal(size=12)[store] + step * np.cumsum(draw.normal(size=150))[day]
    return {"store": store, "date": days(7 * day), **table, "y": table["y"] + level}


@pytest.mark.parametrize("spell, spec", [
    *((spell, {"ignore": ignore}) for spell in (str, "p{}".format)
      for ignore in ([], ["patient_id"])),
    (str, DEFAULTS)])
def test_the_score_is_that_of_new_patients(daemon, draw, spell, spec):
    job = train(daemon, visits(draw, [spell(i) for i in range(60)]), **{**SMALL, **spec})
    assert split_of(job) == ("group", "patient_id")
    assert warned(job, '"patient_id"', "groups", "`validation.split`")
    fresh = fresh_score(daemon, job, visits(draw, [spell(i) for i in range(60, 660)], each=3))
    low, high = job["result"]["metrics"]["intervals"]["r2"]
    assert low < fresh["r2"] < high < 0.6


@pytest.mark.parametrize("make, column", [
    (lambda draw: visits(draw, PATIENTS, name="code"), "code"),
    (lambda draw: visits(draw, draw.permutation(9000)[:60], name="g"), "g"),
    (lambda draw: take(visits(draw, range(400), 3, "g"), draw.permutation(1200)), "g"),
    (lambda draw: visits(draw, [f"k{i}" for i in range(34000)], 2, "g"), "g"),
    (lambda draw: without(visits(draw, PATIENTS), "dose"), "patient_id"),
    (lambda draw: take(visits(draw, PATIENTS, 1), np.arange(600) % 60), "patient_id"),
    (lambda draw: without(visits(draw, PATIENTS), "patient_id"), "x0"),
    (lambda draw: visits(draw, range(2001, 2061), name="g"), "g"),
    (lambda draw: visits(draw, PATIENTS, name="class_id"), "class_id"),
    (lambda draw: visits(draw, range(8), 100), "patient_id"),
    (lambda draw: in_classes(visits(draw, PATIENTS, name="g")), "g"),
    (speakers, "g"),
    (lambda draw: with_levels(draw, "HostID", range(40)), "HostID"),
    (lambda draw: with_levels(draw, "g", draw.permutation(9000)[:300]), "g"),
    (lambda draw: panel(draw, 0), "store"),
])
def test_entities_are_found(daemon, draw, make, column):
    assert split_of(plan(daemon, make(draw))) == ("group", column)


@pytest.mark.parametrize("effect, stops", [(0.6, True), (3, False)])
def test_only_groups_that_explain_much_switch_early_stopping_off(daemon, draw, effect, stops):
    job = plan(daemon, with_levels(draw, "user", PATIENTS, effect))
    assert (split_of(job), bool(job["spec"]["early_stopping"])) == (("group", "user"), stops)


def amount_and_its_functions(draw):
    table, size = independent(draw, ROWS), draw.integers(20, 200, ROWS)
    return {"n": size, "log": np.log(size), "square": size ** 2, **table,
            "y": table["y"] + size / 20}


def zones(draw):
    table = with_levels(draw, "g", [f"z{i}" for i in range(40)])
    return {**table, "h": np.array([f"b{int(zone[1:]) % 4}" for zone in table["g"]])}


def born(draw, name):
    table, day = independent(draw, ROWS), draw.integers(50 * 365, size=ROWS)
    return {name: days(day, "1950-01-01"), **table, "y": table["y"] + (day / 7000 - 1) ** 2}


def seasonal(draw):
    table, day = daily(draw, ROWS, step=0), np.arange(ROWS)
    return {**table, "y": table["y"] + 3 * np.sin(2 * np.pi * day / 365.25) + 2 * (day % 7 == 0)}


def amount_of_a_day(draw, name, amounts):
    table = independent(draw, ROWS)
    return {name: amounts, **table, "y": table["y"] + amounts / amounts.std()}


def cars(draw):
    table, year = independent(draw, ROWS), draw.integers(1995, 2021, ROWS)
    return {"year": year, **table, "y": table["y"] + (year - 1995) / 8}


@pytest.mark.parametrize("make", [
    lambda draw: with_levels(draw, "g", [f"c{i}" for i in range(40)]),
    lambda draw: with_levels(draw, "store_type", [f"c{i}" for i in range(12)]),
    lambda draw: with_levels(draw, "city", [f"c{i}" for i in range(150)]),
    lambda draw: with_levels(draw, "customer", [f"c{i}" for i in range(100)], effect=0),
    amount_and_its_functions,
    zones,
    lambda draw: born(draw, "birth_date"),
    lambda draw: born(draw, "d"),
    lambda draw: daily(draw, 730, step=0),
    seasonal,
    cars,
    lambda draw: amount_of_a_day(draw, "total_day_minutes", draw.normal(180, 50, ROWS)),
    lambda draw: amount_of_a_day(draw, "price_per_day", draw.uniform(20, 900, ROWS)),
])
def test_ordinary_categories_amounts_and_dates_change_nothing(daemon, draw, make):
    job = plan(daemon, make(draw))
    assert (split_of(job), job["warnings"]) == (("random", None), [])


@pytest.mark.parametrize("spec", [SMALL, {"target": "y"}], ids=["small", "default"])
def test_the_score_is_that_of_later_rows(daemon, draw, spec):
    whole = daily(draw, 730 + 91, step=0.4)
    table = take(whole, slice(730))
    job = train(daemon, table, **spec)
    assert split_of(job) == ("time", "date") and warned(job, '"date"', "drifts")
    assert sorted(held_out(daemon, job)) == list(range(620, 730))
    flattered = train(daemon, table, validation={"split": "random"}, **spec)
    assert flattered["warnings"] == []
    assert job["result"]["validation_r2"] < flattered["result"]["validation_r2"] - 0.1
    later = fresh_score(daemon, job, take(whole, slice(730, None)))["r2"]
    low, high = job["result"]["metrics"]["intervals"]["r2"]
    assert low < later < high and later < flattered["result"]["metrics"]["intervals"]["r2"][0]


def test_a_few_bad_days_do_not_make_the_interval_of_later_rows_useless(daemon, draw):
    whole = daily(draw, 2300, step=0)
    whole["y"] -= 8 * (draw.random(2300) < 0.01)
    job = train(daemon, take(whole, slice(2000)), validation={"split": "time", "column": "date"},
                **SMALL)
    later = fresh_score(daemon, job, take(whole, slice(2000, None)))
    intervals = job["result"]["metrics"]["intervals"]
    assert all(intervals[name][0] < later[name] < intervals[name][1] for name in ("r2", "rmse"))
    assert intervals["r2"][0] > 0


def restamped(draw, name, stamps):
    return {name: stamps, **without(daily(draw, 730), "date")}


def turning_slope(draw):
    table = daily(draw, 730, step=0)
    return {**table, "y": table["y"] + table["x2"] * np.linspace(-2, 2, 730)}


def with_its_own_past(draw):
    level = np.cumsum(draw.normal(size=2001)) / 20 + np.arange(2001) / 300
    y = level + 9 * (np.arange(2001) % 7 < 2)
    return {"date": days(range(1994)), "last_week": y[:-7], "y": y[7:]}


@pytest.mark.parametrize("make, column", [
    (with_its_own_past, "date"),
    (lambda draw: in_classes(daily(draw, 730, step=0.4)), "date"),
    (lambda draw: take(restamped(draw, "day", np.arange(730)), draw.permutation(730)), "day"),
    (lambda draw: take(restamped(draw, "year", 2000 + np.arange(730) // 50),
                       draw.permutation(730)), "year"),
    (lambda draw: take(daily(draw, 730), draw.permutation(730)), "date"),
    (lambda draw: take(daily(draw, 730), slice(None, None, -1)), "date"),
    (lambda draw: restamped(draw, "c", 1_600_000_000 + 86400 * np.arange(730)), "c"),
    (lambda draw: restamped(draw, "c", 2000 + np.arange(730) // 50), "c"),
    (lambda draw: restamped(draw, "day", np.arange(730)), "day"),
    (lambda draw: {"b": days(draw.integers(18000, size=730), "1950-01-01"), **daily(draw, 730)},
     "date"),
    (turning_slope, "date"),
    (lambda draw: panel(draw, 0.2), "date"),
])
@pytest.mark.parametrize("ignored", [False, True])
def test_drift_is_found(daemon, draw, make, column, ignored):
    assert split_of(plan(daemon, make(draw), ignore=[column] * ignored)) == ("time", column)


@pytest.mark.parametrize("step, split", [(0.15, "time"), (0, "random")])
def test_two_years_in_columns_of_year_and_month_are_cut_in_order(daemon, draw, step, split):
    year, month = np.divmod(np.arange(720) // 30, 12)
    job = plan(daemon, {"year": 2021 + year, "month": 1 + month,
                        **without(daily(draw, 720, step), "date")})
    assert split_of(job) == (split, None) and warned(job, '"year"', "order") == bool(step)


def test_a_panel_that_drifts_names_its_groups_too(daemon, draw):
    assert warned(plan(daemon, panel(draw, 0.2)), '"store"', '"group"')


@pytest.mark.parametrize("extra, spec", [
    ({}, SMALL), ({"id": np.arange(1500)}, SMALL), ({}, {"target": "y"})])
def test_copies_of_noise_score_as_a_coin_does(daemon, draw, extra, spec):
    noise = {**inputs(draw, 300, 8), "y": draw.choice(["heads", "tails"], 300)}
    original = draw.permutation(1500) % 300
    job = train(daemon, {**extra, **take(noise, original)}, **spec)
    assert split_of(job) == ("random", None) and warned(job, "1200 of the 1500 rows are copies")
    assert len({(original[row], fold) for row, fold in held_out(daemon, job).items()}) == 300
    assert job["result"]["validation_accuracy"] == pytest.approx(0.5, abs=0.1)


def jittered(draw, originals, each, columns, noise):
    """Copies of noise with coin-flip labels. Row `i` is near the original `i % originals`."""
    rows = np.arange(originals * each) % originals
    return {**{name: column[rows] + noise * draw.normal(size=len(rows))
               for name, column in inputs(draw, originals, columns).items()},
            "y": draw.choice(["heads", "tails"], originals)[rows]}


@pytest.mark.parametrize("originals, each, columns, noise", [
    (300, 5, 8, 0.02), (700, 2, 3, 0.001), (60, 20, 40, 0.01)])
def test_near_copies_stay_together(daemon, draw, originals, each, columns, noise):
    table = jittered(draw, originals, each, columns, noise)
    job = train(daemon, table, **INSTANT)
    assert split_of(job) == ("random", None) and warned(job, "near copies")
    folds = held_out(daemon, job)
    assert len({(row % originals, fold) for row, fold in folds.items()}) <= 1.01 * originals
    assert np.unique(list(folds.values()), return_counts=True)[1].max() < len(folds) / 4
    assert held_out(daemon, daemon.train(**job["spec"])) == folds
    assert plan(daemon, table, validation={"copies_together": False})["warnings"] == []


def test_near_copies_of_noise_score_as_a_coin_does(daemon, draw):
    table = jittered(draw, 300, 5, 8, 0.01)
    assert train(daemon, table, **SMALL)["result"]["validation_accuracy"] < 0.6
    apart = train(daemon, table, validation={"copies_together": False}, **SMALL)
    assert apart["result"]["validation_accuracy"] > 0.7


@pytest.mark.parametrize("make", [
    lambda x, z, noise: {"a": x, "b": x * x, "c": np.sin(x)},
    lambda x, z, noise: {"a": np.exp(4 * x), "b": np.exp(4 * x + z)},
    lambda x, z, noise: {"a": np.cumsum(x), "b": np.cumsum(z)},
    lambda x, z, noise: {"a": np.sign(x) + z / 100, "b": np.sign(z) + x / 100},
], ids=["curve", "skewed", "walk", "blobs"])
def test_rows_that_are_merely_close_are_not_copies(daemon, draw, make):
    x, z, noise = draw.normal(size=(3, ROWS))
    job = plan(daemon, {**make(x, z, noise), "y": x + noise})
    assert "copies_within" not in job["spec"]["validation"]


def test_copies_do_not_make_every_column_a_leak(daemon, draw):
    for originals in 30, 100:
        assert not warned(plan(daemon, take(independent(draw, originals),
                                            np.arange(600) % originals)), "gives the target away")


def test_rows_with_equal_inputs_stay_together_whatever_their_targets(daemon, draw):
    table = {**take(inputs(draw, 200), np.arange(600) % 200), "y": draw.normal(size=600)}
    job = train(daemon, table, **INSTANT)
    assert len({(row % 200, fold) for row, fold in held_out(daemon, job).items()}) == 200


@pytest.mark.parametrize("values", [2, 6, 12])
def test_chance_repeats_are_not_copies(daemon, draw, values):
    a, b, c = draw.integers(values, size=(3, ROWS))
    job = plan(daemon, {"a": a, "b": b, "c": c, "y": np.where(a + b > c, "yes", "no")})
    assert (job["spec"]["validation"]["copies_together"], job["warnings"]) == (False, [])


def blank_unless(filled, values):
    return np.where(filled, np.round(values, 3).astype(str), "")


@pytest.mark.parametrize("leak", [
    lambda y, noise: y,
    lambda y, noise: np.round(3 - 1.8 * y, 1),
    lambda y, noise: np.exp(2 * y),
    lambda y, noise: y * y,
    lambda y, noise: y + noise / 100,
    lambda y, noise: np.round(y),
    lambda y, noise: np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])],
    lambda y, noise: blank_unless(noise > 0, y),
    lambda y, noise: blank_unless(y > 1, noise),
])
def test_a_column_made_from_an_amount_is_named(daemon, draw, leak):
    table = independent(draw, ROWS)
    job = plan(daemon, {**table, "z": leak(table["y"].round(4), draw.normal(size=ROWS))})
    assert warned(job, 'the column "z" gives the target away', "`ignore`")


@pytest.mark.parametrize("leak", [
    lambda yes, noise: np.where(yes, "closed", "open"),
    lambda yes, noise: yes + noise / 100,
    lambda yes, noise: np.where(yes, np.exp(noise), 0),
    lambda yes, noise: np.where(yes, np.where(noise > 0, "a", "b"), np.where(noise > 0, "c", "d")),
    lambda yes, noise: blank_unless(yes, noise),
    lambda yes, noise: blank_unless(yes & (noise > 0), noise),
    lambda yes, noise: np.where(yes, days(np.abs(noise) * 99).astype(str), ""),
])
@pytest.mark.parametrize("threshold", [0, 3.4], ids=["even", "rare"])
def test_a_column_made_from_a_class_is_named(daemon, draw, leak, threshold):
    table = labelled(draw, ROWS, threshold=threshold)
    table["z"] = leak(table["y"] == "yes", draw.normal(size=ROWS))
    assert warned(plan(daemon, table, validation=False), 'the column "z" gives the target away')
    assert plan(daemon, table, ignore=["z"])["warnings"] == []


def test_the_amount_that_a_class_was_cut_from_is_named(daemon, draw):
    table = independent(draw, ROWS)
    job = plan(daemon, {**table, "price": table["y"], "y": np.where(table["y"] > 1, "dear", "ok")})
    assert warned(job, 'the column "price" gives the target away')


@pytest.mark.parametrize("make", [
    lambda x, z, noise: {"x": x, "y": 2 * x},
    lambda x, z, noise: {"x": x, "z": z, "y": 2 * x + noise / 10},
    lambda x, z, noise: {"x": x, "z": z, "y": x + z},
    lambda x, z, noise: {"x": x, "z": z, "y": np.where(x > 0, "yes", "no")},
    lambda x, z, noise: {"x": x > 0, "z": z, "y": 10 * (x > 0) + noise},
    lambda x, z, noise: {"x": blank_unless(x + noise > 0, x), "z": z, "y": x > 0},
])
def test_an_easy_problem_is_no_leak(daemon, draw, make):
    assert plan(daemon, make(*draw.normal(size=(3, ROWS))))["warnings"] == []


@pytest.mark.parametrize("validation, pointer", [
    ({"split": "stratified"}, "/validation/split"),
    ({"column": "nothing"}, "/validation/column"),
    ({"column": "y"}, "/validation/column"),
    ({"split": "group"}, "/validation/column"),
    ({"split": "random", "column": "colour"}, "/validation/column"),
    ({"split": "time", "column": "colour"}, "/validation/column"),
    ({"split": "group", "column": "same"}, "/validation/column"),
    ({"split": "time", "column": "same"}, "/validation"),
    ({"column": "colour", "folds": 4}, "/validation/folds"),
    ({"folds": 1}, "/validation/folds"),
    ({"folds": 3, "fraction": 0.2}, "/validation/folds"),
    ({"known_groups": True}, "/validation/known_groups"),
])
def test_a_split_that_cannot_be_made_is_refused(daemon, draw, validation, pointer):
    table = {"colour": draw.choice(["red", "green", "blue"], 200), "same": np.ones(200),
             **independent(draw, 200)}
    problem = post(daemon, table, validation=validation).expect(422)
    assert problem["errors"][0]["pointer"] == pointer


def test_a_split_without_a_column_finds_one_or_says_so(daemon, draw):
    table = {**with_levels(draw, "user", PATIENTS, effect=0), "date": days(range(ROWS))}
    for split, column in ("group", "user"), ("time", "date"):
        job = plan(daemon, table, validation={"split": split})
        assert split_of(job) == (split, column) and warned(job, f'"{column}"')
        job = plan(daemon, table, validation={"column": column})
        assert (split_of(job), job["warnings"]) == ((split, column), [])
    job = plan(daemon, without(table, "date"), validation={"split": "time"})
    assert split_of(job) == ("time", None) and warned(job, "last rows of the file")


def test_folds_hold_whole_groups_or_stretches_of_time(daemon, draw):
    job = train(daemon, visits(draw, PATIENTS), validation={"folds": 4}, **INSTANT)
    pairs = {(row // 30, fold) for row, fold in held_out(daemon, job).items()}
    assert np.unique([fold for _, fold in pairs], return_counts=True)[1].tolist() == [15] * 4
    folds = held_out(daemon, train(daemon, daily(draw, 800), validation={"folds": 3}, **INSTANT))
    assert {row: fold - folds[200] for row, fold in folds.items()} == {
        row: row // 200 - 1 for row in range(200, 800)}


@pytest.mark.parametrize("kind", [futures.plain, futures.groups, futures.drift, futures.copies])
def test_a_resolved_spec_gives_the_same_split(daemon, draw, kind):
    job = train(daemon, kind(draw)[0], **INSTANT)
    again = daemon.train(**job["spec"])
    assert again["spec"] == job["spec"] and held_out(daemon, again) == held_out(daemon, job)


def test_a_spec_of_the_first_release_holds_out_the_rows_that_it_did(daemon):
    row = np.arange(200)
    table = {"patient_id": np.array(PATIENTS)[row // 10], "x": row % 7,
             "y": 2.0 ** (row // 10 % 5) + row / 1000}
    assert split_of(plan(daemon, table)) == ("group", "patient_id")
    job = train(
        daemon, table, target="y", task="regression", features=["patient_id", "x"], preset="auto",
        scaling="auto", scale_targets=True, bins=4, min_level_rows=2,
        validation={"fraction": 0.1, "seed": 0},
        model={"hidden": [], "activation": "relu", "dropout": 0},
        optimizer={"name": "adamw", "l2": 0, "learning_rate": 0.025, "beta1": 0.9, "beta2": 0.999,
                   "epsilon": 1e-08, "weight_decay": 0},
        schedule={"name": "cosine", "warmup": 0, "unit": "step", "min_factor": 0},
        batch_size="full", epochs=3, shuffle=True, seed=0, precision="fp32", early_stopping=False,
        averaging=0, priority=0)
    assert (split_of(job), len(held_out(daemon, job))) == (("random", None), 20)
    # The release's own figure, which any other twenty rows would change.
    assert job["result"]["validation_loss"] == pytest.approx(0.3386072, rel=1e-4)
