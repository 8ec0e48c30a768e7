#!/usr/bin/env python3
"""Time a load into PostgreSQL beside psql's own copy of the same CSV file.

Run it as `.ci/with-databases benches/postgres.py target/release/clinker`. Needs benches/requirements.txt and GNU time.
The loads take turns, each into a new table of the same columns, and figures are medians.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import data

PIPELINE = """
pipeline: { name: load }
nodes:
  - type: source
    name: orders
    config:
      type: csv
      path: orders.csv
      schema:
        - { name: order_id, type: int }
        - { name: customer_id, type: int }
        - { name: region, type: string }
        - { name: status, type: string }
        - { name: order_date, type: date }
        - { name: qty, type: int }
        - { name: unit_price, type: decimal, precision: 12, scale: 2 }
        - { name: sku, type: string }
        - { name: note, type: string }
  - type: sink
    name: load
    config: { type: database, url: "${CLINKER_TEST_POSTGRES}/postgres", table: orders }
"""
TABLE = """DROP TABLE IF EXISTS orders;
CREATE TABLE orders (order_id bigint, customer_id bigint, region text, status text, order_date date, qty bigint,
  unit_price numeric(12,2), sku text, note text);
CHECKPOINT"""
DIGEST = "SELECT count(*), sum(hashtext(orders::text)) FROM orders"


def timed(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak MiB."""
    start = time.perf_counter()
    subprocess.run(["/usr/bin/time", "--format=%M", "--output=peak", *command], check=True)
    return time.perf_counter() - start, int(Path("peak").read_text()) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clinker", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    psql = ["psql", "-qAt", "--set=ON_ERROR_STOP=1", os.environ["CLINKER_TEST_POSTGRES"] + "/postgres", "-c"]
    commands = {
        "psql": [*psql, r"\copy orders FROM 'orders.csv' (FORMAT csv, HEADER)"],
        "clinker": [str(args.clinker.resolve()), "run", "--quiet", "load.yaml"],
    }
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    digests = set()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        data.generate(["orders.csv"], args.rows, seed=0)
        Path("load.yaml").write_text(PIPELINE)
        for _ in range(args.runs):
            for name, command in commands.items():
                subprocess.run([*psql, TABLE], check=True, capture_output=True)
                results[name].append(timed(command))
                digests.add(subprocess.check_output([*psql, DIGEST]))
    if len(digests) != 1:
        raise SystemExit("the tables differ")
    seconds = {name: statistics.median(took for took, _ in runs) for name, runs in results.items()}
    for name, runs in results.items():
        print(f"{name:8} {seconds[name]:6.2f} s {max(peak for _, peak in runs):5.0f} MiB")
    print(f"clinker takes {seconds['clinker'] / seconds['psql']:.2f} times as long as psql")


if __name__ == "__main__":
    main()
