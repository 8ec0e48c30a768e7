#!/usr/bin/env python3
"""Time a local run, the same plan under `--spark`, and Spark's own DataFrame job, each as a whole process.

Needs benches/requirements.txt, and pyspark with Java.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pyspark.sql import SparkSession

import data

HERE = Path(__file__).resolve().parent
MASTER = f"local[{os.cpu_count()}]"
SCHEMA = """order_id BIGINT, customer_id BIGINT, region STRING, status STRING, order_date DATE, qty BIGINT,
    unit_price DECIMAL(12,2), sku STRING, note STRING"""
QUERIES = {
    "etl": """SELECT order_id, customer_id AS sold_to, upper(region) AS market, year(order_date) AS year, sku,
        if(qty >= 10, 'bulk', 'single') AS size, unit_price * qty AS total, note FROM orders WHERE status != 'cancelled'""",
    "aggregate": """SELECT customer_id, count(*) AS orders, sum(unit_price * qty) AS spent, max(order_date) AS last_order
        FROM orders GROUP BY customer_id ORDER BY customer_id""",
}


def with_data_frames(job: str) -> None:
    """Some cells hold a line break, so Spark must read the file in one task. It writes a folder of parts."""
    spark = SparkSession.builder.master(MASTER).getOrCreate()
    spark.read.csv("orders.csv", SCHEMA, header=True, multiLine=True, escape='"').createTempView("orders")
    spark.sql(QUERIES[job]).write.csv("out/result", header=True, escape='"')


def seconds(*command: str | Path) -> str:
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return f"{time.perf_counter() - start:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--rows", type=int, default=data.DEFAULT_ROWS)
    parser.add_argument("--data-frames", choices=QUERIES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.data_frames:
        return with_data_frames(options.data_frames)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, contextlib.chdir(scratch):
        data.generate(["orders.csv"], options.rows, seed=0)
        for job in QUERIES:
            run = [options.binary, "run", shutil.copy(HERE / "jobs" / f"{job}.yaml", ".")]
            own = [sys.executable, __file__, options.binary, "--data-frames", job]
            times = seconds(*run), seconds(*run, "--spark", MASTER), seconds(*own)
            print("{:10} local {} | --spark {} | DataFrame {}".format(job, *times), flush=True)


if __name__ == "__main__":
    main()
