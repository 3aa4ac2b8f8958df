"""Grids, random searches, halving, comparisons and range tests."""

import math
import random
import statistics

import pytest

from harness.daemon import eventually
from harness.sweeps import run_sweep, start_sweep, wait_for_sweep, without_ids

RATE = "optimizer.learning_rate"
JOB = {"dataset": "rings", "target": "ring", "ignore": ["radius"], "preset": "plain",
       "model": {"hidden": [16]}, "batch_size": 32, "epochs": 8}
REGRESSION = {**JOB, "target": "radius", "ignore": ["ring"]}
ENDLESS = {**JOB, "epochs": 1_000_000}


def upload_rings(daemon):
    rng = random.Random(0)
    points = [(rng.gauss(0, 1), rng.gauss(0, 1)) for _ in range(400)]
    rows = [f"{x:.4f},{y:.4f},{math.hypot(x, y):.4f},"
            f"{'outer' if math.hypot(x, y) + rng.gauss(0, 0.15) > 1.2 else 'inner'}"
            for x, y in points]
    daemon.upload("\n".join(["x,y,radius,ring", *rows]), name="rings")
    return daemon


@pytest.fixture(scope="module")
def rings(daemon):
    return upload_rings(daemon)


def get(daemon, sweep, **query):
    return daemon.get(f"/v1/sweeps/{sweep['id']}", **query).expect(200)


def act(daemon, sweep, action):
    return daemon.post(f"/v1/sweeps/{sweep['id']}/{action}")


def trials_of(daemon, sweep, **query):
    return daemon.get("/v1/jobs", sweep=sweep["id"], limit=1000, **query).expect(200)["jobs"]


def validation_losses(daemon, job):
    return [point["validation_loss"] for point in daemon.history(job, by="epoch")]


def test_a_grid_ranks_ordinary_jobs_by_their_validation_loss(rings):
    sweep = run_sweep(rings, job={**JOB, "seed": 7}, seeds=3,
                      grid={"optimizer.name": ["sgd", "adam"], RATE: [0.001, 0.03]})
    board = sweep["leaderboard"]
    assert board[0]["params"] == {"optimizer.name": "adam", RATE: 0.03}
    assert [row["mean"] for row in board] == sorted(row["mean"] for row in board)
    assert sweep["progress"] == {"round": 1, "rounds": 1, "trials": 12, "pending": 0, "steps": 960}
    for row in board:
        specs = [rings.job(job)["spec"] for job in row["jobs"]]
        assert [spec["seed"] for spec in specs] == [7, 8, 9]
        assert all(spec["validation"] == {"split": "random", "fraction": 0.2, "seed": 0,
                                          "copies_together": False} for spec in specs)
        assert row["scores"] == [rings.job(job)["result"]["metrics"]["loss"] for job in row["jobs"]]
        mean, reach = statistics.mean(row["scores"]), 4.3026527 * statistics.stdev(row["scores"])
        assert row["interval"] == pytest.approx([mean - reach / 3 ** 0.5, mean + reach / 3 ** 0.5])
    assert sweep["best_job"] == min(zip(board[0]["scores"], board[0]["jobs"]))[1]
    alone = rings.train(**rings.job(sweep["best_job"])["spec"])
    assert rings.history(alone) == rings.history(sweep["best_job"])
    assert len(trials_of(rings, sweep)) == 12
    assert get(rings, sweep, top=1)["leaderboard"] == board[:1]
    assert without_ids(run_sweep(rings, **sweep["spec"])["leaderboard"]) == without_ids(board)


def test_whole_objects_combine_with_their_fields(rings):
    sweep = run_sweep(rings, job={**JOB, "schedule": "cosine"}, grid={
        RATE: [0.02], "schedule.warmup": [3],
        "optimizer": ["lion", {"name": "momentum", "nesterov": True}]})
    specs = [job["spec"] for job in trials_of(rings, sweep)]
    assert {(spec["optimizer"]["name"], spec["optimizer"].get("nesterov")) for spec in specs} == {
        ("lion", None), ("momentum", True)}
    assert {(spec["optimizer"]["learning_rate"], spec["schedule"]["name"],
             spec["schedule"]["warmup"]) for spec in specs} == {(0.02, "cosine", 3)}


