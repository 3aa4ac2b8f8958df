import pytest

from page import field
from tables import QUICK

ENSEMBLE = {"dataset": "arcs", "target": "arm", "epochs": 4}


def submit(page):
    page.press("Start training")
    page.sees("succeeded", "h1")
    return page.daemon.job(page.address.rpartition("/")[2])


def open_clone(page, **spec):
    original = page.daemon.train(**{**ENSEMBLE, **spec})
    page.open(f"/jobs/new?from={original['id']}")
    page.points("Learning rate")
    return original["spec"]


def networks_shown(page):
    return dict(zip(page.texts("aside dt"), page.texts("aside dd"))).get("Networks")


def test_a_jobs_page_shows_each_recipes_part(page):
    recipes = [{"hidden": [1], "activation": "sigmoid", "dropout": 0.9},
               {"hidden": [32, 16], "embedding": 4, "bins": 8}]
    job = page.daemon.train(**{**ENSEMBLE, "epochs": 30}, model={"members": 8, "recipes": recipes})
    served = job["result"]["model"]
    page.open(f"/jobs/{job['id']}")
    page.sees(f"4 networks and {served['parameters']:,} parameters")
    assert [page.column("Recipes", number) for number in (1, 2, 3, 4)] == [
        ["1 sigmoid", "32, 16 relu"], ["dropout 0.9", "embeddings of 4, 8 bins"], ["4", "4"],
        ["left out", "100.0%"]]
    for number, name in (5, "validation_loss"), (6, "best_epoch"):
        assert [float(cell) for cell in page.column("Recipes", number)] == pytest.approx(
            [recipe[name] for recipe in served["recipes"]], rel=1e-3)

    page.open(f"/jobs/{page.daemon.train(**QUICK)['id']}")
    page.sees("Download the model")
    assert page.column("Recipes", 1) == []


def test_the_form_runs_the_networks_that_it_shows(page):
    page.open("/jobs/new?target=arm")
    page.type(field("/epochs"), "4")
    model = page.daemon.post("/v1/jobs", ENSEMBLE, dry_run=True).expect(200)["spec"]["model"]
    usual = f"{model['members']}, of {len(model['recipes'])} recipes"
    page.until(lambda: networks_shown(page) == usual)
    page.type(field("/model/hidden"), "8")
    page.until(lambda: networks_shown(page) == "1")
    page.type(field("/model/members"), "5")
    page.until(lambda: networks_shown(page) == "5")
    assert submit(page)["result"]["model"]["members"] == 5


def test_an_untouched_clone_is_the_same_ensemble(page):
    original = open_clone(page)
    assert submit(page)["spec"] == original


@pytest.mark.parametrize("pointer, typed", [("/model/hidden", "8"), ("/model/members", "1")])
def test_a_clone_becomes_one_network(page, pointer, typed):
    open_clone(page)
    page.type(field(pointer), typed)
    page.until(lambda: networks_shown(page) == "1")
    spec = submit(page)["spec"]
    assert (spec["model"]["members"], spec["quantiles"]) == (1, False)
    assert "recipes" not in spec["model"]


def test_what_is_changed_in_a_clone_holds_for_every_recipe(page):
    original = open_clone(page)["model"]
    page.choose(field("/model/activation"), "tanh")
    page.type(field("/model/dropout"), "0.25")
    page.choose(field("/optimizer"), "adam")
    changed = submit(page)["spec"]["model"]
    assert changed["members"] == original["members"]
    for recipe in original["recipes"]:
        recipe.pop("weight_decay", None)
        recipe.update(activation="tanh", dropout=0.25)
    assert changed["recipes"] == original["recipes"]


def test_a_clone_for_another_target_gets_fresh_recipes(page):
    open_clone(page, target="y", model={"members": 4, "recipes": [{"log_target": True}]})
    page.choose(field("/target"), "arm")
    model = submit(page)["spec"]["model"]
    fresh = page.daemon.post("/v1/jobs", ENSEMBLE, dry_run=True).expect(200)["spec"]["model"]
    assert (model["members"], len(model["recipes"])) == (fresh["members"], len(fresh["recipes"]))


def test_a_sweeps_form_suggests_what_its_trials_get(page):
    page.open("/sweeps/new?target=arm&kind=range_test")
    hidden = page.find(field("/model/hidden"))
    shown = page.until(lambda: hidden.get_attribute("placeholder"))
    page.press("Start the sweep")
    page.sees("succeeded", "h1")
    [trial] = page.daemon.get("/v1/jobs").json["jobs"]
    model = trial["spec"]["model"]
    assert (model["members"], ", ".join(map(str, model["hidden"]))) == (1, shown)
