#!/usr/bin/env python3
"""Time the job `etl` from S3 to S3 on loopback, and measure its memory and what a Parquet query fetches.

Run it as `.ci/with-stores benches/remote.py target/release/clinker`. Needs benches/requirements.txt, curl and GNU time.
The runs take turns, and figures are medians. It exits with 1 if a figure misses its target.
"""

import argparse
import contextlib
import filecmp
import os
import re
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

import data

ETL = (Path(__file__).resolve().parent / "jobs" / "etl.yaml").read_text()
DELAY_SECONDS = 0.03
MEMORY_LIMIT_MIB = 64

QUERY = """
pipeline: { name: query }
nodes:
  - type: source
    name: orders
    config:
      type: parquet
      path: s3://test/orders.parquet
      on_unmapped: drop
      schema: [{ name: order_id, type: int }, { name: qty, type: int }, { name: note, type: string }]
  - { type: transform, name: early, input: orders, config: { cxl: "filter order_id <= LAST" } }
  - { type: sink, name: result, input: early, config: { type: csv, path: early.csv } }
"""


class Proxy:
    """Passes HTTP requests on to the S3 server, each after a delay, and counts the bytes of the answers."""

    def __init__(self, delay: float) -> None:
        self.delay = delay
        self.answered: list[int] = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        port = int(os.environ["CLINKER_TEST_S3_ENDPOINT"].rsplit(":", 1)[1])
        while True:
            client, server = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for direction in self.requests, self.answers:
                threading.Thread(target=direction, args=(client, server), daemon=True).start()

    def requests(self, client: socket.socket, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while start := client.recv(1 << 14, socket.MSG_PEEK):
                head, end, _ = start.partition(b"\r\n\r\n")
                if end:
                    time.sleep(self.delay)
                    length = re.search(rb"(?i)\r\ncontent-length: (\d+)", head)
                    splice(client, server, len(head + end) + (int(length[1]) if length else 0), lambda _: None)
            server.shutdown(socket.SHUT_RDWR)

    def answers(self, client: socket.socket, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            splice(server, client, 1 << 62, self.answered.append)


def splice(source: socket.socket, target: socket.socket, count: int, note: Callable[[int], None]) -> None:
    """Moves up to `count` bytes within the kernel, so that the proxy takes little of the processor."""
    outlet, inlet = os.pipe()
    with open(outlet, "rb"), open(inlet, "wb"):
        while count and (held := os.splice(source.fileno(), inlet, min(count, 1 << 16))):
            count -= held
            note(held)
            while held:
                held -= os.splice(outlet, target.fileno(), held)


def curl(key: str, *arguments: str) -> list[str]:
    """The command of a plain client."""
    login = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"etl:{os.environ['CLINKER_TEST_S3_SECRET']}"]
    url = f"{os.environ['CLINKER_TEST_S3_ENDPOINT']}/test/{key}"
    return ["curl", "-sf", *login, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", *arguments, url]


def timed(command: list[str], endpoint: str = "") -> tuple[float, float]:
    """Seconds, and peak MiB."""
    environment = os.environ | {
        "AWS_ACCESS_KEY_ID": "etl",
        "AWS_SECRET_ACCESS_KEY": os.environ["CLINKER_TEST_S3_SECRET"],
        "AWS_ENDPOINT_URL_S3": endpoint or os.environ["CLINKER_TEST_S3_ENDPOINT"],
    }
    start = time.perf_counter()
    subprocess.run(["/usr/bin/time", "--format=%M", "--output=peak", *command], check=True, env=environment)
    return time.perf_counter() - start, int(Path("peak").read_text()) / 1024


def report(name: str, figure: float, most: float) -> bool:
    print(f"{name}: {figure:.3g} (target: at most {most:g})")
    return figure <= most


def check_output() -> None:
    timed(curl("result.csv", "-o", "fetched.csv"))
    if not filecmp.cmp("fetched.csv", "out/result.csv", shallow=False):
        raise SystemExit("the remote output differs from the local one")


def speed(run: list[str], runs: int) -> bool:
    quick, slow = Proxy(0), Proxy(DELAY_SECONDS)
    commands = {
        "local": ([*run, "local.yaml"], ""),
        "curl, down": (curl("orders.csv", "-o", os.devnull), ""),
        "curl, up": (curl("plain.csv", "-T", "out/result.csv"), ""),
        "S3 to S3": ([*run, "remote.yaml"], ""),
        "through a proxy": ([*run, "remote.yaml"], quick.endpoint),
        "and with the delay": ([*run, "remote.yaml"], slow.endpoint),
    }
    rounds = [{name: timed(*command)[0] for name, command in commands.items()} for _ in range(runs)]
    seconds = {name: statistics.median(times[name] for times in rounds) for name in commands}
    check_output()
    for name, took in seconds.items():
        print(f"{name:20} {took:6.2f} s")
    allowed = 1.5 * seconds["local"] + seconds["curl, down"] + seconds["curl, up"]
    is_quick = report("S3 to S3, over 1.5 local runs and curl", seconds["S3 to S3"] / allowed, 1)
    return (
        report("30 ms for each request, over none", seconds["and with the delay"] / seconds["S3 to S3"], 2) and is_quick
    )


def selectivity(run: list[str], rows: int) -> bool:
    duckdb.sql("COPY (FROM 'orders.csv') TO 'orders.parquet'")
    timed(curl("orders.parquet", "-T", "orders.parquet"))
    Path("query.yaml").write_text(QUERY.replace("LAST", str(rows // 20)))
    proxy = Proxy(0)
    timed([*run, "query.yaml"], proxy.endpoint)
    share = sum(proxy.answered) / Path("orders.parquet").stat().st_size
    return report("Share of a Parquet file fetched for 3 columns of 5% of its rows", share, 0.1)


def memory(run: list[str], gigabytes: float) -> bool:
    header, records = Path("orders.csv").read_bytes().split(b"\n", 1)
    with open("orders.csv", "wb") as large:
        large.write(header + b"\n")
        while large.tell() < gigabytes * 1e9:
            large.write(records)
    timed(curl("orders.csv", "-T", "orders.csv"))
    timed([*run, "local.yaml"])
    took, peak = timed([*run, "remote.yaml", "--memory-limit", f"{MEMORY_LIMIT_MIB}M"])
    check_output()
    size = Path("orders.csv").stat().st_size / 1e9
    return report(f"Peak MiB on {size:.2f} GB, which took {took:.1f} s", peak, MEMORY_LIMIT_MIB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clinker", type=Path)
    parser.add_argument("--rows", type=int, default=data.DEFAULT_ROWS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--gigabytes", type=float, default=1, help="the input of the test of memory")
    args = parser.parse_args()
    run = [str(args.clinker.resolve()), "run", "--quiet"]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        data.generate(["orders.csv"], args.rows, seed=0)
        Path("out").mkdir()
        Path("local.yaml").write_text(ETL)
        Path("remote.yaml").write_text(re.sub(r"path: (out/)?", "path: s3://test/", ETL))
        timed(curl("orders.csv", "-T", "orders.csv"))
        if not all([speed(run, args.runs), selectivity(run, args.rows), memory(run, args.gigabytes)]):
            raise SystemExit(1)


if __name__ == "__main__":
    main()
