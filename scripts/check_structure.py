"""Checks the structure of core/ and server/, and prints each fault. `make lint` runs it.

Usage: check_structure.py [ROOT]
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Each may include only itself and those before it. A file directly in server/ counts by its stem.
ORDER = [
    "core/base", "core/kernels", "core/data", "core/layers", "core/losses", "core/optim",
    "core/model", "core/train", "core/public",
    "server/base", "server/json", "server/config", "server/formats", "server/store", "server/http",
    "server/models", "server/jobs", "server/executors", "server/sweeps", "server/service",
    "server/dashboard", "server/api", "server/demo", "server/main",
]

# The start of a library's header names, and the folders that may include them.
LIBRARIES = {
    "cblas.h": ["core"],
    "csv.h": ["server/formats", "server/json"],
    "curl/": ["server/executors"],
    "glib": ["server"],
    "gnutls/": ["server/http"],
    "iconv.h": ["server/formats"],
    "jansson.h": ["server"],
    "microhttpd.h": ["server/http"],
    "onnx": ["server/models"],
    "sqlite3.h": ["server/store"],
    "zip.h": ["server/formats"],
    "zlib.h": ["server/formats"],
}

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'""", re.S)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"]+)', re.M)
DEFINITION = re.compile(r"\b(?:struct|enum|union)\s+"
                        r"(?:(?:__attribute__\s*\(\(.*\)\)|\[\[.*\]\])\s*)?"
                        r"(\w+)\s*(?::[\w\s]+)?\{")


class Include(NamedTuple):
    source: Path
    header: Path

    def __str__(self) -> str:
        return f"{self.source} includes {self.header}"


def without_comments(text: str) -> str:
    return COMMENT_OR_LITERAL.sub(lambda match: " " if match[0][0] == "/" else match[0], text)


def read_includes(sources: dict[Path, str]) -> Iterator[Include]:
    for source, text in sources.items():
        for bracket, name in INCLUDE.findall(without_comments(text)):
            beside = bracket == '"' and source.parent / name in sources
            yield Include(source, source.parent / name if beside else Path(name))


def module_of(path: Path) -> tuple[str, ...]:
    """x.c and x.h are one module."""
    return path.with_suffix("").parts


def part_of(path: Path) -> str:
    return "/".join(module_of(path)[:2])


def check_order(sources: dict[Path, str], includes: list[Include]) -> Iterator[str]:
    for part in sorted({part_of(source) for source in sources} - set(ORDER)):
        yield f"{part} is not listed: give it a place in ORDER"
    for include in includes:
        source, header = part_of(include.source), part_of(include.header)
        if ".." in include.header.parts:
            yield f"{include}: name it from the root of the tree"
        elif source in ORDER and header in ORDER and ORDER.index(source) < ORDER.index(header):
            yield f"{include}, but {source} comes before {header}"


def check_cycles(sources: dict[Path, str], includes: list[Include]) -> Iterator[str]:
    """Among the modules and sub-folders of each folder. Between parts, ORDER rules cycles out."""
    graphs: dict[tuple[str, ...], dict[str, dict[str, Include]]] = defaultdict(dict)
    for include in includes:
        if include.header not in sources or part_of(include.source) != part_of(include.header):
            continue
        source, header = module_of(include.source), module_of(include.header)
        for depth, (user, used) in enumerate(zip(source, header)):
            if user != used:
                graphs[source[:depth]].setdefault(user, {})[used] = include
                break
    for folder, graph in graphs.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            steps = (str(graph[user][used]) for user, used in zip(cycle, cycle[1:]))
            yield f"{'/'.join(folder)} has a cycle: {'; '.join(steps)}"


def check_tags(sources: dict[Path, str]) -> Iterator[str]:
    """A file counts once, as the branches of an #if may each define the same type."""
    files: dict[str, set[str]] = defaultdict(set)
    for source, text in sources.items():
        for tag in DEFINITION.findall(COMMENT_OR_LITERAL.sub(" ", text)):
            files[tag].add(str(source))
    for tag, names in sorted(files.items()):
        if len(names) > 1:
            yield f"the tag {tag} is defined in {' and '.join(sorted(names))}"


def check_libraries(includes: list[Include]) -> Iterator[str]:
    for include in includes:
        for prefix, folders in LIBRARIES.items():
            allowed = any(include.source.is_relative_to(folder) for folder in folders)
            if str(include.header).startswith(prefix) and not allowed:
                yield f"{include}, which is for {' and '.join(folders)} alone"


def find_faults(root: Path) -> list[str]:
    paths = sorted(path for top in ("core", "server") for path in (root / top).rglob("*.[ch]"))
    sources = {path.relative_to(root): path.read_text(encoding="utf-8")
               for path in paths if "node_modules" not in path.relative_to(root).parts}
    if not sources:
        return [f"{root} has no C files in core/ or server/"]
    includes = list(read_includes(sources))
    return [*check_order(sources, includes), *check_cycles(sources, includes),
            *check_tags(sources), *check_libraries(includes)]


if __name__ == "__main__":
    faults = find_faults(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
    sys.exit("\n".join(faults) or None)
