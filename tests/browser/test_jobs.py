from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

from tables import ENDLESS, QUICK


def test_a_curve_grows_until_the_job_is_paused_and_cancelled(page):
    job = page.daemon.submit(**ENDLESS)
    page.open(f"/jobs/{job['id']}")
    page.points("Loss")
    picture = "return document.querySelector('.plot canvas').toDataURL()"
    first = page.run(picture)
    page.until(lambda: page.run(picture) != first)

    page.press("Pause")
    page.sees("paused", "h1")
    page.press("Resume")
    page.sees("running", "h1")
    page.press("Cancel")
    page.press("Cancel it")
    page.sees("cancelled", "h1")
    assert page.daemon.job(job)["state"] == "cancelled"


def test_zooming_fetches_detail_and_the_link_keeps_the_view(page):
    job = page.daemon.train(**{**QUICK, "batch_size": 1, "epochs": 50})
    page.open(f"/jobs/{job['id']}")
    overview = page.points("Gradient norm")
    plot = page.find('.plot[aria-label="Loss"]')
    ActionChains(page.driver).drag_and_drop_by_offset(plot, 100, 0).perform()
    page.until(lambda: page.points("Gradient norm") > 1.5 * overview)
    page.press("Log scale")
    page.find("[name=smoothing]").send_keys(Keys.RIGHT * 3)
    page.until(lambda: "smoothing=0.9" in page.address)

    page.open(page.address)
    assert page.points("Gradient norm") > 1.5 * overview
    assert page.find(".toolbar [type=checkbox]").is_selected()
    smoothed = page.daemon.history(job, smoothing=0.9, max_points=1)[0]["smoothed"]
    assert abs(float(page.texts(".tall .legend b")[0]) / smoothed - 1) < 0.01
    page.find('.plot[aria-label="Loss"]').send_keys("0")
    page.until(lambda: page.points("Gradient norm") == overview)


def test_downloads_are_the_daemons(page):
    job = page.daemon.train(**QUICK, name="run")
    page.open(f"/jobs/{job['id']}")
    page.press("ONNX")
    assert page.downloaded("run.onnx") == page.daemon.get(
        f"/v1/jobs/{job['id']}/model", format="onnx").body
    page.press("Download CSV")
    assert page.downloaded("run.csv").count(b"\n") == 1 + job["progress"]["step"]


def test_a_regression_predicts_pasted_rows(page):
    job = page.daemon.train(**{**QUICK, "target": "y"})
    page.open(f"/jobs/{job['id']}")
    assert page.points("R²") == 20
    page.press("Paste rows as CSV")
    page.type("textarea", "x,arm\n0,inner\n0,outer")
    page.press("Predict")
    inner, outer = map(float, page.until(lambda: page.column("Predictions", 1)))
    assert inner < outer


def test_a_diverged_job_says_why(page):
    optimizer = {"name": "sgd", "learning_rate": 1000}
    job = page.daemon.submit(**{**QUICK, "target": "y"}, preset="plain", optimizer=optimizer)
    page.open(f"/jobs/{job['id']}?log=1")
    page.sees("Diverged", ".notice.danger")
    assert page.points("Loss") > 0


def test_ticked_jobs_are_overlaid_with_the_settings_that_differ(page):
    for seed in 1, 2:
        page.daemon.train(**QUICK, name=f"seed {seed}", seed=seed)
    page.open("/jobs")
    page.click('[aria-label="Compare seed 1"]')
    page.click('[aria-label="Compare seed 2"]')
    page.press("Compare 2 jobs")
    page.until(lambda: page.texts(".legend span:not(.swatch)") == ["seed 1", "seed 2"])
    assert page.texts('[aria-label="Settings that differ"] td') == ["seed", "1", "2"]
    page.choose('[aria-label="Measure"]', "Validation loss")
    page.until(lambda: page.points("Curves") == 20)


def test_the_table_pages_filters_and_sorts(page):
    jobs = [page.daemon.submit(**{**QUICK, "epochs": 1}, name=f"job {number}", seed=number,
                               optimizer="sgd" if number % 20 else "adam") for number in range(60)]
    jobs = [page.daemon.wait(job) for job in jobs]
    names = [job["name"] for job in reversed(jobs)]
    page.open("/jobs")
    page.until(lambda: page.column("Jobs", 2) == names[:50])
    page.press("Next →")
    page.until(lambda: page.column("Jobs", 2) == names[50:])
    page.choose('[aria-label="Optimizer"]', "adam")
    page.until(lambda: page.column("Jobs", 2) == ["job 40", "job 20", "job 0"])
    page.press("Validation loss")
    best_first = sorted(jobs[::20], key=lambda job: job["result"]["validation_loss"])
    page.until(lambda: "sort=" in page.address)

    page.open(page.address)
    page.until(lambda: page.column("Jobs", 2) == [job["name"] for job in best_first])
    page.type('[aria-label="Name"]', "no such job")
    page.sees("No job matches")


def test_a_poll_updates_the_row_and_keeps_the_focus(page):
    job = page.daemon.submit(**ENDLESS, name="busy")
    page.open("/jobs")
    page.sees("left", "td small")
    page.find("td a").send_keys("")
    page.daemon.post(f"/v1/jobs/{job['id']}/pause")
    page.sees("paused", "td")
    assert page.driver.switch_to.active_element.text == "busy"


def test_a_deep_zoom_tells_its_ticks_apart(page):
    job = page.daemon.train(**{**QUICK, "batch_size": 1, "epochs": 50})
    page.open(f"/jobs/{job['id']}?zoom=11000_11010")
    ticks = page.until(lambda: page.texts(".tall .dygraph-axis-label-x"))
    assert "11.005K" in ticks and len(set(ticks)) == len(ticks)
