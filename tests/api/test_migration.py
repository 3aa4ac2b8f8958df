"""Opening a data folder that descentd 0.1.0 wrote, which harness/released_store.py describes."""

import contextlib
import errno
import itertools
import platform
import re
import shutil
import sqlite3

import pytest

from harness import eventually, released_store
from harness.fashion import upload_fashion
from harness.released_store import FLAGS, KEYED, files, unpack
from harness.store import SOAK, assert_intact, fill, read_only, stored_bytes

RELEASED_SCHEMA = 5
# The folder is from x86-64, whose baseline kernels don't fuse multiplications with additions.
TRAINING_TOLERANCE = 1e-4 if platform.machine() == "x86_64" else 1e-2


def near(value, tolerance):
    """For comparing nested JSON."""
    if isinstance(value, dict):
        return {name: near(item, tolerance) for name, item in value.items()}
    if isinstance(value, list):
        return [near(item, tolerance) for item in value]
    return pytest.approx(value, rel=tolerance, abs=tolerance) if isinstance(value, float) else value


def connect(folder):
    return contextlib.closing(sqlite3.connect(folder / "descentd.db", isolation_level=None))


def contents(folder, scratch):
    """The version and every row, read from a copy so that the WAL stays as it is."""
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(folder, scratch)
    with connect(scratch) as db:
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return db.execute("PRAGMA user_version").fetchone()[0], {
            name: db.execute(f"SELECT * FROM {name}").fetchall()
            for name in ["sqlite_schema", *(name for name, in tables)]}


def parts(daemon):
    """The digest stands for the description, but for the time zones that 0.1.0 did not keep."""
    with read_only(daemon) as db:
        return db.execute("SELECT name, digest, kind, position, iif(kind = 2, NULL, data)"
                          " FROM datasets"
                          " JOIN dataset_parts ON dataset = key WHERE name NOT NULL"
                          " ORDER BY name, kind, position").fetchall()


