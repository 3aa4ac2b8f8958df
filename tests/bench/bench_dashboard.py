"""The dashboard in Chromium, with few jobs and with many: from opening a page until it is drawn."""

import os
import tempfile

from bench_jobs import fill, small_job
from browser.page import Page, start_chromium
from harness import Daemon, eventually
from harness.samples import quadrants
from harness.sweeps import run_sweep
from report import median_seconds, print_table

JOBS = int(os.environ.get("BENCH_JOBS", 10000))
ROWS, CHART = "tbody tr", ".plot canvas"


def drawing_ms(page, address, selector):
    def draw():
        page.open(address)
        eventually(lambda: page.texts(selector), interval=0.002)

    return 1000 * median_seconds(draw)


def measure(chromium, jobs):
    with Daemon("--max-queue", JOBS) as daemon, tempfile.TemporaryDirectory() as folder:
        daemon.upload(quadrants(200), name="table")
        long = daemon.train(**small_job(batch_size=1, epochs=jobs // 2))["id"]
        rates = [10 ** (-4 + 3 * number / jobs) for number in range(0, jobs, 10)]
        sweep = run_sweep(daemon, job=small_job(epochs=2), grid={"optimizer.learning_rate": rates})
        fill(daemon, jobs)
        page = Page(chromium, daemon, folder)
        return {name: drawing_ms(page, address, selector) for name, address, selector in [
            ("the list of jobs", "/jobs", ROWS),
            ("the list, best first", "/jobs?sort=best", ROWS),
            ("a job with 100 times as many steps", f"/jobs/{long}", CHART),
            ("a sweep with a tenth as many trials", f"/sweeps/{sweep['id']}", ROWS),
            ("the form for a job", "/jobs/new", "form select")]}


if __name__ == "__main__":
    with start_chromium() as driver:
        few, many = measure(driver, 100), measure(driver, JOBS)
    print_table("Opening a page, ms", ["page", "100 jobs", f"{JOBS:,} jobs"],
                [[name, few[name], many[name]] for name in few])
