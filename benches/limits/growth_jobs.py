"""Jobs whose time must grow no faster than their size. Each writes no more records than it reads."""

from pathlib import Path

from inputs import Job, node, sink, source, write


def combine(folder: Path, rows: int, inputs: str, where: str, limit: str = "512M", **config: str) -> Job:
    """Joins copies of a table in which `id` is unique, `hot` constant and `mixed` a shuffle of `id`."""
    write(folder / "in.csv", ["id,hot,mixed"], (f"{i},1,{i * 7919 % rows}" for i in range(rows)))
    sources = [source(name, "in.csv", "id:int hot:int mixed:int") for name in inputs]
    join = node("combine", "j", {name: name for name in inputs}, where=where, cxl="emit id = b.id", **config)
    return Job([*sources, join, sink("j")], rows, limit=limit)


def combine_three_no_match(folder: Path, scale: int) -> Job:
    return combine(folder, 1000 * scale, "abc", "a.hot == b.hot and b.id == c.id + 10000000")


def combine_three_cycle(folder: Path, scale: int) -> Job:
    where = "a.hot == b.hot and b.id == c.id and a.id == c.id"
    return combine(folder, 1000 * scale, "abc", where, match="all", on_miss="skip")


def combine_three_first_spilled(folder: Path, scale: int) -> Job:
    return combine(folder, 1000 * scale, "abc", "a.hot == b.hot and b.id == c.id", limit="1")


def combine_first_condition_spilled(folder: Path, scale: int) -> Job:
    return combine(folder, 5000 * scale, "ab", "a.hot == b.hot and a.id != b.id", limit="1")


def combine_two_ranges(folder: Path, scale: int) -> Job:
    where = "a.id <= b.id and a.id >= b.id - 100000000 and a.mixed <= b.mixed and a.mixed >= b.mixed"
    return combine(folder, 10_000 * scale, "ab", where, match="all")


def enum_values(folder: Path, scale: int) -> Job:
    codes = [f"code{i}" for i in range(5000 * scale)]
    write(folder / "in.csv", ["code"], codes)
    rows = source("in", "in.csv", schema=[{"name": "code", "type": "string", "enum": codes}])
    return Job([rows, sink("in")], len(codes))


def refuse_wrong_header(folder: Path, scale: int) -> Job:
    columns = range(500 * scale)
    write(folder / "in.csv", [",".join(f"field{c}" for c in columns), ",".join("1" for _ in columns)])
    return Job([source("in", "in.csv", " ".join(f"c{c}:int" for c in columns)), sink("in")], None, exit=4)


def check_unknown_columns(_folder: Path, scale: int) -> Job:
    columns = range(200 * scale)
    rows = source("in", "in.csv", " ".join(f"column_{c}:int" for c in columns))
    misspelt = node("transform", "t", "in", cxl="\n".join(f"emit e{c} = kolumn_{c}" for c in columns))
    return Job([rows, misspelt, sink("t")], None, exit=1, command="check")


def combine_three_no_match_spilled(folder: Path, scale: int) -> Job:
    return combine(folder, 2000 * scale, "abc", "a.hot == b.hot and b.id + 10000000 == c.id", limit="1")


def combine_four_late_match(folder: Path, scale: int) -> Job:
    where = f"a.hot == b.hot and b.id == c.id and c.id == d.id + {2000 * scale - 1}"
    return combine(folder, 2000 * scale, "abcd", where, limit="1", on_miss="skip")


def combine_three_condition_spilled(folder: Path, scale: int) -> Job:
    return combine(folder, 2000 * scale, "abc", "a.hot == b.hot and b.id == c.id and a.id != c.id", limit="1")


def check_unknown_sort_fields(_folder: Path, scale: int) -> Job:
    columns = range(200 * scale)
    rows = source("in", "in.csv", " ".join(f"column_{c}:int" for c in columns))
    return Job([rows, sink("in", sort_order=[f"kolumn_{c}" for c in columns])], None, exit=1, command="check")


def header_lacks_nullable_columns(folder: Path, scale: int) -> Job:
    columns = range(1000 * scale)
    write(folder / "in.csv", ["id," + ",".join(f"field{c}" for c in columns), "1," + ",".join("1" for _ in columns)])
    schema = [{"name": name, "type": {"nullable": "int"}} for name in ["id", *(f"column{c}" for c in columns)]]
    return Job([source("in", "in.csv", schema=schema), sink("in")], 1)


JOBS = [
    combine_three_no_match,
    combine_three_cycle,
    combine_three_first_spilled,
    combine_first_condition_spilled,
    combine_two_ranges,
    enum_values,
    refuse_wrong_header,
    check_unknown_columns,
    combine_three_no_match_spilled,
    combine_four_late_match,
    combine_three_condition_spilled,
    check_unknown_sort_fields,
    header_lacks_nullable_columns,
]
