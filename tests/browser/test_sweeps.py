import pytest

from page import field
from tables import ENDLESS

CURVES = "Validation loss: mean and range over seeds"


def open_form(page, kind):
    page.open(f"/sweeps/new?target=arm&kind={kind}")
    page.type(field("/epochs"), "8")


def start(page):
    page.press("Start the sweep")
    page.sees("succeeded", "h1")
    return page.daemon.get("/v1" + page.address).expect(200)


def test_a_search_shows_its_leaderboard_bands_and_rates(page):
    open_form(page, "search")
    page.type(field("/seeds"), "2")
    sweep = start(page)
    rows = sweep["leaderboard"]
    assert [len(row["jobs"]) for row in rows] == [2] * 8
    means = page.texts('table[aria-label="Leaderboard"] b')
    assert [float(mean) for mean in means] == [float(f"{row['mean']:.4g}") for row in rows]
    page.sees(sweep["winner"]["summary"])
    assert page.texts(".tiles dt")[:2] == ["Loss to expect", "Baseline"]
    assert float(page.texts(".tiles dd")[0].partition("95%")[0]) == pytest.approx(
        sweep["winner"]["score"], rel=1e-3)
    ends = [float(end) for end in page.column("Leaderboard", 5)[0].split(" to ")]
    assert ends == pytest.approx(rows[0]["validation_interval"], rel=1e-3)
    assert page.points(CURVES) == 8
    assert page.points("Loss against the rate") == 4
    page.press("All trials")
    page.until(lambda: len(page.column("Jobs", 2)) == 16)


def test_a_comparison_gives_its_verdict(page):
    open_form(page, "comparison")
    page.click(field("/compare/optimizers") + " [value=momentum]")
    page.click(field("/compare/optimizers") + " [value=rmsprop]")
    comparison = start(page)["comparison"]
    page.sees(comparison["summary"])
    assert page.column("Contenders", 1) == [row["label"] for row in comparison["contenders"]]
    page.points(CURVES)
    curves, rates = (page.texts(f".chart:nth-child({n}) .legend .swatch + span") for n in (1, 2))
    assert len(curves) == 2 and curves == rates


def test_a_refused_sweep_marks_its_own_input(page):
    page.expected_errors.append("status of 422")
    open_form(page, "search")
    page.type(field("/seeds"), "0")
    page.press("Start the sweep")
    page.sees("from 1", field("/seeds") + " + .fault")


def test_a_range_test_suggests_a_rate(page):
    open_form(page, "range_test")
    page.sees(start(page)["range_test"]["summary"])
    assert page.points("Loss against the rate") > 10


def test_a_sweep_is_cancelled_and_deleted_whole(page):
    page.daemon.post("/v1/sweeps", {"name": "long", "job": ENDLESS,
                                    "grid": {"optimizer": ["sgd", "adam"]}}).expect(202)
    page.open("/sweeps")
    page.press("long")
    page.press("Cancel")
    page.press("Cancel it")
    page.sees("cancelled", "h1")
    page.press("Delete")
    page.click("dialog .danger")
    page.sees("No sweeps yet")
    assert page.daemon.get("/v1/jobs").json["jobs"] == []