def test_duplicates_run_once(rings):
    sweep = run_sweep(rings, job=JOB, seeds=2, grid={
        "optimizer": ["adam", {"name": "adam", "beta1": 0.9}, "sgd"], "epochs": [2, 2.0]})
    assert len(sweep["leaderboard"]) == 2 and len(trials_of(rings, sweep)) == 4
    assert "4 of the 6 points" in sweep["warnings"][0]


def test_a_diverged_trial_is_a_result(rings):
    job = {**REGRESSION, "optimizer": "sgd"}
    good, blown = run_sweep(rings, job=job, grid={RATE: [1e6, 0.01]})["leaderboard"]
    assert (good["diverged"], blown["diverged"], blown["mean"]) == (0, 1, None)
    sweep = run_sweep(rings, job=job, grid={RATE: [1e6, 1e7]}, halving=True)
    assert sweep["best_job"] is None and "No trial" in sweep["warnings"][-1]


def test_a_random_search_follows_its_seed_and_distributions(rings):
    def draws(space, seed):
        board = run_sweep(rings, job={**JOB, "epochs": 1}, random=space, samples=60, seed=seed)
        return {path: sorted(row["params"][path] for row in board["leaderboard"]) for path in space}

    rates = {RATE: {"log_uniform": [1e-5, 1e-1]}}
    drawn = draws({"model.dropout": {"uniform": [0.1, 0.3]}, "batch_size": {"integer": [30, 32]},
                   "optimizer": {"choice": ["sgd", "adam"]}, **rates}, 1)
    assert set(drawn["batch_size"]) == {30, 31, 32} and set(drawn["optimizer"]) == {"sgd", "adam"}
    assert 0.1 <= drawn["model.dropout"][0] < 0.13 and 0.27 < drawn["model.dropout"][-1] <= 0.3
    assert 1e-5 <= drawn[RATE][0] < 2e-4 < drawn[RATE][30] < 5e-3 < drawn[RATE][-1] <= 0.1
    assert draws(rates, 1)[RATE] == drawn[RATE] != draws(rates, 2)[RATE]


@pytest.mark.parametrize("job, grid", [
    (REGRESSION, {"loss": ["squared", "huber"]}),
    (REGRESSION, {"scale_targets": [False, True]}),
    (REGRESSION, {"preset": ["plain", "auto"]}),
])
def test_losses_that_mean_different_things_are_not_ranked(rings, job, grid):
    sweep = run_sweep(rings, job=job, grid=grid)
    first, second = sweep["leaderboard"]
    assert sweep["rank_by"] == "metric" and "ranked by" in sweep["warnings"][0]
    assert first["mean"] == first["metric"] >= second["mean"]
    refusal = rings.post("/v1/sweeps", {"job": job, "grid": grid, "rank_by": "loss"}).expect(422)
    assert refusal["errors"][0]["pointer"] == "/rank_by"


def test_without_validation_the_training_loss_ranks(rings):
    sweep = run_sweep(rings, job={**JOB, "validation": False}, grid={RATE: [0.01]})
    losses = [point["loss"] for point in rings.history(sweep["best_job"], by="epoch")]
    assert sweep["leaderboard"][0]["mean"] == losses[-1]
    assert sweep["winner"] is None and sweep["baseline"] is None
    assert "training loss" in sweep["warnings"][0]


