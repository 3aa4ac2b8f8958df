"""The queue and the store: what a job costs beside its training, and a store of 100,000 jobs."""

import os
from concurrent.futures import ThreadPoolExecutor

from harness import Daemon, eventually
from harness.samples import quadrants
from harness.store import read_only, stored_bytes
from report import cell, median_seconds, print_table, ratio, seconds

JOBS = int(os.environ.get("BENCH_JOBS", 100000))
TRAINING_SECONDS = float(os.environ.get("BENCH_SECONDS", 30))
LISTS = [{}, {"state": "failed"}, {"optimizer": "rmsprop"}, {"dataset": "table"},
         {"tag": "group:7"}, {"name": "nowhere"}, {"sort": "best"},
         {"sort": "best", "optimizer": "adam", "schedule": "cosine"},
         {"sort": "best", "tag": "group:7"}]


def small_job(**changes):
    return {"dataset": "table", "target": "y", "preset": "plain", "model": {"hidden": [8]},
            **changes}


def overheads(daemon):
    one_step = small_job(epochs=1, batch_size="full")
    running = []

    def first_step():
        running.append(daemon.submit(**small_job(epochs=10**6, batch_size=1)))
        eventually(lambda: daemon.job(running[-1])["progress"]["step"], interval=0)

    def until_first_step():
        taken = seconds(first_step)
        daemon.delete(f"/v1/jobs/{running.pop()['id']}").expect(204)
        return taken

    return [
        ["a request that does nothing", median_seconds(lambda: daemon.get("/healthz"), 101)],
        ["a dry run", median_seconds(lambda: daemon.post("/v1/jobs", one_step, dry_run=True), 101)],
        ["submit to the first step", sorted(until_first_step() for _ in range(21))[10]],
        ["submit to `succeeded`, one step", median_seconds(lambda: daemon.train(**one_step), 101)],
    ]


def fill(daemon, count):
    """Trains jobs of one step, from eight clients."""
    def submit(number):
        job = daemon.submit(**small_job(
            epochs=1, batch_size="full", seed=number, name=f"job {number}",
            optimizer=("sgd", "adam", "rmsprop")[number % 3],
            schedule=("constant", "cosine")[number % 2], tags={"group": str(number % 100)}))
        if number % 100 == 0:
            daemon.wait(job)

    with ThreadPoolExecutor(8) as clients:
        list(clients.map(submit, range(count)))
    for state in ("queued", "running"):
        eventually(lambda: not daemon.get("/v1/jobs", state=state, limit=1).json["jobs"])


def large_store(daemon):
    rows = [["each job, from eight clients", seconds(lambda: fill(daemon, JOBS)) / JOBS]]
    for query in LISTS:
        name = "&".join(f"{key}={value}" for key, value in query.items()) or "newest"
        assert daemon.get("/v1/jobs", **query).status == 200
        rows.append([f"list 100: {name}", median_seconds(lambda: daemon.get("/v1/jobs", **query))])
    rows.append(["backup", seconds(lambda: daemon.get("/v1/backup"))])
    daemon.kill()
    rows.append(["start after kill -9", seconds(daemon.start)])
    return rows


def steps_per_second(*flags):
    with Daemon("--workers", 1, *flags) as daemon:
        daemon.upload(quadrants(200), name="table")
        job = daemon.submit(**small_job(optimizer="adam", model={"hidden": [2048, 2048]},
                                        epochs=10**6, time_limit=TRAINING_SECONDS))
        taken = seconds(lambda: daemon.wait(job))
        return daemon.job(job)["progress"]["step"] / taken


def checkpoints():
    never, usual = steps_per_second("--checkpoint-seconds", 86400), steps_per_second()
    print_table("Steps a second, for 4 million parameters with Adam",
                ["with checkpoints", "without", "ratio"],
                [[cell(usual), never, ratio(usual, never)]])


def print_times(title, rows):
    print_table(title, ["work", "ms"], [[name, 1000 * taken] for name, taken in rows])


def main():
    with Daemon("--max-queue", JOBS) as daemon:
        daemon.upload(quadrants(200), name="table")
        print_times("A job's overhead", overheads(daemon))
        rows = large_store(daemon)
        with read_only(daemon) as db:
            count, = db.execute("SELECT count(*) FROM jobs").fetchone()
        print_times(f"A store of {count:,} jobs ({stored_bytes(daemon) >> 20} MiB)", rows)
    checkpoints()


if __name__ == "__main__":
    main()
