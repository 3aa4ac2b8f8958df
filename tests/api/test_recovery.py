"""Nothing that was acknowledged is lost to a crash."""

import contextlib
import http.client
import itertools
import random
import sqlite3
import threading
import time

import pytest

from harness import Client, eventually
from harness.samples import outcome, quadrants
from harness.store import SOAK, assert_intact, read_only

OPTIMIZERS = ["sgd", "momentum", "rmsprop", "adam", "adamw", "adagrad", "nadam", "lion", "muon"]
SCHEDULES = ["cosine", "plateau", "staircase", "one_cycle"]
CUT_OFF = (OSError, http.client.HTTPException)


def varied_job(number):
    return {"dataset": "table", "target": "y", "seed": number, "batch_size": 8, "epochs": 60,
            "optimizer": OPTIMIZERS[number % len(OPTIMIZERS)],
            "schedule": SCHEDULES[number % len(SCHEDULES)],
            "model": {"hidden": [48, 32], "dropout": 0.1},
            "validation": {"fraction": 0.2}, "early_stopping": {"patience": 25}}


@contextlib.contextmanager
def meanwhile(*actions):
    """Repeats each action on a thread of its own, through the daemon's deaths."""
    done, failures = threading.Event(), []

    def repeat(action):
        while not done.wait(0.01):
            try:
                action()
            except CUT_OFF:
                pass
            except Exception as failure:
                failures.append(failure)

    threads = [threading.Thread(target=repeat, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert failures == []


def test_random_kills_lose_nothing_and_change_no_bit(start_daemon):
    daemon = start_daemon("--workers", 2, "--checkpoint-seconds", 0.02)
    daemon.upload(quadrants(1000), name="table")
    rng, numbers, filler = random.Random(0), itertools.count(), quadrants(3000)
    jobs, uploads = [daemon.submit(**varied_job(n)) for n in range(len(OPTIMIZERS))], []

    def upload():
        uploads.append(outsider.upload(f"{filler}{next(numbers)},0,True\n")["id"])

    def poll():
        outsider.get(f"/v1/jobs/{random.choice(jobs)['id']}/history", max_points=50).expect(200)

    def unfinished():
        return daemon.get("/v1/jobs", state="queued").expect(200)["jobs"]

    outsider = Client(daemon.url)
    with meanwhile(upload, poll, poll):
        for _ in range(200 if SOAK else 12):
            if not unfinished():
                jobs += [daemon.submit(**varied_job(len(jobs) + n)) for n in range(3)]
            time.sleep(rng.uniform(0, 0.15))
            daemon.kill()
            outsider.url = daemon.start().url
            # Kills that come this fast may look like a job's own doing.
            for job in daemon.get("/v1/jobs", state="paused").expect(200)["jobs"]:
                assert job["error"]["code"] == "crash_loop"
                daemon.post(f"/v1/jobs/{job['id']}/resume").expect(200)
    outsider.disconnect()

    unbroken = start_daemon()
    unbroken.upload(quadrants(1000), name="table")
    twins = [unbroken.submit(**varied_job(number)) for number in range(len(jobs))]
    for job, twin in zip(jobs, twins):
        assert outcome(daemon, job) == outcome(unbroken, twin)
    for dataset in uploads:
        assert daemon.get(f"/v1/datasets/{dataset}").expect(200)["rows"] == 3001
    for dataset in daemon.get("/v1/datasets").expect(200)["datasets"]:
        daemon.post(f"/v1/jobs/{jobs[0]['id']}/evaluate", {"dataset": dataset["id"]}).expect(200)
    assert_intact(daemon)


def test_a_job_that_keeps_dying_alone_is_paused_and_its_neighbour_is_not(start_daemon):
    daemon = start_daemon("--workers", 2, "--checkpoint-seconds", 0.01)
    daemon.upload(quadrants(200_000), name="table")
    spec = {"dataset": "table", "target": "y", "preset": "plain"}
    # Its first step takes minutes, so it never makes progress.
    culprit = daemon.submit(**spec, batch_size="full", model={"hidden": [1000] * 16})
    neighbour = daemon.submit(**spec, epochs=10_000)

    def state(job):
        return daemon.job(job)["state"]

    for _ in range(12):
        if eventually(lambda: state(culprit) != "queued" and state(culprit)) == "paused":
            break
        daemon.kill()
        daemon.start()
    assert daemon.job(culprit)["error"]["code"] == "crash_loop"
    assert daemon.job(neighbour)["error"] is None
    eventually(lambda: daemon.job(neighbour)["progress"]["step"] > 0)
    assert daemon.post(f"/v1/jobs/{culprit['id']}/resume").expect(200)["error"] is None


def test_sigterm_keeps_every_step_whatever_the_checkpoint_interval(start_daemon):
    daemon = start_daemon("--workers", 1, "--checkpoint-seconds", 3600)
    daemon.upload(quadrants(1000), name="table")
    job = daemon.submit(**{**varied_job(3), "epochs": 100_000, "early_stopping": False})
    seen = eventually(lambda: daemon.job(job)["progress"]["step"])
    daemon.stop()
    with read_only(daemon) as db:
        state, step = db.execute("SELECT state, step FROM job_overview").fetchone()
    assert state == "queued" and step >= seen


def test_an_interrupted_job_goes_on_before_those_that_came_later(start_daemon):
    daemon = start_daemon("--workers", 1)
    daemon.upload(quadrants(1000), name="table")
    endless = {**varied_job(3), "epochs": 100_000, "early_stopping": False}
    *ahead, interrupted = [daemon.submit(**endless) for _ in range(4)]
    for job in ahead:
        daemon.post(f"/v1/jobs/{job['id']}/cancel").expect(200)
    eventually(lambda: daemon.job(interrupted)["state"] == "running")
    later = daemon.submit(**endless)
    daemon.restart()
    eventually(lambda: daemon.get("/v1/jobs", state="running").json["jobs"])
    assert daemon.job(later)["state"] == "queued"


def test_an_unreadable_checkpoint_costs_only_time(start_daemon):
    daemon = start_daemon()
    daemon.upload(quadrants(1000), name="table")
    spec = {**varied_job(3), "epochs": 600, "early_stopping": False}
    job = daemon.submit(**spec)
    eventually(lambda: daemon.job(job)["progress"]["step"])
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "descentd.db")) as db, db:
        assert db.execute("UPDATE job_blobs SET data = substr(data, 1, 9999)").rowcount
    assert "started again" in daemon.start().wait(job)["warnings"][0]
    assert daemon.history(job) == daemon.history(daemon.train(**spec))


