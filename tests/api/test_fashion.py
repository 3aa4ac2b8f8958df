"""The whole path on a real data set."""

from harness.fashion import upload_fashion


def test_fashion_mnist_reaches_89_percent_and_survives_a_restart(start_daemon):
    daemon = start_daemon()
    job = daemon.train(dataset=upload_fashion(daemon, "train"), target="y", optimizer="adam",
                       model={"hidden": [256, 128]}, schedule="cosine", epochs=10)
    history = daemon.history(job)
    assert [point["step"] for point in history] == list(range(1, job["progress"]["steps"] + 1))

    daemon.restart()
    assert daemon.history(job) == history
    test = upload_fashion(daemon, "t10k")
    scores = daemon.post(f"/v1/jobs/{job['id']}/evaluate", {"dataset": test["id"]}).expect(200)
    assert scores["accuracy"] >= 0.89
