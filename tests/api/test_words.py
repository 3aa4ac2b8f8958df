"""Free text as words: which columns are read so, what is learnt from them, and what is refused."""

import random
import uuid

import pytest

from harness import eventually, samples
from harness.daemon import free_port
from harness.fake_slurm import FakeSlurm
from harness.mixed_table import to_csv
from harness.reviews import FILLER, reviews
from harness.sweeps import run_sweep

ROWS, NEW = reviews(1200), reviews(200, seed=1)
SMALL = {"model": {"hidden": [8]}, "epochs": 15, "batch_size": 32, "validation": False,
         "optimizer": {"name": "adam", "learning_rate": 0.01}}


@pytest.fixture(scope="module")
def dataset(daemon):
    return daemon.upload(to_csv(ROWS), name="reviews")


@pytest.fixture(scope="module")
def job(daemon, dataset):
    return daemon.train(dataset=dataset, target="verdict")


def dry_run(daemon, rows, status=200, **spec):
    spec = {"dataset": daemon.upload(to_csv(rows))["id"], "target": "verdict", **spec}
    return daemon.post("/v1/jobs", spec, dry_run="true").expect(status)


def predict(daemon, job, rows):
    return daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": rows}).expect(200)


def outcome(daemon, job):
    return samples.outcome(daemon, job, NEW[0])


def accuracy(daemon, job, rows):
    labels = predict(daemon, job, rows)["predictions"]
    return sum(label == row["verdict"] for label, row in zip(labels, rows)) / len(rows)


def probabilities(daemon, job, *texts):
    return predict(daemon, job, [{**NEW[0], "review": text} for text in texts])["probabilities"]


def test_a_default_job_learns_words_and_pairs(daemon, job):
    assert job["spec"]["text"] == ["review"]
    assert any("read as words" in warning and "review" in warning for warning in job["warnings"])
    assert job["result"]["validation_accuracy"] > 0.9
    score = accuracy(daemon, job, NEW)
    assert score > 0.9  # single words can reach 0.7
    new = daemon.upload(to_csv(NEW))
    evaluation = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": new["id"]}).expect(200)
    assert evaluation["accuracy"] == pytest.approx(score)
    as_csv = daemon.post(f"/v1/jobs/{job['id']}/predict", to_csv(NEW), format="json").expect(200)
    assert as_csv["probabilities"] == predict(daemon, job, NEW)["probabilities"]


def test_its_spec_gives_the_same_run(daemon, dataset):
    """But for the warning, since the spec names its text."""
    job = daemon.train(dataset=dataset, target="verdict", epochs=3, batch_size=80)
    unwarned = tuple([] if part == job["warnings"] else part for part in outcome(daemon, job))
    assert outcome(daemon, daemon.submit(**job["spec"])) == unwarned


def test_case_width_accents_and_punctuation_do_not_matter(daemon, job):
    first, *others, different = probabilities(
        daemon, job, "not köstlich", "NOT... KÖSTLICH?", "ｎｏｔ\u00a0ko\u0308stlich", "köstlich not")
    assert others == [first, first] and different != first


def test_unknown_words_are_as_good_as_none(daemon, job):
    blank, *others = probabilities(daemon, job, None, "", "unheard of", "?!", 12.5, True)
    assert others == [blank] * 5


def test_only_the_first_10000_characters_are_read(daemon, job):
    tasty, blank, within, beyond = probabilities(
        daemon, job, "tasty", None, "é" * 9994 + " tasty stale", "é" * 10000 + " tasty")
    assert (within, beyond) == (tasty, blank) and tasty != blank


def test_a_prediction_needs_the_column(daemon, job):
    reply = daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": [{"weight": 1, "shop": "north"}]})
    assert '"review"' in reply.expect(422)["detail"]


def test_none_is_a_word_if_it_was_one_in_training(daemon):
    rows = [{"pain": pain, "verdict": "good" if pain == "none" else "bad"}
            for pain in ["none", "", "some pain", "bad pain"] * 50]
    job = daemon.train(dataset=daemon.upload(to_csv(rows)), target="verdict", text=["pain"],
                       **SMALL)
    assert accuracy(daemon, job, rows[:4]) == 1


