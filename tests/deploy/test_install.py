"""`make install` and the Debian package, with the checkout gone."""

import os
import subprocess

import pytest

from containers import ROOT, assert_serves, client_of, container, podman, run
from harness import Daemon

EXAMPLE = ROOT / "docs/examples/xor.c"
XOR = "0 xor 0 = 0\n0 xor 1 = 1\n1 xor 0 = 1\n1 xor 1 = 0\n"


def build_and_run_example(folder):
    flags = "$(pkg-config --cflags --libs descent)"
    return f"cc -Wall -Werror xor.c {flags} -o {folder}/xor && {folder}/xor"


def test_the_installed_daemon_serves_from_any_folder(installed, monkeypatch, tmp_path):
    monkeypatch.setenv("DESCENTD_BINARY", f"{installed}/prefix/bin/descentd")
    monkeypatch.chdir(tmp_path)
    with Daemon() as daemon:
        assert_serves(daemon)


def test_destdir_stages_files_that_name_only_the_prefix(installed):
    staged = installed / "staged/opt/descentd"
    unit = (staged / "lib/systemd/system/descentd.service").read_text()
    assert "ExecStart=/opt/descentd/bin/descentd" in unit
    assert "prefix=/opt/descentd\n" in (staged / "lib/pkgconfig/descent.pc").read_text()
    assert "--data-dir" in run("man", "--local-file", staged / "share/man/man1/descentd.1")


def test_the_library_exports_only_its_interface(installed):
    symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols",
                  installed / "prefix/lib/libdescent.so").split()
    assert symbols and all(symbol.startswith("descent_") for symbol in symbols)


def test_the_example_trains_through_the_installed_library(installed, tmp_path):
    libraries = installed / "prefix/lib"
    env = {**os.environ, "PKG_CONFIG_PATH": libraries / "pkgconfig", "LD_LIBRARY_PATH": libraries}
    assert run("sh", "-c", build_and_run_example(tmp_path), cwd=EXAMPLE.parent, env=env) == XOR


@pytest.mark.parametrize("language, standard", [("c", "c99"), ("c", "c23"), ("c++", "c++11")])
def test_the_header_suits_other_languages(language, standard):
    run("clang-22", "-x", language, f"-std={standard}", "-pedantic", "-Wall", "-Werror",
        "-fsyntax-only", ROOT / "core/public/descent.h")


def test_an_older_compiler_is_refused_in_one_line(tmp_path):
    older = f"{os.environ.get('CC', 'cc')} -w -U__clang_major__ -D__GNUC__=15"
    done = subprocess.run(["make", "--silent", f"BUILD={tmp_path}", f"CC={older}"], cwd=ROOT,
                          capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode != 0 and "needs GCC 16" in line


def test_the_unit_is_valid_and_hardened(installed):
    unit = installed / "prefix/lib/systemd/system/descentd.service"
    assert run("systemd-analyze", "verify", "--man=no", unit) == ""
    assert " OK " in run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_package_installs_and_works_on_a_bare_system(installed, base_image):
    package = f"{installed}/descentd.deb:/descentd.deb:ro"
    with container("--volume", package, base_image, "sleep", "infinity") as name:
        def shell(script):
            return podman("exec", name, "sh", "-ec", script)

        install = "apt-get install -y -qq --no-install-recommends"
        shell(f"apt-get update -qq; {install} /descentd.deb")
        shell("test -L /etc/systemd/system/multi-user.target.wants/descentd.service")
        shell("cd /var; touch /tmp/log; descentd --listen 127.0.0.1:0 >/tmp/log 2>&1 &")
        assert_serves(client_of(lambda: shell("cat /tmp/log")))

        shell(f"{install} gcc libc6-dev pkg-config")
        examples = "/usr/share/doc/descentd/docs/examples"
        assert shell(f"cd {examples}; {build_and_run_example('/tmp')}") == XOR
