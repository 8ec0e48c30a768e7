"""Holds timestamps, times, bytes and typed arrays to pyarrow, DuckDB and openpyxl, and zones to Python's `zoneinfo`.

python tests/interop/types_agree.py target/debug/clinker
"""

import json
import sys
import tempfile
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import openpyxl  # type: ignore[import-untyped]
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from peers_agree import Job, Record

FIRST, LAST = datetime(1, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, 999999, tzinfo=UTC)

# Our type, a value as JSON, the value in Python, and its type in Arrow and in DuckDB.
COLUMNS: list[tuple[str, Any, Any, Any, str]] = [
    ("timestamp", "0001-01-01T00:00:00Z", FIRST, pa.timestamp("us", "UTC"), "TIMESTAMP WITH TIME ZONE"),
    ("timestamp", "9999-12-31T23:59:59.999999Z", LAST, pa.timestamp("us", "UTC"), "TIMESTAMP WITH TIME ZONE"),
    ("time", "23:59:59.250", time(23, 59, 59, 250000), pa.time64("us"), "TIME"),
    ("bytes", "AP8=", b"\x00\xff", pa.binary(), "BLOB"),
    ("bytes", "aGk=", b"hi", pa.binary(), "BLOB"),
    ("array(nullable(int))", [1, None], [1, None], pa.list_(pa.int64()), "BIGINT[]"),
    ("array(bytes)", ["aGk="], [b"hi"], pa.list_(pa.binary()), "BLOB[]"),
    ("array(time)", ["08:05:00"], [time(8, 5)], pa.list_(pa.time64("us")), "TIME[]"),
    (
        "array(timestamp)",
        ["0001-01-01T00:00:00Z"],
        [FIRST],
        pa.list_(pa.timestamp("us", "UTC")),
        "TIMESTAMP WITH TIME ZONE[]",
    ),
]
NAMES = [f"c{at}" for at in range(len(COLUMNS))]
SCHEMA = [{"name": name, "type": f"nullable({column[0]})"} for name, column in zip(NAMES, COLUMNS, strict=True)]
RECORDS: list[Record] = [dict(zip(NAMES, [column[1] for column in COLUMNS], strict=True)), dict.fromkeys(NAMES)]
ARROW = pa.table([pa.array([column[2], None], column[3]) for column in COLUMNS], NAMES)


def pyarrow_and_duckdb_read_our_parquet(job: Job) -> None:
    path = job.write(RECORDS, {"type": "parquet"}, SCHEMA)
    assert pq.read_table(path).equals(ARROW), pq.read_table(path)
    assert [str(kind) for kind in duckdb.read_parquet(str(path)).types] == [column[4] for column in COLUMNS]
    assert duckdb.execute(f"select count(*) from (from read_parquet('{path}') intersect from ARROW)").fetchall() == [
        (2,)
    ]
    assert job.read({"type": "parquet", "path": path.name, "schema": SCHEMA}) == RECORDS


def we_read_their_parquet(job: Job) -> None:
    pq.write_table(ARROW, job.folder / "arrow.parquet")
    duckdb.sql(f"copy (from ARROW) to '{job.folder}/duck.parquet'")
    for name in ["arrow.parquet", "duck.parquet"]:
        assert job.read({"type": "parquet", "path": name, "schema": SCHEMA}) == RECORDS
        [carried, _] = job.read({"type": "parquet", "path": name, "schema": []})
        assert [carried[name] for name in NAMES[:5]] == [
            "0001-01-01 00:00:00",
            "9999-12-31 23:59:59.999999",
            "23:59:59.250",
            "AP8=",
            "hi",
        ]
    pq.write_table(pa.table({"at": [datetime(2031, 4, 9, 10)]}), job.folder / "local.parquet")
    schema = [{"name": "at", "type": "timestamp", "zone": "Europe/Berlin"}]
    assert job.read({"type": "parquet", "path": "local.parquet", "schema": schema}) == [{"at": "2031-04-09T08:00:00Z"}]


