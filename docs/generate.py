"""Writes schema/openapi.json and docs/reference.md under a folder, from what the daemon says.

Usage: generate.py FOLDER
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Daemon, binary

Json = dict[str, Any]

TYPES = {"string": "text", "integer": "whole number", "boolean": "`true` or `false`"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
ACCESS = {0: "no token", 1: "a worker's token", 2: "the full token", 3: "either token"}
HEADER = ["name", "values", "default", "meaning"]


def code(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def link(schema: Json) -> str:
    name = schema["$ref"].split("/")[-1]
    return f"[{name}](#{name.lower()})"


def values(schema: Json) -> str:
    """What a schema allows, in a few words."""
    if "$ref" in schema:
        return link(schema)
    if "const" in schema:
        return code(schema["const"])
    if forms := schema.get("anyOf", schema.get("oneOf")):
        return "; or ".join(dict.fromkeys(map(values, forms)))
    if "enum" in schema:
        return ", ".join(map(code, schema["enum"]))
    if "items" in schema:
        return f"list of {values(schema['items'])}"
    if isinstance(schema.get("additionalProperties"), dict):
        return f"object of {values(schema['additionalProperties'])}"
    types = schema.get("type", "any")
    words = " or ".join(TYPES.get(name, name)
                        for name in ([types] if isinstance(types, str) else types))
    bounds = [f"{sign} {schema[key]}" for key, sign in BOUNDS.items() if key in schema]
    return " ".join([words, ", ".join(bounds)]).strip()


def row(name: str, schema: Json, required: bool, meaning: str) -> list[str]:
    default = code(schema["default"]) if "default" in schema else "required" if required else ""
    return [name, values(schema), default, meaning]


def variant_rows(variants: list[Json], prefix: str) -> Iterator[list[str]]:
    """The fields that all variants share, and then each one's own."""
    common = {name: field for name, field in variants[0]["properties"].items()
              if all(variant["properties"].get(name) == field for variant in variants)}
    yield from rows({"properties": common}, prefix)
    for variant in variants:
        yield [code(f"{prefix}name"), code(variant["title"]), "", variant.get("description", "")]
        own = {name: field for name, field in variant["properties"].items()
               if name != "name" and name not in common}
        for name, *rest in rows({"properties": own}, prefix):
            yield [f"{name} of {code(variant['title'])}", *rest]


def rows(schema: Json, prefix: str = "") -> Iterator[list[str]]:
    """An object's members, each followed by those nested in it."""
    for name, member in schema.get("properties", {}).items():
        yield row(code(prefix + name), member, name in schema.get("required", []),
                  member.get("description", ""))
        yield from rows(member, f"{prefix}{name}.")
    if "items" in schema:
        yield from rows(schema["items"], f"{prefix[:-1]}[].")
    forms = schema.get("anyOf", [])
    if variants := [form for form in forms if "title" in form]:
        yield from variant_rows(variants, prefix)
    else:
        for form in forms:
            yield from rows(form, prefix)


def table(lines: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |"
                     for line in [HEADER, ["---"] * len(HEADER), *lines])


def content(holder: Json) -> str:
    return ", ".join(link(media["schema"]) if "$ref" in media.get("schema", {}) else code(name)
                     for name, media in holder.get("content", {}).items()) or "no body"


def route(method: str, path: str, operation: Json) -> Iterator[str]:
    yield f"### `{method.upper()} {path}`"
    yield f"{operation['summary'].rstrip('.')}. {operation.get('description', '')}".strip()
    facts = [f"Access: {ACCESS[len(operation['security'])]}"]
    if "requestBody" in operation:
        facts.append(f"Body: {content(operation['requestBody'])}")
    facts += [f"{status}: {content(response)}"
              for status, response in operation["responses"].items() if status.startswith("2")]
    yield "\n".join(f"- {fact}" for fact in facts)
    if parameters := [
            row(code(each["name"]) + (" header" if each["in"] == "header" else ""), each["schema"],
                each.get("required", False), each.get("description", ""))
            for each in operation["parameters"] if each["in"] != "path"]:
        yield table(parameters)


def reference(document: Json, usage: str) -> Iterator[str]:
    yield "# Reference"
    yield ("The [routes](#routes), their [objects](#objects) and the daemon's [flags](#flags). "
           "`make reference` writes this page from the tables in the source.")
    yield "## Routes"
    yield "Any route may fail with a [Problem](#problem). Tokens matter if the daemon has them."
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield from route(method, path, operation)
    yield "## Objects"
    yield ("A job's defaults here are the `plain` preset's. Under `auto`, which is the default "
           "preset, they are [fitted to the data](encoding.md#presets).")
    for name, schema in sorted(document["components"]["schemas"].items()):
        yield f"### {name}"
        yield table(list(rows(schema)))
    yield "## Flags"
    yield f"```text\n{usage}```"


def indented(document: Json) -> str:
    """Keeps the point in 1.0e-08, which tools that read JSON as YAML 1.1 need."""
    text = json.dumps(document, indent=1, ensure_ascii=False)
    return re.sub(r'(": -?\d)(e[-+]\d+,?)$', r"\1.0\2", text, flags=re.MULTILINE)


def main(folder: Path) -> None:
    with Daemon() as daemon:
        document = daemon.get("/openapi.json").expect(200)
    usage = subprocess.check_output([binary(), "--help"], text=True)
    for name, text in {"schema/openapi.json": indented(document),
                       "docs/reference.md": "\n\n".join(reference(document, usage))}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
