"""A job with folds comes to the same bits wherever it runs, and however often it is stopped."""

import pytest

from harness import eventually
from harness.daemon import free_port
from harness.fake_slurm import FakeSlurm
from harness.samples import outcome, quadrants

TABLE = quadrants(400)
JOB = {"dataset": "table", "target": "y", "validation": {"folds": 3}, "epochs": 1500,
       "model": {"hidden": [32, 32], "dropout": 0.1}}


@pytest.fixture(scope="module")
def undisturbed(daemon):
    daemon.upload(TABLE, name="table")
    return outcome(daemon, daemon.submit(**JOB))


def test_through_a_kill_and_a_pause(start_daemon, undisturbed):
    daemon = start_daemon("--checkpoint-seconds", 0.01)
    daemon.upload(TABLE, name="table")
    job = daemon.submit(**JOB)

    def await_step(step):
        eventually(lambda: daemon.job(job)["progress"]["step"] > step)

    await_step(0)
    paused = daemon.post(f"/v1/jobs/{job['id']}/pause").expect(200)
    assert paused["state"] == "paused"
    daemon.post(f"/v1/jobs/{job['id']}/resume").expect(200)
    await_step(paused["progress"]["step"])
    daemon.kill()
    assert outcome(daemon.start(), job) == undisturbed


def test_on_a_remote_worker(start_daemon, tmp_path, undisturbed):
    slurm = FakeSlurm(tmp_path)
    remote = start_daemon("--listen", f"127.0.0.1:{free_port()}", "--slurm-partition", "p",
                          env={**slurm.env, "DESCENTD_TOKEN": "the-daemons-own-token"})
    remote.upload(TABLE, name="table")
    job = remote.submit(**JOB)
    slurm.work(1)
    assert outcome(remote, job) == undisturbed
