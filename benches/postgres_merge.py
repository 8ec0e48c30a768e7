#!/usr/bin/env python3
"""Time a merge with deletes into PostgreSQL beside a hand-written copy and SQL.

Run it as `.ci/with-databases benches/postgres_merge.py target/release/clinker`. Needs PostgreSQL 15 or later, for `MERGE`.
The table starts with half as many rows as there are changes. A tenth of the changes delete, a third are for new keys, many keys
change more than once, and some changes are stale. The merges take turns, and figures are medians.
"""

import argparse
import contextlib
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PIPELINE = """
pipeline: { name: merge }
nodes:
  - type: source
    name: changes
    config:
      type: csv
      path: changes.csv
      schema:
        - { name: op, type: string }
        - { name: id, type: int }
        - { name: rev, type: int }
        - { name: town, type: string }
        - { name: price, type: decimal, precision: 12, scale: 2 }
  - type: sink
    name: parts
    config:
      type: database
      url: "${CLINKER_TEST_POSTGRES}/postgres"
      table: parts
      exclude: [op]
      primary_keys: [id]
      newest_by: rev
      delete_when: op == "D"
"""
BY_HAND = r"""
BEGIN;
CREATE TEMPORARY TABLE changes (op text, id bigint, rev bigint, town text, price numeric(12,2), place bigserial);
\copy changes (op, id, rev, town, price) FROM 'changes.csv' (FORMAT csv, HEADER)
ANALYZE changes;
MERGE INTO parts USING (SELECT DISTINCT ON (id) * FROM changes ORDER BY id, rev DESC, place DESC) AS new ON parts.id = new.id
WHEN MATCHED AND parts.rev > new.rev THEN DO NOTHING
WHEN MATCHED AND op = 'D' THEN DELETE
WHEN MATCHED THEN UPDATE SET rev = new.rev, town = new.town, price = new.price
WHEN NOT MATCHED AND op <> 'D' THEN INSERT VALUES (new.id, new.rev, new.town, new.price);
COMMIT;
"""
TABLE = """DROP TABLE IF EXISTS parts;
CREATE TABLE parts (id bigint, rev bigint, town text, price numeric(12,2));
INSERT INTO parts SELECT id, 20, 'stored', 1.50 FROM generate_series(0, {last}) AS id;
ALTER TABLE parts ADD PRIMARY KEY (id);
ANALYZE parts;
CHECKPOINT"""
DIGEST = "SELECT count(*), sum(hashtext(parts::text)) FROM parts"


def write_changes(rows: int) -> None:
    draw = random.Random(0)
    with Path("changes.csv").open("w") as out:
        out.write("op,id,rev,town,price\n")
        for _ in range(rows):
            op, key = "D" if draw.random() < 0.1 else "U", draw.randrange(rows * 3 // 4)
            out.write(
                f"{op},{key},{draw.randrange(100)},town {draw.randrange(5000)},{draw.randrange(10**6) / 100:.2f}\n"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clinker", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    psql = ["psql", "-qAt", "--set=ON_ERROR_STOP=1", os.environ["CLINKER_TEST_POSTGRES"] + "/postgres"]
    commands = {
        "psql": [*psql, "-f", "merge.sql"],
        "clinker": [str(args.clinker.resolve()), "run", "--quiet", "merge.yaml"],
    }
    results: dict[str, list[float]] = {name: [] for name in commands}
    digests = set()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_changes(args.rows)
        Path("merge.yaml").write_text(PIPELINE)
        Path("merge.sql").write_text(BY_HAND)
        for _ in range(args.runs):
            for name, command in commands.items():
                subprocess.run([*psql, "-c", TABLE.format(last=args.rows // 2 - 1)], check=True, capture_output=True)
                start = time.perf_counter()
                subprocess.run(command, check=True)
                results[name].append(time.perf_counter() - start)
                digests.add(subprocess.check_output([*psql, "-c", DIGEST]))
    if len(digests) != 1:
        raise SystemExit("the tables differ")
    seconds = {name: statistics.median(runs) for name, runs in results.items()}
    for name, took in seconds.items():
        print(f"{name:8} {took:6.2f} s")
    print(f"clinker takes {seconds['clinker'] / seconds['psql']:.2f} times as long as psql")


if __name__ == "__main__":
    main()