def uses_of_model(daemon, job):
    path = f"/v1/jobs/{job['id']}"
    child = daemon.train(dataset="table", target="y", epochs=1, model={"from_job": job["id"]})
    return [daemon.post(f"{path}/predict", {"rows": [{"a": 0.1, "b": 0.2}]}).expect(200),
            daemon.post(f"{path}/evaluate", {"dataset": "table"}).expect(200),
            daemon.post(f"{path}/curvature", {}).expect(200), daemon.history(child),
            *(exported(daemon, job, kind) for kind in ("onnx", "safetensors"))]


def exported(daemon, job, kind):
    reply = daemon.get(f"/v1/jobs/{job['id']}/model", format=kind)
    assert reply.status == 200
    return reply.body


@pytest.mark.parametrize("action", ["pause", "cancel"])
def test_a_stopped_job_has_a_model_without_its_checkpoint(start_daemon, action):
    daemon = start_daemon()
    daemon.upload(quadrants(1000), name="table")
    job = daemon.submit(**{**varied_job(3), "epochs": 100_000, "early_stopping": False})
    eventually(lambda: daemon.job(job)["progress"]["step"])
    daemon.post(f"/v1/jobs/{job['id']}/{action}").expect(200)
    before = uses_of_model(daemon, job)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "descentd.db")) as db, db:
        had_checkpoint = db.execute("DELETE FROM job_blobs").rowcount > 0
    assert had_checkpoint == (action == "pause")
    assert uses_of_model(daemon.start(), job) == before


def test_a_killed_job_that_is_paused_in_the_queue_serves_its_last_checkpoint(start_daemon):
    daemon = start_daemon("--workers", 1, "--checkpoint-seconds", 0.01)
    daemon.upload(quadrants(1000), name="table")
    endless = {**varied_job(3), "epochs": 100_000, "early_stopping": False}
    job = daemon.submit(**endless)

    def stored_step():
        with read_only(daemon) as db:
            return db.execute("SELECT step FROM jobs WHERE id = ?", [job["id"]]).fetchone()[0]

    eventually(stored_step)
    urgent = daemon.submit(**endless, priority=1)
    daemon.kill()
    step = stored_step()
    daemon.start()
    eventually(lambda: daemon.job(urgent)["state"] == "running")
    assert daemon.get(f"/v1/jobs/{job['id']}/model").expect(409)["code"] == "no_model"
    paused = daemon.post(f"/v1/jobs/{job['id']}/pause").expect(200)
    assert (paused["state"], paused["progress"]["step"]) == ("paused", step)
    daemon.post(f"/v1/jobs/{urgent['id']}/cancel").expect(200)
    served = uses_of_model(daemon, job)

    # With its time used up, it ends at once, with the model of the checkpoint that it restored.
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "descentd.db")) as db, db:
        db.execute("UPDATE job_specs SET spec = json_set(spec, '$.time_limit', 1e-9)")
    daemon.start().post(f"/v1/jobs/{job['id']}/resume").expect(200)
    assert daemon.wait(job)["progress"]["step"] == step
    assert uses_of_model(daemon, job) == served