@pytest.mark.parametrize("fields, pointer, words", [
    ({"grid": {RATE: [0.1, 0.2, -1]}}, f"/grid/{RATE}/2", "above 0"),
    ({"grid": {"optimizer": ["sgd", {"name": "adam", "beta1": 2}]}},
     "/grid/optimizer/1/beta1", "below 1"),
    ({"grid": {"optimizer.name": ["adam", "sgd"], "optimizer.beta1": [0.8]}},
     "/grid/optimizer.beta1/0", "does not apply to sgd"),
    ({"grid": {"optimiser.name": ["sgd"]}}, "/grid/optimiser.name/0", "optimizer"),
    ({"grid": {"a/b": []}}, "/grid/a~1b", "at least one"),
    ({"grid": [1]}, "/grid", "object"),
    ({"grid": {"epochs": [9, 2]}, "job": {**JOB, "schedule": {"name": "constant", "warmup": 5}}},
     "/job/schedule/warmup", '"epochs":2'),
    ({"grid": {"validation.seed": [0, 1]}}, "/grid/validation.seed/1", "same rows"),
    ({"grid": {"target": ["ring", "x"]}}, "/grid/target/1", "same rows"),
    ({"grid": {name: list(range(1, 100)) for name in ("epochs", "seed", "batch_size")}},
     "/grid", "970299 trials"),
    ({"random": {RATE: {"log_uniform": [0, 1]}}}, f"/random/{RATE}/log_uniform", "above 0"),
    ({"random": {"epochs": {"integer": [5, 2]}}}, "/random/epochs/integer", "lower first"),
    ({"random": {"epochs": {"uniform": [2, 5]}}}, "/random/epochs/uniform", "whole"),
    ({"random": {"epochs": [1, 2]}}, "/random/epochs", "choice"),
    ({"random": {"epochs": {"choice": [1]}}, "grid": {"epochs": [2]}}, "/random/epochs", "too"),
    ({"seed": 3}, "/seed", "job.seed"),
    ({"halving": {"factor": 1}}, "/halving/factor", "2"),
    ({"job": {**JOB, "validation": False}, "rank_by": "metric"}, "/rank_by", "validation"),
    ({"rank_by": "r2"}, "/rank_by", "a classification has no `r2`; rank by one of loss, accuracy"),
    ({"job": REGRESSION, "rank_by": "f1"}, "/rank_by", "loss, rmse, mae, r2"),
    ({"rank_by": "f2"}, "/rank_by", "f1"),
    ({"grid": {"positive_class": ["inner", "outer"]}, "rank_by": "f1"}, "/rank_by", "name one"),
    ({"job": {"dataset": "rings"}}, "/job/target", "required"),
    ({"job": "rings"}, "/job", "object"),
    ({"compare": {"optimizers": ["sgd", "adamm"]}}, "/compare/optimizers/1", "adam"),
    ({"compare": {"schedules": ["cosine", "cosin"]}}, "/compare/schedules/1", "cosine"),
    ({"compare": {"optimizers": "sgd"}}, "/compare/optimizers", "list"),
    ({"compare": {"optimizers": ["sgd"] * 33}}, "/compare", "32"),
    ({"compare": True, "seeds": 1}, "/seeds", "at least 2"),
    ({"compare": True, "halving": True}, "/halving", "searches"),
    ({"range_test": {"min_rate": 1, "max_rate": 0.1}}, "/range_test/max_rate", "above"),
    ({"range_test": True, "job": {**JOB, "optimizer": "sdg"}}, "/job/optimizer", "sgd"),
])
def test_a_bad_sweep_is_refused_whole(rings, fields, pointer, words):
    def newest():
        return [[item["id"] for item in rings.get(f"/v1/{kind}", limit=1).expect(200)[kind]]
                for kind in ("jobs", "sweeps")]

    before = newest()
    problem = rings.post("/v1/sweeps", {"job": JOB, **fields}).expect(422)
    assert problem["errors"][0]["pointer"] == pointer
    assert words in problem["detail"]
    assert newest() == before


def test_a_sweep_must_fit_in_the_queue(start_daemon):
    daemon = upload_rings(start_daemon("--max-queue", 8))
    daemon.post("/v1/sweeps", {"job": JOB, "seeds": 9}).expect(429)
    assert daemon.get("/v1/jobs").expect(200)["jobs"] == []
    # Its later rounds are not refused: the sweep was accepted.
    run_sweep(daemon, job=JOB, compare={"rates": 5, "tuning_seeds": 1}, seeds=9)


