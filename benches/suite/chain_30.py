"""Thirty small transforms in a row."""

import polars as pl
from polars import col

from tables import read, scan

DATA = "events"
ORDERED = True
DUCKDB = f"""COPY (
    WITH step0 AS (FROM {read("events")}),
      step1 AS (SELECT *, (user_id * 3 + event_id) % 1000 AS n0 FROM step0),
      step2 AS (SELECT *, seconds * 0.5 + n0 AS x0 FROM step1),
      step3 AS (SELECT *, CASE WHEN n0 > 500 THEN country ELSE kind END AS b0 FROM step2),
      step4 AS (SELECT *, lower(b0) AS t0 FROM step3),
      step5 AS (FROM step4 WHERE n0 != 7),
      step6 AS (SELECT *, (n0 * 3 + event_id) % 1000 AS n1 FROM step5),
      step7 AS (SELECT *, x0 * 0.5 + n1 AS x1 FROM step6),
      step8 AS (SELECT *, CASE WHEN n1 > 500 THEN country ELSE t0 END AS b1 FROM step7),
      step9 AS (SELECT *, upper(b1) AS t1 FROM step8),
      step10 AS (FROM step9 WHERE n1 != 8),
      step11 AS (SELECT *, (n1 * 3 + event_id) % 1000 AS n2 FROM step10),
      step12 AS (SELECT *, x1 * 0.5 + n2 AS x2 FROM step11),
      step13 AS (SELECT *, CASE WHEN n2 > 500 THEN country ELSE t1 END AS b2 FROM step12),
      step14 AS (SELECT *, lower(b2) AS t2 FROM step13),
      step15 AS (FROM step14 WHERE n2 != 9),
      step16 AS (SELECT *, (n2 * 3 + event_id) % 1000 AS n3 FROM step15),
      step17 AS (SELECT *, x2 * 0.5 + n3 AS x3 FROM step16),
      step18 AS (SELECT *, CASE WHEN n3 > 500 THEN country ELSE t2 END AS b3 FROM step17),
      step19 AS (SELECT *, upper(b3) AS t3 FROM step18),
      step20 AS (FROM step19 WHERE n3 != 10),
      step21 AS (SELECT *, (n3 * 3 + event_id) % 1000 AS n4 FROM step20),
      step22 AS (SELECT *, x3 * 0.5 + n4 AS x4 FROM step21),
      step23 AS (SELECT *, CASE WHEN n4 > 500 THEN country ELSE t3 END AS b4 FROM step22),
      step24 AS (SELECT *, lower(b4) AS t4 FROM step23),
      step25 AS (FROM step24 WHERE n4 != 11),
      step26 AS (SELECT *, (n4 * 3 + event_id) % 1000 AS n5 FROM step25),
      step27 AS (SELECT *, x4 * 0.5 + n5 AS x5 FROM step26),
      step28 AS (SELECT *, CASE WHEN n5 > 500 THEN country ELSE t4 END AS b5 FROM step27),
      step29 AS (SELECT *, upper(b5) AS t5 FROM step28),
      step30 AS (FROM step29 WHERE n5 != 12)
    SELECT event_id, n5, x5, t5 FROM step30
) TO 'out/result.csv'"""


def polars_job() -> None:
    rows = scan("events")
    rows = rows.with_columns(n0=(col("user_id") * 3 + col("event_id")) % 1000)
    rows = rows.with_columns(x0=col("seconds") * 0.5 + col("n0"))
    rows = rows.with_columns(b0=pl.when(col("n0") > 500).then("country").otherwise("kind"))
    rows = rows.with_columns(t0=col("b0").str.to_lowercase())
    rows = rows.filter(col("n0") != 7)
    rows = rows.with_columns(n1=(col("n0") * 3 + col("event_id")) % 1000)
    rows = rows.with_columns(x1=col("x0") * 0.5 + col("n1"))
    rows = rows.with_columns(b1=pl.when(col("n1") > 500).then("country").otherwise("t0"))
    rows = rows.with_columns(t1=col("b1").str.to_uppercase())
    rows = rows.filter(col("n1") != 8)
    rows = rows.with_columns(n2=(col("n1") * 3 + col("event_id")) % 1000)
    rows = rows.with_columns(x2=col("x1") * 0.5 + col("n2"))
    rows = rows.with_columns(b2=pl.when(col("n2") > 500).then("country").otherwise("t1"))
    rows = rows.with_columns(t2=col("b2").str.to_lowercase())
    rows = rows.filter(col("n2") != 9)
    rows = rows.with_columns(n3=(col("n2") * 3 + col("event_id")) % 1000)
    rows = rows.with_columns(x3=col("x2") * 0.5 + col("n3"))
    rows = rows.with_columns(b3=pl.when(col("n3") > 500).then("country").otherwise("t2"))
    rows = rows.with_columns(t3=col("b3").str.to_uppercase())
    rows = rows.filter(col("n3") != 10)
    rows = rows.with_columns(n4=(col("n3") * 3 + col("event_id")) % 1000)
    rows = rows.with_columns(x4=col("x3") * 0.5 + col("n4"))
    rows = rows.with_columns(b4=pl.when(col("n4") > 500).then("country").otherwise("t3"))
    rows = rows.with_columns(t4=col("b4").str.to_lowercase())
    rows = rows.filter(col("n4") != 11)
    rows = rows.with_columns(n5=(col("n4") * 3 + col("event_id")) % 1000)
    rows = rows.with_columns(x5=col("x4") * 0.5 + col("n5"))
    rows = rows.with_columns(b5=pl.when(col("n5") > 500).then("country").otherwise("t4"))
    rows = rows.with_columns(t5=col("b5").str.to_uppercase())
    rows = rows.filter(col("n5") != 12)
    rows.select("event_id", "n5", "x5", "t5").sink_csv("out/result.csv")
