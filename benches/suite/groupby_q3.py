"""db-benchmark group-by 3: sum and mean by a text key with many values."""

from polars import col

from tables import read, scan

DATA = "groups"
ORDERED = False
DUCKDB = f"""COPY (
    SELECT id3, sum(v1) AS v1, avg(v3) AS v3
    FROM {read("groups")} GROUP BY ALL
) TO 'out/result.csv'"""


def polars_job() -> None:
    totals = scan("groups").group_by("id3").agg(col("v1").sum(), col("v3").mean())
    totals.sink_csv("out/result.csv")
