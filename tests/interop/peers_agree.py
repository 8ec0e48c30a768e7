"""Holds clinker's files to programs that share no code with it, in both directions where they can write.

python tests/interop/peers_agree.py target/debug/clinker
"""

import datetime
import json
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import hl7  # type: ignore[import-untyped]
import mt940
import openpyxl  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]
from pydifact.parser import Parser
from pyx12.x12file import X12Reader  # type: ignore[import-untyped]

Record = dict[str, Any]


@dataclass
class Job:
    clinker: Path
    folder: Path

    def run(self, *arguments: str) -> str:
        done = subprocess.run([self.clinker, *arguments], cwd=self.folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def copy(self, source: Record, sink: Record) -> str:
        nodes = [
            {"type": "source", "name": "in", "config": source},
            {"type": "sink", "name": "out", "input": "in", "config": sink},
        ]
        (self.folder / "copy.yaml").write_text(json.dumps({"pipeline": {"name": "copy"}, "nodes": nodes}))
        return self.run("run", "copy.yaml")

    def read(self, source: Record) -> list[Record]:
        printed = self.copy(source, {"type": "json", "path": "-", "preserve_nulls": True})
        records: list[Record] = json.loads(printed, parse_float=Decimal)
        return records

    def write(self, records: list[Record], sink: Record, schema: list[Record] | None = None) -> Path:
        (self.folder / "in.json").write_text(json.dumps(records))
        self.copy({"type": "json", "path": "in.json", "schema": schema or []}, {"path": "out", **sink})
        return self.folder / "out"


def duckdb_and_pyarrow_read_our_parquet(job: Job) -> None:
    day, moment = datetime.date(2031, 4, 9), datetime.datetime(2031, 4, 9, 8, 30, 0, 250000)
    wide = "-12345678901234567890.123456789012345678"
    # The source's column and value, the types that DuckDB and pyarrow find, and the value that both do.
    columns: list[tuple[Record, Any, str, str, Any]] = [
        ({"type": "bool"}, True, "BOOLEAN", "bool", True),
        ({"type": "int"}, -(2**63), "BIGINT", "int64", -(2**63)),
        ({"type": "float"}, 0.1, "DOUBLE", "double", 0.1),
        (
            {"type": "decimal", "precision": 9, "scale": 2},
            "-12.5",
            "DECIMAL(9,2)",
            "decimal128(9, 2)",
            Decimal("-12.5"),
        ),
        ({"type": "decimal", "scale": 3}, "1.125", "DECIMAL(38,3)", "decimal128(38, 3)", Decimal("1.125")),
        ({"type": "decimal"}, wide, "DECIMAL(38,18)", "decimal128(38, 18)", Decimal(wide)),
        ({"type": "string"}, "é🦀\n", "VARCHAR", "string", "é🦀\n"),
        ({"type": "bytes"}, "AP8=", "BLOB", "binary", b"\0\xff"),
        ({"type": "date"}, "2031-04-09", "DATE", "date32[day]", day),
        ({"type": "date_time"}, "2031-04-09T08:30:00.25", "TIMESTAMP", "timestamp[us]", moment),
        ({"type": "time"}, "08:30:00.25", "TIME", "time64[us]", moment.time()),
        ({"type": "array(nullable(int))"}, [1, None, 3], "BIGINT[]", "list<element: int64>", [1, None, 3]),
        (
            {"type": "array(array(string))"},
            [["a", "b"], [], ["c"]],
            "VARCHAR[][]",
            "list<element: list<element: string>>",
            [["a", "b"], [], ["c"]],
        ),
        ({"type": "array"}, [1, "a"], "JSON", "extension<arrow.json>", '[1,"a"]'),
        ({"type": "map"}, {"a": [1]}, "JSON", "extension<arrow.json>", '{"a":[1]}'),
    ]
    schema = [{**own[0], "name": f"c{at}", "type": f"nullable({own[0]['type']})"} for at, own in enumerate(columns)]
    records = [{f"c{at}": column[1] for at, column in enumerate(columns)}, {"late": "x"}]
    rows = [(*(column[4] for column in columns), None), (*[None] * len(columns), '"x"')]
    for codec in ["snappy", "zstd", "gzip", "none"]:
        path = job.write(records, {"type": "parquet", "options": {"compression": codec, "row_group_rows": 1}}, schema)
        table = duckdb.read_parquet(str(path))
        assert [str(kind) for kind in table.types] == [column[2] for column in columns] + ["JSON"], table.types
        assert table.fetchall() == rows
        arrow = pyarrow.parquet.read_table(path)
        assert [str(kind) for kind in arrow.schema.types[:-1]] == [column[3] for column in columns], arrow.schema
        assert [tuple(row.values()) for row in arrow.to_pylist()] == rows


def carried_columns_keep_duckdbs_types(job: Job) -> None:
    values = ["-5::tinyint", "7::int", "4294967295::uinteger", "18446744073709551615::ubigint", "0.1::float"]
    values += ["-1.5::decimal(4,2)", "1.5::decimal(30,1)", "'é'", "'\\xFF'::blob", "'a'::blob", "date '1899-12-31'"]
    values += ["timestamp_ms '1969-12-31 23:59:59.5'", "timestamp_ns '2031-04-09 10:00:00.000000001'"]
    values += ["timestamptz '2031-04-09 10:00:00+02'", "time '08:30:00'", "[[1, null], [], null]"]
    selected = ", ".join(f"if(n = 1, null, {sql}) as c{at}" for at, sql in enumerate(values))
    duckdb.sql(f"copy (select {selected} from range(3) t(n)) to '{job.folder}/in.parquet'")
    job.copy({"type": "parquet", "path": "in.parquet", "schema": []}, {"type": "parquet", "path": "out.parquet"})
    before, after = (pyarrow.parquet.read_table(job.folder / name) for name in ["in.parquet", "out.parquet"])
    assert after.equals(before), after


def we_read_duckdbs_parquet(job: Job) -> None:
    columns: list[tuple[str, Any]] = [
        ("true", True),
        ("-5::tinyint", -5),
        ("4294967295::uinteger", 4294967295),
        ("18446744073709551615::ubigint", "18446744073709551615"),
        ("0.1::float", Decimal("0.1")),
        ("-1.5::decimal(4,2)", "-1.50"),
        ("123456789012345678901.5::decimal(30,1)", "123456789012345678901.5"),
        ("'é🦀'", "é🦀"),
        ("date '1899-12-31'", "1899-12-31"),
        ("timestamp '1969-12-31 23:59:59.5'", "1969-12-31 23:59:59.500"),
        ("timestamptz '2031-04-09 10:00:00+02'", "2031-04-09 08:00:00"),
        ("time '08:30:00'", "08:30:00"),
        ("uuid '00000000-0000-0000-0000-0000000000ff'", "00000000-0000-0000-0000-0000000000ff"),
        ("[[1, null], [], null]", [[1, None], [], None]),
        ("map {'k': 1}", {"k": 1}),
    ]
    selected = ", ".join(f"if(n % 3 = 1, null, {sql}) as c{at}" for at, (sql, _) in enumerate(columns))
    full = {f"c{at}": value for at, (_, value) in enumerate(columns)}
    for codec in ["snappy", "zstd", "gzip", "lz4", "uncompressed"]:
        query = f"select n, {selected}, {{'x': n}} as s from range(5000) t(n)"
        duckdb.sql(f"copy ({query}) to '{job.folder}/in.parquet' (compression {codec}, row_group_size 2048)")
        records = job.read({"type": "parquet", "path": "in.parquet", "schema": [{"name": "n", "type": "int"}]})
        assert len(records) == 5000
        for n, record in enumerate(records):
            assert record == {"n": n, **(dict.fromkeys(full) if n % 3 == 1 else full), "s": {"x": n}}, record
    job.run("init", "in.parquet")
    assert "5000 ok" in job.run("run", "pipeline.yaml")


def we_read_openpyxls_workbook(job: Job) -> None:
    book = openpyxl.Workbook()
    book.worksheets[0].append(["Prepared for the board"])
    sheet = book.create_sheet("Sales")
    moment = datetime.datetime(2031, 4, 9, 8, 30)
    rows: list[list[Any]] = [["Sales in April"], [], ["Sold on", "Paid at", "Price", "Code", "Open"]]
    rows += [[moment.date(), moment, 0.1 + 0.2, "007", True], [moment.date(), None, 12, "010", False]]
    for row in rows:
        sheet.append(row)
    book.save(job.folder / "in.xlsx")
    job.run("init", "in.xlsx")
    job.run("run", "pipeline.yaml")
    assert (job.folder / "in-out.csv").read_text().splitlines() == [
        "sold_on,paid_at,Price,Code,Open",
        "2031-04-09,2031-04-09T08:30:00,0.3,007,true",
        "2031-04-09,,12,010,false",
    ]


def duckdb_and_we_read_each_others_partitions(job: Job) -> None:
    schema = [
        {"name": "id", "type": "int"},
        {"name": "day", "type": "date"},
        {"name": "site", "type": "nullable(string)"},
    ]
    sites = ["north", "a/b=c", "Öl 5%", "..", None]
    records = [{"id": n, "day": f"2031-04-0{1 + n % 3}", "site": sites[n % 5]} for n in range(40)]
    job.write(records, {"type": "parquet", "path": "ours/part.parquet", "partition_by": ["day", "site"]}, schema)
    lake = f"read_parquet('{job.folder}/ours/**/*.parquet', hive_partitioning = true)"
    found = duckdb.execute(f"SELECT id, day, site FROM {lake} ORDER BY id").fetchall()
    assert [{"id": n, "day": day.isoformat(), "site": site} for n, day, site in found] == records

    duckdb.sql(f"COPY (FROM {lake}) TO '{job.folder}/theirs' (FORMAT parquet, PARTITION_BY (day, site))")
    source = {"type": "parquet", "glob": "theirs/**/*.parquet", "schema": schema, "partition_by": ["day", "site"]}
    assert sorted(job.read(source), key=lambda record: record["id"]) == records


def openpyxl_reads_our_workbook(job: Job) -> None:
    day, moment = datetime.datetime(2031, 4, 9), datetime.datetime(2031, 4, 9, 8, 30, 0, 250000)
    # The source's type and value, and the cell's value, kind and format.
    columns: list[tuple[str, Any, Any, str, str]] = [
        ("string", "=1+1", "=1+1", "s", "General"),
        ("string", " 0042 <&>\n", " 0042 <&>\n", "s", "General"),
        ("string", "a\x01b", "a_x0001_b", "s", "General"),
        ("int", -7, -7, "n", "General"),
        ("int", 999999999999999, 999999999999999, "n", "0"),
        ("int", 9007199254740993, "9007199254740993", "s", "General"),
        ("float", 0.1, 0.1, "n", "General"),
        ("decimal", "12.50", 12.5, "n", "0.00"),
        ("bool", True, True, "b", "General"),
        ("nullable(int)", None, None, "n", "General"),
        ("date", "2031-04-09", day, "d", "yyyy-mm-dd"),
        ("date", "1900-03-01", datetime.datetime(1900, 3, 1), "d", "yyyy-mm-dd"),
        ("date", "1900-02-28", "1900-02-28", "s", "General"),
        ("date_time", "2031-04-09T08:30:00.25", moment, "d", "yyyy-mm-dd hh:mm:ss"),
        ("date_time", "2031-04-09T08:30:00.000001", "2031-04-09T08:30:00.000001", "s", "General"),
        ("array", [1, "a"], '[1,"a"]', "s", "General"),
        ("time", "08:30:00", "08:30:00", "s", "General"),
        ("string", "x" * 100, "x" * 100, "s", "General"),
    ]
    schema = [{"name": f"c{n}", "type": column[0]} for n, column in enumerate(columns)]
    record = {f"c{n}": column[1] for n, column in enumerate(columns)}
    job.write([record], {"type": "xlsx", "path": "out.xlsx", "options": {"sheet": "R&D"}}, schema)
    sheet = openpyxl.load_workbook(job.folder / "out.xlsx")["R&D"]
    header, row = sheet.rows
    assert [(cell.value, cell.font.bold) for cell in header] == [(name, True) for name in record]
    for cell, column in zip(row, columns, strict=True):
        assert (cell.value, cell.data_type, cell.number_format) == column[2:], (cell.value, column)
    assert sheet.freeze_panes == "A2"
    assert [int(sheet.column_dimensions[letter].width) for letter in "AENR"] == [8, 17, 21, 60]


def pydifact_reads_our_edifact(job: Job) -> None:
    options = {"interchange": ["UNOC:3", "A", "B", "310409:0800", "7"], "message_type": "ORDERS:D:96A:UN"}
    path = job.write([{"seg_id": "FTX", "e01": "2+2'é?", "e03": "a:b"}], {"type": "edifact", "options": options})
    with warnings.catch_warnings(action="ignore"):
        segments = {segment.tag: segment.elements for segment in Parser().parse(path.read_text("latin-1"))}
    assert (segments["FTX"], segments["UNT"], segments["UNZ"]) == (["2+2'é?", "", ["a", "b"]], ["3", "1"], ["1", "7"])


def pyx12_reads_our_x12(job: Job) -> None:
    options = {
        "interchange": ["00", "", "00", "", "ZZ", "A", "ZZ", "B", "310409", "0800", "^", "00501", "7", "0", "T", ":"],
        "group_header": ["PO", "A", "B", "20310409", "0800", "1", "X", "005010"],
        "set_type": "850",
    }
    records = [{"seg_id": "PO1", "group_ref": str(1 + n // 4), "set_ref": f"000{n // 2}", "e02": n} for n in range(7)]
    with job.write(records, {"type": "x12", "options": options}).open() as file:
        reader, values = X12Reader(file), []
        for segment in reader:
            assert not reader.pop_errors()
            values += [segment.get_value("PO102")] if segment.get_seg_id() == "PO1" else []
        reader.cleanup()
    assert not reader.pop_errors() and values == [str(n) for n in range(7)]


def hl7_reads_our_hl7(job: Job) -> None:
    text = "a|b\\c\rd"
    records: list[Record] = [{"seg_id": "MSH", "f08": "ADT^A01"}, {"seg_id": "NTE", "f03": text, "f04_c2": "x^y"}]
    path = job.write(records, {"type": "hl7", "options": {"segment_newline": False}})
    message = hl7.parse(path.read_bytes().decode())
    assert (message["MSH.F9.R1.C2"], message["NTE.F3"], message["NTE.F4.R1.C2"]) == ("A01", text, "x^y")


def mt940_reads_our_swift(job: Job) -> None:
    fields = [("20", "REF"), ("25", "123"), ("28C", "1/1"), ("60F", "C310409EUR10,00"), ("61", "310409D2,50NTRFNONREF")]
    fields += [("86", "two\nlines"), ("62F", "C310409EUR7,50")]
    path = job.write([{"tag": tag, "value": value} for tag, value in fields], {"type": "swift"})
    [entry] = [transaction.data for transaction in mt940.parse(str(path))]
    assert (entry["amount"].amount, entry["transaction_details"]) == (Decimal("-2.50"), "two\nlines"), entry


def main() -> None:
    checks = [duckdb_and_pyarrow_read_our_parquet, carried_columns_keep_duckdbs_types]
    checks += [we_read_duckdbs_parquet, we_read_openpyxls_workbook]
    checks += [duckdb_and_we_read_each_others_partitions, openpyxl_reads_our_workbook]
    checks += [pydifact_reads_our_edifact, pyx12_reads_our_x12, hl7_reads_our_hl7, mt940_reads_our_swift]
    for check in checks:
        with tempfile.TemporaryDirectory() as folder:
            check(Job(Path(sys.argv[1]).resolve(), Path(folder)))
        print("ok", check.__name__)


if __name__ == "__main__":
    main()
