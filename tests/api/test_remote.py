"""Workers on other machines, with Slurm's commands stood in for. tests/slurm/ has the real ones."""

import os

import pytest

from harness import Client, archive, binary, eventually
from harness.daemon import free_port
from harness.fake_slurm import FakeSlurm
from harness.samples import outcome, quadrants
from harness.store import stored_model
from harness.sweeps import run_sweep, start_sweep, wait_for_sweep, without_ids

TOKEN = "the-daemons-own-token"
TABLE = quadrants(300)
JOB = {"dataset": "table", "target": "y", "epochs": 5, "batch_size": 10}
LONG = {**JOB, "epochs": 1_000_000, "early_stopping": False, "schedule": "constant"}


@pytest.fixture
def slurm(tmp_path):
    return FakeSlurm(tmp_path)


@pytest.fixture
def remote(start_daemon, slurm):
    daemon = start_daemon("--listen", f"127.0.0.1:{free_port()}", "--slurm-partition", "p",
                          "--slurm-bundle", 3, "--checkpoint-seconds", 0.02,
                          env={**slurm.env, "DESCENTD_TOKEN": TOKEN})
    daemon.upload(TABLE, name="table")
    return daemon


@pytest.fixture
def local(daemon):
    daemon.upload(TABLE, name="table")
    return daemon


def step_of(daemon, job):
    return daemon.job(job)["progress"]["step"]


def test_a_remote_job_is_a_local_one_with_a_node(remote, slurm, local):
    specs = []
    for daemon in remote, local:
        held_out = daemon.upload(quadrants(50, seed=1))
        specs.append({**JOB, "name": "$(reboot)", "validation": {"dataset": held_out["id"]}})
    job = remote.submit(**specs[0])
    slurm.work(1, node="n 7")
    twin = local.submit(**specs[1])
    assert outcome(remote, job) == outcome(local, twin)
    assert (remote.get(f"/v1/jobs/{job['id']}/validation").expect(200)
            == local.get(f"/v1/jobs/{twin['id']}/validation").expect(200))
    assert remote.job(job)["node"] == "n 7"
    assert len(list(slurm.folder.glob("cache/descentd/datasets/*"))) == 2

    arguments, environment = slurm.read(1, "arguments"), slurm.environment(1)
    assert "--partition=p\n" in arguments and environment["DESCENTD_SLURM_PROGRAM"] == binary()
    assert environment["DESCENTD_WORK_TOKEN"] not in arguments
    assert not any(text in arguments + str(environment) for text in (TOKEN, "reboot"))


def test_a_sweep_travels_in_bundles_to_the_local_leaderboard(remote, slurm, local):
    request = {"job": {**JOB, "epochs": 16}, "halving": {"factor": 2, "rounds": 2},
               "grid": {"optimizer.learning_rate": [1e-4, 1e-3, 1e-2, 0.1, 1, 1e9]}}
    sweep = start_sweep(remote, **request)
    for bundle in 1, 2, 3:
        slurm.work(bundle)
    there, here = wait_for_sweep(remote, sweep), run_sweep(local, **request)
    assert without_ids(there["leaderboard"]) == without_ids(here["leaderboard"])
    assert there["winner"] == here["winner"] is not None
    assert slurm.count == 3


def test_a_worker_rides_out_a_restart_and_yields_to_a_later_one(remote, slurm, local):
    job = remote.submit(**LONG)
    with slurm.worker(1) as first:
        eventually(lambda: step_of(remote, job))
        remote.kill()
        seen = step_of(remote.start(), job)
        eventually(lambda: step_of(remote, job) > seen)
        with slurm.worker(1, node="n2", restart=1):
            assert first.wait() == 1 and "later worker" in first.stderr.read()
            seen = step_of(remote, job)
            eventually(lambda: step_of(remote, job) > seen)
            job = remote.post(f"/v1/jobs/{job['id']}/pause").expect(200)
    assert (job["state"], job["node"]) == ("paused", "n2")
    remote.post(f"/v1/jobs/{job['id']}/predict", {"rows": [{"a": 1, "b": 1}]}).expect(200)

    steps, twin = job["progress"]["step"], local.submit(**LONG)
    eventually(lambda: step_of(local, twin) >= steps)
    local.post(f"/v1/jobs/{twin['id']}/cancel").expect(200)
    assert remote.history(job) == local.history(twin, until=steps)


def test_a_credential_is_good_for_its_own_work_only(remote, slurm):
    remote.submit(**JOB)
    version = remote.get("/openapi.json").json["info"]["version"]
    ticket = Client(remote.url, slurm.environment(1)["DESCENTD_WORK_TOKEN"])

    def claim():
        assigned = archive.texts_of(ticket.post("/v1/work/claim", version=version, node="n").body)
        return Client(remote.url, assigned["credential"]), assigned["dataset"]

    (stale, digest), (current, _) = claim(), claim()
    assert current.get(f"/v1/work/datasets/{digest}").status == 200
    current.get(f"/v1/work/datasets/{'0' * len(digest)}").expect(404)
    current.post("/v1/work/report", b"nonsense").expect(400)
    current.post("/v1/work/claim", version=version, node="n").expect(401)
    ticket.post("/v1/work/claim", version="0", node="n").expect(422)
    for client in stale, ticket:
        client.post("/v1/work/report", b"").expect(401)
        client.get(f"/v1/work/datasets/{digest}").expect(401)
    for client in current, ticket:
        client.get("/v1/jobs").expect(401)


