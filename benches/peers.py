"""The benchmark jobs in DuckDB and Polars. `peers.py ENGINE JOB [MEMORY]` prints the job's seconds.

Each engine is imported only when it runs, so that the other does not count in its peak memory.
"""

import sys
import time

COLUMNS = {
    "order_id": "BIGINT",
    "customer_id": "BIGINT",
    "region": "VARCHAR",
    "status": "VARCHAR",
    "order_date": "DATE",
    "qty": "BIGINT",
    "unit_price": "DECIMAL(12,2)",
    "sku": "VARCHAR",
    "note": "VARCHAR",
}


def duckdb_job(job: str, memory: str | None) -> float:
    import duckdb

    orders = f"read_csv('orders.csv', header=true, auto_detect=false, columns={COLUMNS})"
    customers = (
        "read_csv('customers.csv', header=true, auto_detect=false, "
        "columns={'customer_id':'BIGINT','company':'VARCHAR','tier':'VARCHAR'})"
    )
    to_csv = "TO 'out/result.csv' (HEADER)"
    sql = {
        "etl": f"""COPY (SELECT order_id, customer_id AS sold_to, upper(region) AS market,
            year(order_date) AS year, sku, CASE WHEN qty >= 10 THEN 'bulk' ELSE 'single' END AS size,
            unit_price * qty::INT AS total, note FROM {orders} WHERE status != 'cancelled') {to_csv}""",
        "csv_to_ndjson": f"""COPY (SELECT * REPLACE (unit_price::VARCHAR AS unit_price) FROM {orders})
            TO 'out/result.ndjson' (FORMAT json)""",
        "ndjson_to_csv": f"""COPY (FROM read_json('orders.ndjson', format='newline_delimited',
            columns={COLUMNS})) {to_csv}""",
        "route": f"""CREATE TEMP TABLE o AS FROM {orders};
            COPY (FROM o WHERE status = 'open') TO 'out/open.csv' (HEADER);
            COPY (FROM o WHERE status = 'shipped') TO 'out/shipped.csv' (HEADER);
            COPY (FROM o WHERE status NOT IN ('open', 'shipped')) TO 'out/other.csv' (HEADER)""",
        "sort": f"COPY (FROM {orders} ORDER BY region, unit_price DESC, order_id) {to_csv}",
        "aggregate": f"""COPY (SELECT customer_id, count(*) AS orders, sum(unit_price * qty::INT) AS spent,
            max(order_date) AS last_order FROM {orders} GROUP BY 1 ORDER BY 1) {to_csv}""",
        "join": f"""COPY (SELECT order_id, company, tier, unit_price * qty::INT AS total
            FROM {orders} JOIN {customers} USING (customer_id)) {to_csv}""",
    }[job]
    connection = duckdb.connect(config={"memory_limit": memory + "iB"} if memory else {})
    connection.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    connection.execute(sql)
    return time.perf_counter() - start


def polars_job(job: str) -> float:
    import polars as pl
    from polars import col

    types: dict[str, pl.DataType] = {
        "BIGINT": pl.Int64(),
        "VARCHAR": pl.String(),
        "DATE": pl.Date(),
        "DECIMAL(12,2)": pl.Decimal(12, 2),
    }
    schema = {name: types[kind] for name, kind in COLUMNS.items()}
    start = time.perf_counter()
    orders = pl.scan_csv("orders.csv", schema=schema)
    total = col("unit_price") * col("qty")
    result = "out/result.csv"
    if job == "etl":
        orders.filter(col("status") != "cancelled").select(
            "order_id",
            sold_to="customer_id",
            market=col("region").str.to_uppercase(),
            year=col("order_date").dt.year(),
            sku="sku",
            size=pl.when(col("qty") >= 10).then(pl.lit("bulk")).otherwise(pl.lit("single")),
            total=total,
            note="note",
        ).sink_csv(result)
    elif job == "csv_to_ndjson":
        orders.sink_ndjson("out/result.ndjson")
    elif job == "ndjson_to_csv":
        pl.scan_ndjson("orders.ndjson", schema=schema | {"unit_price": pl.String()}).with_columns(
            col("unit_price").cast(schema["unit_price"])
        ).sink_csv(result)
    elif job == "route":
        status = col("status")
        branches = {
            "open": status == "open",
            "shipped": status == "shipped",
            "other": ~status.is_in(["open", "shipped"]),
        }
        pl.collect_all(
            [orders.filter(test).sink_csv(f"out/{name}.csv", lazy=True) for name, test in branches.items()],
            engine="streaming",
        )
    elif job == "sort":
        orders.sort("region", "unit_price", "order_id", descending=[False, True, False]).sink_csv(result)
    elif job == "aggregate":
        orders.group_by("customer_id").agg(orders=pl.len(), spent=total.sum(), last_order=col("order_date").max()).sort(
            "customer_id"
        ).sink_csv(result)
    elif job == "join":
        customers = pl.scan_csv(
            "customers.csv", schema={"customer_id": pl.Int64, "company": pl.String, "tier": pl.String}
        )
        orders.join(customers, on="customer_id").select("order_id", "company", "tier", total=total).sink_csv(result)
    return time.perf_counter() - start


if __name__ == "__main__":
    engine, job, *memory = sys.argv[1:]
    print(polars_job(job) if engine == "polars" else duckdb_job(job, memory[0] if memory else None))
