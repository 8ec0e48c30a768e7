"""Write benchmark inputs into the working directory: `data.py [--rows N] NAME...`.

The same rows and seed give the same bytes.
"""

import argparse
from collections.abc import Collection
from pathlib import Path

import duckdb

import suite_jobs
from schemas import WIDE_COLUMNS

DEFAULT_ROWS = 3_000_000
SMALL_FILES = 5000

ORDERS = """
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
"""

SUITE_MACROS = """
SET enable_progress_bar = false;
CREATE MACRO pick(i, salt, n) AS (hash(i * 64 + salt + {seed}::BIGINT * 1000000007) % n::UBIGINT)::BIGINT;
CREATE MACRO size(divisor) AS greatest({rows} // divisor, 10);
"""

WIDE_VALUES = {
    "BIGINT": "pick(order_id * 256 + {0}, 1, 100000)",
    "VARCHAR": "['red','green','blue','other'][pick(order_id * 256 + {0}, 1, 4) + 1]",
    "DECIMAL(12,2)": "(pick(order_id * 256 + {0}, 1, 99999) * 0.01)::DECIMAL(12,2)",
    "DATE": "DATE '2020-01-01' + pick(order_id * 256 + {0}, 1, 2000)::INT",
}
WIDE = ", ".join(f"{WIDE_VALUES[kind].format(name[1:])} AS {name}" for name, kind in WIDE_COLUMNS.items())
AS_JSON = "(SELECT * REPLACE (unit_price::VARCHAR AS unit_price) FROM orders)"
AS_LINES = "(HEADER false, QUOTE '', DELIMITER '\x01')"

INPUTS = {
    "orders.csv": "COPY orders TO 'orders.csv' (HEADER)",
    "orders.csv.gz": "COPY orders TO 'orders.csv.gz' (HEADER)",
    "orders.ndjson": f"COPY {AS_JSON} TO 'orders.ndjson' (FORMAT json)",
    "orders.json": f"COPY {AS_JSON} TO 'orders.json' (FORMAT json, ARRAY true)",
    "customers.csv": """COPY (SELECT i + 1 AS customer_id, 'Company ' || substr(md5(i::VARCHAR), 1, 10) AS company,
        ['gold','silver','bronze'][pick(i, 11, 3) + 1] AS tier FROM range(190000) t(i)) TO 'customers.csv' (HEADER)""",
    "prices.csv": """COPY (SELECT sku, order_date AS since, min(unit_price) AS list_price FROM orders
        WHERE order_id % 6 = 0 GROUP BY ALL ORDER BY since, sku) TO 'prices.csv' (HEADER)""",
    "quoted.csv": r"COPY orders TO 'quoted.csv' (HEADER, FORCE_QUOTE *, NEW_LINE '\r\n')",
    "wide.csv": f"COPY (SELECT {WIDE} FROM orders WHERE order_id % 15 = 0) TO 'wide.csv' (HEADER)",
    "readings.csv": """COPY (SELECT order_id AS id,
        strftime(order_date + to_seconds(pick(order_id, 12, 86400)), '%Y-%m-%dT%H:%M:%S') AS taken,
        pick(order_id, 13, 1000000) / 1000 AS volts, pick(order_id, 14, 1000000000) / 999983 + 1 AS amps,
        pick(order_id, 15, 8000) / 100 AS celsius FROM orders) TO 'readings.csv' (HEADER)""",
    "sparse.csv": """COPY (SELECT * REPLACE (if(pick(order_id, 12, 3) > 0, qty, NULL) AS qty,
        if(pick(order_id, 13, 3) > 0, order_date, NULL) AS order_date,
        [NULL, 0, unit_price][pick(order_id, 14, 3) + 1]::DECIMAL(12,2) AS unit_price) FROM orders)
        TO 'sparse.csv' (HEADER)""",
    "dirty.csv": """COPY (SELECT * REPLACE (if(pick(order_id, 12, 20) = 0, 'many', qty::VARCHAR) AS qty) FROM orders)
        TO 'dirty.csv' (HEADER)""",
    "nested.ndjson": """COPY (SELECT order_id, {id: customer_id, address: {region: region}} AS customer,
        {sku: sku, qty: qty} AS item, note FROM orders) TO 'nested.ndjson' (FORMAT json)""",
    "orders.dat": f"""COPY (SELECT format('{{:>10}}{{:>8}}{{:<10}}{{}}{{:>4}}{{:>10}}{{}}', order_id, customer_id,
        status, order_date::VARCHAR, qty, unit_price::VARCHAR, sku) FROM orders) TO 'orders.dat' {AS_LINES}""",
    "orders.xml": f"""COPY (SELECT '<orders>' UNION ALL SELECT format('<order id="{{}}"><region>{{}}</region>'
        || '<date>{{}}</date><qty>{{}}</qty><price>{{}}</price><sku>{{}}</sku></order>', order_id, region,
        order_date::VARCHAR, qty, unit_price::VARCHAR, sku) FROM orders UNION ALL SELECT '</orders>')
        TO 'orders.xml' {AS_LINES}""",
}


def generate(names: Collection[str], rows: int, seed: int) -> None:
    """Write the inputs of these names. `parts` is a folder of small files, and a `.sql` is a script of the suite."""
    scripts = {name for name in names if name.endswith(".sql")}
    for script in scripts:
        with duckdb.connect() as connection:
            connection.execute(
                SUITE_MACROS.format(rows=rows, seed=seed) + (suite_jobs.FOLDER / "data" / script).read_text()
            )
    if others := set(names) - scripts:
        write_orders(others, rows, seed)


def write_orders(names: Collection[str], rows: int, seed: int) -> None:
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false;" + ORDERS.format(rows=rows, seed=seed))
        for name in names:
            if name == "parts":
                write_parts(connection, max(rows // 6 // SMALL_FILES, 1))
            else:
                connection.execute(INPUTS[name])
    kinds = {"BIGINT": "int", "VARCHAR": "string", "DECIMAL(12,2)": "decimal, scale: 2", "DATE": "date"}
    Path("wide.schema.yaml").write_text(
        "".join(f"- {{ name: {name}, type: {kinds[t]} }}\n" for name, t in WIDE_COLUMNS.items())
    )


def write_parts(connection: duckdb.DuckDBPyConnection, rows_each: int) -> None:
    Path("parts").mkdir()
    for part in range(SMALL_FILES):
        rows = f"order_id BETWEEN {part * rows_each + 1} AND {(part + 1) * rows_each}"
        connection.execute(f"COPY (FROM orders WHERE {rows}) TO 'parts/{part:04}.csv' (HEADER)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*INPUTS, "parts"])
    parser.add_argument("--rows", type=int, default=DEFAULT_ROWS)
    options = parser.parse_args()
    generate(options.names, options.rows, seed=0)
