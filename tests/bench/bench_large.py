"""A default job on a large generated table, beside LightGBM's defaults on the same core.

ROWS sets the training rows. Of the 25 columns, 18 are numbers and 7 are categories; the target has
thresholds, curves, interactions and noise, and 8 columns have no bearing on it.
"""

import os

import learners
import numpy as np
import pandas as pd
import speed
from report import print_table, ratio

ROWS = int(os.environ.get("ROWS", 1_000_000))
TEST_ROWS = 100_000
LEVELS = (3, 5, 12, 30, 100, 8, 400)


def generate(rows, task, seed):
    rng = np.random.default_rng(seed)
    x = np.hstack([rng.normal(size=(rows, 10)), rng.lognormal(size=(rows, 4)),
                   rng.poisson(4, (rows, 4))]).round(3)
    codes = [rng.zipf(1.3, rows) % levels for levels in LEVELS]
    effects = [rng.normal(size=levels)[code] for levels, code in zip(LEVELS, codes)]
    signal = (np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + (x[:, 3] > 0.7) * (x[:, 4] < 0)
              + np.abs(x[:, 5]) + 0.5 * np.log1p(x[:, 10]) - (x[:, 11] > 2) + 0.1 * x[:, 14]
              + 0.7 * (x[:, 15] == 3) + 0.3 * x[:, 6] + 0.4 * sum(effects[:4])
              + 0.4 * effects[4] * x[:, 7])
    y = signal + rng.normal(size=rows)
    table = pd.DataFrame(x, columns=[f"x{i}" for i in range(x.shape[1])])
    table.loc[rng.random(rows) < 0.05, "x6"] = np.nan
    for i, (levels, code) in enumerate(zip(LEVELS, codes)):
        table[f"c{i}"] = np.array([f"l{level}" for level in range(levels)], dtype=object)[code]
    table["y"] = y.round(3) if task == "regression" else np.where(y > np.median(y), "yes", "no")
    return table


def main():
    rows = []
    for seed, task in enumerate(("classification", "regression")):
        table = generate(ROWS + TEST_ROWS, task, seed)
        splits = [(table[:ROWS], table[ROWS:])]
        with speed.pinned_daemon(1) as daemon:
            os.sched_setaffinity(0, speed.CPUS[:1])
            error, seconds = learners.score(learners.ours(daemon), splits, task)
            peak = daemon.status_bytes("VmHWM")
        peer_error, peer_seconds = learners.score(learners.lightgbm, splits, task)
        rows.append([task, f"{error / peer_error:.3f}", seconds, peer_seconds,
                     ratio(seconds, peer_seconds), peak >> 20])
    print_table(f"Default settings on {ROWS:,} rows and one core",
                ["task", "error, to LightGBM's", "our seconds", "LightGBM's", "time, to its",
                 "our peak, MiB"], rows)


if __name__ == "__main__":
    main()
