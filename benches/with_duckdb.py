"""The benchmark jobs in DuckDB. `with_duckdb.py JOB [MEMORY]` prints the job's seconds."""

import sys
import time

import duckdb

import suite_jobs
from schemas import CUSTOMER_COLUMNS, FIXED_LAYOUT, ORDER_COLUMNS, PRICE_COLUMNS, READING_COLUMNS, WIDE_COLUMNS


def csv(path: str, columns: dict[str, str] = ORDER_COLUMNS, options: str = "") -> str:
    return f"read_csv('{path}', header=true, auto_detect=false, columns={columns}{options})"


def result(query: str) -> str:
    return f"COPY ({query}) TO 'out/result.csv' (HEADER)"


def etl(orders: str) -> str:
    return result(f"""SELECT order_id, customer_id AS sold_to, upper(region) AS market,
        year(order_date) AS year, sku, CASE WHEN qty >= 10 THEN 'bulk' ELSE 'single' END AS size,
        unit_price * qty::INT AS total, note FROM {orders} WHERE status != 'cancelled'""")


ORDERS = csv("orders.csv")
NESTED = {
    "order_id": "BIGINT",
    "customer": "STRUCT(id BIGINT, address STRUCT(region VARCHAR))",
    "item": "STRUCT(sku VARCHAR, qty BIGINT)",
    "note": "VARCHAR",
}
FIXED_FIELDS = ", ".join(
    f"trim(line[{start + 1}:{start + width}])::{ORDER_COLUMNS[name]} AS {name}"
    for name, (start, width) in FIXED_LAYOUT.items()
)

JOBS = {
    "etl": etl(ORDERS),
    "csv_to_ndjson": f"""COPY (SELECT * REPLACE (unit_price::VARCHAR AS unit_price) FROM {ORDERS})
        TO 'out/result.ndjson' (FORMAT json)""",
    "ndjson_to_csv": result(f"FROM read_json('orders.ndjson', format='newline_delimited', columns={ORDER_COLUMNS})"),
    "route": f"""CREATE TEMP TABLE o AS FROM {ORDERS};
        COPY (FROM o WHERE status = 'open') TO 'out/open.csv' (HEADER);
        COPY (FROM o WHERE status = 'shipped') TO 'out/shipped.csv' (HEADER);
        COPY (FROM o WHERE status NOT IN ('open', 'shipped')) TO 'out/other.csv' (HEADER)""",
    "sort": result(f"FROM {ORDERS} ORDER BY region, unit_price DESC, order_id"),
    "aggregate": result(f"""SELECT customer_id, count(*) AS orders, sum(unit_price * qty::INT) AS spent,
        max(order_date) AS last_order FROM {ORDERS} GROUP BY 1 ORDER BY 1"""),
    "join": result(f"""SELECT order_id, company, tier, unit_price * qty::INT AS total
        FROM {ORDERS} JOIN {csv("customers.csv", CUSTOMER_COLUMNS)} USING (customer_id)"""),
    # DuckDB underestimates the rows of a CSV file, and would then try every pair.
    "as_of": "SET asof_loop_join_threshold = 0; "
    + result(f"""SELECT order_id, since, list_price FROM {ORDERS} o
        ASOF LEFT JOIN {csv("prices.csv", PRICE_COLUMNS)} p ON o.sku = p.sku AND o.order_date >= p.since"""),
    "moving_average": result(f"""SELECT order_id, avg(qty) OVER (PARTITION BY region ORDER BY order_date, order_id
        ROWS 999 PRECEDING) AS usual_qty FROM {ORDERS} ORDER BY order_id"""),
    "wide": result(f"SELECT *, c0 + c4 AS total FROM {csv('wide.csv', WIDE_COLUMNS)} WHERE c1 != 'other'"),
    "quoted": etl(csv("quoted.csv", options=r", new_line='\r\n'")),
    "floats": result(f"""SELECT *, volts * amps AS watts, hour(taken) AS hour
        FROM {csv("readings.csv", READING_COLUMNS)} WHERE celsius > 5.0"""),
    "nulls": result(f"""SELECT order_id, order_date, unit_price * qty::INT AS total, coalesce(qty, 0) AS units,
        year(order_date) AS year FROM {csv("sparse.csv")}"""),
    "strings": result(f"""SELECT order_id, regexp_extract(note, 'ref ([0-9]+)', 1) AS ref,
        lower(replace(sku, 'SKU-', '')) AS code, left(region, 3) || '/' || status AS label,
        contains(note, 'desk') AS at_desk FROM {ORDERS} WHERE regexp_matches(note, '^[a-z ,]+ ref')"""),
    "nested_json": result(f"""SELECT order_id, customer.id AS "customer.id",
        customer.address.region AS "customer.address.region", item.sku AS "item.sku", item.qty AS "item.qty", note
        FROM read_json('nested.ndjson', format='newline_delimited', columns={NESTED})"""),
    "json_array": result(f"FROM read_json('orders.json', format='array', columns={ORDER_COLUMNS})"),
    "fixed_in": result(f"""SELECT {FIXED_FIELDS}
        FROM read_csv('orders.dat', header=false, auto_detect=false, columns={{'line': 'VARCHAR'}})"""),
    "fixed_out": f"""COPY (SELECT lpad(order_id::VARCHAR, 10, ' ') || lpad(customer_id::VARCHAR, 8, ' ')
        || rpad(status, 10, ' ') || strftime(order_date, '%Y%m%d') || lpad(qty::VARCHAR, 4, ' ')
        || lpad(unit_price::VARCHAR, 10, ' ') || sku FROM {ORDERS}) TO 'out/result.dat' (HEADER false)""",
    "gzip": etl(csv("orders.csv.gz")),
    "dead_letters": etl(csv("dirty.csv", options=", store_rejects=true"))
    + "; COPY reject_errors TO 'out/rejects.csv' (HEADER)",
    "small_files": etl(csv("parts/*.csv")),
}

if __name__ == "__main__":
    job, *memory = sys.argv[1:]
    connection = duckdb.connect(config={"memory_limit": memory[0] + "iB"} if memory else {})
    connection.execute("SET enable_progress_bar = false")
    sql = JOBS.get(job) or suite_jobs.load(job)["DUCKDB"]
    start = time.perf_counter()
    connection.execute(sql)
    print(time.perf_counter() - start)
