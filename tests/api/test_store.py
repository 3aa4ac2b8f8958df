"""The database under failing writes, a full disk, outside readers and other programs' files."""

import contextlib
import errno
import itertools
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import eventually
from harness.fake_slurm import FakeSlurm
from harness.samples import outcome, quadrants
from harness.store import SOAK, assert_intact, fill, read_only, stored_bytes

TABLE = quadrants(300)
JOB = {"dataset": "table", "target": "y", "preset": "plain", "batch_size": 10, "epochs": 10}


@pytest.fixture(scope="module")
def expected(daemon):
    daemon.upload(TABLE, name="table")
    return outcome(daemon, daemon.submit(**JOB))


def insist(daemon, method, path, body=None, headers=None, **query):
    """Repeats a request that the store refuses, as a client would."""
    for _ in range(20):
        reply = daemon.request(method, path, body, headers, **query)
        if reply.status not in (500, 507):
            return reply
    raise AssertionError(reply.text)


@pytest.mark.parametrize("failure", [f"1 {errno.EIO}", f"3 {errno.ENOSPC}"])
def test_a_failure_at_any_write_loses_nothing(new_daemon, shim, expected, tmp_path, failure):
    for nth in itertools.count(1, 1 if SOAK else 17):
        mark = tmp_path / f"failed-{nth}"
        daemon = new_daemon(env={"LD_PRELOAD": shim, "FAIL_WRITES": f"{nth} {failure}",
                                 "FAIL_MARK": mark, "ASAN_OPTIONS": "verify_asan_link_order=0"})
        try:
            daemon.start()
        except AssertionError:
            assert mark.exists()  # it may refuse to start, but must not spoil the folder
            daemon.env = {}
            daemon.start()
        insist(daemon, "POST", "/v1/datasets", TABLE, name="table").expect(201)
        kept, dropped = (insist(daemon, "POST", "/v1/jobs", JOB, {"Idempotency-Key": key})
                         .expect(202) for key in "ab")
        insist(daemon, "DELETE", f"/v1/jobs/{dropped['id']}").expect(204)
        assert outcome(daemon, kept) == expected

        daemon.kill()
        daemon.env = {}
        assert [job["id"] for job in daemon.start().get("/v1/jobs").json["jobs"]] == [kept["id"]]
        assert outcome(daemon, kept) == expected
        assert_intact(daemon)
        daemon.close()
        if not mark.exists():
            break
    assert nth > 30


def test_a_full_disk_refuses_and_holds_jobs_until_there_is_room(small_disk, start_daemon):
    daemon = start_daemon("--workers", 1, "--checkpoint-seconds", 0.01, data_dir=small_disk / "d")
    daemon.upload(TABLE, name="table")
    spare = daemon.train(**JOB)
    long = {**JOB, "batch_size": 1, "epochs": 1200}
    job = daemon.submit(**long)
    fill(small_disk)

    refusal = daemon.post("/v1/datasets", quadrants(400_000)).expect(507)
    assert refusal["code"] == "disk_full"
    failing = "descentd_store_failing 1"
    eventually(lambda: fill(small_disk) or failing in daemon.get("/metrics").text)
    assert daemon.get(f"/v1/jobs/{job['id']}", wait=0.5).json["state"] in ("queued", "running")
    assert len(daemon.history(spare)) == 300

    (small_disk / "ballast").unlink()
    assert outcome(daemon, job) == outcome(daemon, daemon.submit(**long))
    assert len(daemon.get("/v1/datasets").json["datasets"]) == 1
    assert_intact(daemon)


def test_a_job_can_be_cancelled_and_deleted_while_another_program_fills_the_disk(
        small_disk, start_daemon):
    daemon = start_daemon(data_dir=small_disk / "d")
    daemon.upload(TABLE, name="table")
    job = daemon.submit(**{**JOB, "epochs": 10**6})
    eventually(lambda: daemon.job(job)["progress"]["step"])
    eventually(lambda: fill(small_disk) or "held" in daemon.log)
    assert daemon.post(f"/v1/jobs/{job['id']}/cancel").expect(200)["state"] == "cancelled"
    daemon.delete(f"/v1/jobs/{job['id']}").expect(204)
    assert_intact(daemon)


