"""After TPC-H query 6, from Parquet: a selective filter and one total. All 16 columns are declared, and 4 used."""

from datetime import date
from decimal import Decimal

import polars as pl
from polars import col

DATA = "trade"
ORDERED = True
DUCKDB = """COPY (
    SELECT sum(l_extendedprice * l_discount) AS revenue FROM 'lineitem.parquet'
    WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
      AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24
) TO 'out/result.csv'"""


def polars_job() -> None:
    # A product keeps the larger scale of the two, so one side is widened to keep every digit.
    forgone = col("l_extendedprice").cast(pl.Decimal(38, 4)) * col("l_discount")
    pl.scan_parquet("lineitem.parquet").filter(
        col("l_shipdate").is_between(date(1994, 1, 1), date(1994, 12, 31)),
        col("l_discount").is_between(Decimal("0.05"), Decimal("0.07")),
        col("l_quantity") < 24,
    ).select(revenue=forgone.sum()).sink_csv("out/result.csv")
