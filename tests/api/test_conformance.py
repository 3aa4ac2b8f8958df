"""Every kernel's histories against PyTorch's, which tests/conformance/make_cases.py records."""

import json
import platform
from pathlib import Path

import pytest

from harness import Daemon

SUITE = json.loads((Path(__file__).parents[1] / "conformance/cases.json").read_text())
TOLERANCE = 2e-4  # relative; float32 lands near 1e-6, a wrong formula above 1e-3
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split() if platform.machine() == "x86_64" else []
KERNELS = ["baseline", "openblas"] + [
    kernel for kernel, flag in (("avx2", "avx2"), ("avx512", "avx512vl")) if flag in CPU_FLAGS]


@pytest.fixture(scope="module", params=KERNELS)
def forced(request):
    with Daemon("--kernel", request.param) as daemon:
        for name, task in SUITE["tasks"].items():
            daemon.upload(task["csv"], name=name)
        yield request.param, daemon


@pytest.mark.parametrize("name", SUITE["cases"])
def test_history_matches_pytorch(forced, name):
    kernel, daemon = forced
    spec, expected = SUITE["cases"][name]["job"], SUITE["cases"][name]["expect"]
    model = {**spec["model"], "weights": SUITE["tasks"][spec["dataset"]]["weights"]}
    job = daemon.train(**{**spec, "model": model})
    assert job["kernel"] == kernel
    for by, series in expected.items():
        points = daemon.history(job, by=by)
        for key, values in series.items():
            assert [point[by] for point in points] == list(range(1, len(values) + 1))
            assert [point[key] for point in points] == pytest.approx(values, rel=TOLERANCE)
