"""A second data set means to a model what its rows would have meant in the first."""

import pytest

HEADER = "size,town,zip,day,sold\n"
FIRST = HEADER + "".join(
    f"{n % 7 or 'NA'},{['Köln', 'Bonn', 'NA'][n % 3]},{['08123', '10001', 'N1'][n // 3 % 3]},"
    f"2024-01-{n % 28 + 1:02},{['TRUE', 'FALSE'][n % 3 == 1]}\n" for n in range(90))
ALIKE = HEADER + "1,Köln,08123,,TRUE\n2,Bonn,10001,,FALSE\n3,,10001,,TRUE\n"
RESPELLED = HEADER + "1,KÖLN,8123,,True\n2,bonn,10001,,False\n3,NA,10001,,True\n"
SMALL = {"target": "sold", "epochs": 5}


@pytest.fixture(scope="module")
def job(daemon):
    return daemon.train(dataset=daemon.upload(FIRST), **SMALL)


def ask(daemon, job, action, body):
    return daemon.post(f"/v1/jobs/{job['id']}/{action}", body).expect(200)


def test_evaluation(daemon, job):
    alike, respelled = (ask(daemon, job, "evaluate", {"dataset": daemon.upload(file)["id"]})
                        for file in (ALIKE, RESPELLED))
    assert respelled == alike
    [blank] = alike["warnings"]
    assert alike["rows"] == 3 and "blank" in blank and '"day"' in blank


def test_validation(daemon):
    alike, respelled = (
        daemon.train(dataset=daemon.upload(FIRST), **SMALL,
                     validation={"dataset": daemon.upload(file)["id"]})["result"]
        for file in (ALIKE, RESPELLED))
    assert respelled["validation_loss"] == alike["validation_loss"]


def test_a_fine_tuned_model_reads_all_that_the_first_one_did(daemon, job):
    alike, respelled = (
        ask(daemon, daemon.train(dataset=daemon.upload(file), model={"from_job": job["id"]},
                                 **SMALL), "predict", FIRST) for file in (ALIKE, RESPELLED))
    assert respelled == alike
    assert (len(alike["predictions"]), alike["warnings"]) == (90, [])


def test_a_rare_level_is_not_taken_for_one_that_it_resembles(daemon):
    towns = ["Bonn", "Ulm"] * 10 + ["bonn", "None", "Hof"]
    data = daemon.upload("town,sold\n" + "".join(f"{town},{len(town)}\n" for town in towns))
    job = daemon.train(dataset=data, **SMALL)
    rows = [{"town": town} for town in ("Bonn", "bonn", "None", None, "Hof")]
    assert len(set(map(tuple, ask(daemon, job, "predict", {"rows": rows})["probabilities"]))) == 5