def test_a_retry_makes_no_second_sweep(rings):
    request, key = {"job": JOB, "seeds": 2}, {"Idempotency-Key": "sweep-retry"}
    reply = rings.post("/v1/sweeps", request, key)
    assert reply.headers["Location"] == f"/v1/sweeps/{reply.expect(202)['id']}"
    assert rings.post("/v1/sweeps", request, key).expect(202)["id"] == reply.json["id"]
    assert "Idempotency-Key" in rings.post(
        "/v1/sweeps", {**request, "seeds": 3}, key).expect(422)["detail"]
    wait_for_sweep(rings, reply.json)


def test_sweeps_are_listed_newest_first(rings):
    made = [run_sweep(rings, job=JOB, name=f"number {number}") for number in range(3)]
    first = rings.get("/v1/sweeps", limit=2).expect(200)
    second = rings.get("/v1/sweeps", limit=1, cursor=first["next_cursor"]).expect(200)
    assert [(sweep["name"], sweep["best_job"]) for sweep in first["sweeps"] + second["sweeps"]] == [
        (sweep["name"], sweep["best_job"]) for sweep in reversed(made)]


def test_halving_continues_the_best_from_their_checkpoints(rings):
    request = {"job": {**JOB, "epochs": 18, "schedule": "cosine"}, "seeds": 2,
               "grid": {RATE: [10 ** (-power / 3) for power in range(1, 11)]}}
    curves = {row["params"][RATE]: [validation_losses(rings, job) for job in row["jobs"]]
              for row in run_sweep(rings, **request)["leaderboard"]}
    expected, alive = [], list(curves)
    for epochs, kept in (2, 4), (6, 2), (18, 0):
        alive.sort(key=lambda rate: sum(curve[epochs - 1] for curve in curves[rate]))
        expected[:0] = [(rate, epochs) for rate in alive[kept:]]
        del alive[kept:]

    sweep = run_sweep(rings, **request, halving={"factor": 3})
    assert [(row["params"][RATE], row["epochs"]) for row in sweep["leaderboard"]] == expected
    assert sweep["progress"]["steps"] == 2 * 10 * sum(epochs for _, epochs in expected)
    for row in sweep["leaderboard"]:
        for job, curve in zip(row["jobs"], curves[row["params"][RATE]]):
            assert validation_losses(rings, job) == curve[:row["epochs"]]
            assert rings.job(job)["state"] == ("succeeded" if row["stage"] == 2 else "cancelled")


def test_only_its_sweep_moves_a_held_trial_on(start_daemon):
    daemon = upload_rings(start_daemon("--workers", 1))
    sweep = start_sweep(daemon, job=JOB, grid={"epochs": [4, 5, 10 ** 6]}, halving={"rounds": 2})
    eventually(lambda: get(daemon, sweep)["progress"]["pending"] == 1)
    slow, held, doomed = trials_of(daemon, sweep)
    assert daemon.post(f"/v1/jobs/{held['id']}/resume").expect(409)["code"] == "trial_held"
    # The best so far is cancelled while it waits, and the round ends without the slow one.
    daemon.post(f"/v1/jobs/{held['id']}/cancel").expect(200)
    daemon.delete(f"/v1/jobs/{slow['id']}").expect(204)
    board = wait_for_sweep(daemon, sweep)["leaderboard"]
    assert [(row["params"]["epochs"], row["lost"]) for row in board] == [
        (4, 0), (5, 1), (10 ** 6, 1)]
    assert daemon.job(doomed)["state"] == "cancelled"


def test_a_comparison_fails_if_a_later_round_cannot_start(rings):
    parent = rings.train(**JOB, validation=True)
    job = {**ENDLESS, "model": {"from_job": parent["id"]}}
    sweep = start_sweep(rings, job=job, compare={"rates": 5, "tuning_seeds": 1})
    rings.delete(f"/v1/jobs/{parent['id']}").expect(204)
    for trial in trials_of(rings, sweep):
        rings.post(f"/v1/jobs/{trial['id']}/cancel").expect(200)
    sweep = wait_for_sweep(rings, sweep)
    assert sweep["state"] == "failed" and parent["id"] in sweep["error"]["detail"]


