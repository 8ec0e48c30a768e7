"""The benchmark jobs in Polars. `with_polars.py JOB` prints the job's seconds."""

import sys
import time
from collections.abc import Callable

import polars as pl
from polars import col

import suite_jobs
from schemas import CUSTOMER_COLUMNS, FIXED_LAYOUT, MONEY, ORDER_COLUMNS, PRICE_COLUMNS, READING_COLUMNS, WIDE_COLUMNS

TYPES: dict[str, pl.DataType] = {
    "BIGINT": pl.Int64(),
    "DOUBLE": pl.Float64(),
    "VARCHAR": pl.String(),
    "DATE": pl.Date(),
    "TIMESTAMP": pl.Datetime(),
    MONEY: pl.Decimal(12, 2),
}
RESULT = "out/result.csv"
TOTAL = col("unit_price") * col("qty")


def schema(columns: dict[str, str]) -> dict[str, pl.DataType]:
    return {name: TYPES[kind] for name, kind in columns.items()}


def csv(path: str = "orders.csv", columns: dict[str, str] = ORDER_COLUMNS) -> pl.LazyFrame:
    return pl.scan_csv(path, schema=schema(columns))


def etl(orders: pl.LazyFrame) -> pl.LazyFrame:
    return orders.filter(col("status") != "cancelled").select(
        "order_id",
        sold_to="customer_id",
        market=col("region").str.to_uppercase(),
        year=col("order_date").dt.year(),
        sku="sku",
        size=pl.when(col("qty") >= 10).then(pl.lit("bulk")).otherwise(pl.lit("single")),
        total=TOTAL,
        note="note",
    )


def sink_all(outputs: dict[str, pl.LazyFrame]) -> None:
    sinks = [frame.sink_csv(f"out/{name}.csv", lazy=True) for name, frame in outputs.items()]
    pl.collect_all(sinks, engine="streaming")


def route() -> None:
    orders, status = csv(), col("status")
    other = ~status.is_in(["open", "shipped"])
    branches = {"open": status == "open", "shipped": status == "shipped", "other": other}
    sink_all({name: orders.filter(test) for name, test in branches.items()})


def dead_letters() -> None:
    orders = csv("dirty.csv", ORDER_COLUMNS | {"qty": "VARCHAR"})
    qty = col("qty").cast(pl.Int64, strict=False)
    sound = orders.with_columns(qty).filter(col("qty").is_not_null())
    sink_all({"result": etl(sound), "rejects": orders.filter(qty.is_null())})


def from_json(read: Callable[[dict[str, pl.DataType]], pl.LazyFrame]) -> None:
    orders = read(schema(ORDER_COLUMNS | {"unit_price": "VARCHAR"}))
    orders.with_columns(col("unit_price").cast(TYPES[MONEY])).sink_csv(RESULT)


def nested_json() -> None:
    customer = pl.Struct({"id": pl.Int64, "address": pl.Struct({"region": pl.String})})
    item = pl.Struct({"sku": pl.String, "qty": pl.Int64})
    columns = {"order_id": pl.Int64(), "customer": customer, "item": item, "note": pl.String()}
    pl.scan_ndjson("nested.ndjson", schema=columns).select(
        "order_id",
        col("customer").struct["id"].alias("customer.id"),
        col("customer").struct["address"].struct["region"].alias("customer.address.region"),
        col("item").struct["sku"].alias("item.sku"),
        col("item").struct["qty"].alias("item.qty"),
        "note",
    ).sink_csv(RESULT)


def strings() -> None:
    csv().filter(col("note").str.contains("^[a-z ,]+ ref")).select(
        "order_id",
        ref=col("note").str.extract("ref ([0-9]+)", 1),
        code=col("sku").str.replace_all("SKU-", "", literal=True).str.to_lowercase(),
        label=col("region").str.head(3) + "/" + col("status"),
        at_desk=col("note").str.contains("desk", literal=True),
    ).sink_csv(RESULT)


