"""A data folder that a released descentd wrote, from generated tables, and that release's replies.

To write it again: PYTHONPATH=tests python3 -m harness.released_store RELEASED_BINARY

Every job runs on the baseline kernels, which every CPU has. The large tables repeat themselves, so
that the folder compresses well.
"""

import hashlib
import io
import json
import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .daemon import ROOT, Daemon, eventually
from .mixed_table import mixed_rows, to_csv
from .store import read_only
from .sweeps import run_sweep, start_sweep, wait_for_sweep

Json = dict[str, Any]

FIXTURE = ROOT / "tests/api/released_store.tar.xz"
FLAGS = ("--kernel", "baseline", "--workers", 2)
# Later members, which are null for what the release stored.
ADDED_NULLS = re.compile(rb'"(metrics|figure|winner|baseline|validation_interval)":null,')

SMALL: Json = {"dataset": "mixed", "target": "kind", "ignore": "price", "preset": "plain",
               "scaling": "standard", "model": {"hidden": [9]}, "batch_size": 32, "epochs": 4}
PRICE: Json = {**SMALL, "target": "price", "ignore": "kind", "scale_targets": True}
AUTO: Json = {"dataset": "mixed", "model": {"hidden": [6]}, "bins": 4, "epochs": 5}
# Its steps are slow enough to be interrupted, and few. An epoch has three.
SLOW: Json = {**SMALL, "dataset": "tall", "model": {"hidden": [17, 5], "activation": "tanh"},
              "batch_size": 15000, "epochs": 12}
SLOW_PRICE = {**SLOW, "target": "price", "ignore": "kind", "scale_targets": True}
KEYED = {**SMALL, "name": "keyed", "tags": {"team": "a", "try": "1"}}

SUCCEEDED: dict[str, Json] = {
    "auto classes": {**AUTO, "target": "kind", "ignore": "price"},
    "auto regression": {**AUTO, "target": "price", "ignore": "kind"},
    "two targets": {**PRICE, "target": ["price", "size"], "optimizer": "rmsprop"},
    "linear": {**PRICE, "model": {"hidden": []}, "optimizer": "sgd"},
    "dropout": {**SMALL, "model": {"hidden": [9, 5], "dropout": 0.2}, "optimizer": "momentum"},
    "averaging": {**SMALL, "averaging": 0.9, "model": {"hidden": [9], "activation": "tanh"},
                  "class_weights": "balanced"},
    "early stopping": {**SMALL, "validation": {"fraction": 0.3}, "epochs": 100,
                       "early_stopping": {"patience": 2},
                       "optimizer": {"name": "adam", "learning_rate": 0.1}},
    "muon": {**SMALL, "model": {"hidden": [9, 7]}, "optimizer": "muon"},
    "european": {**SMALL, "dataset": "european", "target": "gut", "ignore": []},
    "arrays": {**SMALL, "dataset": "arrays", "target": "y", "ignore": []},
    "orphan": {**SMALL, "dataset": "deleted", "target": "gut", "ignore": []},
    # The weights never move, so its 20,010 losses repeat every 23 steps.
    "long": {**PRICE, "dataset": "short", "batch_size": 1, "epochs": 870, "shuffle": False,
             "optimizer": {"name": "sgd", "learning_rate": 1e-30}},
}
PAUSED: dict[str, Json] = {
    "sgd": {**SLOW, "optimizer": "sgd", "model": {"hidden": [33]}},
    "momentum": {**SLOW_PRICE, "optimizer": {"name": "momentum", "nesterov": True}},
    "rmsprop": {**SLOW, "optimizer": "rmsprop", "averaging": 0.9},
    "adam": {**SLOW, "optimizer": {"name": "adam", "learning_rate": 0.02}, "schedule": "plateau",
             "validation": {"fraction": 0.1}, "early_stopping": True},
    "muon": {**SLOW, "optimizer": "muon", "model": {"hidden": [17, 9], "dropout": 0.1}},
    "nadam": {**SLOW_PRICE, "optimizer": "nadam", "target": ["price", "size"]},
    "adagrad": {**SLOW, "optimizer": "adagrad", "schedule": "cosine"},
    "lion": {**SLOW, "optimizer": "lion"},
    "auto": {**AUTO, "dataset": "tall", "target": "kind", "ignore": "price", "epochs": 30,
             "batch_size": 15000, "early_stopping": {"patience": 30}},
}
KILLED: dict[str, Json] = {
    "adamw": {**SLOW, "optimizer": "adamw", "batch_size": "full", "epochs": 120},
    "momentum": {**SLOW_PRICE, "optimizer": "momentum", "averaging": 0.5, "epochs": 100},
}


