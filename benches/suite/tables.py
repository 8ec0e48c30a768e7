"""The columns of each CSV input, so that neither peer spends time guessing them."""

import polars as pl

COLUMNS = {
    "groups": {
        "id1": "VARCHAR",
        "id2": "VARCHAR",
        "id3": "VARCHAR",
        "id4": "BIGINT",
        "id5": "BIGINT",
        "id6": "BIGINT",
        "v1": "BIGINT",
        "v2": "BIGINT",
        "v3": "DOUBLE",
    },
    "x": {
        "id1": "BIGINT",
        "id2": "BIGINT",
        "id3": "BIGINT",
        "id4": "VARCHAR",
        "id5": "VARCHAR",
        "id6": "VARCHAR",
        "v1": "DOUBLE",
    },
    "big": {
        "id1": "BIGINT",
        "id2": "BIGINT",
        "id3": "BIGINT",
        "id4": "VARCHAR",
        "id5": "VARCHAR",
        "id6": "VARCHAR",
        "v2": "DOUBLE",
    },
    "events": {
        "event_id": "BIGINT",
        "user_id": "BIGINT",
        "seen_at": "TIMESTAMP",
        "kind": "VARCHAR",
        "country": "VARCHAR",
        "page": "VARCHAR",
        "campaign_id": "BIGINT",
        "amount": "DECIMAL(15,2)",
        "seconds": "DOUBLE",
    },
    "dates": {
        "id": "BIGINT",
        "born": "VARCHAR",
        "joined": "VARCHAR",
        "seen": "VARCHAR",
    },
}
TYPES: dict[str, pl.DataType] = {
    "BIGINT": pl.Int64(),
    "DOUBLE": pl.Float64(),
    "DECIMAL(15,2)": pl.Decimal(15, 2),
    "VARCHAR": pl.String(),
    "DATE": pl.Date(),
    "TIMESTAMP": pl.String(),
}


def read(table: str) -> str:
    """The table in DuckDB's SQL."""
    return f"(FROM read_csv('{table}.csv', header=true, auto_detect=false, columns={COLUMNS[table]}))"


def scan(table: str) -> pl.LazyFrame:
    """Times are read as text and then parsed, which is several times as fast as naming their type in the schema."""
    columns = COLUMNS[table]
    rows = pl.scan_csv(f"{table}.csv", schema={name: TYPES[kind] for name, kind in columns.items()})
    times = [name for name, kind in columns.items() if kind == "TIMESTAMP"]
    return rows.with_columns(pl.col(times).str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False)) if times else rows