def as_of() -> None:
    orders, prices = csv().sort("order_date"), csv("prices.csv", PRICE_COLUMNS).sort("since")
    priced = orders.join_asof(prices, left_on="order_date", right_on="since", by="sku", check_sortedness=False)
    priced.select("order_id", "since", "list_price").sink_csv(RESULT)


def moving_average() -> None:
    mean = col("qty").rolling_mean(1000, min_samples=1).over("region", order_by=["order_date", "order_id"])
    csv().select("order_id", usual_qty=mean).sink_csv(RESULT)


def fixed_in() -> None:
    def field(name: str) -> pl.Expr:
        text, kind = col("line").str.slice(*FIXED_LAYOUT[name]).str.strip_chars(), ORDER_COLUMNS[name]
        return (text.str.to_date("%Y-%m-%d") if kind == "DATE" else text.cast(TYPES[kind])).alias(name)

    lines = pl.scan_csv("orders.dat", has_header=False, schema={"line": pl.String})
    lines.select(map(field, FIXED_LAYOUT)).sink_csv(RESULT)


def fixed_out() -> None:
    def number(name: str) -> pl.Expr:
        return col(name).cast(pl.String).str.pad_start(FIXED_LAYOUT[name][1])

    status, day = col("status").str.pad_end(10), col("order_date").dt.strftime("%Y%m%d")
    fields = number("order_id"), number("customer_id"), status, day, number("qty"), number("unit_price"), col("sku")
    csv().select(pl.concat_str(fields)).sink_csv("out/result.dat", include_header=False)


JOBS: dict[str, Callable[[], object]] = {
    "etl": lambda: etl(csv()).sink_csv(RESULT),
    "csv_to_ndjson": lambda: csv().sink_ndjson("out/result.ndjson"),
    "ndjson_to_csv": lambda: from_json(lambda columns: pl.scan_ndjson("orders.ndjson", schema=columns)),
    "route": route,
    "sort": lambda: csv().sort("region", "unit_price", "order_id", descending=[False, True, False]).sink_csv(RESULT),
    "aggregate": lambda: (
        csv()
        .group_by("customer_id")
        .agg(orders=pl.len(), spent=TOTAL.sum(), last_order=col("order_date").max())
        .sort("customer_id")
        .sink_csv(RESULT)
    ),
    "join": lambda: (
        csv()
        .join(csv("customers.csv", CUSTOMER_COLUMNS), on="customer_id")
        .select("order_id", "company", "tier", total=TOTAL)
        .sink_csv(RESULT)
    ),
    "as_of": as_of,
    "moving_average": moving_average,
    "wide": lambda: (
        csv("wide.csv", WIDE_COLUMNS)
        .filter(col("c1") != "other")
        .with_columns(total=col("c0") + col("c4"))
        .sink_csv(RESULT)
    ),
    "quoted": lambda: etl(csv("quoted.csv")).sink_csv(RESULT),
    "floats": lambda: (
        csv("readings.csv", READING_COLUMNS)
        .filter(col("celsius") > 5.0)
        .with_columns(watts=col("volts") * col("amps"), hour=col("taken").dt.hour())
        .sink_csv(RESULT)
    ),
    "nulls": lambda: (
        csv("sparse.csv")
        .select("order_id", "order_date", total=TOTAL, units=col("qty").fill_null(0), year=col("order_date").dt.year())
        .sink_csv(RESULT)
    ),
    "strings": strings,
    "nested_json": nested_json,
    "json_array": lambda: from_json(lambda columns: pl.read_json("orders.json", schema=columns).lazy()),
    "fixed_in": fixed_in,
    "fixed_out": fixed_out,
    "gzip": lambda: etl(csv("orders.csv.gz")).sink_csv(RESULT),
    "dead_letters": dead_letters,
    "small_files": lambda: etl(csv("parts/*.csv")).sink_csv(RESULT),
}

if __name__ == "__main__":
    job = JOBS.get(sys.argv[1]) or suite_jobs.load(sys.argv[1])["polars_job"]
    start = time.perf_counter()
    job()
    print(time.perf_counter() - start)
