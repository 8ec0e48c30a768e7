"""Fills fuzz/corpus with the inputs of the test cases, the examples' plans and some CXL."""

import base64
import hashlib
import io
import re
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FORMATS = ["csv", "fixed_width", "json", "xml", "edifact", "x12", "hl7", "swift"]
MESSAGE_FORMATS = ["edifact", "x12", "hl7", "swift"]
PLAN_HEADER_BYTES = 44
WRITERS = 5
QUERIES = [
    "select id + 1 as n, upper(name), price * rate, to_char(at, 'yyyy-MM'), coalesce(day, day) from dual",
    "select case when id > 0 then trim(name) else concat(name, '*') end as x from dual where name like 'Z%'",
    "select cast(price as int), abs(id), regexp_replace(name, '(o)', '$1$1'), nullif(rate, 0.5) from dual",
]


def add(target: str, content: bytes) -> None:
    folder = ROOT / "fuzz" / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def add_workbook(content: bytes) -> None:
    """The archive as it is, and the parts of it from which the target makes one."""
    add("xlsx", content)
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        parts = ["xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/styles.xml"]
        add("xlsx", b"\0".join(archive.read(part) if part in archive.namelist() else b"" for part in parts))
    except zipfile.BadZipFile:
        pass  # Some cases are about damaged files.


def main() -> None:
    for case in ROOT.glob("tests/cases/*/*.toml"):
        tables = tomllib.loads(case.read_text())
        files: dict[str, str] = tables.get("files", {})
        pipeline = files.get("pipeline.yaml", "")
        for name, text in files.items():
            by_name = {".yaml": ["yaml"], ".conf": ["hocon"], ".cxl": ["cxl"]}.get(Path(name).suffix)
            for target in by_name or [each for each in FORMATS if f"type: {each}" in pipeline]:
                add(target, text.encode())
                if target in MESSAGE_FORMATS:
                    add("message_writers", bytes([MESSAGE_FORMATS.index(target)]) + text.encode())
                if target == "csv" and len(text) < 500:
                    add("writers", bytes([len(text) % WRITERS]) + re.sub("[,\n]", "\x1f", text).encode())
            for query in re.findall(r'query = "(select .*)"', text, re.IGNORECASE):
                add("sql", query.encode())
        for name, encoded in tables.get("files_base64", {}).items():
            if name.endswith(".parquet"):
                add("parquet", base64.b64decode(encoded))
            elif name.endswith(".xlsx"):
                add_workbook(base64.b64decode(encoded))
        for program in re.findall(r"cxl: \|\n((?: {8}.*\n)+)", pipeline):
            add("cxl", program.encode())
    for query in QUERIES:
        add("sql", query.encode())
    for plan in ROOT.glob("tests/golden/*/*.bin"):
        add("plan", plan.read_bytes()[PLAN_HEADER_BYTES:])


if __name__ == "__main__":
    main()
