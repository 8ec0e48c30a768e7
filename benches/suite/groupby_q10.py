"""db-benchmark group-by 10: six keys, and nearly a group for each row."""

import polars as pl
from polars import col

from tables import read, scan

DATA = "groups"
ORDERED = False
DUCKDB = f"""COPY (
    SELECT id1, id2, id3, id4, id5, id6, sum(v3) AS v3, count(*) AS records
    FROM {read("groups")} GROUP BY ALL
) TO 'out/result.csv'"""


def polars_job() -> None:
    totals = scan("groups").group_by("id1", "id2", "id3", "id4", "id5", "id6").agg(col("v3").sum(), records=pl.len())
    totals.sink_csv("out/result.csv")
