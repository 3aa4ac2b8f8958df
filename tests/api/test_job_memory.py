"""A job holds its features once, in float32, and shares them with jobs that encode alike."""

import io

import numpy as np
import pytest

from harness import binary, eventually

ROWS, COLUMNS = 100_000, 256
FEATURE_BYTES = 4 * ROWS * COLUMNS

pytestmark = pytest.mark.skipif("san/" in binary(), reason="a sanitizer adds memory of its own")


def upload_wide_table(daemon):
    draw, file = np.random.default_rng(0), io.BytesIO()
    np.savez(file, x=draw.integers(256, size=(ROWS, COLUMNS), dtype=np.uint8),
             y=draw.integers(2, size=ROWS))
    return daemon.upload(file.getvalue())


def test_jobs_take_and_share_only_the_memory_that_they_need(start_daemon):
    daemon = start_daemon("--workers", 3)
    data = upload_wide_table(daemon)
    daemon.restart()
    idle = daemon.status_bytes("VmRSS")

    def start(**spec):
        job = daemon.submit(dataset=data, target="y", model={"hidden": [8]}, epochs=10_000,
                            early_stopping=False, **spec)
        eventually(lambda: daemon.job(job)["progress"]["step"])
        return job

    def copies(figure):
        return (daemon.status_bytes(figure) - idle) / FEATURE_BYTES

    jobs = [start()]
    assert 1 <= copies("VmHWM") <= 1.2
    jobs.append(start(optimizer="sgd", seed=1))
    assert copies("VmHWM") <= 1.2
    jobs.append(start(scaling="minmax"))
    assert 2 <= copies("VmHWM") <= 2.4

    for job in jobs:
        daemon.post(f"/v1/jobs/{job['id']}/cancel").expect(200, 202)
    eventually(lambda: copies("VmRSS") < 0.5)


def test_an_idle_daemon_does_not_keep_the_features_that_curvature_needed(start_daemon):
    daemon = start_daemon()
    job = daemon.train(dataset=upload_wide_table(daemon), target="y", model={"hidden": []},
                       preset="plain", epochs=1)
    idle = daemon.restart().status_bytes("VmRSS")
    daemon.post(f"/v1/jobs/{job['id']}/curvature", {}).expect(200)
    assert daemon.status_bytes("VmHWM") - idle > 0.9 * FEATURE_BYTES
    assert daemon.status_bytes("VmRSS") - idle < 0.5 * FEATURE_BYTES
