"""A job's loss, wherever it shows."""

import numpy as np
import pytest

from harness.mixed_table import FEATURES, mixed_rows, to_csv

ROWS = mixed_rows(600)
HUBER = {"name": "huber", "delta": 0.1}


@pytest.fixture(scope="module")
def spec(daemon):
    return {"dataset": daemon.upload(to_csv(ROWS))["id"], "target": "price", "features": FEATURES}


def test_the_task_decides_the_default_and_what_is_allowed(daemon, spec):
    def resolved(**more):
        return daemon.post("/v1/jobs", {**spec, **more}, dry_run="true")

    assert resolved().json["spec"]["loss"] == {"name": "squared"}
    assert resolved(target="kind").json["spec"]["loss"] == {"name": "cross_entropy"}
    assert resolved(loss="huber").json["spec"]["loss"] == {"name": "huber", "delta": 1}
    assert "is for regression" in resolved(target="kind", loss="huber").expect(422)["detail"]
    assert "goes with the name huber" in resolved(loss={"delta": 1}).expect(422)["detail"]


def test_evaluation_and_children_keep_the_models_loss(daemon, spec):
    job = daemon.train(**spec, loss=HUBER, validation=False, epochs=30)
    path, prices = f"/v1/jobs/{job['id']}", np.array([row["price"] for row in ROWS])
    answers = daemon.post(path + "/predict", {"rows": ROWS}).json["predictions"]
    errors = abs(answers - prices) / prices.std()
    expected = np.where(errors > 0.1, 0.1 * (errors - 0.05), errors**2 / 2).mean()
    scores = daemon.post(path + "/evaluate", {"dataset": spec["dataset"]}).expect(200)
    assert scores["loss"] == pytest.approx(expected, rel=1e-4)
    assert daemon.post(path + "/curvature").json["loss"] == pytest.approx(expected, rel=1e-4)
    assert daemon.train(**spec, model={"from_job": job["id"]}, epochs=1)["spec"]["loss"] == HUBER


def test_huber_is_not_pulled_by_outliers(daemon):
    rows = [{"x": i % 50, "y": i % 50 + (1000 if i % 23 == 0 else 0)} for i in range(500)]
    spec = {"dataset": daemon.upload(to_csv(rows)), "target": "y", "model": {"hidden": []},
            "scaling": "standard"}
    answers = [daemon.post(f"/v1/jobs/{daemon.train(**spec, loss=loss)['id']}/predict",
                           {"rows": [{"x": 25}]}).json["predictions"][0]
               for loss in ("squared", {"name": "huber", "delta": 0.01})]
    assert answers[0] > 55 and answers[1] == pytest.approx(25, abs=1)
