"""The split and the scores, wherever the dashboard shows them."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains

from harness import eventually, futures, released_store
from tables import ENDLESS, QUICK, arcs

OWN, EVALUATED = '[aria-label="Validation"]', '[aria-label="Evaluate on a data set"]'
NAMES = {"Accuracy": "accuracy", "Precision": "precision", "Recall": "recall", "F1": "f1",
         "Average precision": "average_precision", "AUC": "auc", "Log loss": "log_loss",
         "Brier score": "brier", "R²": "r2", "D²": "d2", "RMSE": "rmse", "MAE": "mae",
         "Loss": "loss"}


def rounded(*values):
    return [float(f"{value:.4g}") for value in values]


def scores(page, card, column):
    """The numbers in each cell of a column of the card's scores, by figure."""
    cells = f'{card} table[aria-label="Scores"] td'
    rows = zip(page.texts(f"{cells}:first-child"), page.texts(f"{cells}:nth-child({column + 1})"))
    return {NAMES[label]: [float(word) for word in text.split() if word not in ("to", "–")]
            for label, text in rows}


def estimates(metrics):
    return {name: rounded(metrics[name], *interval or [])
            for name, interval in metrics["intervals"].items()}


def assert_report(page, card, metrics):
    page.until(lambda: scores(page, card, 1) == estimates(metrics))
    assert scores(page, card, 2) == {name: rounded(value)
                                     for name, value in metrics["baseline"].items()}
    assert page.texts(f"{card} .matrix td") == [
        f"{count:,}" for row in metrics.get("confusion_matrix", []) for count in row]


def train(page, table, **spec):
    dataset = page.daemon.upload(futures.to_csv(table))["id"]
    return page.daemon.train(**{"dataset": dataset, "target": "y", "epochs": 20,
                                "model": {"hidden": [16]}, **spec})


def test_a_group_split_says_why_and_shows_both_scores(page):
    job = train(page, futures.groups(np.random.default_rng(1))[0], name="run")
    page.open(f"/jobs/{job['id']}")
    assert_report(page, OWN, job["result"]["metrics"])
    assert scores(page, OWN, 3) == estimates(job["result"]["known_group_metrics"])
    page.sees("Whole groups of patient_id, in 5 folds", ".split")
    page.sees("because its values repeat", ".split")
    assert len(page.texts(".notice.warning")) == len(job["warnings"]) - 1
    page.sees("A sample of 1,000 rows", f"{OWN} .legend")
    page.press("Download the rows")
    assert page.downloaded("run-validation.csv") == page.daemon.get(
        f"/v1/jobs/{job['id']}/validation", format="csv").body


def test_rows_with_one_prediction_are_all_drawn(page):
    job = train(page, {"x": np.arange(200) % 40, "y": np.arange(200) / 7}, task="regression")
    page.open(f"/jobs/{job['id']}")
    assert page.points("Predictions against truth") == job["result"]["metrics"]["rows"] > 4


@pytest.mark.parametrize("held_out, levels", [(0.5, [50, 80, 90, 95]), (0.05, [50, 80])])
def test_intervals_are_offered_as_far_as_the_rows_allow(page, held_out, levels):
    job = page.daemon.train(**{**QUICK, "dataset": page.daemon.upload(arcs(rows=200)),
                               "target": "y", "validation": {"fraction": held_out}})
    page.open(f"/jobs/{job['id']}")
    page.points("Predictions against truth")
    assert ("90% interval" in page.texts(f"{OWN} .legend")[0]) == (90 in levels)
    menu = 'select[aria-label="Prediction interval"]'
    assert page.find(menu).text.split("\n") == ["No interval"] + [f"{n}% interval" for n in levels]
    page.press("Paste rows as CSV")
    page.type("textarea", "x,arm\n0,inner")
    page.press("Predict")
    page.until(lambda: page.column("Predictions", 1))
    page.choose(menu, "80% interval")
    reply = page.daemon.post(f"/v1/jobs/{job['id']}/predict", "x,arm\n0,inner", interval=0.8).json
    page.until(lambda: [[float(end) for end in cell.split(" to ")]
                        for cell in page.column("Predictions", 2)]
               == [rounded(*reply["lower"], *reply["upper"])])


def test_a_rare_class_has_its_threshold_and_curves(page):
    job = train(page, futures.rare(np.random.default_rng(1))[0], threshold={"recall": 0.8})
    metrics = job["result"]["metrics"]
    page.open(f"/jobs/{job['id']}")
    assert_report(page, OWN, metrics)
    assert page.texts(".decision b") == ["fraud", f"{metrics['threshold']:.4g}"]
    page.sees(f"Threshold {metrics['threshold']:.4g}", ".legend")
    assert page.points("Precision against recall") >= len(metrics["precision_recall"])
    assert page.points("Calibration") == len(metrics["calibration"]) + 2  # the diagonal's ends

    plot = page.find('.plot[aria-label="Precision against recall"]')
    ActionChains(page.driver).move_to_element(plot).perform()
    page.sees("· threshold", ".x-label")
    caption = page.texts('[aria-label="Precision against recall"] + .x-label')[0]
    assert [float(part.split()[1]) for part in caption.split("·")] in [
        rounded(point["recall"], point["precision"], point["threshold"])
        for point in metrics["precision_recall"]]


