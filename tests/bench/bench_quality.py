"""Scores and total time with default settings on six public tables, beside scikit-learn.

Every fifth row is the test set. The tables are read from the folder that TABLES names; see
docs/encoding.md for where they come from.
"""

import io
import os
import statistics
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from sklearn import compose, ensemble, impute, neural_network, pipeline, preprocessing
from threadpoolctl import threadpool_limits

from harness import Daemon
from report import print_table, ratio

FOLDER = Path(os.environ.get("TABLES", "tables"))
SEEDS = (0, 1)
# File, target, task, and how pandas has to read it.
TABLES = [
    ("penguins.csv", "species", "classification", {}),
    ("titanic.csv", "Survived", "classification",
     {"usecols": lambda name: name not in ("PassengerId", "Name", "Ticket", "Cabin")}),
    ("winequality-white.csv", "quality", "regression", {"sep": ";"}),
    ("adult.data", "c15", "classification",
     {"header": None, "skipinitialspace": True, "na_values": "?"}),
    ("housing.csv", "median_house_value", "regression", {}),
    ("letter-recognition.data", "c1", "classification", {"header": None}),
]


def split(path, has_header):
    """The text of the training file, and of the test file."""
    lines = [line + "\n" for line in path.read_text().splitlines() if line]
    header, rows = lines[:has_header], lines[has_header:]
    return "".join(header + [row for i, row in enumerate(rows) if i % 5 != 4]), \
        "".join(header + rows[4::5])


def ours(texts, target, task, _reading, seed):
    with Daemon("--workers", 1) as daemon:
        start = time.perf_counter()
        train, test = map(daemon.upload, texts)
        job = daemon.train(dataset=train, target=target, task=task, seed=seed)
        scores = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": test["id"]}).expect(200)
        return scores["r2" if task == "regression" else "accuracy"], time.perf_counter() - start


def read_frame(text, reading):
    frame = pd.read_csv(io.StringIO(text), **reading)
    return frame.rename(columns=lambda i: f"c{i + 1}") if "header" in reading else frame


def peer(classifier, regressor):
    def run(texts, target, task, reading, seed):
        start = time.perf_counter()
        train, test = (read_frame(text, reading) for text in texts)
        columns = compose.make_column_transformer(
            (pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()),
             compose.make_column_selector(dtype_include="number")),
            remainder=preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False))
        learner = classifier(random_state=seed)
        if task == "regression":
            learner = compose.TransformedTargetRegressor(
                regressor(random_state=seed), transformer=preprocessing.StandardScaler())
        model = pipeline.make_pipeline(columns, learner)
        model.fit(train.drop(columns=target), train[target])
        return model.score(test.drop(columns=target), test[target]), time.perf_counter() - start

    return run


def main():
    absent = [name for name, *_ in TABLES if not (FOLDER / name).exists()]
    if absent:
        print(f"\nSkipping the quality benchmark: {FOLDER} lacks {', '.join(absent)}. "
              "Set TABLES to the folder that has them.", file=sys.stderr)
        return
    warnings.simplefilter("ignore")
    learners = [ours, peer(neural_network.MLPClassifier, neural_network.MLPRegressor),
                peer(ensemble.HistGradientBoostingClassifier,
                     ensemble.HistGradientBoostingRegressor)]
    scores, seconds = [], []
    for name, target, task, reading in TABLES:
        texts = split(FOLDER / name, "header" not in reading)
        with threadpool_limits(1):
            runs = [[learn(texts, target, task, reading, seed) for seed in SEEDS]
                    for learn in learners]
        scores.append([statistics.mean(score for score, _ in each) for each in runs])
        seconds.append([statistics.mean(took for _, took in each) for each in runs])
    scores.append([statistics.mean(column) for column in zip(*scores)])
    seconds.append([sum(column) for column in zip(*seconds)])
    names = [name for name, *_ in TABLES] + ["mean score, total time"]
    print_table("Accuracy or R² with default settings, and seconds on one core",
                ["table", "descentd", "scikit-learn MLP", "boosted trees", "our time", "MLP's time",
                 "speed-up"],
                [[name, *(f"{score:.4f}" for score in row), our, mlp, ratio(mlp, our)]
                 for name, row, (our, mlp, _) in zip(names, scores, seconds)])


if __name__ == "__main__":
    main()