def we_read_a_workbook(job: Job) -> None:
    book = openpyxl.Workbook()
    book.worksheets[0].append(["at", "opens", "body", "fees"])
    book.worksheets[0].append([datetime(2031, 4, 9, 10), time(8, 5), "AP8", "[1.50, 2]"])
    book.worksheets[0].append(["2031-04-09T10:00:00Z", "8.05", "aGk=", "[]"])
    book.save(job.folder / "in.xlsx")
    schema = [
        {"name": "at", "type": "timestamp", "zone": "+02:00"},
        {"name": "opens", "type": "time", "format": "%H.%M"},
    ]
    schema += [{"name": "body", "type": "bytes"}, {"name": "fees", "type": "array(decimal)"}]
    assert job.read({"type": "xlsx", "path": "in.xlsx", "schema": schema}) == [
        {"at": "2031-04-09T08:00:00Z", "opens": "08:05:00", "body": "AP8=", "fees": ["1.50", "2"]},
        {"at": "2031-04-09T10:00:00Z", "opens": "08:05:00", "body": "aGk=", "fees": []},
    ]


# Each zone with years in which its clocks changed in some unusual way, and whose rules the machine's database also has.
ZONES = {
    "Europe/Berlin": [1893, 1945, 2023, 2038, 2500, 9998],
    "America/New_York": [1883, 1974, 2007, 2101],
    "Europe/Dublin": [1971, 2023],
    "Australia/Lord_Howe": [2023],
    "Pacific/Apia": [2011],
    "America/Sao_Paulo": [2018],
    "Asia/Kathmandu": [1985],
    "Africa/Monrovia": [1972],
    "Antarctica/Troll": [2023],
}


def changes(zone: ZoneInfo, year: int) -> list[datetime]:
    """The instants in `year` at which the offset of `zone` changed."""
    found = []
    for day in range(366):
        low = datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=day)
        offset, span = low.astimezone(zone).utcoffset(), 1 << 17
        if (low + timedelta(days=1)).astimezone(zone).utcoffset() != offset:
            while span := span // 2:
                if (low + timedelta(seconds=span)).astimezone(zone).utcoffset() == offset:
                    low += timedelta(seconds=span)
            found.append(low + timedelta(seconds=1))
    assert found, (zone, year)
    return found


def expected(zone: ZoneInfo, instant: datetime, local: datetime) -> Record:
    earlier, later = sorted(int(local.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    shown = instant.astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")
    sure = earlier if earlier == later else None
    return {"shown": shown, "name": instant.astimezone(zone).tzname(), "earlier": earlier, "later": later, "sure": sure}


def zones_agree_with_zoneinfo(job: Job) -> None:
    steps = [step * 900 + nudge for step in [*range(-9, 10), 95, 96] for nudge in (-1, 0)]
    cases = [
        (zone, change + step, (change - timedelta(seconds=1)).astimezone(zone).replace(tzinfo=None) + step)
        for zone, years in ((ZoneInfo(name), years) for name, years in ZONES.items())
        for year in years
        for change in changes(zone, year)
        for step in (timedelta(seconds=seconds) for seconds in steps)
    ]
    rows = [f"{zone.key},{instant.isoformat()},{local.isoformat()}\n" for zone, instant, local in cases]
    (job.folder / "in.csv").write_text("zone,at,local\n" + "".join(rows))
    types = {"zone": "string", "at": "timestamp", "local": "date_time"}
    source = {"type": "csv", "path": "in.csv", "schema": [{"name": name, "type": kind} for name, kind in types.items()]}
    cxl = ["emit shown = at.in_zone(zone)", 'emit name = at.format_date("%Z", zone)']
    policies = {"earlier": "earlier", "later": "later", "sure": "null"}
    cxl += [f'emit {name} = local.at_zone(zone, "{policy}").to_epoch("s")' for name, policy in policies.items()]
    sink = {"type": "json", "path": "-", "preserve_nulls": True, "include_unmapped": False}
    nodes = [
        {"type": "source", "name": "in", "config": source},
        {"type": "transform", "name": "zones", "input": "in", "config": {"cxl": "\n".join(cxl)}},
        {"type": "sink", "name": "out", "input": "zones", "config": sink},
    ]
    (job.folder / "zones.yaml").write_text(json.dumps({"pipeline": {"name": "zones"}, "nodes": nodes}))
    for case, found in zip(cases, json.loads(job.run("run", "zones.yaml")), strict=True):
        assert found == expected(*case), (case, found)


def main() -> None:
    for check in [
        pyarrow_and_duckdb_read_our_parquet,
        we_read_their_parquet,
        we_read_a_workbook,
        zones_agree_with_zoneinfo,
    ]:
        with tempfile.TemporaryDirectory() as folder:
            check(Job(Path(sys.argv[1]).resolve(), Path(folder)))
        print("ok", check.__name__)


if __name__ == "__main__":
    main()