def european(rows: int) -> str:
    return "Gewicht;Preis;Tag;Ort;gut;\n" + "".join(
        f"{i % 17},{i % 10} kg;{i * 37 % 900},25;{i % 28 + 1:02}.{i % 12 + 1:02}.2021;"
        f"{['Köln', 'Ulm', 'k.A.'][i % 3]};{'ja' if i % 17 > 8 else 'nein'};\n"
        for i in range(rows))


def wide() -> str:
    """Four groups of rows, and more different texts than a column of so wide a table may list."""
    header = [f"c{i}" for i in range(1100)]
    return "".join(",".join(row) + "\n" for row in [header] + [
        [str(i % 7), *["0"] * 500, f"remark number {i}", *["1"] * 598] for i in range(1000)])


def arrays() -> bytes:
    """Columns that are stored as doubles, floats, and codes of each width."""
    i = np.arange(40)
    x = np.stack([i / 7, np.float32(i / 7), i * 100003, i * 301, i, 0 * i], 1).reshape(40, 2, 3)
    x[3, 0] = np.nan
    file = io.BytesIO()
    np.savez(file, x=x, y=i % 2)
    return file.getvalue()


def files() -> dict[str, tuple[str | bytes, Json]]:
    """Each data set's file and options, by name."""
    return {"mixed": (to_csv(mixed_rows(120)), {}),
            "short": (to_csv(mixed_rows(23, seed=1)), {}),
            "tall": (to_csv(mixed_rows(101, seed=2) * 400), {}),
            "european": (european(60), {"missing": "k.A.", "date_format": "%d.%m.%Y"}),
            "wide": (wide(), {}),
            "arrays": (arrays(), {})}


def rows_for(job: Json) -> str | Json:
    """Rows to predict on, written as the job's training file was."""
    if job["name"] == "arrays":
        return {"rows": [{f"x{i}": i * row for i in range(1, 7)} for row in range(3)]}
    if job["name"] in ("european", "orphan"):
        return european(3) + "1,500 kg;1.250;01.02.2021;k.A.;ja;\n"
    return {"rows": mixed_rows(4, seed=3)}


def act(daemon: Daemon, job: Json, action: str) -> Json:
    daemon.post(f"/v1/jobs/{job['id']}/{action}").expect(200, 202)
    eventually(lambda: action == "resume" or daemon.job(job)["state"] != "running")
    return dict(daemon.job(job))


def await_step(daemon: Daemon, job: Json, step: int) -> None:
    eventually(lambda: daemon.job(job)["progress"]["step"] >= step, interval=0.001)


def pause_in_mid_epoch(daemon: Daemon, **spec: Any) -> None:
    while True:
        job = daemon.submit(**spec)
        await_step(daemon, job, 7)
        if daemon.post(f"/v1/jobs/{job['id']}/pause").status < 300:
            eventually(lambda: daemon.job(job)["state"] != "running")
            job = daemon.job(job)
            if job["state"] == "paused" and job["progress"]["step"] % 3:
                return
        daemon.delete(f"/v1/jobs/{job['id']}").expect(204)


