"""Spark itself writes the local bytes: for the benchmark jobs, and on a cluster that loses an executor."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

import data

JOBS = Path(data.__file__).parent / "jobs"
PATIENCE = 180
QUIET = ["--conf", "spark.ui.enabled=false", "--conf", "spark.driver.host=127.0.0.1"]


def outputs(job, *more, meanwhile=lambda _run: None):
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    shutil.copy(JOBS / f"{job}.yaml", "job.yaml")
    subprocess.run(["clinker", "compile", "job.yaml", "-o", "plan.bin"], check=True)
    with subprocess.Popen(["clinker", "exec", "plan.bin", *more], stdout=subprocess.PIPE) as run:
        meanwhile(run)
        summary, _ = run.communicate(timeout=PATIENCE)
    assert run.returncode == 0, job
    assert not list(Path().glob(".clinker-spark-*"))
    return summary, {path.name: path.read_bytes() for path in Path("out").iterdir()}


def until(found):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := found():
                return result
        time.sleep(0.02)
    raise TimeoutError


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def descendants(pid):
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()
    ]
    return children + [later for child in children for later in descendants(child)]


def runs(pid, word):
    return word in Path(f"/proc/{pid}/cmdline").read_bytes()


class Spark(unittest.TestCase):
    def setUp(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))

    def daemon(self, role, *arguments):
        command = ["spark-class", f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1", *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        return process

    def test_benchmark_jobs(self):
        data.generate(["orders.csv", "orders.ndjson", "customers.csv"], rows=20_000, seed=0)
        for job in ["etl", "csv_to_ndjson", "ndjson_to_csv", "route", "sort", "aggregate", "join"]:
            with self.subTest(job):
                self.assertTrue(outputs(job, "--spark", "local[2]", "--partitions", "3", "--", *QUIET) == outputs(job))

    def test_a_lost_executor(self):
        data.generate(["orders.csv"], rows=100_000, seed=0)
        port, pages = free_port(), free_port()
        master = f"spark://127.0.0.1:{port}"
        self.daemon("master.Master", "--port", str(port), "--webui-port", str(pages))
        sizes = ["--cores", "1", "--memory", "1g", "--webui-port", "0"]
        workers = [self.daemon("worker.Worker", *sizes, "--work-dir", os.path.abspath(name), master) for name in "ab"]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        until(lambda: json.load(direct.open(f"http://127.0.0.1:{pages}/json/"))["aliveworkers"] == 2)

        def busy_executor():
            """One that has finished tasks of an earlier stage, and is in the middle of one of the second."""
            for executor in (
                pid for worker in workers for pid in descendants(worker.pid) if runs(pid, b"ExecutorBackend")
            ):
                if any(runs(pid, b'"stage":1') for pid in descendants(executor)):
                    return executor
            return None

        def kill(run):
            executor = until(lambda: busy_executor() or run.poll() is not None)
            self.assertIsNone(run.poll(), "the run has ended already")
            os.kill(executor, signal.SIGKILL)

        found = outputs("aggregate", "--spark", master, "--partitions", "6", "--", *QUIET, meanwhile=kill)
        self.assertTrue(found == outputs("aggregate"))


if __name__ == "__main__":
    unittest.main()
