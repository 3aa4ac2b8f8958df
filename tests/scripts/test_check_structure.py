"""scripts/check_structure.py, on small trees that each break one rule."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_structure.py"


def includes(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


@pytest.fixture
def check(tmp_path):
    """Writes the files, and returns the faults that the script prints."""
    def run(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        done = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
        assert done.returncode == (1 if done.stderr else 0)
        return done.stderr.splitlines()
    return run


def test_a_sound_tree_passes(check):
    assert check({
        "core/base/a.h": "#if A\nstruct a { int x; };\n#else\nstruct a { long x; };\n#endif\n",
        "core/base/a.c": includes("core/base/a.h") + "struct a;\nstruct a b = (struct a){0};\n",
        "core/data/b.c": '/*\n#include "server/config.h"\nstruct a { */ char *s = "struct a {";',
        "server/config.h": includes("core/base/a.h") + "enum { A };\n",
        "server/store/db.c": includes("server/config.h", "rows.inc") + "#include <sqlite3.h>\n",
        "server/jobs/job.h": "enum { B };\n",
        "server/jobs/queue/queue.h": includes("server/jobs/job.h"),
        "server/jobs/jobs.c": includes("server/jobs/queue/queue.h"),
        "server/dashboard/node_modules/x/x.c": "struct a { int x; };\n",
    }) == []


def test_an_empty_tree_fails(check):
    assert "no C files" in check({})[0]


@pytest.mark.parametrize("source, header", [
    ("core/kernels/simd/a.c", "core/layers/b.h"),
    ("core/public/a.c", "server/base/b.h"),
    ("server/base/a.h", "server/json/b.h"),
    ("server/json/a.c", "server/config.h"),
    ("server/http/a.c", "server/service.h"),
    ("core/base/a.c", "../data/b.h"),
])
def test_an_upward_include_fails(check, source, header):
    [fault] = check({source: includes(header)})
    assert fault.startswith(f"{source} includes {header}")


@pytest.mark.parametrize("name, part", [("core/net/a.c", "core/net"), ("server/a.c", "server/a")])
def test_an_unlisted_part_fails(check, name, part):
    [fault] = check({name: ""})
    assert fault.startswith(f"{part} is not listed")


@pytest.mark.parametrize("edges", [
    [("a.c", "b.h"), ("b.c", "a.h")],
    [("a.h", "b.h"), ("b.c", "c.h"), ("c.c", "a.h")],
    [("queue/a.c", "queue/b.h"), ("queue/b.c", "queue/a.h")],
    [("queue/a.c", "attempt/b.h"), ("attempt/c.c", "queue/d.h")],
    [("jobs.c", "queue/a.h"), ("queue/b.c", "jobs.h")],
])
def test_a_cycle_fails(check, edges):
    edges = [(f"server/jobs/{source}", f"server/jobs/{header}") for source, header in edges]
    files = {header: "" for _, header in edges}
    [fault] = check(files | {source: includes(header) for source, header in edges})
    assert "has a cycle" in fault
    assert all(f"{source} includes {header}" in fault for source, header in edges)


def test_a_cycle_through_short_names_fails(check):
    [fault] = check({"core/base/a.h": includes("b.h"), "core/base/b.h": includes("a.h")})
    assert fault.startswith("core/base has a cycle")


@pytest.mark.parametrize("definition", [
    "struct step { int x; };",
    "enum step { A };",
    "typedef union step\n{ int x; } step;",
    "struct __attribute__((aligned(64))) step { int x; };",
    "struct [[gnu::aligned(64)]] step { int x; };",
    "enum step : uint8_t { A };",
    "void f(void) { static struct step { int x; } steps[2]; }",
])
def test_a_shared_tag_fails(check, definition):
    faults = check({"core/train/a.h": "struct step { int x; };", "server/api/b.c": definition})
    assert faults == ["the tag step is defined in core/train/a.h and server/api/b.c"]


@pytest.mark.parametrize("header", [
    "sqlite3.h", "microhttpd.h", "curl/curl.h", "onnx.pb-c.h", "zip.h", "zlib.h", "csv.h"])
def test_a_library_outside_its_folder_fails(check, header):
    [fault] = check({"server/api/a.c": f"#include <{header}>\n"})
    assert fault.startswith(f"server/api/a.c includes {header}, which is for server/")