def test_a_disk_that_the_daemon_filled_can_be_emptied_through_the_api(small_disk, start_daemon):
    daemon = start_daemon(data_dir=small_disk / "d")
    table, kept = quadrants(60_000), []
    while (reply := daemon.post("/v1/datasets", f"{table}{len(kept)},0,True\n")).status == 201:
        kept.append(reply.json["id"])
    reply.expect(507)
    daemon.restart()
    for dataset in kept:
        daemon.delete(f"/v1/datasets/{dataset}").expect(204)
    eventually(lambda: stored_bytes(daemon) < 2e6)
    daemon.upload(table)
    assert_intact(daemon)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_daemon_starts_and_deletes_on_a_disk_that_filled_while_it_was_down(
        small_disk, start_daemon, end):
    daemon = start_daemon(data_dir=small_disk / "d")
    daemon.upload(TABLE, name="table")
    job = daemon.submit(**{**JOB, "epochs": 10**6})
    eventually(lambda: daemon.job(job)["progress"]["step"])
    getattr(daemon, end)()
    fill(small_disk)
    daemon.start().delete(f"/v1/jobs/{job['id']}").expect(204)
    daemon.stop()
    fill(small_disk)
    daemon.start().delete("/v1/datasets/table").expect(204)
    assert daemon.get("/v1/datasets").expect(200)["datasets"] == []
    assert_intact(daemon)


def test_a_stop_on_a_full_disk_leaves_all_the_data_in_one_file(small_disk, start_daemon):
    daemon = start_daemon(data_dir=small_disk / "d")
    daemon.upload(quadrants(60_000))
    fill(small_disk)
    daemon.stop()
    assert stored_bytes(daemon) == stored_bytes(daemon, "descentd.db")


def test_a_job_on_a_cluster_can_be_cancelled_on_a_full_disk(
        small_disk, start_daemon, tmp_path_factory):
    slurm = FakeSlurm(tmp_path_factory.mktemp("slurm"))
    daemon = start_daemon(data_dir=small_disk / "d", env=slurm.env)
    daemon.upload(TABLE, name="table")
    job = daemon.submit(**{**JOB, "epochs": 10**6})
    with slurm.worker(1):
        eventually(lambda: daemon.job(job)["progress"]["step"])
    # Another program has taken most of the reserve, so only writes that stop work go through.
    daemon.stop()
    (daemon.data_dir / "descentd.reserve").write_bytes(bytes(1_000_000))
    fill(small_disk)
    daemon.start().post("/v1/jobs", JOB).expect(507)
    assert daemon.post(f"/v1/jobs/{job['id']}/cancel").expect(200)["state"] == "cancelled"


def test_a_daemon_starts_from_a_backup_taken_in_mid_job(start_daemon, tmp_path):
    daemon = start_daemon("--checkpoint-seconds", 0.01)
    daemon.upload(TABLE, name="table")
    job = daemon.submit(**{**JOB, "epochs": 1500})
    eventually(lambda: daemon.job(job)["progress"]["epoch"] > 100)
    (tmp_path / "descentd.db").write_bytes(daemon.get("/v1/backup").body)
    copy = start_daemon(data_dir=tmp_path)
    assert outcome(copy, job) == outcome(daemon, job)
    copy.delete(f"/v1/jobs/{job['id']}").expect(204)
    eventually(lambda: stored_bytes(copy) < 600_000)


def test_deleting_a_job_gives_its_space_back(start_daemon):
    daemon = start_daemon()
    daemon.upload(TABLE, name="table")
    job = daemon.train(**{**JOB, "epochs": 1, "model": {"hidden": [1000, 1000]}})
    assert stored_bytes(daemon) > 4e6
    daemon.delete(f"/v1/jobs/{job['id']}").expect(204)
    eventually(lambda: stored_bytes(daemon) < 1e6)


def test_a_second_daemon_on_the_folder_is_refused(daemon, new_daemon):
    assert "another descentd" in new_daemon(data_dir=daemon.data_dir).refusal()
    daemon.upload(quadrants(10))


@pytest.mark.parametrize("ours, script, cause", [
    (True, "PRAGMA user_version = 9999", "newer"),
    (False, "CREATE TABLE notes (text)", "not"),
    (False, None, "not"),
])
def test_a_newer_or_foreign_file_is_refused_untouched(new_daemon, tmp_path, ours, script, cause):
    daemon, path = new_daemon(data_dir=tmp_path), tmp_path / "descentd.db"
    if ours:
        daemon.start().stop()
    if script:
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        path.write_text(TABLE)
    before = path.read_bytes()
    assert cause in daemon.refusal()
    assert path.read_bytes() == before