def fill_store(daemon: Daemon) -> None:
    """Ends by killing the daemon."""
    for name, (content, options) in files().items():
        daemon.upload(content, name=name, **options)
    daemon.upload(european(50), name="deleted")
    jobs = {name: daemon.train(name=name, **spec) for name, spec in SUCCEEDED.items()}
    daemon.delete("/v1/datasets/deleted").expect(204)
    daemon.wait(daemon.post("/v1/jobs", KEYED, {"Idempotency-Key": "once"}).expect(202))
    diverging = {**PRICE, "optimizer": {"name": "sgd", "learning_rate": 1e9}}
    assert daemon.wait(daemon.submit(name="failed", **diverging))["state"] == "failed"
    cancelled = daemon.submit(name="cancelled", **{**SLOW, "epochs": 1000})
    await_step(daemon, cancelled, 5)
    act(daemon, cancelled, "cancel")
    for name, spec in PAUSED.items():
        pause_in_mid_epoch(daemon, name=f"paused {name}", **spec)
    run_sweep(daemon, name="grid", job=SMALL, grid={"optimizer": ["sgd", "adam"]})
    halving = start_sweep(daemon, name="halving", job={**SLOW, "epochs": 32},
                          grid={"optimizer.learning_rate": [1e-5, 1e-4, 1e-3, 1e-2]},
                          halving={"factor": 2, "rounds": 3})
    path = f"/v1/sweeps/{halving['id']}"
    eventually(lambda: daemon.get(path).json["progress"]["round"] > 1, interval=0.001)
    assert daemon.post(f"{path}/pause").expect(200)["state"] == "paused"

    # What follows stays in the WAL. Two jobs take the workers, so that the others wait.
    daemon.flags += ["--checkpoint-seconds", 0.1]
    daemon.restart()
    killed = [daemon.submit(name=f"killed {name}", **spec) for name, spec in KILLED.items()]
    for job in killed:
        await_step(daemon, job, 1)
    daemon.post(f"{path}/resume").expect(200)
    act(daemon, daemon.submit(name="cancelled at once", **SMALL), "cancel")
    daemon.submit(name="queued", **SMALL)
    daemon.submit(name="queued from a job", **{**SMALL, "model": {"from_job": jobs["muon"]["id"]}})
    layers = [{"weight": [[0.1, -0.2], [0.3, 0.4], [-0.5, 0.6]], "bias": [0, 0.1, 0.2]},
              {"weight": [[0.7, -0.8, 0.9]], "bias": [0.3]}]
    daemon.submit(name="queued with weights", **{
        **PRICE, "dataset": "arrays", "target": "x5", "ignore": [], "features": ["x4", "y"],
        "model": {"hidden": [3], "weights": layers}})
    with read_only(daemon) as db:
        eventually(lambda: db.execute("SELECT count(*) FROM jobs WHERE state = 'running'"
                                      " AND step >= 10").fetchone() == (len(killed),))
    daemon.kill()


def shortened(content: bytes) -> str:
    return content.decode() if len(content) < 100 else hashlib.sha256(content).hexdigest()[:20]


def as_released(reply: Json) -> Json:
    """An evaluation or a result, less the members that the release did not have."""
    added = ("metrics", "intervals", "baseline", "positive_class", "threshold", "precision",
             "recall", "average_precision", "brier", "calibration", "precision_recall", "d2",
             "model")
    return reply and {name: value for name, value in reply.items() if name not in added}


def stored_replies(daemon: Daemon, jobs: list[str]) -> Json:
    """What only reads the store, and so must repeat to the byte. `jobs` are ended or paused."""
    datasets = [each["id"] for each in daemon.get("/v1/datasets").expect(200)["datasets"]]
    sweep = daemon.get("/v1/sweeps").expect(200)["sweeps"][-1]["id"]
    paths = ["/v1/datasets", "/v1/datasets/deleted", f"/v1/sweeps/{sweep}", "/v1/jobs?tag=team:a",
             f"/v1/jobs?sweep={sweep}&sort=best", "/v1/jobs?state=failed",
             f"/v1/curves?jobs={','.join(jobs)}&x=seconds&max_points=7"]
    paths += [f"/v1/datasets/{dataset}{rest}" for dataset in datasets for rest in ("", "/rows")]
    paths += [f"/v1/jobs/{job}{rest}" for job in jobs for rest in (
        "", "/history?format=csv", "/history?by=epoch", "/history?max_points=2&smoothing=0.9",
        "/history?max_points=9&after=3", "/history?by=epoch&max_points=3")]
    replies = {path: shortened(ADDED_NULLS.sub(b"", daemon.get(path).body)) for path in paths}
    with read_only(daemon) as db:
        for view, key, order in (("job_overview", "id", "id"), ("epochs", "job", "job, step"),
                                 ("steps", "job", "job, step")):
            rows = db.execute(f"SELECT * FROM {view} WHERE {key} IN (SELECT value FROM"
                              f" json_each(?)) ORDER BY {order}", [json.dumps(jobs)]).fetchall()
            replies[view] = shortened(repr(rows).encode())
    return replies


