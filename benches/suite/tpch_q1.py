"""After TPC-H query 1, from Parquet: eight decimal totals in four groups."""

from datetime import date

import polars as pl
from polars import col

DATA = "trade"
ORDERED = True
DUCKDB = """COPY (
    SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty, sum(l_extendedprice) AS sum_base_price,
      sum(l_extendedprice * (1 - l_discount)) AS sum_net,
      sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge, avg(l_quantity) AS avg_qty,
      avg(l_extendedprice) AS avg_price, avg(l_discount) AS avg_discount, count(*) AS lines
    FROM 'lineitem.parquet' WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL ORDER BY 1, 2
) TO 'out/result.csv'"""


def polars_job() -> None:
    # A product keeps the larger scale of the two, so one side is widened to keep every digit.
    net = col("l_extendedprice").cast(pl.Decimal(38, 4)) * (1 - col("l_discount"))
    lines = pl.scan_parquet("lineitem.parquet").filter(col("l_shipdate") <= date(1998, 9, 2))
    lines.group_by("l_returnflag", "l_linestatus").agg(
        sum_qty=col("l_quantity").sum(),
        sum_base_price=col("l_extendedprice").sum(),
        sum_net=net.sum(),
        sum_charge=(net.cast(pl.Decimal(38, 6)) * (1 + col("l_tax"))).sum(),
        avg_qty=col("l_quantity").mean(),
        avg_price=col("l_extendedprice").mean(),
        avg_discount=col("l_discount").mean(),
        lines=pl.len(),
    ).sort("l_returnflag", "l_linestatus").sink_csv("out/result.csv")
