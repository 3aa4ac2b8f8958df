"""How often the prediction intervals of default jobs hold the truth of fresh rows.

TABLES names the folder of the quality benchmark. Each regression is dealt at random into two
halves, by BENCH_SEED. A job learns one and is tested on the other, and for a table of up to 3,500
rows also the other way round. Where many test rows copy learnt ones, the rest get a line too.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from harness import Daemon
from report import print_table

FOLDER = Path(os.environ.get("TABLES", "tables"))
SEED = int(os.environ.get("BENCH_SEED", 1))
LEVELS = (0.5, 0.8, 0.9, 0.95)


def covered(daemon, train, test):
    """By row and level, and whether each row is new."""
    job = daemon.train(dataset=daemon.upload(train.to_csv(index=False)), target="y",
                       task="regression")
    replies = (daemon.post(f"/v1/jobs/{job['id']}/predict", test.to_csv(index=False),
                           interval=level).expect(200) for level in LEVELS)
    inside = [test["y"].between(each["lower"], each["upper"]) for each in replies]
    learnt, tested = (pd.util.hash_pandas_object(rows, index=False) for rows in (train, test))
    return np.column_stack(inside), ~tested.isin(learnt).to_numpy()


def study(daemon, name):
    table = pd.read_csv(FOLDER / f"{name}.csv.gz")
    half = np.random.RandomState(SEED).permutation(len(table)) % 2
    inside, new = map(np.concatenate, zip(*(
        covered(daemon, table[half != held], table[half == held])
        for held in range(2 if len(table) <= 3500 else 1))))
    yield name, inside
    if new.mean() < 0.9:
        yield f"{name}, less copies", inside[new]


def main():
    if not (FOLDER / "tables.json").exists():
        print(f"\nSkipping the prediction intervals: {FOLDER} has no tables.json. "
              "Set TABLES to the folder that has it.", file=sys.stderr)
        return
    tables = json.loads((FOLDER / "tables.json").read_text())
    with Daemon("--workers", 1) as daemon:
        found = {line: rows for name, about in tables.items() if about["task"] == "regression"
                 for line, rows in study(daemon, name)}
    if small := [rows for name, rows in found.items() if name in tables and len(rows) < 2000]:
        found["those under 2,000 rows"] = np.concatenate(small)
    print_table("The share of fresh rows within their prediction intervals",
                ["table", "rows", *map(str, LEVELS)],
                [[name, len(rows), *(f"{share:.1%}" for share in rows.mean(axis=0))]
                 for name, rows in found.items()])


if __name__ == "__main__":
    main()
