import pytest

from page import field
from tables import QUICK, arcs

CHOICES = {"positive_class": "inner", "threshold": {"recall": 0.9},
           "validation": {"split": "group", "column": "x", "folds": 3, "known_groups": True,
                          "copies_together": True, "copies_within": 0.001}}


def submit(page):
    page.press("Start training")
    page.sees("succeeded", "h1")
    return page.daemon.job(page.address.rpartition("/")[2])


def test_the_form_submits_what_was_typed_and_draws_the_schedule_first(page):
    page.open("/jobs/new")
    page.choose(field("/target"), "arm")
    page.choose(field("/optimizer"), "momentum")
    page.choose(field("/optimizer/nesterov"), "yes")
    page.type(field("/optimizer/learning_rate"), "8e-2")
    page.choose(field("/schedule"), "staircase")
    page.type(field("/schedule/factor"), "0.5")
    page.type(field("/schedule/every"), "2")
    page.type(field("/schedule/warmup"), "0")
    page.choose(field("/schedule/unit"), "epoch")
    page.type(field("/epochs"), "6")
    page.type(field("/batch_size"), "full")
    page.type(field("/model/hidden"), "8, 4")
    page.until(lambda: page.texts("aside .legend b") == ["0.02"])
    assert page.daemon.get("/v1/jobs").json["jobs"] == []

    spec = submit(page)["spec"]
    assert (spec["optimizer"]["nesterov"], spec["optimizer"]["learning_rate"]) == (True, 0.08)
    assert (spec["schedule"]["name"], spec["model"]["hidden"]) == ("staircase", [8, 4])


def test_a_bad_value_is_explained_at_its_input(page):
    page.expected_errors.append("status of 422")
    page.open("/jobs/new?target=arm")
    page.type(field("/model/dropout"), "1.5")
    page.sees("below 1", field("/model/dropout") + "[aria-invalid] + .fault")
    page.type(field("/model/dropout"), "0.5")
    page.until(lambda: not page.texts("[aria-invalid], .notice.danger"))


def test_the_data_set_chosen_last_wins(page):
    slow = page.daemon.upload(arcs(header=("a", "b", "c")), name="slow")["id"]
    page.daemon.upload(arcs(header=("d", "e", "f")), name="newest")
    page.open("/jobs/new")
    page.sees("f", field("/target"))
    with page.holding(f"v1/datasets/{slow}") as asked:
        page.choose(field("/dataset"), "slow")
        asked()
        page.choose(field("/dataset"), "arcs")
        page.sees("arm", field("/target"))
    assert page.texts(field("/target"))[0].split()[-3:] == ["x", "y", "arm"]


def test_a_late_reply_does_not_take_the_user_from_another_page(page):
    page.open("/jobs/new?target=arm")
    page.points("Learning rate")
    with page.holding("v1/jobs") as asked:
        page.press("Start training")
        asked()
        page.press("Sweeps")
        page.sees("No sweeps yet")
    assert page.address == "/sweeps"


@pytest.mark.parametrize("settings", [
    CHOICES,
    {"features": ["y", "x"], "class_weights": "balanced", "optimizer": "rmsprop"},
    {"target": "y", "features": ["x"], "model": {"weights": [{"weight": [[1]], "bias": [0]}]}},
    {"target": ["y", "x"], "model": {"hidden": []}, "early_stopping": True, "validation": False}])
def test_a_clone_has_the_same_spec(page, settings):
    original = page.daemon.train(**{**QUICK, **settings}, name="first", tags={"team": "a"})
    page.open(f"/jobs/{original['id']}")
    page.press("Clone")
    clone = submit(page)
    assert clone["id"] != original["id"]
    assert clone["spec"] == original["spec"]


def test_the_split_and_the_threshold_are_chosen_in_the_form(page):
    page.daemon.upload(arcs(classes=("007", "other")), name="codes")
    page.open("/jobs/new?target=arm")
    page.type(field("/positive_class"), "007")
    page.type(field("/threshold"), "f1")
    page.type(field("/epochs"), "2")
    page.choose(field("/validation/split"), "time")
    page.choose(field("/validation/column"), "x")
    page.type(field("/validation/fraction"), "0.3")
    page.type(field("/validation/folds"), "3")
    page.sees("The latest rows by x, in 3 folds", "aside")
    spec = submit(page)["spec"]
    assert (spec["positive_class"], spec["threshold"]) == ("007", "f1")
    assert spec["validation"].items() >= {"split": "time", "column": "x", "folds": 3}.items()


def test_a_clone_takes_another_split(page):
    page.open(f"/jobs/{page.daemon.train(**{**QUICK, **CHOICES})['id']}")
    page.press("Clone with another split")
    page.choose(field("/validation/split"), "random")
    spec = submit(page)["spec"]
    assert (spec["validation"]["split"], spec["threshold"]) == ("random", CHOICES["threshold"])


@pytest.mark.parametrize("dataset, target", [("arcs", "y"), ("other", "arm")])
def test_a_clone_chooses_afresh_for_another_target(page, dataset, target):
    page.daemon.upload(arcs(header=("a", "b", "arm"), classes=("near", "far")), name="other")
    page.open(f"/jobs/new?from={page.daemon.train(**{**QUICK, **CHOICES})['id']}")
    if dataset != "arcs":
        page.choose(field("/dataset"), dataset)
        page.until(lambda: "x" not in page.texts(field("/target"))[0].split())
    page.choose(field("/target"), target)
    page.points("Learning rate")
    page.until(lambda: bool(page.texts(field("/threshold"))) == (target == "arm"))
    spec = submit(page)["spec"]
    fresh = page.daemon.post("/v1/jobs", {"dataset": dataset, "target": target}, dry_run=True)
    for name in "task", "loss", "validation", "positive_class", "threshold":
        assert spec.get(name) == fresh.expect(200)["spec"].get(name), name
