#!/usr/bin/env python3
"""Time an incremental run that has one new file among many loaded ones, beside a run that only lists them.

Run it as `benches/incremental.py target/release/clinker`. The listing run is the same pipeline without `incremental`, with
`take_last: 1`. Figures are medians.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PIPELINE = """
pipeline: { name: NAME }
nodes:
  - type: source
    name: crates
    config: { type: csv, glob: drop/*.csv, schema: [{ name: id, type: int }], SOURCE }
  - { type: sink, name: out, config: { SINK } }
"""
VARIANTS = {
    "listing": ("files: { take_last: 1 }", "type: csv, path: last.csv"),
    "state-file": ("incremental: true", 'type: csv, path: "out_{increment}.csv"'),
    "state-table": ("incremental: true", 'type: database, url: "sqlite:dw.db", table: crates'),
}


def add_file(number: int) -> None:
    """Adds a file that is a day old, as last night's would be."""
    path = Path(f"drop/crates_{number:07}.csv")
    path.write_text(f"id\n{number}\n")
    os.utime(path, (time.time() - 86_400,) * 2)


def timed(clinker: Path, name: str, records: int) -> float:
    start = time.perf_counter()
    summary = subprocess.check_output([clinker, "run", f"{name}.yaml"], text=True)
    took = time.perf_counter() - start
    if f": {records} total" not in summary:
        raise SystemExit(f"{name} should have read {records} record(s): {summary}")
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clinker", type=Path)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    clinker = args.clinker.resolve()
    results: dict[str, list[float]] = {name: [] for name in VARIANTS}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("drop").mkdir()
        for number in range(args.files):
            add_file(number)
        for name, (source, sink) in VARIANTS.items():
            text = PIPELINE.replace("NAME", name).replace("SOURCE", source).replace("SINK", sink)
            Path(f"{name}.yaml").write_text(text)
            timed(clinker, name, 1 if name == "listing" else args.files)
        os.sync()
        for run in range(args.runs):
            add_file(args.files + run)
            for name, runs in results.items():
                runs.append(timed(clinker, name, 1))
    seconds = {name: statistics.median(runs) for name, runs in results.items()}
    for name, took in seconds.items():
        print(f"{name:12} {took:6.3f} s {took / seconds['listing']:5.2f} times the listing")


if __name__ == "__main__":
    main()
