"""Fills fuzz/corpus with the inputs of the test cases, the examples' plans and some CXL."""

import hashlib
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FORMATS = ["csv", "fixed_width", "json", "xml", "edifact", "x12", "hl7", "swift"]
PLAN_HEADER_BYTES = 44


def add(target: str, content: bytes) -> None:
    folder = ROOT / "fuzz" / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def main() -> None:
    for case in ROOT.glob("tests/cases/*/*.toml"):
        files: dict[str, str] = tomllib.loads(case.read_text()).get("files", {})
        pipeline = files.get("pipeline.yaml", "")
        for name, text in files.items():
            by_name = {".yaml": ["yaml"], ".conf": ["hocon"], ".cxl": ["cxl"]}.get(Path(name).suffix)
            for target in by_name or [each for each in FORMATS if f"type: {each}" in pipeline]:
                add(target, text.encode())
        for program in re.findall(r"cxl: \|\n((?: {8}.*\n)+)", pipeline):
            add("cxl", program.encode())
    for plan in ROOT.glob("tests/golden/*/*.bin"):
        add("plan", plan.read_bytes()[PLAN_HEADER_BYTES:])


if __name__ == "__main__":
    main()
