"""Pipelines and data for the jobs. Data is streamed, because a child's peak starts from that of this process."""

import hashlib
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

LIMIT_MIB = 32

Node = dict[str, object]


@dataclass(frozen=True)
class Job:
    """A pipeline whose data is in place, and how its run must end."""

    nodes: list[Node]
    written: int | None
    exit: int = 0
    command: str = "run"
    limit: str = f"{LIMIT_MIB}M"
    sets_failures_aside: bool = False


def source(name: str, path: str, columns: str = "", form: str = "csv", **config: object) -> Node:
    schema = [dict(zip(["name", "type"], column.split(":"), strict=True)) for column in columns.split()]
    return {"type": "source", "name": name, "config": {"type": form, "path": path, "schema": schema} | config}


def node(kind: str, name: str, reads: str | dict[str, str], **config: object) -> Node:
    return {"type": kind, "name": name, "input": reads, "config": config}


def sink(reads: str, form: str = "csv", name: str = "out", **config: object) -> Node:
    return node("sink", name, reads, type=form, path=f"{name}.{form}", **config)


def write(path: Path, *parts: Iterable[str]) -> None:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in chain(*parts))


def noise(number: int) -> str:
    """64 characters that differ for each number."""
    return hashlib.sha256(b"%d" % number).hexdigest()


def texts(folder: Path, rows: int) -> Node:
    write(folder / "in.csv", ["id,part,text"], (f"{i},{i % 1000},{noise(i)}" for i in range(rows)))
    return source("in", "in.csv", "id:int part:int text:string")


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def thrift(*fields: tuple[int, str, int | bytes | list[bytes]]) -> bytes:
    """A struct in Thrift's compact encoding, from the ascending id, the type and the value of each field."""
    types = {"i32": 5, "i64": 6, "text": 8, "struct": 12}
    encoded, last = b"", 0
    for number, kind, value in fields:
        encoded += bytes([(number - last) << 4 | (9 if isinstance(value, list) else types[kind])])
        last = number
        if isinstance(value, list):
            encoded += bytes([0xF0 | types[kind]]) + varint(len(value)) + b"".join(value)
        elif isinstance(value, int):
            encoded += varint(value << 1)
        else:
            encoded += varint(len(value)) + value if kind == "text" else value
    return encoded + b"\0"


def page(kind: int, body: bytes, field: int, header: bytes) -> bytes:
    return thrift((1, "i32", kind), (2, "i32", len(body)), (3, "i32", len(body)), (field, "struct", header)) + body


def write_parquet(path: Path, names: list[bytes], rows: int, entries: list[bytes], indices: bytes) -> None:
    """One row group of string columns that are all alike: a dictionary of `entries`, and a page of encoded `indices`."""
    body = b"".join(struct.pack("<I", len(text)) + text for text in entries)
    dictionary = page(2, body, 7, thrift((1, "i32", len(entries)), (2, "i32", 0)))
    pages = dictionary + page(0, indices, 5, thrift((1, "i32", rows), (2, "i32", 8), (3, "i32", 3), (4, "i32", 3)))
    chunks = []
    for number, name in enumerate(names):
        start = 4 + number * len(pages)
        column = thrift(
            (1, "i32", 6), (2, "i32", [b"\0", b"\x10"]), (3, "text", [varint(len(name)) + name]), (4, "i32", 0),
            (5, "i64", rows), (6, "i64", len(pages)), (7, "i64", len(pages)), (9, "i64", start + len(dictionary)),
            (11, "i64", start),
        )  # fmt: skip
        chunks.append(thrift((2, "i64", start), (3, "struct", column)))
    group = thrift((1, "struct", chunks), (2, "i64", len(pages) * len(names)), (3, "i64", rows))
    root = thrift((4, "text", b"schema"), (5, "i32", len(names)))
    leaves = [thrift((1, "i32", 6), (3, "i32", 0), (4, "text", name), (6, "i32", 0)) for name in names]
    footer = thrift((1, "i32", 1), (2, "struct", [root, *leaves]), (3, "i64", rows), (4, "struct", [group]))
    with path.open("wb") as file:
        file.writelines([b"PAR1", *[pages] * len(names), footer, struct.pack("<I", len(footer)), b"PAR1"])


def write_repeated_parquet(path: Path, text: bytes, rows: int) -> None:
    """One string column whose rows all point at the one entry of its dictionary, as any writer stores repeats."""
    write_parquet(path, [b"text"], rows, [text], b"\1" + varint(rows << 1) + b"\0")


def write_wide_parquet(path: Path, columns: int, rows: int) -> None:
    """Columns whose dictionaries have an entry for each row. The rows are a multiple of 8, and 65,536 at most."""
    indices = b"\x10" + varint(rows // 8 << 1 | 1) + struct.pack(f"<{rows}H", *range(rows))
    write_parquet(path, [b"c%d" % c for c in range(columns)], rows, [noise(i).encode() for i in range(rows)], indices)


def write_workbook(path: Path, rows: int) -> None:
    """One column, `text`, with a shared string of its own for each row."""
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def links(**targets: str) -> Iterator[str]:
        yield "<Relationships>"
        yield from (f'<Relationship Id="{k}" Type="{kinds}/{k}" Target="{t}"/>' for k, t in targets.items())
        yield "</Relationships>"

    sheets = '<sheets><sheet name="S" sheetId="1" r:id="worksheet"/></sheets>'
    strings = (f"<si><t>{noise(i) * 3}</t></si>" for i in range(rows))
    cells = (f'<row r="{i + 1}"><c r="A{i + 1}" t="s"><v>{i}</v></c></row>' for i in range(rows + 1))
    parts: dict[str, Iterable[str]] = {
        "[Content_Types].xml": ["<Types/>"],
        "_rels/.rels": links(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": [f'<workbook xmlns:r="{kinds}">{sheets}</workbook>'],
        "xl/_rels/workbook.xml.rels": links(worksheet="sheet.xml", sharedStrings="sharedStrings.xml"),
        "xl/sharedStrings.xml": chain(["<sst><si><t>text</t></si>"], strings, ["</sst>"]),
        "xl/sheet.xml": chain(["<worksheet><sheetData>"], cells, ["</sheetData></worksheet>"]),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, pieces in parts.items():
            with archive.open(name, "w") as part:
                part.writelines(piece.encode() for piece in pieces)
