import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from harness import Daemon
from harness.contract import Contract


@pytest.fixture(scope="session")
def contract():
    with Daemon() as describing:
        return Contract(describing.get("/openapi.json").expect(200))


@pytest.fixture(scope="module")
def daemon(contract):
    """A daemon with default settings, shared by the tests of one file."""
    with Daemon(on_reply=contract.check) as shared:
        yield shared


@pytest.fixture
def new_daemon(contract):
    """Makes daemons for one test, not yet started. Takes the arguments of Daemon."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            contextlib.closing(Daemon(*flags, on_reply=contract.check, **options)))


@pytest.fixture
def start_daemon(new_daemon):
    """Starts daemons for one test. Takes the arguments of Daemon."""
    return lambda *flags, **options: new_daemon(*flags, **options).start()


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    """failing_writes.c, for LD_PRELOAD."""
    library = tmp_path_factory.mktemp("shim") / "failing_writes.so"
    source = Path(__file__).with_name("failing_writes.c")
    compiler = os.environ.get("CC", "cc").split()
    flags = ["-std=c23", "-D_GNU_SOURCE", "-shared", "-fPIC"]
    subprocess.run([*compiler, *flags, source, "-o", library], check=True)
    return library


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path]).returncode:
        pytest.skip("mounting a small file system needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def pytest_make_parametrize_id(val):
    """Parallel workers must agree on the tests' names, and gzip and zip files hold the time."""
    return "bytes" if isinstance(val, bytes) else None