@pytest.mark.parametrize("table, column, rows, path, code", [
    ("dataset_parts", "data", "kind = 0", "datasets/table/rows", "damaged_dataset"),
    ("dataset_parts", "data", "kind = 1", "datasets/texts/rows", "damaged_dataset"),
    ("dataset_parts", "data", "kind = 2", "datasets/table/rows", "damaged_dataset"),
    ("history_blocks", "entries", "span = 1", "jobs/{id}/history", "damaged_history"),
    ("history_blocks", "entries", "span > 1", "jobs/{id}/history?max_points=1", "damaged_history"),
])
def test_one_flipped_bit_is_an_error(start_daemon, table, column, rows, path, code):
    daemon = start_daemon()
    daemon.upload(TABLE, name="table")
    daemon.upload("n,text\n" + "".join(f"{i},{'x' * 50_000}{i}\n" for i in range(50)), name="texts")
    path = "/v1/" + path.format(**daemon.train(**JOB))
    daemon.get(path).expect(200)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "descentd.db")) as db, db:
        db.create_function("flip", 1, lambda old: old[:-12] + bytes([old[-12] ^ 1]) + old[-11:])
        db.execute(f"UPDATE {table} SET {column} = flip({column}) WHERE {rows}")
    assert daemon.start().get(path).expect(500)["code"] == code


def poll_until_ended(daemon, job):
    """Returns the largest WAL that it saw."""
    largest = 0
    while daemon.job(job)["state"] in ("queued", "running"):
        daemon.get(f"/v1/jobs/{job['id']}/history", max_points=100).expect(200)
        largest = max(largest, stored_bytes(daemon, "*-wal"))
    return largest


def test_an_outside_reader_and_pollers_cost_no_point(start_daemon):
    daemon = start_daemon("--checkpoint-seconds", 0.01)
    daemon.upload(TABLE, name="table")
    with read_only(daemon) as db, ThreadPoolExecutor(8) as pool:
        db.execute("BEGIN")
        assert db.execute("SELECT count(*) FROM job_overview").fetchone() == (0,)
        jobs = [daemon.submit(**{**JOB, "epochs": 500}) for _ in range(4)]
        list(pool.map(lambda job: poll_until_ended(daemon, job), jobs * 2))
    for job in jobs:
        assert daemon.job(job)["state"] == "succeeded"
        assert [point["step"] for point in daemon.history(job)] == list(range(1, 15_001))


def test_the_wal_stays_bounded_under_constant_polling(start_daemon):
    daemon = start_daemon("--checkpoint-seconds", 0.001)
    daemon.upload(TABLE, name="table")
    job = daemon.submit(**{**JOB, "epochs": 100_000, "model": {"hidden": [400, 400]}})
    with ThreadPoolExecutor(3) as pool:
        largest = pool.map(lambda _: poll_until_ended(daemon, job), range(3))
        eventually(lambda: written_bytes(daemon) > 150e6, interval=0.1)
        daemon.post(f"/v1/jobs/{job['id']}/cancel").expect(200)
        assert max(largest) < 40e6


def written_bytes(daemon):
    counters = Path(f"/proc/{daemon.pid}/io").read_text().split()
    return int(counters[counters.index("wchar:") + 1])


def test_many_jobs_leave_memory_and_descriptors_flat(start_daemon):
    # The sanitizer would otherwise hold on to freed memory.
    daemon = start_daemon(env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    daemon.upload(TABLE, name="table")

    def footprint_after(jobs):
        for _ in range(jobs // 20):
            for job in [daemon.submit(**{**JOB, "epochs": 1}) for _ in range(20)]:
                assert daemon.wait(job)["state"] == "succeeded"
        return daemon.status_bytes("RssAnon"), len(os.listdir(f"/proc/{daemon.pid}/fd"))

    memory, descriptors = footprint_after(1000 if SOAK else 200)
    later_memory, later_descriptors = footprint_after(9000 if SOAK else 400)
    assert later_memory < 1.1 * memory + 6e6
    assert later_descriptors <= descriptors + 4
