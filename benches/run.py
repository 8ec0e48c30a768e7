#!/usr/bin/env python3
"""Time clinker beside DuckDB and Polars on the same jobs, and check that the outputs agree.

Needs benches/requirements.txt and GNU time. Engines take turns, and figures are medians. clinker is timed as a whole
process, the peers without interpreter start-up. Data lives in memory-backed storage, to keep disk noise out.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import data
import suite_jobs
from agreement import Agreement, agree

HERE = Path(__file__).resolve().parent
OUT = Path("out")
KEPT = Path("kept")
DEAD_LETTERS = 2


@dataclass(frozen=True)
class Job:
    pipeline: str
    inputs: tuple[str, ...] = ("orders.csv",)
    memory_limit: str | None = None
    agree: Agreement = "bytes"
    peers: tuple[str, ...] = ("duckdb", "polars")
    folder: Path = HERE / "jobs"


def suite_job(name: str) -> Job:
    job = suite_jobs.load(name)
    return Job(name, (f"{job['DATA']}.sql",), agree="values" if job["ORDERED"] else "rows", folder=suite_jobs.FOLDER)


JOBS = {
    "etl": Job("etl"),
    "csv_to_ndjson": Job("csv_to_ndjson"),
    "ndjson_to_csv": Job("ndjson_to_csv", ("orders.ndjson",)),
    "route": Job("route"),
    "sort": Job("sort"),
    # Polars has no memory limit.
    "sort_128m": Job("sort", memory_limit="128M", peers=("duckdb",)),
    "aggregate": Job("aggregate"),
    "join": Job("join", ("orders.csv", "customers.csv"), agree="lines"),
    "as_of": Job("as_of", ("orders.csv", "prices.csv"), agree="lines"),
    "moving_average": Job("moving_average", agree="values"),
    "wide": Job("wide", ("wide.csv",)),
    "quoted": Job("quoted", ("quoted.csv",)),
    "floats": Job("floats", ("readings.csv",), agree="values"),
    "nulls": Job("nulls", ("sparse.csv",), agree="values"),
    "strings": Job("strings"),
    "nested_json": Job("nested_json", ("nested.ndjson",)),
    "json_array": Job("json_array", ("orders.json",)),
    "xml_in": Job("xml_in", ("orders.xml",), peers=()),
    "xml_out": Job("xml_out", peers=()),
    "fixed_in": Job("fixed_in", ("orders.dat",)),
    "fixed_out": Job("fixed_out"),
    "gzip": Job("gzip", ("orders.csv.gz",)),
    "dead_letters": Job("dead_letters", ("dirty.csv",)),
    "small_files": Job("small_files", ("parts",)),
} | {name: suite_job(name) for name in suite_jobs.NAMES}


@dataclass
class Engine:
    """One engine's runs of one job."""

    name: str
    command: list[str]
    self_timed: bool
    timings: list[float] = field(default_factory=list)
    peak_mib: float = 0
    failure: str | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.timings)

    def run(self) -> None:
        """The first run's output is kept."""
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir()
        start = time.perf_counter()
        command = ["/usr/bin/time", "-f%M", "-opeak", *self.command]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        wall = time.perf_counter() - start
        if done.returncode not in ([0] if self.self_timed else [0, DEAD_LETTERS]):
            self.failure = f"exit {done.returncode}: {' '.join(done.stderr.split())[-160:]}"
            return
        self.timings.append(float(done.stdout) if self.self_timed else wall)
        self.peak_mib = max(self.peak_mib, int(Path("peak").read_text().split()[-1]) / 1024)
        if len(self.timings) == 1:
            OUT.rename(KEPT / self.name)

    def __str__(self) -> str:
        if self.failure:
            return f"{self.name} FAILED ({self.failure})"
        return f"{self.name} {self.seconds:6.2f} s {self.peak_mib:5.0f} MiB"


def race(binary: Path, job: Job, runs: int) -> list[Engine]:
    """clinker's results, then those of its peers."""
    shutil.rmtree(KEPT, ignore_errors=True)
    KEPT.mkdir()
    shutil.copy(job.folder / f"{job.pipeline}.yaml", "job.yaml")
    limit = [job.memory_limit] if job.memory_limit else []
    command = [str(binary), "run", "job.yaml", *(["--memory-limit", *limit] if limit else [])]
    engines = [Engine("clinker", command, self_timed=False)]
    for peer in job.peers:
        command = [sys.executable, str(HERE / f"with_{peer}.py"), job.pipeline, *limit]
        engines.append(Engine(peer, command, self_timed=True))
    for engine in engines * runs:
        if not engine.failure:
            engine.run()
    return engines


def speedup(clinker: Engine, peers: list[Engine], agreement: Agreement) -> float:
    """The fastest peer's time over clinker's, or 0 unless their outputs agree."""
    finished = [peer for peer in peers if not peer.failure]
    if (
        clinker.failure
        or not finished
        or not agree(KEPT / clinker.name, [KEPT / peer.name for peer in finished], agreement)
    ):
        return 0
    return min(peer.seconds for peer in finished) / clinker.seconds


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument(
        "jobs", nargs="*", default=list(JOBS), help=" ".join(JOBS) + "; `suite` stands for the standard jobs"
    )
    parser.add_argument("--rows", type=int, default=data.DEFAULT_ROWS)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dir", default="/dev/shm", help="where the data and outputs live")
    parser.add_argument("--need", type=float, default=0, help="fail when a speed-up is below this")
    parser.add_argument("--max-mib", type=float, default=float("inf"), help="fail when clinker's peak is above this")
    options = parser.parse_args()
    options.jobs = [job for name in options.jobs for job in (suite_jobs.NAMES if name == "suite" else [name])]
    if unknown := [name for name in options.jobs if name not in JOBS]:
        parser.error(f"no job is called {', '.join(unknown)}; the jobs are {', '.join(JOBS)}")
    return options


def main() -> int:
    options = arguments()
    speedups: dict[str, float] = {}
    peak = 0.0
    with tempfile.TemporaryDirectory(dir=options.dir) as scratch, contextlib.chdir(scratch):
        data.generate({file for name in options.jobs for file in JOBS[name].inputs}, options.rows, options.seed)
        print(f"{options.rows:,} rows, {os.cpu_count()} cores")
        for name in options.jobs:
            clinker, *peers = race(options.binary, JOBS[name], options.runs)
            peak = max(peak, clinker.peak_mib)
            if not peers and not clinker.failure:
                print(f"{name:16}", clinker, "no peer can do it", sep=" | ", flush=True)
                continue
            speedups[name] = speedup(clinker, peers, JOBS[name].agree)
            verdict = f"{speedups[name]:.2f}x the fastest peer" if speedups[name] else "NO AGREED OUTPUT"
            print(f"{name:16}", clinker, *peers, verdict, sep=" | ", flush=True)
    print("speed-up:", ", ".join(f"{name} {ratio:.2f}" for name, ratio in speedups.items()) + f"; peak {peak:.0f} MiB")
    if all(speedups.get(name) for name in suite_jobs.NAMES):
        print(
            f"geometric mean of the suite: {statistics.geometric_mean(speedups[name] for name in suite_jobs.NAMES):.2f}"
        )
    fast = all(ratio > 0 and ratio >= options.need for ratio in speedups.values())
    return 0 if fast and peak <= options.max_mib else 1


if __name__ == "__main__":
    sys.exit(main())