def test_a_reported_model_must_fit_the_job(remote, slurm, local):
    job = remote.submit(**JOB)
    version = remote.get("/openapi.json").json["info"]["version"]
    ticket = Client(remote.url, slurm.environment(1)["DESCENTD_WORK_TOKEN"])
    assigned = archive.texts_of(ticket.post("/v1/work/claim", version=version, node="n").body)

    def send(**parts):
        return Client(remote.url, assigned["credential"]).post(
            "/v1/work/report", archive.report(range(1, 3), 4, **parts))

    renamed = local.upload(TABLE.replace("a,b,y", "c,d,y"))
    fitting, *others = [stored_model(local, local.train(**{**JOB, **change}))
                        for change in ({}, {"model": {"hidden": [3]}}, {"dataset": renamed})]
    for model in *others, fitting[:-1]:
        assert send(state=archive.SUCCEEDED, model=model).expect(422)["code"] == "wrong_model"
        assert send(checkpoint=b"x", model=model).expect(422)["code"] == "wrong_model"
    send(checkpoint=b"x").expect(400)
    send(diverged=True).expect(400)  # it would store steps with no model, and go on
    send(more=archive.scores()).expect(400)
    success = {"state": archive.SUCCEEDED, "model": fitting}
    for metrics in "[]", "{", "{},{}":
        send(**success, more=archive.scores(metrics)).expect(400)
    assert send(**success, more=archive.scores(label=2)).expect(422)["code"] == "wrong_scores"
    send(**success, more=archive.scores()).expect(200)
    remote.post(f"/v1/jobs/{job['id']}/predict", {"rows": [{"a": 1, "b": 1}]}).expect(200)


def test_a_node_fetches_a_damaged_copy_again_and_drops_an_old_one(remote, slurm, local):
    remote.submit(**JOB)
    slurm.work(1)
    copy, = slurm.folder.glob("cache/descentd/datasets/*")
    data = bytearray(copy.read_bytes())
    data[len(data) // 4] ^= 1
    copy.write_bytes(data)
    earlier_format = copy.with_suffix(".dataset")
    earlier_format.write_bytes(b"never read")
    os.utime(earlier_format, (0, 0))

    job = remote.submit(**JOB)
    slurm.work(2)
    assert remote.job(job)["error"]["code"] == "cache_failed"
    remote.post(f"/v1/jobs/{job['id']}/resume").expect(200)
    slurm.work(3)
    assert outcome(remote, job) == outcome(local, local.submit(**JOB))
    assert not earlier_format.exists()


def test_cancelling_reaches_scancel(remote, slurm):
    job = remote.submit(**JOB)
    assert "PENDING" in slurm.read(1, "state")
    assert remote.post(f"/v1/jobs/{job['id']}/cancel").expect(200)["state"] == "cancelled"
    eventually(lambda: "CANCELLED" in slurm.read(1, "state"))


def test_a_cancel_that_the_controller_missed_is_repeated(remote, slurm):
    job = remote.submit(**JOB)
    slurm.read(1, "state")
    (slurm.folder / "down").touch()
    remote.post(f"/v1/jobs/{job['id']}/cancel").expect(200)
    eventually((slurm.folder / "missed").exists)
    (slurm.folder / "down").unlink()
    eventually(lambda: "CANCELLED" in slurm.read(1, "state"))


def test_a_rejection_ends_the_job_but_an_absent_controller_does_not(remote, slurm):
    (slurm.folder / "down").touch()
    job = remote.submit(**JOB)
    eventually(lambda: "sbatch failed" in remote.log)
    assert remote.job(job)["state"] == "queued"
    (slurm.folder / "refusal").write_text("invalid partition specified")
    (slurm.folder / "down").unlink()
    assert remote.wait(job)["error"] == {"code": "slurm_rejected",
                                         "detail": "sbatch failed: invalid partition specified"}


def test_a_dropped_job_ends_with_the_reason_unless_it_only_ran_out_of_time(remote, slurm):
    jobs = []
    for bundle in 1, 2:
        jobs.append(remote.submit(**LONG))
        with slurm.worker(bundle) as worker:
            eventually(lambda: step_of(remote, jobs[-1]))
            worker.terminate()
            assert worker.wait() == 0
    for bundle, state in enumerate(["TIMEOUT", "OUT_OF_MEMORY"], 1):
        slurm.set_state(bundle, state)
    assert "OUT_OF_MEMORY" in remote.wait(jobs[1])["error"]["detail"]
    seen = step_of(remote, jobs[0])
    with slurm.worker(3):
        eventually(lambda: step_of(remote, jobs[0]) > seen)


def test_a_local_daemon_takes_back_what_was_handed_out(remote, slurm):
    job = remote.submit(**JOB)
    slurm.read(1, "state")
    remote.env["DESCENTD_EXECUTOR"] = "local"
    job = remote.restart().wait(job)
    assert (job["state"], job["node"]) == ("succeeded", None)
