"""descentd and boosted trees with default settings, and how they are scored.

A learner takes training rows, test rows without `y`, and the task. It gives one column for a
regression, or a column of probabilities named after each class, and the seconds that it took.
"""

import io
import statistics
import time

import numpy as np
import pandas as pd


def ours(daemon, **fields):
    """The time runs from the upload to the predictions, both as CSV."""
    def learn(train, test, task):
        train_text, test_text = (rows.to_csv(index=False).encode() for rows in (train, test))
        start = time.perf_counter()
        job = daemon.train(dataset=daemon.upload(train_text), target="y", task=task, **fields)
        reply = daemon.post(f"/v1/jobs/{job['id']}/predict", test_text, format="csv")
        seconds = time.perf_counter() - start
        answers = pd.read_csv(io.BytesIO(reply.body))
        if task == "regression":
            return answers[["y"]], seconds
        # The daemon may spell a class 1.0 as 1.
        labels = {f"probability_{spelling}": label for label in train["y"].unique()
                  for spelling in (label, label.removesuffix(".0"))}
        return answers.filter(regex="^probability_").rename(columns=labels), seconds

    return learn


def fit_trees(new_model, train, test, task):
    """The time runs from frames in memory, with their text as categories, to the predictions."""
    rows = pd.concat([train.drop(columns="y"), test])
    rows = rows.set_axis([f"c{i}" for i in range(rows.shape[1])], axis=1)
    texts = [name for name in rows if not pd.api.types.is_numeric_dtype(rows[name])]
    rows[texts] = rows[texts].fillna("").astype("category")
    model = new_model(texts)
    start = time.perf_counter()
    model.fit(rows[:len(train)], train["y"].to_numpy())
    if task == "regression":
        answers = pd.DataFrame(model.predict(rows[len(train):]))
    else:
        answers = pd.DataFrame(model.predict_proba(rows[len(train):]), columns=model.classes_)
    return answers, time.perf_counter() - start


def catboost(train, test, task):
    from catboost import CatBoostClassifier, CatBoostRegressor
    kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
    return fit_trees(lambda texts: kind(thread_count=1, verbose=0, cat_features=texts,
                                        allow_writing_files=False), train, test, task)


def lightgbm(train, test, task):
    from lightgbm import LGBMClassifier, LGBMRegressor
    kind = LGBMRegressor if task == "regression" else LGBMClassifier
    return fit_trees(lambda _: kind(n_jobs=1, verbose=-1), train, test, task)


def score(learner, splits, task):
    """The root mean square error, of the target or of the probabilities, and a fit's seconds."""
    squares, times = [], []
    for train, test in splits:
        answers, seconds = learner(train, test.drop(columns="y"), task)
        truth = test["y"].to_numpy()[:, None]
        if task == "classification":
            truth = truth == answers.columns.to_numpy()
        squares.append(((answers.to_numpy() - truth) ** 2).sum(axis=1))
        times.append(seconds)
    return float(np.sqrt(np.concatenate(squares).mean())), statistics.mean(times)
