"""Jobs that must keep to their memory limit. No record that one accepts is larger than 2 MB."""

import json
from pathlib import Path

from inputs import (
    Job,
    Node,
    node,
    noise,
    sink,
    source,
    texts,
    write,
    write_repeated_parquet,
    write_wide_parquet,
    write_workbook,
)

REFUSED = 1
DEAD_LETTERS = 2


def distinct_keys(folder: Path) -> Job:
    rows = 5_000_000
    write(folder / "in.csv", ["id"], map(str, range(rows)))
    return Job([source("in", "in.csv", "id:int"), node("transform", "t", "in", cxl="distinct by id"), sink("t")], rows)


def aggregate_wide_emit(folder: Path) -> Job:
    totals = node("aggregate", "t", "in", group_by=["id"], cxl="emit wide = min(text).repeat(160)")
    return Job([texts(folder, 16_000), totals, sink("t")], 16_000)


def transform_wide_emit(folder: Path) -> Job:
    widen = node("transform", "t", "in", cxl="emit wide = text.repeat(300)")
    return Job([texts(folder, 16_000), widen, sink("t")], 16_000)


def emit_each(folder: Path) -> Job:
    expand = node("transform", "t", "in", cxl='emit each word in (text + " ").repeat(199).split(" ") { emit w = word }')
    return Job([texts(folder, 10_000), expand, sink("t")], 10_000 * 200)


def window_collect(folder: Path) -> Job:
    cxl = "emit peers = $window.collect(text).length()"
    window = node("transform", "t", "in", analytic_window={"group_by": ["part"]}, cxl=cxl)
    return Job([texts(folder, 300_000), window, sink("t")], 300_000)


def envelope_sections(folder: Path) -> Job:
    rows = 400_000
    write(folder / "in.hl7", (f"MSH|^~\\&|A|B|C|D|20310409||ADT^A01|{i}|P|2.5\rPID|1||{i}" for i in range(rows)))
    config = {"footer": {"end": {"segments": "count()"}}}
    envelope: Node = {"type": "envelope", "name": "e", "body": "in", "config": config}
    count = node("transform", "t", "e", cxl="emit segments = $doc.end.segments")
    return Job([source("in", "in.hl7", form="hl7"), envelope, count, sink("t")], None)


def split_to_rows_outer_field(folder: Path) -> Job:
    rows = 100_000
    write(folder / "in.json", ['{"note":"' + "x" * 2000 + '","n":['], ["1,"] * (rows - 1), ["1]}"])
    return Job([source("in", "in.json", "n:int", "json", split_to_rows=["n"]), sink("in")], rows)


def split_to_rows_product(folder: Path) -> Job:
    write(folder / "in.json", [json.dumps({"x": list(range(1500)), "y": list(range(1500))})])
    return Job([source("in", "in.json", "x:int y:int", "json", split_to_rows=["x", "y"]), sink("in")], 1500 * 1500)


def csv_changing_keys(folder: Path) -> Job:
    write(folder / "in.json", (json.dumps({"id": i, f"key{i}": 1}) for i in range(5000)))
    return Job([source("in", "in.json", "id:int", "json"), sink("in")], 5000)


def parquet_write(folder: Path) -> Job:
    return Job([texts(folder, 2_000_000), sink("in", "parquet")], 2_000_000)


def parquet_write_wide(folder: Path) -> Job:
    columns, rows = range(2000), 2000
    write(folder / "in.csv", [",".join(f"c{c}" for c in columns)], [",".join(map(str, columns))] * rows)
    return Job([source("in", "in.csv"), sink("in", "parquet")], rows)


def parquet_read_repeated(folder: Path) -> Job:
    write_repeated_parquet(folder / "in.parquet", b"x" * 100_000, 3000)
    return Job([source("in", "in.parquet", "text:string", "parquet"), sink("in")], 3000)


def xlsx_shared_texts(folder: Path) -> Job:
    write_workbook(folder / "in.xlsx", 500_000)
    return Job([source("in", "in.xlsx", "text:string", "xlsx"), sink("in")], 500_000)


def numbers(folder: Path, rows: int) -> Node:
    write(folder / "in.csv", ["id,n"], (f"{i},{i * 7919 % 100_003}" for i in range(rows)))
    return source("in", "in.csv", "id:int n:int")


def aggregate_many_groups(folder: Path) -> Job:
    totals = node("aggregate", "t", "in", group_by=["id"], cxl="emit total = sum(n)")
    return Job([numbers(folder, 1_100_000), totals, sink("t")], 1_100_000)


def aggregate_median(folder: Path) -> Job:
    totals = node("aggregate", "t", "in", group_by=[], cxl="emit middle = median(n)")
    return Job([numbers(folder, 4_000_000), totals, sink("t")], 1)


def aggregate_wide_argument(folder: Path) -> Job:
    totals = node("aggregate", "t", "in", group_by=["part"], cxl="emit n = count(text.repeat(600))")
    return Job([texts(folder, 16_000), totals, sink("t")], 1000)


