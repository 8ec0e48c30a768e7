"""Write the benchmark's input files into the working directory: `data.py [ROWS [SEED]]`."""

import sys

import duckdb

DEFAULT_ROWS = 3_000_000

GENERATE = """
CREATE MACRO pick(i, salt, n) AS (hash(i * 16 + salt + {seed}::BIGINT * 1000000007) % n)::BIGINT;
CREATE TABLE orders AS SELECT i + 1 AS order_id, pick(i, 1, 200000) + 1 AS customer_id,
  ['north','south','east','west','central','île-de-france','overseas'][pick(i, 2, 7) + 1] AS region,
  ['open','shipped','shipped','shipped','returned','cancelled'][pick(i, 3, 6) + 1] AS status,
  DATE '2020-01-01' + pick(i, 4, 2000)::INT AS order_date, pick(i, 5, 20) + 1 AS qty,
  ((pick(i, 6, 99900) + 100) * 0.01)::DECIMAL(12,2) AS unit_price,
  'SKU-' || upper(substr(md5(pick(i, 7, 50000)::VARCHAR), 1, 8)) AS sku,
  CASE pick(i, 8, 100) WHEN 0 THEN 'call first' || chr(10) || 'gate code ' || pick(i, 9, 9999)
    WHEN 1 THEN 'marked "fragile" on box ' || pick(i, 9, 99)
    ELSE ['leave at the front desk','gift wrap, no receipt','standard delivery','repeat order from web shop',
          'deliver after five in the evening'][pick(i, 9, 5) + 1] || ' ref ' || pick(i, 10, 1000000) END AS note
  FROM range({rows}) t(i);
COPY orders TO 'orders.csv' (HEADER);
COPY (SELECT * REPLACE (unit_price::VARCHAR AS unit_price) FROM orders) TO 'orders.ndjson' (FORMAT json);
COPY (SELECT i + 1 AS customer_id, 'Company ' || substr(md5(i::VARCHAR), 1, 10) AS company,
  ['gold','silver','bronze'][pick(i, 11, 3) + 1] AS tier FROM range(190000) t(i)) TO 'customers.csv' (HEADER);
"""


def generate(rows: int = DEFAULT_ROWS, seed: int = 0) -> None:
    """Write orders.csv, orders.ndjson and customers.csv. The same arguments give the same bytes."""
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false;" + GENERATE.format(rows=rows, seed=seed))


if __name__ == "__main__":
    generate(*map(int, sys.argv[1:]))