def named(daemon, name):
    return next(job for job in daemon.get("/v1/jobs").json["jobs"] if job["name"] == name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("released")


@pytest.fixture(scope="module")
def released(folder):
    """The release's replies."""
    return unpack(folder)


@pytest.fixture
def old_daemon(new_daemon, folder, released):
    """Makes daemons, not yet started, each on its own copy of the folder."""
    def make(flags=FLAGS, **options):
        daemon = new_daemon(*flags, **options)
        shutil.copytree(folder, daemon.data_dir)
        return daemon

    return make


def test_what_was_stored_reads_the_same(old_daemon, released):
    daemon = old_daemon().start()
    assert released_store.stored_replies(daemon, released["at_rest"]) == released["stored"]
    assert released_store.last_rows(daemon) == released["last_rows"]
    again = daemon.post("/v1/jobs", KEYED, {"Idempotency-Key": "once"}).expect(200, 202)
    assert again["id"] in released["at_rest"]
    assert_intact(daemon)


def test_data_sets_are_as_if_uploaded_today(old_daemon, start_daemon):
    daemon, fresh = old_daemon().start(), start_daemon()
    for name, (content, options) in files().items():
        fresh.upload(content, name=name, **options)
        assert daemon.upload(content, **options) == daemon.get(f"/v1/datasets/{name}").json
    assert parts(daemon) == parts(fresh)


def test_models_predict_and_evaluate_the_same(old_daemon, released):
    daemon = old_daemon().start()
    for job, replies in released["models"].items():
        assert released_store.model_replies(daemon, job) == near(replies, 1e-5), daemon.job(job)


def test_models_rank_their_columns_and_explain_their_answers(old_daemon):
    daemon = old_daemon().start()
    job = named(daemon, "european")
    path = f"/v1/jobs/{job['id']}"
    columns = daemon.get(f"{path}/importance").expect(200)["columns"]
    found = daemon.post(f"{path}/predict", released_store.rows_for(job), explain=True).expect(200)
    assert {column["name"] for column in columns} == set(found["contributions"][0])
    assert columns[0]["importance"] > 0 and "0.1.0" in found["warnings"][0]
    answers = found["predictions"] if "targets" in found else [
        row[found["classes"].index(label)]
        for row, label in zip(found["probabilities"], found["explained_classes"])]
    assert answers == near([base + sum(parts.values()) for base, parts
                            in zip(found["base"], found["contributions"])], 1e-5)


def test_models_export_the_same(old_daemon, released):
    daemon = old_daemon().start()
    assert {job: released_store.exports(daemon, job)
            for job in released["at_rest"]} == released["exports"]


def test_unfinished_jobs_go_on_from_their_checkpoints(old_daemon, released, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "copy")
    with connect(tmp_path / "copy") as db:
        steps = dict(db.execute("SELECT id, step FROM jobs"))
    daemon = old_daemon().start()
    ends = released_store.finish(daemon, released["unfinished"])
    for name, end in released["ends"].items():
        assert ends[name] == near(end, TRAINING_TOLERANCE)
    for job in map(daemon.job, released["unfinished"]):
        if 0 < steps[job["id"]] < job["progress"]["step"]:
            assert f"From step {steps[job['id']] + 1} " in " ".join(job["warnings"])


def test_the_newest_job_may_have_a_long_history(old_daemon):
    daemon = old_daemon()
    with connect(daemon.data_dir) as db:
        db.executescript("PRAGMA foreign_keys = ON; DELETE FROM sweeps;"
                         "DELETE FROM jobs WHERE name != 'long'")
    assert len(daemon.start().history(named(daemon, "long"), by="epoch")) == 870


def test_it_converts_once_and_leaves_no_waste(old_daemon):
    daemon = old_daemon()
    before = stored_bytes(daemon)
    assert daemon.start().log.count("converting") == 1
    with read_only(daemon) as db:
        eventually(lambda: db.execute("PRAGMA freelist_count").fetchone()[0] <= 32)
    daemon.stop()
    assert stored_bytes(daemon) < before
    assert daemon.start().log.count("converting") == 1
    assert "damaged" not in daemon.log


@pytest.mark.parametrize("failure", ["1 0", f"1 {errno.EIO}", f"1000000 {errno.ENOSPC}"],
                         ids=["kill", "error", "full"])
def test_a_failure_at_any_write_leaves_one_version_whole(
        old_daemon, released, folder, shim, tmp_path, failure):
    def converted(daemon):
        histories = [daemon.history(job, max_points=50) for job in released["at_rest"]]
        return parts(daemon), histories, released_store.exports(daemon, released["at_rest"][0])

    old, expected = contents(folder, tmp_path / "copy"), converted(daemon := old_daemon().start())
    daemon.close()
    versions = set()
    for nth in itertools.count(1, 1 if SOAK else 61):
        mark = tmp_path / f"failed-{nth}"
        daemon = old_daemon(env={"LD_PRELOAD": shim, "FAIL_WRITES": f"{nth} {failure}",
                                 "FAIL_MARK": mark, "ASAN_OPTIONS": "verify_asan_link_order=0"})
        with contextlib.suppress(AssertionError):
            daemon.start()
        failed = mark.exists()
        if daemon.process or not failed:
            daemon.kill()
        found = contents(daemon.data_dir, tmp_path / "copy")
        assert found[0] > RELEASED_SCHEMA or found == old
        versions.add(found[0])

        daemon.env = {}
        assert converted(daemon.start()) == expected
        assert_intact(daemon)
        daemon.kill()
        daemon.close()
        if not failed:
            break
    assert nth > 100 and len(versions) == 2


def test_a_full_disk_is_told_and_the_room_that_it_names_is_enough(
        small_disk, old_daemon, released, folder, tmp_path_factory):
    daemon, scratch = old_daemon(data_dir=small_disk / "d"), tmp_path_factory.mktemp("copy")
    fill(small_disk)
    with open(small_disk / "ballast", "ab") as ballast:
        full = ballast.tell()
        ballast.truncate(full - 200_000)
        room = re.search(r"disk is full.* (\d+) MiB", daemon.refusal())
        assert contents(daemon.data_dir, scratch) == contents(folder, scratch)
        ballast.truncate(full - int(room[1]) * 2**20)
    assert released_store.stored_replies(daemon.start(), released["at_rest"]) == released["stored"]
    assert_intact(daemon)


def test_the_room_that_it_names_covers_the_models_of_paused_jobs(old_daemon):
    daemon = old_daemon()
    with connect(daemon.data_dir) as db:
        db.executescript("""
            BEGIN;
            CREATE TEMP TABLE copy AS
                SELECT jobs.* FROM jobs JOIN encoders ON encoders.key = encoder
                WHERE state = 'paused' AND jobs.key IN (SELECT job FROM job_blobs WHERE kind = 1)
                ORDER BY length(data) DESC LIMIT 1;
            CREATE TEMP TABLE spec AS SELECT * FROM job_specs WHERE job = (SELECT key FROM copy)""")
        original, = db.execute("SELECT key FROM copy").fetchone()
        for key in range(10_000, 13_000):
            db.execute("UPDATE copy SET key = ?, id = ?", (key, f"job_{key}"))
            db.execute("INSERT INTO jobs SELECT * FROM copy")
            db.execute("INSERT INTO job_blobs SELECT ?, kind, part, data FROM job_blobs"
                       " WHERE job = ?", (key, original))
            db.execute("UPDATE spec SET job = ?", (key,))
            db.execute("INSERT INTO job_specs SELECT * FROM spec")
        db.execute("COMMIT")
    before = stored_bytes(daemon)
    room = int(re.search(r"needs up to (\d+) MiB", daemon.start().log)[1]) * 2**20
    with read_only(daemon) as db:
        written = dict(db.execute("SELECT name, pgsize FROM dbstat WHERE aggregate = 1"))
    daemon.stop()
    assert "damaged" not in daemon.log
    in_wal = written["job_blobs"] + written["model_parts"]
    assert room >= in_wal + stored_bytes(daemon) - before


def test_damaged_items_and_leftovers_spoil_nothing_else(old_daemon):
    daemon = old_daemon()
    with connect(daemon.data_dir) as db:
        db.executescript("""
            UPDATE dataset_parts SET data = substr(data, 1, length(data) - 1) WHERE (dataset, kind)
                IN (SELECT key, iif(name = 'wide', 0, 2) FROM datasets
                    WHERE name IN ('wide', 'european'));
            DELETE FROM history_blocks WHERE block = 2 AND span = 1;
            INSERT INTO datasets DEFAULT VALUES;
            INSERT INTO dataset_parts SELECT key, 0, 0, x'01' FROM datasets WHERE digest IS NULL""")
    daemon.start()
    assert daemon.log.count("was damaged") == 3
    for name in ("wide", "european"):
        assert daemon.get(f"/v1/datasets/{name}/rows").expect(500)["code"] == "damaged_dataset"
    assert daemon.upload(files()["wide"][0])["name"] is None
    daemon.delete("/v1/datasets/wide").expect(204)
    path = f"/v1/jobs/{named(daemon, 'long')['id']}/history"
    assert len(daemon.get(path, until=1000).expect(200)["points"]) == 1000
    daemon.get(path).expect(409)
    daemon.get("/v1/datasets/mixed/rows").expect(200)
    with read_only(daemon) as db:
        assert not db.execute("SELECT 1 FROM dataset_parts WHERE data = x'01'").fetchall()
    assert_intact(daemon)


def test_a_converted_folder_trains_fashion_mnist_to_89_percent(old_daemon, released):
    daemon = old_daemon(flags=()).start()
    job = daemon.train(dataset=upload_fashion(daemon, "train"), target="y", optimizer="adam",
                       model={"hidden": [256, 128]}, schedule="cosine", epochs=10)
    test = upload_fashion(daemon, "t10k")
    scores = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": test["id"]}).expect(200)
    assert scores["accuracy"] >= 0.89
    ends = released_store.finish(daemon, released["unfinished"])
    assert [end["state"] for end in ends.values()] == [
        end["state"] for end in released["ends"].values()]
