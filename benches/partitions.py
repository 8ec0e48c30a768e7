#!/usr/bin/env python3
"""Write 10,000 partitions from rows in random order, under a memory limit and a hard limit of 256 open files.

python benches/partitions.py target/release/clinker

It fails if a run does, if a row is lost or misplaced, or if the peak memory passes the limit by more than a quarter.
Needs benches/requirements.txt.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

PARTITIONS = 10_000
OPEN_FILES = 256
SCHEMA = [
    {"name": "id", "type": "int"},
    {"name": "shop", "type": "int"},
    {"name": "price", "type": "decimal", "scale": 2},
    {"name": "note", "type": "string"},
]


def measure(clinker: Path, folder: Path, kind: str, limit_mib: int) -> tuple[float, float]:
    """The seconds and the peak MiB of one run."""
    nodes = [
        {"type": "source", "name": "sales", "config": {"type": "csv", "path": "sales.csv", "schema": SCHEMA}},
        {
            "type": "sink",
            "name": "lake",
            "input": "sales",
            "config": {"type": kind, "path": f"{kind}/part.{kind}", "partition_by": ["shop"]},
        },
    ]
    (folder / "job.yaml").write_text(json.dumps({"pipeline": {"name": "partitions"}, "nodes": nodes}))
    arguments = ["run", "-q", "job.yaml", "--memory-limit", f"{limit_mib}M", "--metrics-spool-dir", f"{kind}-metrics"]
    os.mkdir(folder / f"{kind}-metrics")
    start = time.perf_counter()
    subprocess.run(
        ["sh", "-c", f'ulimit -n {OPEN_FILES} && exec "$@"', "sh", clinker, *arguments], cwd=folder, check=True
    )
    seconds = time.perf_counter() - start
    [metrics] = (folder / f"{kind}-metrics").glob("*.json")
    return seconds, json.loads(metrics.read_text())["peak_rss_bytes"] / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clinker", type=Path)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--limit", type=int, default=64, help="the memory limit in MiB")
    arguments = parser.parse_args()
    shop = f"hash(id) % {PARTITIONS}"
    is_within = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = f"""SELECT id, {shop} AS shop, (id % 9973 / 100)::DECIMAL(9, 2) AS price, md5(id::TEXT) AS note
            FROM range({arguments.rows}) AS numbers(id)"""
        duckdb.sql(f"COPY ({rows}) TO '{folder}/sales.csv'")
        print("| Format | Seconds | Peak MiB |\n|---|---|---|")
        for kind in ["csv", "parquet"]:
            seconds, peak = measure(arguments.clinker.resolve(), folder, kind, arguments.limit)
            print(f"| {kind} | {seconds:.1f} | {peak:.0f} |")
            is_within &= peak <= arguments.limit * 1.25
            types = ", header = true, auto_detect = false, columns = {id: BIGINT, price: TEXT, note: TEXT}"
            lake = f"read_{kind}('{folder}/{kind}/*/*', hive_partitioning = true{types if kind == 'csv' else ''})"
            placed = duckdb.execute(
                f"SELECT count(*), count(DISTINCT id) FROM {lake} WHERE shop::BIGINT = {shop}"
            ).fetchall()
            assert placed == [(arguments.rows, arguments.rows)], placed
    sys.exit(0 if is_within else f"the peak passes the limit of {arguments.limit} MiB by more than a quarter")


if __name__ == "__main__":
    main()