def test_halving_takes_trials_that_are_short_or_stop_early(rings):
    sweep = run_sweep(rings, job={**JOB, "early_stopping": {"patience": 1}},
                      grid={"epochs": [1, 2, 200], RATE: [0.01, 0.3]},
                      halving={"factor": 2, "rounds": 5})
    assert rings.job(sweep["best_job"])["state"] == "succeeded"
    assert {job["state"] for job in trials_of(rings, sweep)} <= {"succeeded", "cancelled"}


@pytest.mark.parametrize("fields", [
    {"grid": {"optimizer": ["sgd", "adam"]}, "random": {RATE: {"log_uniform": [1e-3, 3]}},
     "samples": 6, "seeds": 2, "halving": {"factor": 2}},
    {"compare": {"optimizers": ["sgd", "adam"], "rates": 5, "tuning_seeds": 1}, "seeds": 3},
], ids=["halving", "comparison"])
def test_workers_and_crashes_change_nothing(start_daemon, fields):
    def outcome(sweep):
        return without_ids([sweep[name] for name in
                            ("progress", "winner", "leaderboard", "comparison")])

    request = {"job": {**JOB, "epochs": 240, "model": {"hidden": [32], "dropout": 0.1}}, **fields}
    unbroken = run_sweep(upload_rings(start_daemon("--workers", 1)), **request)
    daemon = upload_rings(start_daemon("--workers", 2))
    assert outcome(run_sweep(daemon, **request)) == outcome(unbroken)

    sweep = start_sweep(daemon, **request)
    for share in 0, 0.2, 0.5, 0.8:
        eventually(lambda: get(daemon, sweep)["progress"]["steps"]
                   >= share * unbroken["progress"]["steps"])
        daemon.kill()
        daemon.start()
    assert outcome(wait_for_sweep(daemon, sweep)) == outcome(unbroken)


def test_a_big_sweep_does_not_starve_others(start_daemon):
    daemon = upload_rings(start_daemon("--workers", 1))
    big = start_sweep(daemon, job={**JOB, "epochs": 1000}, seeds=1000)
    daemon.train(**JOB)
    run_sweep(daemon, job=JOB, seeds=2)
    assert get(daemon, big)["progress"]["pending"] > 500


def test_pause_resume_cancel_and_delete_act_on_the_whole(rings):
    def states():
        return {job["state"] for job in trials_of(rings, sweep)}

    sweep = start_sweep(rings, job=ENDLESS, seeds=6)
    eventually(lambda: "running" in states())
    assert act(rings, sweep, "pause").expect(200)["state"] == "paused"
    eventually(lambda: states() == {"paused"})
    rings.restart()
    assert get(rings, sweep)["state"] == "paused" and states() == {"paused"}
    assert act(rings, sweep, "resume").expect(200)["state"] == "running"
    eventually(lambda: "running" in states() and "paused" not in states())
    assert act(rings, sweep, "cancel").expect(200)["state"] == "cancelled"
    eventually(lambda: states() == {"cancelled"})
    assert "cancelled" in act(rings, sweep, "resume").expect(409)["detail"]

    for doomed in sweep, start_sweep(rings, job=ENDLESS, seeds=6):
        jobs = trials_of(rings, doomed)
        rings.delete(f"/v1/sweeps/{doomed['id']}").expect(204)
        rings.get(f"/v1/sweeps/{doomed['id']}").expect(404)
        assert [rings.get(f"/v1/jobs/{job['id']}").status for job in jobs] == [404] * 6


def test_pausing_does_not_change_a_halving(rings):
    request = {"job": {**JOB, "epochs": 320}, "halving": {"factor": 2, "rounds": 4},
               "grid": {RATE: [10 ** (-power / 4) for power in range(4, 16)]}}
    sweep = start_sweep(rings, **request)
    for _ in range(30):
        act(rings, sweep, "pause").expect(200, 409)
        act(rings, sweep, "resume").expect(200, 409)
    assert (without_ids(wait_for_sweep(rings, sweep)["leaderboard"])
            == without_ids(run_sweep(rings, **request)["leaderboard"]))


