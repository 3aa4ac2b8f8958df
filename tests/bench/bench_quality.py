"""Default jobs on a folder of real tables, beside CatBoost's defaults on the same core.

TABLES names the folder; docs/speed.md has its form. Rows are dealt at random into five folds. A
table of up to 3,500 rows is tested on each, one of up to 12,000 on two, and a larger one on one.
"""

import json
import os
import statistics
import sys
from pathlib import Path

import learners
import numpy as np
import pandas as pd
import speed
from report import print_table, ratio

FOLDER = Path(os.environ.get("TABLES", "tables"))


def splits(name, task):
    table = pd.read_csv(FOLDER / f"{name}.csv.gz",
                        dtype={"y": str if task == "classification" else float})
    fold = np.random.RandomState(0).permutation(len(table)) % 5
    for held in range(5 if len(table) <= 3500 else 2 if len(table) <= 12000 else 1):
        yield table[fold != held], table[fold == held]


def main():
    if not (FOLDER / "tables.json").exists():
        print(f"\nSkipping the quality benchmark: {FOLDER} has no tables.json. "
              "Set TABLES to the folder that has it.", file=sys.stderr)
        return
    rows = []
    with speed.pinned_daemon(1) as daemon:
        os.sched_setaffinity(0, speed.CPUS[:1])
        for name, about in json.loads((FOLDER / "tables.json").read_text()).items():
            (error, seconds), (peer_error, peer_seconds) = (
                learners.score(learner, splits(name, about["task"]), about["task"])
                for learner in (learners.ours(daemon), learners.catboost))
            rows.append([name, error / peer_error, seconds, peer_seconds])
    _, errors, ours, theirs = zip(*rows)
    rows += [["geometric mean, total", statistics.geometric_mean(errors), sum(ours), sum(theirs)]]
    print_table("Default settings on one core: the error, and the seconds of one fit",
                ["table", "error, to CatBoost's", "descentd", "CatBoost", "time, to CatBoost's"],
                [[name, f"{error:.3f}", our, their, ratio(our, their)]
                 for name, error, our, their in rows])


if __name__ == "__main__":
    main()
