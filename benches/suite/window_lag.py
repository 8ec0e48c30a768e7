"""The change from each user's previous event."""

from polars import col

from tables import read, scan

DATA = "events"
ORDERED = False
DUCKDB = f"""COPY (
    SELECT event_id, user_id, seen_at, amount,
      amount - lag(amount) OVER (PARTITION BY user_id ORDER BY seen_at, event_id) AS change
    FROM {read("events")}
) TO 'out/result.csv'"""


def polars_job() -> None:
    events = scan("events").select("event_id", "user_id", "seen_at", "amount")
    change = col("amount").diff().over("user_id", order_by=["seen_at", "event_id"])
    events.with_columns(change=change).sink_csv("out/result.csv")