@pytest.mark.parametrize("target, charts", [("arm", ["Calibration"]), (["x", "y"], [])])
def test_an_evaluation_is_shown_as_a_jobs_scores_are(page, target, charts):
    page.daemon.upload(arcs(classes="abc"), name="three")
    page.daemon.upload(arcs(classes="abc", rows=450), name="more")
    job = page.daemon.train(**{**QUICK, "dataset": "three", "target": target})
    page.open(f"/jobs/{job['id']}")
    page.choose(f"{EVALUATED} select", "more")
    page.press("Evaluate")
    metrics = page.daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": "more"}).expect(200)
    assert_report(page, EVALUATED, metrics)
    assert_report(page, OWN, job["result"]["metrics"])
    assert page.texts(f"{EVALUATED} .chart h3") == charts
    assert page.texts(f'{EVALUATED} [aria-label="Targets"] td:last-child') == [
        f"{each['mae']:.4g}" for each in metrics.get("targets", [])]


def test_scores_come_and_go_with_the_model(page):
    job = page.daemon.submit(**{**ENDLESS, "target": "y"})
    url = f"/v1/jobs/{job['id']}"

    def stop_after(epoch, verb, state):
        eventually(lambda: page.daemon.job(job)["progress"]["epoch"] > epoch)
        page.daemon.post(f"{url}/{verb}").expect(200)
        eventually(lambda: page.daemon.job(job)["state"] == state)
        return page.daemon.job(job)["result"]["metrics"]

    def resume():
        return page.daemon.post(f"{url}/resume").expect(200)["progress"]["epoch"]

    page.open(f"/jobs/{job['id']}")
    page.sees("Random rows, 20.0% held out", ".split")
    assert_report(page, OWN, stop_after(0, "pause", "paused"))
    page.points("Predictions against truth")
    with page.holding(url[1:]) as asked:  # so the page never sees it run
        asked()
        second = stop_after(resume() + 3, "pause", "paused")
    assert_report(page, OWN, second)
    page.points("Predictions against truth")
    epoch = resume()
    page.until(lambda: not page.texts(f"{OWN} :is(table, .chart, button), {EVALUATED}"))
    assert_report(page, OWN, stop_after(epoch + 3, "cancel", "cancelled"))


def test_a_job_without_validation_is_evaluated_with_a_warning(page):
    job = page.daemon.train(**{**QUICK, "validation": False})
    page.open(f"/jobs/{job['id']}")
    page.sees("No rows are held out", ".split")
    page.sees("expect less on new rows", f"{EVALUATED} .notice")
    assert page.texts(f"{OWN} :is(table, .chart, button)") == []


def test_a_job_of_the_first_release_keeps_its_figures(open_dashboard, tmp_path):
    released_store.unpack(tmp_path / "store")
    page = open_dashboard(*released_store.FLAGS, data_dir=tmp_path / "store")
    job, = page.daemon.get("/v1/jobs", name="early stopping").json["jobs"]
    page.open(f"/jobs/{job['id']}")
    page.sees("Random rows, 30.0% held out", ".split")
    page.sees("No further scores", OWN)
    page.sees(f"{job['result']['validation_accuracy']:.1%}", ".tiles")
    page.find(f"{EVALUATED} .matrix")


def test_lists_and_comparisons_have_the_served_models_figures(page):
    jobs = [page.daemon.train(**{**QUICK, **settings})
            for settings in ({"threshold": 0.95}, {"validation": {"folds": 2}})]
    first, second = (job["result"]["metrics"] for job in jobs)
    assert first["accuracy"] != page.daemon.history(jobs[0], by="epoch")[-1]["validation_accuracy"]
    page.open("/jobs")
    page.until(lambda: page.texts("td:nth-child(8)") == [
        f"{metrics['accuracy']:.1%}\nF1 {metrics['f1']:.4g}" for metrics in (second, first)])
    page.open(f"/jobs/compare?jobs={jobs[0]['id']},{jobs[1]['id']}")
    page.sees("not like for like", OWN)
    assert [scores(page, OWN, 1), scores(page, OWN, 2)] == [estimates(first), estimates(second)]


def test_a_prediction_follows_the_threshold_and_warns(page):
    job = page.daemon.train(**QUICK, positive_class="outer", threshold=1e-9)
    page.open(f"/jobs/{job['id']}")
    page.until(lambda: page.find("[name=x]").get_attribute("value"))  # the first row, an inner one
    page.press("Predict")
    page.sees("threshold or class weights", '[aria-label="Try a prediction"]')
    assert page.column("Predictions", 1) == ["outer", "inner"]
    shares = page.column("Predictions", 3)
    page.press("Paste rows as CSV")
    page.type("textarea", "x,y\n" + arcs().split()[1].rpartition(",")[0] + "\n900,1")
    page.press("Predict")
    page.sees('"x"', '[aria-label="Try a prediction"] .notice.warning')
    assert page.column("Predictions", 2)[0] == shares[0]
