"""Jobs that would go on for minutes over a small input, most of it inside one block."""

import json
from pathlib import Path

from inputs import Job, node, sink, source, texts, write

INTERRUPTED = 130


def dropped(reads: str) -> list[dict[str, object]]:
    return [node("transform", "none", reads, cxl="filter false"), sink("none")]


def stop_split_product(folder: Path) -> Job:
    write(folder / "in.json", [json.dumps({key: list(range(2000)) for key in "xyz"})])
    rows = source("in", "in.json", "x:int", "json", split_to_rows=list("xyz"))
    return Job([rows, *dropped("in")], None, exit=INTERRUPTED)


def stop_split_without_rows(folder: Path) -> Job:
    write(folder / "in.json", [json.dumps({key: list(range(2000)) for key in "xyz"})])
    rows = source("in", "in.json", "x:int", "json", split_to_rows=[*"xyz", {"field": "w", "keep_empty": False}])
    return Job([rows, sink("in")], None, exit=INTERRUPTED)


def stop_wide_emit(folder: Path) -> Job:
    slow = node("transform", "t", "in", cxl='filter text.repeat(100000).replace("a", "bb").length() == 0')
    return Job([texts(folder, 20_000), slow, sink("t")], None, exit=INTERRUPTED)


def stop_cross_join(folder: Path) -> Job:
    other, where = source("other", "in.csv", "id:int"), "a.id > b.id and (a.id + b.id) % 2 == 2"
    join = node("combine", "j", {"a": "in", "b": "other"}, where=where, cxl="emit id = a.id")
    return Job([texts(folder, 100_000), other, join, sink("j")], None, exit=INTERRUPTED)


def stop_sliding_collect(folder: Path) -> Job:
    window = {"group_by": [], "frame": {"preceding": "unbounded"}}
    slow = node("transform", "t", "in", analytic_window=window, cxl="emit n = $window.distinct(part).length()")
    return Job([texts(folder, 100_000), slow, sink("t")], None, exit=INTERRUPTED)


JOBS = [
    stop_split_product,
    stop_split_without_rows,
    stop_wide_emit,
    stop_cross_join,
    stop_sliding_collect,
]