def last_rows(daemon: Daemon) -> Json:
    """Of each data set. They lie in its last group."""
    replies = {}
    for name in files():
        page = {"next_cursor": None}
        while (page := daemon.get(f"/v1/datasets/{name}/rows", limit=9000,
                                  cursor=page["next_cursor"]).expect(200))["next_cursor"]:
            pass
        replies[name] = shortened(json.dumps(page).encode())
    return replies


def model_replies(daemon: Daemon, job_id: str) -> Json:
    """What computes with a job's model, and so may differ in rounding."""
    job, path = daemon.job(job_id), f"/v1/jobs/{job_id}"
    dataset = {"orphan": "european", "european": "european", "arrays": "arrays"}
    replies = {
        "predict": daemon.post(f"{path}/predict", rows_for(job)),
        "evaluate": daemon.post(f"{path}/evaluate", {"dataset": dataset.get(job["name"], "mixed")})}
    return {name: as_released(reply.json) if reply.status == 200 else reply.json["code"]
            for name, reply in replies.items()}


def exports(daemon: Daemon, job: str) -> list[str | int]:
    replies = [daemon.get(f"/v1/jobs/{job}/model", format=name) for name in ("onnx", "safetensors")]
    producer_version = re.compile(rb"(?<=descentd\x1a)\x05\d\.\d\.\d")  # in an ONNX file's head
    return [shortened(producer_version.sub(b"\x050.1.0", reply.body, 1)) if reply.status == 200
            else reply.status for reply in replies]


def finish(daemon: Daemon, jobs: list[str]) -> Json:
    """Lets every job end, and gives what became of these, and of the unfinished sweep."""
    for job in daemon.get("/v1/jobs", state="paused").expect(200)["jobs"]:
        if not job["sweep"]:
            act(daemon, job, "resume")
    sweep = wait_for_sweep(daemon, daemon.get("/v1/sweeps").expect(200)["sweeps"][0])
    text = json.dumps(sweep, separators=(",", ":")).encode()
    ends: Json = {"halving": {**json.loads(ADDED_NULLS.sub(b"", text)), "finished_at": None}}
    for job in map(daemon.wait, jobs):
        ends[job["id"]] = {
            **{name: job[name] for name in ("name", "state", "spec", "error")},
            "result": as_released(job["result"]),
            "warnings": [text for text in job["warnings"] if "another build" not in text],
            "diagnosis": [finding["kind"] for finding in job["diagnosis"]],
            "progress": [job["progress"][name] for name in ("step", "epoch", "loss")],
            "history": [[point[name] for name in ("step", "loss", "learning_rate", "grad_norm")]
                        for point in daemon.history(job, max_points=12)],
            **model_replies(daemon, job["id"])}
    return ends


def unpack(folder: Path) -> Json:
    """Puts the database in a folder, and gives the release's replies."""
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(FIXTURE) as archive:
        contents = {member.name: file.read() for member in archive
                    if (file := archive.extractfile(member))}
    for name in ("descentd.db", "descentd.db-wal"):
        (folder / name).write_bytes(contents[name])
    return dict(json.loads(contents["replies.json"]))


def record_replies(daemon: Daemon) -> Json:
    with read_only(daemon) as db:
        jobs = db.execute("SELECT id, state, sweep IN (SELECT id FROM sweeps WHERE finished_ms IS"
                          " NULL) FROM jobs ORDER BY key").fetchall()
    at_rest = [job for job, state, in_sweep in jobs
               if state not in ("queued", "running") and not in_sweep]
    unfinished = [job for job, state, _ in jobs if state in ("queued", "running", "paused")]
    with daemon:
        return {"at_rest": at_rest, "unfinished": unfinished,
                "stored": stored_replies(daemon, at_rest), "last_rows": last_rows(daemon),
                "models": {job: model_replies(daemon, job) for job in at_rest},
                "exports": {job: exports(daemon, job) for job in at_rest},
                "ends": finish(daemon, unfinished)}


def main() -> None:
    os.environ["DESCENTD_BINARY"] = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        with Daemon(*FLAGS, data_dir=folder) as daemon:
            fill_store(daemon)
        contents = {name: Path(folder, name).read_bytes()
                    for name in ("descentd.db", "descentd.db-wal")}
        replies = record_replies(Daemon(*FLAGS, data_dir=folder))
    contents["replies.json"] = json.dumps(replies).encode()
    with tarfile.open(FIXTURE, "w:xz") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main()
