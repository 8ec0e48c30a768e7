"""Whether two engines have written the same result."""

import hashlib
from pathlib import Path
from typing import Literal

import duckdb
from duckdb import DuckDBPyConnection

Agreement = Literal["bytes", "lines", "values", "rows"]
"""`lines` may come in any order; `values` may be spelt differently, as `2` and `2.0` are; `rows` may do both."""

# Float totals depend on the order of addition. Over millions of rows they differ by about 1e-13 of their size.
TOLERANCE = 1e-11
# A Parquet file may be this many times as large as the peers', so that speed is not bought with size.
SIZE_SLACK = 1.25
NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "UINTEGER", "UBIGINT", "FLOAT", "DOUBLE", "DECIMAL")


def agree(ours: Path, peers: list[Path], agreement: Agreement) -> bool:
    """Whether the files in the folder `ours` are those in each folder of `peers`."""
    names = results(ours)
    if any(results(peer) != names for peer in peers):
        return False
    for name in names:
        allowed = SIZE_SLACK * max((peer / name).stat().st_size for peer in peers) + 65536
        if name.endswith(".parquet") and (ours / name).stat().st_size > allowed:
            return False
    return all(same_file(ours / name, peer / name, agreement) for name in names for peer in peers)


def results(folder: Path) -> list[str]:
    """Each engine describes a rejected row in its own way, so those files are left out."""
    return sorted(path.name for path in folder.glob("[!.]*") if path.stem != "rejects")


def same_file(ours: Path, theirs: Path, agreement: Agreement) -> bool:
    if agreement in ("bytes", "lines"):
        return digest(ours, agreement) == digest(theirs, agreement)
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        columns = load_table(db, "ours", ours)
        return load_table(db, "theirs", theirs) == columns and same_rows(db, columns, agreement == "values")


def digest(path: Path, agreement: Agreement) -> str:
    content = path.read_bytes().removesuffix(b"\n")
    return hashlib.sha1(content if agreement == "bytes" else b"\n".join(sorted(content.split(b"\n")))).hexdigest()


def load_table(db: DuckDBPyConnection, table: str, path: Path) -> list[tuple[str, bool]]:
    """Read an output with every number as a double, and give each column's name and whether it is one."""
    source = db.sql(f"FROM '{path}'")
    columns = [(name, str(kind).startswith(NUMBERS)) for name, kind in zip(source.columns, source.types, strict=True)]
    cells = ", ".join(f'"{name}"::DOUBLE AS "{name}"' if number else f'"{name}"' for name, number in columns)
    db.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT {cells} FROM '{path}'")
    return columns


def same_rows(db: DuckDBPyConnection, columns: list[tuple[str, bool]], ordered: bool) -> bool:
    """Whether the tables `ours` and `theirs` hold the same rows."""
    cells = [*(["rowid"] if ordered else []), *(f'"{name}"' for name, _ in columns)]
    ours, theirs = (
        db.sql(f"SELECT count(*), sum(hash(hash({', '.join(cells)}))) FROM {table}").fetchall()[0]
        for table in ["ours", "theirs"]
    )
    if ours == theirs or ours[0] != theirs[0]:
        return ours == theirs
    tests = [
        f'(a."{n}" IS NOT DISTINCT FROM b."{n}" OR abs(a."{n}" - b."{n}") <= {TOLERANCE} * (abs(b."{n}") + 1))'
        if number
        else f'a."{n}"::VARCHAR IS NOT DISTINCT FROM b."{n}"::VARCHAR'
        for n, number in columns
    ]
    order = "rowid" if ordered else "ALL"
    return not db.sql(f"""SELECT 1 FROM (FROM ours ORDER BY {order}) a POSITIONAL JOIN (FROM theirs ORDER BY {order}) b
        WHERE ({" AND ".join(tests)}) IS NOT TRUE LIMIT 1""").fetchall()