def transform_many_emits(folder: Path) -> Job:
    widen = node("transform", "t", "in", cxl="\n".join(f"emit e{i} = id + {i}" for i in range(300)))
    return Job([numbers(folder, 60_000), widen, sink("t")], 60_000)


def window_wide_argument(folder: Path) -> Job:
    cxl = "emit wide = $window.max(text.repeat(300))"
    window = node("transform", "t", "in", analytic_window={"group_by": ["part"]}, cxl=cxl)
    return Job([texts(folder, 10_000), window, sink("t")], 10_000)


def combine_wide_emit(folder: Path) -> Job:
    other = source("other", "in.csv", "id:int")
    join = node("combine", "j", {"a": "in", "b": "other"}, where="a.id == b.id", cxl="emit wide = a.text.repeat(300)")
    return Job([texts(folder, 16_000), other, join, sink("j")], 16_000)


def combine_wide_key(folder: Path) -> Job:
    other, where = source("other", "in.csv", "text:string"), "a.text.repeat(200) == b.text.repeat(200)"
    join = node("combine", "j", {"a": "in", "b": "other"}, where=where, cxl="emit id = a.id")
    return Job([texts(folder, 8000), other, join, sink("j")], 8000)


def reshape_wide_value(folder: Path) -> Job:
    rule = {"name": "widen", "when": "true", "mutate": {"set": {"text": "text.repeat(300)"}}}
    return Job(
        [texts(folder, 16_000), node("reshape", "t", "in", partition_by=["part"], rules=[rule]), sink("t")], 16_000
    )


def cull_wide_argument(folder: Path) -> Job:
    rule = {"name": "none", "drop_group_when": "count(text.repeat(600)) == 0"}
    cull = node("cull", "t", "in", partition_by=["part"], removed_to="removed", rules=[rule])
    return Job([texts(folder, 16_000), cull, sink("t")], 16_000)


def pivot_wide_value(folder: Path) -> Job:
    pivot = node(
        "pivot", "t", "in", group_by=["id"], on="part", values=[0], on_unlisted="skip", cxl="min(text).repeat(300)"
    )
    write(folder / "in.csv", ["id,part,text"], (f"{i},0,{noise(i)}" for i in range(16_000)))
    return Job([source("in", "in.csv", "id:int part:int text:string"), pivot, sink("t")], 16_000)


def dead_letters_of_shared_text(folder: Path) -> Job:
    write_repeated_parquet(folder / "in.parquet", b"x" * 100_000, 1500)
    nodes = [
        source("in", "in.parquet", "text:string", "parquet"),
        node("transform", "t", "in", cxl="emit n = text.to_int()"),
    ]
    return Job([*nodes, sink("t")], 0, exit=DEAD_LETTERS, sets_failures_aside=True)


def parquet_convert_repeated(folder: Path) -> Job:
    write_repeated_parquet(folder / "in.parquet", b"x" * 100_000, 2000)
    return Job([source("in", "in.parquet", "text:any", "parquet"), sink("in")], 2000)


def parquet_read_wide(folder: Path) -> Job:
    write_wide_parquet(folder / "in.parquet", 100, 16_000)
    return Job([source("in", "in.parquet", form="parquet"), sink("in")], 16_000)


def parquet_write_long_texts(folder: Path) -> Job:
    widen = node("transform", "t", "in", cxl="emit wide = text.repeat(300)")
    return Job([texts(folder, 10_000), widen, sink("t", "parquet", options={"compression": "none"})], 10_000)


def parquet_write_many_groups(folder: Path) -> Job:
    return Job([numbers(folder, 60_000), sink("in", "parquet", options={"row_group_rows": 1})], 60_000)


def many_parquet_sinks(folder: Path) -> Job:
    return Job([texts(folder, 200_000), *(sink("in", "parquet", f"out{i}") for i in range(20))], 20 * 200_000)


def many_sorted_sinks(folder: Path) -> Job:
    sinks = (sink("in", name=f"out{i}", sort_order=["text"]) for i in range(20))
    return Job([texts(folder, 100_000), *sinks], 20 * 100_000)


def many_compressed_sinks(folder: Path) -> Job:
    sinks = (node("sink", f"out{i}", "in", type="csv", path=f"out{i}.csv.zst") for i in range(20))
    return Job([texts(folder, 100_000), *sinks], 20 * 100_000)


def absent_columns(folder: Path, form: str, lines: list[str]) -> Job:
    write(folder / f"in.{form}", lines)
    schema = [{"name": f"c{i}", "type": {"nullable": "int"}} for i in range(400)]
    return Job([source("in", f"in.{form}", form=form, schema=schema), sink("in")], 60_000)


def json_absent_columns(folder: Path) -> Job:
    return absent_columns(folder, "json", ['{"c0":1}'] * 60_000)


