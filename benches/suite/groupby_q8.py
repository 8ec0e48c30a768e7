"""db-benchmark group-by 8: the two largest values of each group."""

from polars import col

from tables import read, scan

DATA = "groups"
ORDERED = False
DUCKDB = f"""COPY (
    SELECT id6, unnest(max(v3, 2)) AS v3 FROM {read("groups")} GROUP BY id6
) TO 'out/result.csv'"""


def polars_job() -> None:
    scan("groups").group_by("id6").agg(col("v3").top_k(2)).explode("v3").sink_csv("out/result.csv")
