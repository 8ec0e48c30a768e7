"""Holds the tree-sitter grammar and the JSON Schema to the test cases that succeed. Run by .ci/editors."""

import contextlib
import itertools
import json
import os
import re
import subprocess
import tempfile
import tomllib
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jsonschema
import yaml

ROOT = Path(__file__).parents[2]
GRAMMAR = ROOT / "grammar/editors/tree-sitter"
# The keys whose value is CXL, and those whose value maps names to CXL.
CXL_KEYS, CXL_MAP_KEYS = re.findall(r'#match\? @_key "(.*)"', (GRAMMAR / "yaml/injections.scm").read_text())


def sound_cases() -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """The name, the arguments and the files of each case that gets past the compiler."""
    for path in sorted((ROOT / "tests/cases").rglob("*.toml")):
        case = tomllib.loads(path.read_text())
        if case["expect"]["exit"] in (0, 2):
            yield f"{path.parent.name}-{path.stem}", case.get("args", ["run", "pipeline.yaml"]), case.get("files", {})


class Yaml12(yaml.SafeLoader):
    """In YAML 1.2, which clinker and editors read, `on`, `off`, `yes` and `no` are text."""

    def construct_boolean(self, node: yaml.ScalarNode) -> bool | str:
        text: str = node.value
        return {"true": True, "false": False}.get(text.lower(), text)


Yaml12.add_constructor("tag:yaml.org,2002:bool", Yaml12.construct_boolean)


def load(text: str, loader: Any) -> Any:
    """To clinker a placeholder is text even between braces, which it is not to YAML."""
    return yaml.load(re.sub(r"\$\{(\w+)(:-[^}\n]*)?\}", r"$__\1__", text), loader)


def restore(text: str) -> str:
    return re.sub(r"\$__(\w+?)__", r"${\1}", text)


def programs(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from programs(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if re.match(CXL_KEYS, key) and isinstance(item, str):
                yield restore(item)
            elif re.match(CXL_MAP_KEYS, key) and isinstance(item, dict):
                yield from (restore(text) for text in item.values() if isinstance(text, str))
            else:
                yield from programs(item)


class Cases(unittest.TestCase):
    def test_the_grammar_parses_every_program(self) -> None:
        found: dict[str, str] = {}
        for case, args, files in sound_cases():
            texts = [text for flag, text in itertools.pairwise(args) if flag in ("-e", "--expr")]
            for name, text in files.items():
                if name.endswith(".cxl"):
                    texts.append(text)
                elif name.endswith((".yaml", ".yml")):
                    # A case may hold a broken file, to show that it is not read.
                    with contextlib.suppress(yaml.YAMLError):
                        texts.extend(programs(load(text, yaml.BaseLoader)))
            found.update((text, f"{case}-{index}.cxl") for index, text in enumerate(texts))
        self.assertGreater(len(found), 50)
        with tempfile.TemporaryDirectory() as folder:
            for text, name in found.items():
                Path(folder, name).write_text(text)
            command = [os.environ["TREE_SITTER"], "parse", "--quiet", *map(str, Path(folder).iterdir())]
            result = subprocess.run(command, cwd=GRAMMAR, capture_output=True, text=True, check=False)
        self.assertEqual((result.returncode, result.stdout), (0, ""), result.stderr)

    def test_the_schema_takes_every_pipeline_and_refuses_mistakes(self) -> None:
        schema = json.loads(subprocess.check_output(["clinker", "schema"]))
        jsonschema.Draft7Validator.check_schema(schema)
        validator = jsonschema.Draft7Validator(schema)
        for case, args, files in sound_cases():
            if "pipeline.yaml" in args and "pipeline.yaml" in files:
                typed = load(files["pipeline.yaml"], Yaml12)
                pipeline = json.loads(restore(json.dumps(typed, default=str)))
                with self.subTest(case):
                    self.assertIsNone(jsonschema.exceptions.best_match(validator.iter_errors(pipeline)))

        good = "{ pipeline: { name: p }, nodes: [{ type: sink, name: s, config: { type: csv, path: o.csv } }] }"
        self.assertTrue(validator.is_valid(yaml.safe_load(good)))
        for old, new in [("sink", "output"), ("path", "pth"), ("name: s,", ""), ("csv,", "csv, if_exists: maybe,")]:
            self.assertFalse(validator.is_valid(yaml.safe_load(good.replace(old, new))), new)
