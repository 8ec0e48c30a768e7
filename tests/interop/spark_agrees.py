"""Spark reads clinker's partitioned Parquet, and clinker reads Spark's.

python tests/interop/spark_agrees.py target/debug/clinker
"""

import sys
import tempfile
from pathlib import Path

from peers_agree import Job
from pyspark.sql import SparkSession

SCHEMA = [
    {"name": "id", "type": "int"},
    {"name": "day", "type": "date"},
    {"name": "site", "type": "nullable(string)"},
]
# Only ASCII, since Spark decodes each `%XX` of a folder as a character of its own.
SITES = ["north", "a/b=c", "up 5%", "..", None]


def main() -> None:
    records = [{"id": n, "day": f"2031-04-0{1 + n % 3}", "site": SITES[n % 5]} for n in range(40)]
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    with (
        tempfile.TemporaryDirectory() as folder,
        builder.config("spark.driver.host", "127.0.0.1").getOrCreate() as spark,
    ):
        job = Job(Path(sys.argv[1]).resolve(), Path(folder))
        job.write(records, {"type": "parquet", "path": "ours/part.parquet", "partition_by": ["day", "site"]}, SCHEMA)
        lake = spark.read.parquet(f"{folder}/ours")
        assert lake.dtypes == [("id", "bigint"), ("day", "date"), ("site", "string")]
        rows = lake.orderBy("id").collect()
        assert [{"id": row.id, "day": row.day.isoformat(), "site": row.site} for row in rows] == records
        print("ok spark_reads_our_partitions")

        records.append({"id": 40, "day": "2031-04-01", "site": "Öl"})
        lake = lake.union(spark.sql("select 40, date '2031-04-01', 'Öl'"))
        lake.write.partitionBy("day", "site").parquet(f"{folder}/theirs")
        source = {"type": "parquet", "glob": "theirs/**/*.parquet", "schema": SCHEMA, "partition_by": ["day", "site"]}
        assert sorted(job.read(source), key=lambda record: record["id"]) == records
        print("ok we_read_sparks_partitions")


if __name__ == "__main__":
    main()