@pytest.mark.parametrize("first", ["一", "ก"], ids=["Chinese", "Thai"])
def test_scripts_without_spaces(daemon, first):
    def rows(count, draw):
        letters = [chr(ord(first) + n) for n in range(30)]
        return [{"review": "".join([*draw.choices(letters[2:], k=4), *letters[:2][::step],
                                    *draw.choices(letters[2:], k=3)]), "verdict": str(step)}
                for step in draw.choices([1, -1], k=count)]

    job = daemon.train(dataset=daemon.upload(to_csv(rows(400, random.Random(0)))),
                       target="verdict", **SMALL)
    assert accuracy(daemon, job, rows(100, random.Random(1))) > 0.95


def test_ids_noise_and_what_other_columns_say_are_left_out(daemon):
    draw = random.Random(0)
    rows = []
    for n in range(1000):
        sex = draw.choice(["Mr.", "Mrs."])
        verdict = "good" if draw.random() < (0.8 if sex == "Mrs." else 0.2) else "bad"
        rows.append({"key": uuid.UUID(int=draw.getrandbits(128)), "sex": sex, "verdict": verdict,
                     "mail": f"{verdict}.user{n}@example.com",
                     "passenger": f"Family{n}, {sex} {draw.choice(FILLER)}",
                     "home_address": f"{n} {verdict} Street",
                     "remark": " ".join(draw.choices(FILLER, k=12))})
    rows.sort(key=lambda row: row["verdict"])
    run = dry_run(daemon, rows)
    assert run["spec"]["features"] == ["sex"] and "text" not in run["spec"]
    (warning,) = [warning for warning in run["warnings"] if "`text`" in warning]
    assert '"passenger", "home_address", "remark"' in warning
    assert dry_run(daemon, rows, text=["MAIL "])["spec"]["text"] == ["mail"]
    assert dry_run(daemon, rows, features=["remark", "sex"])["spec"]["text"] == ["remark"]


def test_what_a_job_names_wins(daemon):
    for spec in {"ignore": ["review"]}, {"categorical": ["review"]}, {"preset": "plain"}:
        assert "text" not in dry_run(daemon, ROWS, **spec)["spec"]
    assert dry_run(daemon, ROWS, text=["shop"])["spec"]["text"] == ["shop"]
    assert dry_run(daemon, ROWS, preset="plain", text=["review"])["spec"]["text"] == ["review"]


def test_a_few_texts_are_words_if_nothing_else_is_left(daemon):
    assert dry_run(daemon, ROWS[:40], ignore=["weight", "shop"])["spec"]["text"] == ["review"]


@pytest.mark.parametrize("spec, cause", [
    ({"text": ["reveiw"]}, 'did you mean "review"'),
    ({"text": ["weight"]}, "holds numbers"),
    ({"text": ["verdict"]}, "already a target"),
    ({"text": ["review"], "categorical": ["review"]}, "already `categorical`"),
    ({"text": ["key"], "features": ["key"]}, "no word comes in two"),
    ({"text": [f"t{n}" for n in range(65)]}, "the limit is 64"),
])
def test_refusals(daemon, spec, cause):
    rows = [{**row, "key": f"k{n}", **{f"t{i}": "a b" for i in range(65)}}
            for n, row in enumerate(ROWS[:60])]
    (error,) = dry_run(daemon, rows, 422, **spec)["errors"]
    assert error["pointer"] == "/text" and cause in error["detail"]


def test_a_long_table_keeps_the_commonest_terms(daemon):
    """It also has more texts than a data set lists, so the later ones come from its pages."""
    rows = [{**row, "review": f"{row['review']} rare{n // 2} odd{n // 2}"}
            for n, row in enumerate(reviews(40_000))]
    spec = {"features": ["review"], "model": {"hidden": []}, "epochs": 2, "batch_size": 256,
            "optimizer": {"name": "adam", "learning_rate": 0.1}}
    assert dry_run(daemon, rows, **spec)["parameters"] == 2 * 32768 + 2
    job = daemon.train(dataset=daemon.upload(to_csv(rows)), target="verdict", **spec)
    assert accuracy(daemon, job, NEW) > 0.95


def test_two_columns_keep_their_words_apart(daemon):
    def both(rows):
        return [{"other": other["review"], **row} for row, other in zip(rows, reversed(rows))]

    job = daemon.train(dataset=daemon.upload(to_csv(both(ROWS))), target="verdict",
                       text=["review", "other"], **SMALL)
    assert accuracy(daemon, job, both(NEW)) > 0.8


