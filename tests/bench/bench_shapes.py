"""Random shapes and options beside JAX on one core, to find cliffs.

BENCH_SEED draws others, and BENCH_SHAPES says how many.
"""

import math
import os
import random
from dataclasses import replace

import speed
from report import print_table, ratio, seconds
from workloads import WORKLOADS, Workload

UNIT = "thousands of samples a second"


def draw(rng):
    def between(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    regresses = rng.random() < 0.25
    outputs = rng.choice([1, 1, 3]) if regresses else between(2, 1000)
    sizes = (between(4, 1000), *(between(16, 700) for _ in range(rng.randint(0, 5))), outputs)
    batch = between(1, 4096)
    parameters = sum(a * b for a, b in zip(sizes, sizes[1:]))
    steps = 2e9 / (parameters * (batch + 30))
    rows = max(2 * outputs, min(steps * batch, 50_000, 4e6 / sizes[0]))
    return Workload(
        math.ceil(rows / batch) * batch, batch, sizes, regresses=regresses,
        activation=rng.choice(["relu", "relu", "leaky_relu", "tanh", "sigmoid", "silu"]),
        optimizer=rng.choice(["sgd", "momentum", "rmsprop", "adam", "adamw", "adagrad", "nadam",
                              "lion"]),
        dropout=rng.choice([0, 0, 0.2]), clips=rng.random() < 0.25, validates=rng.random() < 0.25)


def beside_jax(workload):
    with speed.pinned_daemon(1) as daemon, speed.peer("JAX", workload) as jax:
        jax, ours, peak = speed.in_turns({"JAX": jax, "ours": speed.ours(daemon, workload),
                                          "peak": speed.peak(speed.best_kernel())}).values()
    return [str(workload), jax / 1e3, ours / 1e3, ratio(ours, jax),
            speed.share_of_peak(ours, workload, peak)]


def on_avx2(name, workload):
    with speed.pinned_daemon(1, "--kernel", "avx2") as daemon:
        ours, peak = speed.in_turns({"ours": speed.ours(daemon, workload),
                                     "peak": speed.peak("avx2")}).values()
    return [name, workload.activation, ours / 1e3, speed.share_of_peak(ours, workload, peak)]


def long_run():
    """Whether the steps of a million slow down as the state decays and the history grows."""
    workload = WORKLOADS["stochastic"]
    with speed.pinned_daemon(1) as daemon:
        job = speed.job_of(daemon, workload)
        return [[epochs * workload.rows,
                 epochs * workload.rows / 1e3 / seconds(lambda: daemon.train(**job, epochs=epochs))]
                for epochs in (25, 250, 2500)]


def main():
    rng = random.Random(int(os.environ.get("BENCH_SEED", 0)))
    rows = [beside_jax(draw(rng)) for _ in range(int(os.environ.get("BENCH_SHAPES", 20)))]
    print_table(f"Random shapes, one core, {UNIT}",
                ["shape", "JAX", "descentd", "ratio", "of the peak"],
                sorted(rows, key=lambda row: row[2] / row[1]))
    if speed.best_kernel() == "avx512":
        print_table("The AVX2 kernels", ["workload", "activation", UNIT, "of their peak"],
                    [on_avx2(name, replace(workload, activation=activation))
                     for name, workload in WORKLOADS.items() for activation in ("relu", "tanh")])
    print_table("Long runs of `stochastic`", ["steps", UNIT], long_run())


if __name__ == "__main__":
    main()
