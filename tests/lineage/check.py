"""Holds clinker's lineage events to the OpenLineage Python client.

The client's classes are generated from the specification's JSON schemas. Each event is loaded into them, which
refuses a missing key, an unknown key and a wrong type, and the client must then write the same event back.

    python tests/lineage/check.py target/debug/clinker
"""

import json
import subprocess
import sys
import tempfile
import types
import typing
from enum import Enum
from pathlib import Path
from typing import Any

import attrs
from openlineage.client.event_v2 import RunEvent
from openlineage.client.facet_v2 import BaseFacet, column_lineage_dataset, error_message_run
from openlineage.client.serde import Serde

STANDARD_FACETS: dict[str, type] = {
    "columnLineage": column_lineage_dataset.ColumnLineageDatasetFacet,
    "errorMessage": error_message_run.ErrorMessageRunFacet,
}

PIPELINE = """
pipeline: { name: orders }
nodes:
  - type: source
    name: rows
    config: { type: csv, path: in.csv, schema: [{ name: id, type: int }, { name: qty, type: int }] }
  - type: transform
    name: calc
    input: rows
    config: { cxl: "filter id > 0\\nemit more = qty + id\\nemit fixed = 1" }
  - { type: sink, name: out, input: calc, config: { type: csv, path: out.csv, sort_order: [id] } }
"""


def require(condition: bool, where: str, problem: str) -> None:
    if not condition:
        sys.exit(f"{where}: {problem}")


def load(kind: object, value: object, where: str) -> object:
    """`value` as the type `kind`, which is one of the client's annotations."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return load(arguments[0], value, where)
    if origin is list and isinstance(value, list):
        return [load(arguments[0], item, f"{where}[{index}]") for index, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        standard = STANDARD_FACETS if where.endswith(".facets") else {}
        return {key: load(standard.get(key, arguments[1]), item, f"{where}.{key}") for key, item in value.items()}
    if isinstance(kind, type) and attrs.has(kind) and isinstance(value, dict):
        return load_object(kind, value, where)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return kind(value)
    require(type(value) is kind, where, f"{value!r} is no {kind}")
    return value


def load_object(kind: type, value: dict[str, Any], where: str) -> object:
    hints, fields = typing.get_type_hints(kind), attrs.fields_dict(kind)
    known = {key: item for key, item in value.items() if key in fields}
    extra = {key: item for key, item in value.items() if key not in fields}
    is_custom_facet = issubclass(kind, BaseFacet) and kind not in STANDARD_FACETS.values()
    require(is_custom_facet or not extra, where, f"unknown keys {list(extra)}")
    arguments = {
        str(fields[key].alias): load(hints[key], item, f"{where}.{key}")
        for key, item in known.items()
        if fields[key].init
    }
    loaded = kind(**arguments)
    return loaded.with_additional_properties(**extra) if extra else loaded


def without_empty(value: object) -> object:
    """The client writes an optional list or map that is absent as an empty one."""
    if isinstance(value, dict):
        return {key: without_empty(item) for key, item in value.items() if item not in ({}, [])}
    return [without_empty(item) for item in value] if isinstance(value, list) else value


def check(clinker: Path, flag: str, rows: str, last: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pipeline.yaml").write_text(PIPELINE)
        Path(folder, "in.csv").write_text(rows)
        command = [str(clinker), "run", "pipeline.yaml", flag, "-"]
        run = subprocess.run(command, check=False, cwd=folder, capture_output=True, text=True)
    events = [json.loads(line) for line in run.stdout.splitlines()]
    require([event["eventType"] for event in events] == ["START", last], flag, f"wrong events\n{run.stderr}")
    for event in events:
        where = f"{flag} {event['eventType']}"
        written = Serde.to_dict(load(RunEvent, event, where))
        require(without_empty(written) == without_empty(event), where, f"the client writes\n{written}\nfor\n{event}")
        print(f"ok {where}")


def main() -> None:
    clinker = Path(sys.argv[1]).resolve()
    check(clinker, "--lineage", "", "COMPLETE")
    check(clinker, "--lineage-events", "id,qty\n1,2\n", "COMPLETE")
    check(clinker, "--lineage-events", "id,qty\n1,many\n", "FAIL")


if __name__ == "__main__":
    main()
