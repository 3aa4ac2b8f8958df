"""How often a job's 95% interval holds the score that its model then gets on fresh rows.

Jobs name only their target. BENCH_RUNS sets the runs of each kind of table, and BENCH_SEED the
first one's seed.
"""

import os

import numpy as np

from harness import Daemon, futures
from report import print_table

RUNS = int(os.environ.get("BENCH_RUNS", 100))
SEED = int(os.environ.get("BENCH_SEED", 0))
# Each kind of table, the figure to check, and the split that it calls for.
KINDS = [
    (futures.plain, "r2", "random"),
    (futures.groups, "r2", "group"),
    (futures.drift, "r2", "time"),
    (futures.copies, "accuracy", "random"),
    (futures.rare, "average_precision", "random"),
]


def run(daemon, kind, figure, seed):
    """The split, the reported score and its interval, and the score on fresh rows."""
    table, future = (daemon.upload(futures.to_csv(rows))
                     for rows in kind(np.random.default_rng(seed)))
    job = daemon.train(dataset=table, target="y")
    fresh = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": future["id"]}).expect(200)
    metrics = job["result"]["metrics"]
    return (job["spec"]["validation"]["split"], metrics[figure], *metrics["intervals"][figure],
            fresh[figure])


def study(kind, figure, split):
    with Daemon("--workers", 1) as daemon:
        runs = [run(daemon, kind, figure, seed) for seed in range(SEED, SEED + RUNS)]
    splits, reported, lows, highs, fresh = map(np.array, zip(*runs))
    shares = [splits == split, (lows <= fresh) & (fresh <= highs), fresh < lows]
    return [kind.__name__, figure, *(f"{share.mean():.0%}" for share in shares),
            *(f"{np.median(each):.3f}" for each in (reported, fresh, highs - lows))]


def main():
    print_table(f"Reported scores against those on fresh rows, over {RUNS} runs of each kind",
                ["table", "figure", "right split", "interval holds", "fresh is below it",
                 "median reported", "median fresh", "median width"],
                [study(*each) for each in KINDS])


if __name__ == "__main__":
    main()
