"""Looking at a daemon's database from outside."""

import contextlib
import os
import sqlite3

# `make soak` runs the long form of the tests that have one.
SOAK = bool(os.environ.get("SOAK"))


def read_only(daemon):
    uri = f"file:{daemon.data_dir}/descentd.db?mode=ro"
    return contextlib.closing(sqlite3.connect(uri, uri=True, isolation_level=None))


def assert_intact(daemon):
    with read_only(daemon) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []


def stored_bytes(daemon, pattern="*"):
    return sum(path.stat().st_size for path in daemon.data_dir.glob(pattern))


def stored_model(daemon, job):
    with read_only(daemon) as db:
        return b"".join(data for data, in db.execute(
            "SELECT data FROM model_parts JOIN models ON models.key = model "
            "JOIN jobs ON jobs.key = job WHERE id = ? ORDER BY part", [job["id"]]))


def fill(folder):
    """Takes all the room on the folder's disk, with a file called ballast."""
    with open(folder / "ballast", "ab", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))
