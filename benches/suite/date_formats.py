"""Read dates and times in three formats, and write them as ISO 8601."""

from polars import col

from tables import read, scan

DATA = "dates"
ORDERED = True
DUCKDB = f"""COPY (
    SELECT id, strptime(born, '%d/%m/%Y')::DATE AS born, strptime(joined, '%d-%b-%Y')::DATE AS joined,
      strptime(seen, '%d.%m.%Y %H:%M:%S') AS seen FROM {read("dates")}
) TO 'out/result.csv'"""


def polars_job() -> None:
    scan("dates").with_columns(
        col("born").str.to_date("%d/%m/%Y"),
        col("joined").str.to_date("%d-%b-%Y"),
        col("seen").str.to_datetime("%d.%m.%Y %H:%M:%S", cache=False),
    ).sink_csv("out/result.csv")
