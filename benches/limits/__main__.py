"""Check that clinker's memory keeps to its limit, that its time grows no faster than the job, and that it can be stopped.

A memory job runs once under `--memory-limit 32M`, and may peak at the limit, a quarter more and 16 MiB.
A growth job runs at two sizes, and ten times the size may take twenty times the CPU time, or one second.
A signal job gets SIGTERM after a second, and has two more to end.
Each run must also end as its job expects, so failing early is no pass. Data is made in a temporary folder
(`TMPDIR`), which should be on a disk with 1 GB free. Linux only. The exit status is 1 if any job is over.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import growth_jobs
import memory_jobs
import signal_jobs
from inputs import LIMIT_MIB, Job

BOUND_MIB = LIMIT_MIB * 1.25 + 16
GROWTH = 20  # n log n gives about 13 for ten times the size; the rest is for noise
FLOOR_SECONDS = 1.0
MEMORY_JOB_SECONDS = 60  # of CPU time, as is the next
GROWTH_JOB_SECONDS = 10
SIGNAL_AFTER_SECONDS = 1.0
STOP_SECONDS = 2.0
WALL_SECONDS = 180
DATA_CAP_BYTES = 3 << 30


@dataclass(frozen=True)
class Usage:
    mib: float
    seconds: float
    wall_seconds: float
    problem: str | None


def measure(binary: Path, make: Callable[[Path], Job], cap: int, stop_after: float = WALL_SECONDS) -> Usage:
    """Runs a job for at most `cap` seconds of CPU time. It gets SIGTERM if it has not ended `stop_after` it began."""
    with tempfile.TemporaryDirectory(prefix="limits-") as scratch:
        folder = Path(scratch)
        job = make(folder)
        failures = {"error_handling": {"strategy": "continue", "dlq": {"path": "failed.csv"}}}
        pipeline = {"pipeline": {"name": "limits"}, "nodes": job.nodes} | (failures if job.sets_failures_aside else {})
        (folder / "job.yaml").write_text(json.dumps(pipeline, indent=1))
        flags = ["--memory-limit", job.limit, "--threads", "2", "--spill-dir", "."] if job.command == "run" else []
        with (folder / "log").open("w+", errors="replace") as log:
            start = time.monotonic()
            child = subprocess.Popen([binary, job.command, "job.yaml", *flags], cwd=folder, stdout=log, stderr=log)
            for kind, most in [(resource.RLIMIT_CPU, cap), (resource.RLIMIT_DATA, DATA_CAP_BYTES)]:
                resource.prlimit(child.pid, kind, (most, most))
            timer = threading.Timer(stop_after, child.terminate)
            timer.daemon = True
            timer.start()
            _, status, used = os.wait4(child.pid, 0)
            child.returncode, wall = os.waitstatus_to_exitcode(status), time.monotonic() - start
            timer.cancel()
            timer.join()
            log.seek(max(0, log.seek(0, os.SEEK_END) - (1 << 16)))
            said = log.read()
    return Usage(used.ru_maxrss / 1024, used.ru_utime + used.ru_stime, wall, problem(job, child.returncode, said))


def problem(job: Job, status: int, said: str) -> str | None:
    if status == -signal.SIGKILL:
        return "stopped at the time cap"
    if status != job.exit:
        return f"exit {status}, not {job.exit}: " + said.partition("\n")[0][:200]
    if job.written is not None and f" {job.written} written" not in said:
        return f"did not write {job.written} records"
    return None


def judge_memory(make: Callable[[Path], Job], binary: Path) -> tuple[bool, str]:
    used = measure(binary, make, MEMORY_JOB_SECONDS)
    figures = f"{used.mib:6.0f} MiB, bound {BOUND_MIB:.0f}, in {used.seconds:.1f} s  {used.problem or ''}"
    return used.problem is None and used.mib <= BOUND_MIB, figures


def judge_growth(make: Callable[[Path, int], Job], binary: Path) -> tuple[bool, str]:
    def at(scale: int) -> Usage:
        return measure(binary, lambda folder: make(folder, scale), GROWTH_JOB_SECONDS)

    small, large = at(1), at(10)
    bound = max(small.seconds * GROWTH, FLOOR_SECONDS)
    trouble = small.problem or large.problem
    figures = f"{small.seconds:6.2f} s at 1x, {large.seconds:.2f} s at 10x, bound {bound:.2f}  {trouble or ''}"
    return trouble is None and large.seconds <= bound, figures


def judge_signal(make: Callable[[Path], Job], binary: Path) -> tuple[bool, str]:
    used = measure(binary, make, GROWTH_JOB_SECONDS, SIGNAL_AFTER_SECONDS)
    delay = used.wall_seconds - SIGNAL_AFTER_SECONDS
    return used.problem is None and delay <= STOP_SECONDS, f"{delay:6.2f} s to stop  {used.problem or ''}"


def main() -> int:
    known = {job.__name__: partial(judge_memory, job) for job in memory_jobs.JOBS}
    known |= {job.__name__: partial(judge_growth, job) for job in growth_jobs.JOBS}
    known |= {job.__name__: partial(judge_signal, job) for job in signal_jobs.JOBS}
    parser = argparse.ArgumentParser(description=__doc__, epilog="jobs: " + ", ".join(known))
    parser.add_argument("binary", type=Path)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="the jobs to run; by default all")
    options = parser.parse_args()
    if unknown := [name for name in options.jobs if name not in known]:
        parser.error("no such job: " + ", ".join(unknown))
    binary = options.binary.resolve()
    if not binary.is_file():
        parser.error(f"no such file: {options.binary}")
    names, over = options.jobs or list(known), 0
    for name in names:
        held, figures = known[name](binary)
        over += not held
        print(f"{'ok' if held else 'OVER':4}  {name:36}{figures}".rstrip(), flush=True)
    print(f"{len(names) - over} within bounds, {over} over")
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
