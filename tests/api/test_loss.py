"""A job's loss, wherever it shows."""

import numpy as np
import pytest
from sklearn import metrics as sk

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


def table(draw, rows, seed=0):
    """Targets are drawn around a level that two of three columns set."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 3)).round(4)
    level = np.exp(x[:, 0] + x[:, 1] ** 2)
    y = draw(rng, level)
    return [dict(zip("abcy", row)) for row in np.column_stack([x, y]).tolist()], level, y


def fit(daemon, rows, **spec):
    return daemon.train(**{"dataset": daemon.upload(to_csv(rows)), "target": "y",
                           "model": {"hidden": [32, 32]}, **spec})


def predict(daemon, job, rows):
    reply = daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}).expect(200)
    return np.array(reply["predictions"])


def evaluate(daemon, job, rows):
    return daemon.post(f"/v1/jobs/{job['id']}/evaluate",
                       {"dataset": daemon.upload(to_csv(rows))["id"]})


def skewed(rng, level):
    return rng.gamma(4, level)


def counts(rng, level):
    return rng.poisson(level)


@pytest.mark.parametrize("loss, share", [
    ("absolute", 0.5), ({"name": "quantile", "quantile": 0.9}, 0.9),
    ({"name": "quantile", "quantile": 0.1}, 0.1)], ids=str)
def test_a_quantile_has_its_share_of_fresh_rows_below_it(daemon, loss, share):
    job = fit(daemon, table(skewed, 3000)[0], loss=loss, model={"hidden": [32, 32], "dropout": 0})
    rows, _, y = table(skewed, 4000, seed=1)
    answers = predict(daemon, job, rows)
    assert (y < answers).mean() == pytest.approx(share, abs=0.03)
    assert not job["warnings"]
    scores = evaluate(daemon, job, rows).expect(200)
    assert scores["d2"] == pytest.approx(sk.d2_pinball_score(y, answers, alpha=share), abs=1e-4)
    assert share == 0.5 or scores["r2"] < 0.05 < scores["d2"]
    constant = np.quantile(y, share)
    assert scores["baseline"]["mae"] == pytest.approx(abs(y - constant).mean(), rel=1e-2)
    curvature = daemon.post(f"/v1/jobs/{job['id']}/curvature").expect(200)
    assert curvature["max_eigenvalue"] > -10 * curvature["min_eigenvalue"]


def test_an_ensemble_keeps_a_quantile_and_a_rate(daemon):
    def answers(draw, loss):
        job = daemon.train(dataset=daemon.upload(to_csv(table(draw, 2000)[0])), target="y",
                           loss=loss, epochs=15)
        assert job["spec"]["model"]["members"] > 1 and not job["warnings"]
        rows, level, y = table(draw, 4000, seed=1)
        return predict(daemon, job, rows), level, y

    upper, level, y = answers(skewed, {"name": "quantile", "quantile": 0.9})
    assert (y < upper).mean() == pytest.approx(0.9, abs=0.03)
    assert abs(np.log(upper / (6.68 * level))).mean() < 0.1  # the 0.9 quantile of gamma(4)
    rates, level, _ = answers(counts, "poisson")
    assert abs(np.log(rates / level)).mean() < 0.1


def test_an_ensemble_that_fits_its_rows_too_closely_keeps_its_quantile(daemon):
    def wide(rows, seed):
        x = np.random.default_rng(seed).normal(size=(rows, 13)).round(3)
        y = x[:, 1:].sum(axis=1) + x[:, 0]
        return [dict(zip("yabcdefghijkl", row)) for row in np.c_[y, x[:, 1:]].tolist()], y

    job = fit(daemon, wide(1000, 0)[0], loss={"name": "quantile", "quantile": 0.9},
              model={"members": 5, "hidden": [64, 64]}, epochs=100, early_stopping=False)
    rows, y = wide(4000, 1)
    assert (y < predict(daemon, job, rows)).mean() == pytest.approx(0.9, abs=0.03)
    held = daemon.get(f"/v1/jobs/{job['id']}/validation").json["rows"]
    assert 0.85 < np.mean([row["truth"] < row["prediction"] for row in held]) <= 0.9


def test_a_quantile_of_noise_is_no_better_than_a_constant(daemon):
    rows = table(lambda rng, level: rng.normal(size=len(level)), 1000)[0]
    job = fit(daemon, rows, loss={"name": "quantile", "quantile": 0.9})
    assert any("no better" in warning and "D²" in warning for warning in job["warnings"])


@pytest.mark.parametrize("scale", [0.3, 1000])
def test_poisson_recovers_rates(daemon, scale):
    def draw(rng, level):
        return rng.poisson(scale * level)

    job = fit(daemon, table(draw, 4000)[0], loss="poisson")
    assert job["spec"]["task"] == "regression" and not job["warnings"]
    rows, level, y = table(draw, 2000, seed=1)
    answers = predict(daemon, job, rows)
    assert abs(np.log(answers / (scale * level))).mean() < (0.2 if scale < 1 else 0.03)
    assert evaluate(daemon, job, rows).expect(200)["d2"] == pytest.approx(
        sk.d2_tweedie_score(y, answers, power=1), abs=1e-4)


def test_poissons_link_is_followed_everywhere(daemon):
    rows, _, y = table(counts, 600)
    job = fit(daemon, rows, loss="poisson", epochs=20, early_stopping=False,
              validation={"fraction": 0.3})
    path, metrics = f"/v1/jobs/{job['id']}", job["result"]["metrics"]
    held = daemon.get(path + "/validation").json["rows"]
    places, answers = [row["row"] - 1 for row in held], [row["prediction"] for row in held]
    assert answers == pytest.approx(predict(daemon, job, rows)[places], rel=1e-5)
    assert metrics["r2"] == pytest.approx(sk.r2_score(y[places], answers))
    last = daemon.history(job, by="epoch")[-1]
    assert last["validation_r2"] == pytest.approx(metrics["r2"], abs=1e-3)
    deviance = sk.mean_poisson_deviance(y[places], answers) / np.delete(y, places).mean()
    assert [metrics["loss"], last["validation_loss"]] == pytest.approx([deviance / 2] * 2, rel=1e-3)
    assert daemon.post(path + "/curvature").expect(200)["max_eigenvalue"] > 0

    child = fit(daemon, rows, model={"from_job": job["id"]}, epochs=1)
    assert predict(daemon, child, rows).mean() == pytest.approx(y.mean(), rel=0.2)
    for parent, loss in ((job, "squared"), (fit(daemon, rows, epochs=1, loss="huber"), "poisson")):
        spec = {"dataset": job["spec"]["dataset"], "target": "y", "loss": loss,
                "model": {"from_job": parent["id"]}}
        assert "both have it" in daemon.post("/v1/jobs", spec).expect(422)["detail"]


def test_poisson_refuses_a_negative_target_wherever_it_comes(daemon):
    rows = table(counts, 100)[0]
    job, bad = fit(daemon, rows, loss="poisson", epochs=1), [*rows, {**rows[0], "a": 0, "y": -1}]
    spec = {"dataset": daemon.upload(to_csv(bad))["id"], "target": "y", "loss": "poisson"}
    for reply in (
            daemon.post("/v1/jobs", spec), evaluate(daemon, job, bad),
            daemon.post("/v1/jobs", {**spec, "model": {"from_job": job["id"]}}),
            daemon.post("/v1/jobs", {**spec, "dataset": job["spec"]["dataset"],
                                     "validation": {"dataset": spec["dataset"]}})):
        assert '"y" is -1 in row 101' in reply.expect(422)["detail"]
