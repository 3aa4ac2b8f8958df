"""Training speed in samples a second: ours through HTTP, a peer's, and the hardware's."""

import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from harness import Daemon, binary
from report import seconds
from workloads import RATE, npz

CPUS = sorted(os.sched_getaffinity(0))
SECONDS = float(os.environ.get("BENCH_SECONDS", 1))
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))


def pinned(cores):
    return ["taskset", "--cpu-list", ",".join(map(str, CPUS[:cores]))]


def pinned_daemon(cores, *flags):
    """All of its threads, the writer and HTTP too, share these cores."""
    return Daemon("--workers", cores, *flags, prefix=pinned(cores))


def job_of(daemon, workload, **overrides):
    dataset = daemon.upload(npz(*workload.data()))
    targets = [column["name"] for column in dataset["columns"] if column["name"].startswith("y")]
    spec = {
        "dataset": dataset, "target": targets, "preset": "plain", "batch_size": workload.batch,
        "task": "regression" if workload.regresses else "classification",
        "model": {"hidden": workload.sizes[1:-1], "activation": workload.activation,
                  "dropout": workload.dropout},
        "optimizer": {"name": workload.optimizer, "learning_rate": RATE},
    }
    if workload.clips:
        spec["optimizer"]["clip_norm"] = 1
    if workload.validates:
        x, y = workload.data()
        held_out = daemon.upload(npz(x[:len(x) // 10], y[:len(x) // 10]))
        spec["validation"] = {"dataset": held_out["id"]}
    return {**spec, **overrides}


def ours(daemon, workload, jobs=1, **overrides):
    """A timer: from submitting to `succeeded`, with every step stored."""
    spec = job_of(daemon, workload, **overrides)

    def train(epochs):
        for job in [daemon.submit(**spec, epochs=epochs) for _ in range(jobs)]:
            assert daemon.wait(job)["state"] == "succeeded", daemon.job(job)["error"]

    def timer():
        train(1)  # an idle daemon lets its encoded rows go, and the peers keep theirs
        return jobs * epochs * workload.rows / seconds(lambda: train(epochs))

    epochs = 1
    train(epochs)
    while (taken := seconds(lambda: train(epochs))) < SECONDS / 4:
        epochs *= 4
    epochs = max(2, round(epochs * SECONDS / taken))
    return timer


def start_peer(cores, *command, **env):
    # These hold an old OpenBLAS to a safe kernel, and would slow the peers' current one.
    clean = {name: value for name, value in os.environ.items()
             if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    return subprocess.Popen([*pinned(cores), sys.executable, *map(str, command)], text=True,
                            env={**clean, **env}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def run_peer(cores, *command, **env):
    with start_peer(cores, *command, **env) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, command
    return output


@contextlib.contextmanager
def peer(name, workload, cores=1):
    """A timer, whose process has compiled and warmed up."""
    described = json.dumps(dataclasses.asdict(workload))
    script = Path(__file__).with_name("peers.py")
    with start_peer(cores, script, name, described, SECONDS) as process:
        def timer():
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        timer()
        yield timer


def peak(kernel, precision="fp32"):
    """A timer of one core's floating-point operations a second."""
    return lambda: peaks(kernel)[precision]


def in_turns(timers):
    """Each timer's median. They take turns, so that a machine's drift falls on all alike."""
    rounds = [[timer() for timer in timers.values()] for _ in range(ROUNDS)]
    return dict(zip(timers, map(statistics.median, zip(*rounds))))


def peaks(kernel):
    """One core's floating-point operations a second, by precision, with this instruction set."""
    program = Path(binary()).with_name(f"peak-{kernel}")
    return json.loads(subprocess.check_output([*pinned(1), program]))


def best_kernel():
    flags = Path("/proc/cpuinfo").read_text().split()
    return "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "baseline"


def share_of_peak(speed, workload, flops):
    """Counts the dense products' operations, so skipping zeros can take it past 100%."""
    return f"{speed * workload.flops / flops:.0%}"
