import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from containers import PODMAN, ROOT, podman, run

BASE_IMAGE = "localhost/descentd-test-base"
APT_SOURCES = [path for path in ("/etc/apt/sources.list", "/etc/apt/sources.list.d/debian.sources")
               if Path(path).exists()]
# The build reaches conda-forge as this machine does, which may be through a proxy.
LOCAL_AUTHORITIES = Path("/usr/local/share/ca-certificates")


@pytest.fixture(scope="session")
def base_image(tmp_path_factory):
    """A bare copy of this machine's distribution, so that no image registry is needed."""
    if subprocess.run([*PODMAN, "image", "exists", BASE_IMAGE]).returncode != 0:
        archive = tmp_path_factory.mktemp("base") / "base.tar"
        run("mmdebstrap", "--quiet", "--variant=apt", "", archive, *APT_SOURCES)
        podman("import", archive, BASE_IMAGE)
    return BASE_IMAGE


@pytest.fixture(scope="session")
def micromamba_image(tmp_path_factory):
    """This machine's micromamba, where its makers' image has it."""
    name = "localhost/descentd-test-micromamba"
    archive = tmp_path_factory.mktemp("micromamba") / "micromamba.tar"
    with tarfile.open(archive, "w", dereference=True) as files:
        files.add(shutil.which("micromamba"), "bin/micromamba")
    podman("import", archive, name)
    yield name
    podman("rmi", "--force", name)


@pytest.fixture(scope="session")
def image(base_image, micromamba_image):
    name = "localhost/descentd-test"
    flags = "--pull=never --network host --layers=false"
    if LOCAL_AUTHORITIES.exists():
        flags += f" --volume {LOCAL_AUTHORITIES}:{LOCAL_AUTHORITIES}:ro"
    run("make", "-C", ROOT, "image", f"ENGINE={' '.join(PODMAN)}", f"IMAGE={name}",
        f"BASE_IMAGE={base_image}", f"MICROMAMBA_IMAGE={micromamba_image}", f"IMAGE_FLAGS={flags}")
    yield name
    podman("rmi", "--force", name)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder with what `make install` and `make deb` made from a clone that is now gone."""
    folder = tmp_path_factory.mktemp("installed")
    clone = folder / "clone"
    run("git", "clone", "--quiet", ROOT.as_uri(), clone)
    run("make", "-C", clone, "deb")
    run("make", "-C", clone, "-j2", "install", f"PREFIX={folder}/prefix")
    run("make", "-C", clone, "install", "PREFIX=/opt/descentd", f"DESTDIR={folder}/staged")
    shutil.copy(next(clone.glob("build/deb/*.deb")), folder / "descentd.deb")
    shutil.rmtree(clone)
    return folder