def test_copies_stay_together_and_a_validation_data_set_scores(daemon, dataset):
    assert dry_run(daemon, ROWS[:400] * 2)["spec"]["validation"]["copies_together"]
    job = daemon.train(dataset=dataset, target="verdict",
                       **{**SMALL, "validation": {"dataset": daemon.upload(to_csv(NEW))["id"]}})
    assert job["result"]["metrics"]["accuracy"] == pytest.approx(accuracy(daemon, job, NEW))


@pytest.mark.parametrize("recipe", [{}, {"embedding": 4, "term_gain": 0.5}], ids=str)
def test_from_job_keeps_the_words_when_a_category_grows(daemon, dataset, recipe):
    """With one recipe, since several would be blended anew."""
    job = daemon.train(dataset=dataset, target="verdict",
                       **{**SMALL, "model": {"recipes": [{"hidden": [8], **recipe}]}})
    rows = [{**row, "shop": "east"} for row in reviews(100, seed=2)]
    spec = {"dataset": daemon.upload(to_csv(rows))["id"], "target": "verdict", "epochs": 1,
            "model": {"from_job": job["id"]}, "optimizer": {"name": "sgd", "learning_rate": 1e-12}}
    child = daemon.train(**spec)
    assert child["spec"]["text"] == ["review"]
    for new, old in zip(*(predict(daemon, each, NEW)["probabilities"] for each in (child, job))):
        assert new == pytest.approx(old, abs=1e-5)
    refusal = daemon.post("/v1/jobs", {**spec, "text": ["shop"]}).expect(422)
    assert refusal["errors"][0]["pointer"] == "/text"


def test_importance_and_contributions_find_the_text(daemon, dataset, job):
    with_fraction = daemon.train(dataset=dataset, target="verdict",
                                 **{**SMALL, "validation": {"fraction": 0.2}})
    for each in job, with_fraction:
        first, second, _ = daemon.get(f"/v1/jobs/{each['id']}/importance").expect(200)["columns"]
        assert first["name"] == "review" and first["importance"] > 10 * abs(second["importance"])
    answer = daemon.post(f"/v1/jobs/{job['id']}/predict", {"rows": NEW[:20]}, explain=True)
    sizes = {name: sum(abs(row[name]) for row in answer.expect(200)["contributions"])
             for name in job["spec"]["features"]}
    assert sizes["review"] > 5 * max(sizes["weight"], sizes["shop"])


def test_curvature_and_a_sweep(daemon, dataset, job):
    curvature = daemon.post(f"/v1/jobs/{job['id']}/curvature").expect(200)
    assert curvature["max_eigenvalue"] > 0
    sweep = run_sweep(daemon, job={"dataset": dataset["id"], "target": "verdict"},
                      grid={"optimizer.learning_rate": [1e-9, 0.01]})
    best, worst = (daemon.job(entry["jobs"][0])["result"] for entry in sweep["leaderboard"])
    assert best["validation_accuracy"] > 0.9 > worst["validation_accuracy"]


def test_text_alone_is_learnt_by_a_narrow_embedding(daemon, dataset):
    """Its vectors are the next layer's only inputs, so they must not start as zeros."""
    job = daemon.train(dataset=dataset, target="verdict", features=["review"], epochs=15,
                       model={"members": 1, "recipes": [{"embedding": 4, "hidden": [16]}]})
    assert accuracy(daemon, job, NEW) > 0.9


def test_the_same_bits_through_a_kill_and_remotely(daemon, dataset, start_daemon, tmp_path):
    recipes = [{"hidden": [8]}, {"hidden": [], "embedding": 8, "term_gain": 0.3}]
    spec = {"dataset": "reviews", "target": "verdict", "epochs": 60, "batch_size": 64,
            "validation": {"folds": 2}, "early_stopping": False, "model": {"recipes": recipes}}
    undisturbed = outcome(daemon, daemon.submit(**spec))

    killed = start_daemon("--checkpoint-seconds", 0.01)
    killed.upload(to_csv(ROWS), name="reviews")
    job = killed.submit(**spec)
    eventually(lambda: killed.job(job)["progress"]["step"] > 100)
    killed.kill()
    assert outcome(killed.start(), job) == undisturbed

    slurm = FakeSlurm(tmp_path)
    remote = start_daemon("--listen", f"127.0.0.1:{free_port()}", "--slurm-partition", "p",
                          env={**slurm.env, "DESCENTD_TOKEN": "the-daemons-own-token"})
    remote.upload(to_csv(ROWS), name="reviews")
    job = remote.submit(**spec)
    slurm.work(1)
    assert outcome(remote, job) == undisturbed