def csv_absent_columns(folder: Path) -> Job:
    return absent_columns(folder, "csv", ["c0"] + ["1"] * 60_000)


def xml_split_product(folder: Path) -> Job:
    write(folder / "in.xml", ["<r>"], (f"<x>{i}</x><y>{i}</y>" for i in range(1000)), ["</r>"])
    rows = source("in", "in.xml", "x:int y:int", "xml", split_to_rows=["x", "y"], options={"record_path": "r"})
    return Job([rows, sink("in")], 1000 * 1000)


def aggregate_by_message(folder: Path) -> Job:
    rows = 600_000
    write(folder / "in.hl7", (f"MSH|^~\\&|A|B|C|D|20310409||ADT^A01|{i}|P|2.5" for i in range(rows)))
    totals = node("aggregate", "t", "in", group_by=[], scope="document", cxl="emit n = count()")
    return Job([source("in", "in.hl7", form="hl7"), totals, sink("t")], None)


def long_keys(folder: Path, then: Node) -> Job:
    widen = node("transform", "wide", "in", cxl="emit text = text.repeat(200)")
    return Job([texts(folder, 8000), widen, then, sink("t")], 8000)


def sort_long_keys(folder: Path) -> Job:
    return long_keys(folder, node("sort", "t", "wide", order_by=["text"]))


def aggregate_long_keys(folder: Path) -> Job:
    return long_keys(folder, node("aggregate", "t", "wide", group_by=["text"], cxl="emit n = count()"))


def distinct_long_keys(folder: Path) -> Job:
    return long_keys(folder, node("transform", "t", "wide", cxl="distinct by text"))


def unpivot_beside_long_text(folder: Path) -> Job:
    names = [f"c{c}" for c in range(200)]
    write(folder / "in.csv", ["text," + ",".join(names)], [f"{'x' * 10_000}{',1' * len(names)}"] * 100)
    rows = source("in", "in.csv", "text:string " + " ".join(f"{name}:int" for name in names))
    return Job([rows, node("unpivot", "t", "in", columns=names, name_to="name", value_to="n"), sink("t")], 100 * 200)


def check_wide_argument(folder: Path) -> Job:
    return Job([texts(folder, 16_000), sink("in", checks=[{"check": "count(text.repeat(600)) > 0"}])], 16_000)


def partitioned_parquet(folder: Path) -> Job:
    return Job([texts(folder, 500_000), sink("in", "parquet", partition_by=["part"])], 500_000)


def xlsx_write(folder: Path) -> Job:
    return Job([texts(folder, 300_000), sink("in", "xlsx")], 300_000)


def refuse_huge_record(folder: Path) -> Job:
    with (folder / "in.csv").open("w") as file:
        file.writelines(["text\n", *["x" * 1_000_000] * 60])
    return Job([source("in", "in.csv"), sink("in")], None, exit=REFUSED)


def refuse_many_parquet_columns(folder: Path) -> Job:
    write(folder / "in.csv", [",".join(f"c{c}" for c in range(60_000)), ",".join("1" * 60_000)])
    return Job([source("in", "in.csv"), sink("in", "parquet")], None, exit=REFUSED)


def refuse_hopping_by_the_millisecond(folder: Path) -> Job:
    write(folder / "in.csv", ["at", "2031-04-09T08:00:00"])
    window = {"hopping": {"size": "365d", "slide": "1ms"}}
    totals = node("aggregate", "t", "in", group_by=[], time_window=window, cxl="emit n = count()")
    return Job(
        [source("in", "in.csv", "at:date_time", watermark={"column": "at"}), totals, sink("t")], None, exit=REFUSED
    )


JOBS = [
    distinct_keys,
    aggregate_wide_emit,
    transform_wide_emit,
    emit_each,
    window_collect,
    envelope_sections,
    split_to_rows_outer_field,
    split_to_rows_product,
    csv_changing_keys,
    parquet_write,
    parquet_write_wide,
    parquet_read_repeated,
    xlsx_shared_texts,
    aggregate_many_groups,
    aggregate_median,
    aggregate_wide_argument,
    transform_many_emits,
    window_wide_argument,
    combine_wide_emit,
    combine_wide_key,
    reshape_wide_value,
    cull_wide_argument,
    pivot_wide_value,
    dead_letters_of_shared_text,
    parquet_convert_repeated,
    parquet_read_wide,
    parquet_write_long_texts,
    parquet_write_many_groups,
    many_parquet_sinks,
    many_sorted_sinks,
    many_compressed_sinks,
    json_absent_columns,
    csv_absent_columns,
    xml_split_product,
    aggregate_by_message,
    sort_long_keys,
    aggregate_long_keys,
    distinct_long_keys,
    unpivot_beside_long_text,
    check_wide_argument,
    partitioned_parquet,
    xlsx_write,
    refuse_huge_record,
    refuse_many_parquet_columns,
    refuse_hopping_by_the_millisecond,
]
