"""After TPC-H query 18, from Parquet: a total for each order, then joins to the few large ones."""

import polars as pl
from polars import col

DATA = "trade"
ORDERED = True
DUCKDB = """COPY (
    WITH large AS (SELECT l_orderkey, sum(l_quantity) AS quantity FROM 'lineitem.parquet'
      GROUP BY ALL HAVING quantity > 300)
    SELECT c_name, o_custkey, o_orderkey, o_orderdate, o_totalprice, quantity
    FROM 'orders.parquet' JOIN large ON o_orderkey = l_orderkey JOIN 'customer.parquet' ON o_custkey = c_custkey
    ORDER BY o_totalprice DESC, o_orderkey LIMIT 100
) TO 'out/result.csv'"""


def polars_job() -> None:
    totals = pl.scan_parquet("lineitem.parquet").group_by("l_orderkey").agg(quantity=col("l_quantity").sum())
    large = pl.scan_parquet("orders.parquet").join(
        totals.filter(col("quantity") > 300), left_on="o_orderkey", right_on="l_orderkey"
    )
    named = large.join(pl.scan_parquet("customer.parquet"), left_on="o_custkey", right_on="c_custkey").select(
        "c_name", "o_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "quantity"
    )
    named.sort("o_totalprice", "o_orderkey", descending=[True, False]).head(100).sink_csv("out/result.csv")