def test_a_sweep_outlives_trials_that_are_cancelled_or_deleted(rings):
    sweep = start_sweep(rings, job=JOB, grid={"epochs": [2, 1_000_000, 1_000_001]})
    jobs = {job["spec"]["epochs"]: job["id"] for job in trials_of(rings, sweep)}
    for epochs in 1_000_000, 1_000_001:
        rings.post(f"/v1/jobs/{jobs[epochs]}/cancel").expect(200)
    board = wait_for_sweep(rings, sweep)["leaderboard"]
    assert [(row["lost"], row["mean"] is None) for row in board] == [(0, False)] + [(1, True)] * 2
    rings.delete(f"/v1/jobs/{jobs[2]}").expect(204)
    after = get(rings, sweep)
    assert after["best_job"] is None and after["leaderboard"][0] == {**board[0], "jobs": []}


def test_a_comparison_tunes_equally_and_reruns_on_fresh_paired_seeds(rings):
    crippled = {"name": "sgd", "learning_rate": 1e-9}
    sweep = run_sweep(rings, job=JOB, compare={"optimizers": [crippled, "adam"],
                                               "schedules": ["cosine", "linear"]})
    report, board = sweep["comparison"], sweep["leaderboard"]
    for contender in report["contenders"]:
        tuning = [row for row in board if row["stage"] == 0
                  and row["params"]["optimizer"] == contender["optimizer"]
                  and row["params"]["schedule"] == contender["schedule"]]
        assert len({row["params"][RATE] for row in tuning}) == 9
        assert contender["learning_rate"] == tuning[0]["params"][RATE]
        assert contender["rate_at_edge"] == (contender["optimizer"] == crippled)
        seeds = [rings.job(job)["spec"]["seed"] for job in tuning[0]["jobs"] + contender["jobs"]]
        assert seeds == list(range(7))
        steps = [next(point["step"] for point in rings.history(job, by="epoch")
                      if point["validation_loss"] <= report["target_loss"])
                 for job in contender["jobs"]]
        assert contender["steps_to_target"]["mean"] == pytest.approx(statistics.mean(steps))
        assert contender["reached"] == 5 and contender["seconds_to_target"]["mean"] > 0
    different = {(pair["first"], pair["second"]) for pair in report["pairs"] if pair["different"]}
    assert len(report["pairs"]) == 6 and different >= {(0, 2), (0, 3), (1, 2), (1, 3)}
    assert report["summary"].startswith("In first place is adam with")
    assert "may suit sgd with cosine better" in report["summary"]
    assert sweep["best_job"] in report["contenders"][0]["jobs"]


def test_an_optimizer_is_not_told_apart_from_itself(rings):
    same = ["adam", "adam", {"name": "adamw", "weight_decay": 0}]
    reports = [run_sweep(rings, job={**JOB, "epochs": 2, "seed": 100 * draw}, compare={
        "optimizers": same, "rates": 5, "tuning_seeds": 1})["comparison"] for draw in range(20)]
    assert sum(any(pair["different"] for pair in report["pairs"]) for report in reports) <= 1
    assert "can't be told apart from adam and adamw (weight_decay 0)" in reports[0]["summary"]


@pytest.mark.parametrize("job", [JOB, REGRESSION], ids=["classes", "numbers"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_the_range_test_suggests_a_rate_that_trains_well(rings, job, optimizer):
    job = {**job, "optimizer": optimizer, "epochs": 30}
    report = run_sweep(rings, job=job, range_test=True)["range_test"]
    rates = [point["learning_rate"] for point in report["points"]]
    assert rates == sorted(rates) and 30 < len(rates) <= 100
    suggested = report["suggested_rate"]
    board = run_sweep(rings, job=job, seeds=3,
                      grid={RATE: [suggested / 100, suggested, suggested * 100]})["leaderboard"]
    assert board[0]["params"][RATE] == suggested


def test_the_range_test_says_when_nothing_helps(rings):
    report = run_sweep(rings, job={**JOB, "batch_size": "full"},
                       range_test={"min_rate": 1e-12, "max_rate": 1e-10})["range_test"]
    assert report["suggested_rate"] is None and "did not fall" in report["summary"]
