"""Using a model: one row, a million rows, evaluation and export, each on one thread.

The peers run in this process, on the same weights or the same shape. Ours goes through HTTP.
"""

import io
import os
import warnings

import numpy as np
import onnxruntime
import pandas as pd
from sklearn import compose, exceptions, metrics, neural_network, pipeline, preprocessing
from threadpoolctl import threadpool_limits

from harness import Daemon
from report import median_seconds, print_table, ratio
from wrk import load

ROWS = int(os.environ.get("BENCH_ROWS", 1_000_000))
NUMBERS, CATEGORIES = [f"x{i}" for i in range(8)], ["colour", "region"]


def make_table(rows):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, len(NUMBERS))).round(3), columns=NUMBERS)
    for name in CATEGORIES:
        table[name] = random.choice([f"{name}{i}" for i in range(6)], rows)
    table["label"] = np.where(table.x0 * table.x1 + random.normal(size=rows) > 0, "yes", "no")
    return table


def fit_scikit_learn(table, hidden):
    warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
    encoder = compose.make_column_transformer((preprocessing.StandardScaler(), NUMBERS),
                                              (preprocessing.OneHotEncoder(), CATEGORIES))
    network = neural_network.MLPClassifier(hidden, max_iter=2)
    return pipeline.make_pipeline(encoder, network).fit(table, table.label)


def onnx_probabilities(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)

    def run(table):
        columns = {port.name: table[[port.name]].to_numpy() for port in session.get_inputs()}
        return np.concatenate([
            session.run(None, {name: cells[at:at + 1024] for name, cells in columns.items()})[1]
            for at in range(0, len(table), 1024)])

    return run


def csv_to_csv(probabilities, text):
    return pd.DataFrame(probabilities(pd.read_csv(io.BytesIO(text)))).to_csv(index=False)


def score(probabilities, table):
    chances, truth = probabilities(table)[:, 1], table.label == "yes"
    return (metrics.log_loss(truth, chances), metrics.roc_auc_score(truth, chances),
            metrics.f1_score(truth, chances > 0.5), metrics.confusion_matrix(truth, chances > 0.5))


def main(daemon):
    table = make_table(ROWS)
    text, training = table.to_csv(index=False).encode(), table[:20000]
    dataset = daemon.upload(training.to_csv(index=False))
    job = daemon.train(dataset=dataset, target="label", epochs=2, model={"members": 1})
    default = daemon.train(dataset=dataset, target="label")
    path, hidden = f"/v1/jobs/{job['id']}", job["spec"]["model"]["hidden"]
    stored = {"dataset": daemon.upload(text)["id"]}
    peers = [fit_scikit_learn(training, hidden).predict_proba,
             onnx_probabilities(daemon.get(f"{path}/model", format="onnx").body)]

    def ours(method, call, body=None, **query):
        def send():
            assert daemon.request(method, f"{path}/{call}", body, **query).status == 200
        return 1000 * median_seconds(send, 3)

    def beside_peers(name, our_ms, work, repeats=1):
        theirs = [1000 * median_seconds(lambda: work(peer), repeats) for peer in peers]
        return [name, our_ms, *theirs, ratio(min(theirs), our_ms)]

    row = table[NUMBERS + CATEGORIES][:1]
    body = {"rows": row.to_dict("records")}
    one, ensemble = (load(f"{daemon.url}/v1/jobs/{each['id']}/predict", body=body)
                     for each in (job, default))
    print_table("One-row predictions over 16 connections",
                ["", f"one network, {hidden}", "target",
                 f"the default's {default['result']['model']['members']} members", "target"],
                [["a second", one.per_second, 30000, ensemble.per_second, 20000],
                 ["p99, ms", one.p99_ms, 2, ensemble.p99_ms, 2]])
    many = f'{{"rows": {table[:ROWS // 10].to_json(orient="records")}}}'
    print_table("Using one network, ms", ["", "ours", "scikit-learn", "onnxruntime", "speed-up"], [
        beside_peers("one row", 1000 / one.per_second, lambda peer: peer(row), 200),
        beside_peers(f"{ROWS:,} rows, CSV to CSV", ours("POST", "predict", text, format="csv"),
                     lambda peer: csv_to_csv(peer, text)),
        beside_peers(f"evaluate {ROWS:,} rows", ours("POST", "evaluate", stored),
                     lambda peer: score(peer, table)),
        *([name, ms, None, None, None] for name, ms in [
            (f"{ROWS // 10:,} rows, JSON to JSON", ours("POST", "predict", many)),
            ("export ONNX", ours("GET", "model", format="onnx")),
            ("export safetensors", ours("GET", "model", format="safetensors")),
            ("curvature", ours("POST", "curvature"))])])


if __name__ == "__main__":
    with Daemon() as started, threadpool_limits(1):
        main(started)
