"""The Spark side of `clinker exec --spark`: runs the tasks that clinker orders, and moves their blocks unread."""

from __future__ import annotations

import json
import os
import queue
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, TypedDict

from pyspark import RDD, SparkContext, SparkFiles, StorageLevel

# The stage, the partition and the input that a block is for; the partition that it is from, and its number there.
Address = tuple[int, int, int, int, int]
Block = tuple[Address, bytes]

# The stage of a task's last block, which has the name of its attempt and what it printed.
REPORT = -1
TO_TASK = "<II"
FROM_TASK = "<IIII"


class Order(TypedDict):
    stage: int | None
    reads: list[int]
    tasks: list[str]


def run_task(files: list[str], tasks: list[str], partition: int, blocks: Iterable[Block]) -> Iterator[Block]:
    """Runs clinker on the blocks of one partition. It takes them all before it gives any."""
    binary, job = (SparkFiles.get(name) for name in files)
    attempt = f"{partition}-{uuid.uuid4().hex}"
    command = [binary, "spark-task", job, tasks[partition], attempt]
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as task:
            assert task.stdin and task.stdout
            # A task that has died says why in its log.
            with suppress(BrokenPipeError), task.stdin:
                for address, block in blocks:
                    task.stdin.write(struct.pack(TO_TASK, address[2], len(block)))
                    task.stdin.write(block)
            for number, (stage, target, inlet, block) in enumerate(read_blocks(task.stdout)):
                yield (stage, target, inlet, partition, number), block
        log.seek(0)
        printed = log.read().decode(errors="replace")
    if task.returncode != 0:
        raise RuntimeError(f"clinker ended with status {task.returncode}: {printed[-2000:]!r}")
    yield (REPORT, 0, 0, partition, 0), json.dumps([attempt, printed]).encode()


def read_blocks(pipe: IO[bytes]) -> Iterator[tuple[int, int, int, bytes]]:
    while len(header := pipe.read(struct.calcsize(FROM_TASK))) == struct.calcsize(FROM_TASK):
        stage, target, inlet, size = struct.unpack(FROM_TASK, header)
        yield stage, target, inlet, pipe.read(size)


def obey(spark: SparkContext, order: Order, files: list[str], outputs: dict[int, RDD[Block]]) -> list[object]:
    """Runs one stage, and keeps its blocks for those that follow."""
    stage, count = order["stage"], len(order["tasks"])
    if order["reads"]:
        earlier = spark.union([outputs[read] for read in sorted(set(order["reads"]))])
        own = earlier.filter(lambda block: block[0][0] == stage)
        inputs = own.repartitionAndSortWithinPartitions(count, lambda address: address[1])
    else:
        inputs = spark.parallelize([], count)
    output = inputs.mapPartitionsWithIndex(partial(run_task, files, order["tasks"]))
    if stage is not None:
        outputs[stage] = output.persist(StorageLevel.DISK_ONLY)
    return [json.loads(report) for _, report in output.filter(lambda block: block[0][0] == REPORT).collect()]


def listen(spark: SparkContext, lines: Iterable[bytes], orders: queue.Queue[Order | None], scratch: str) -> None:
    """Passes on each order. The last is null, unless clinker was killed and cannot clear its scratch folder."""
    is_dismissed = False
    with suppress(OSError):
        for line in lines:
            order = json.loads(line)
            if is_dismissed := order is None:
                break
            orders.put(order)
    spark.cancelAllJobs()
    if not is_dismissed:
        shutil.rmtree(scratch, ignore_errors=True)
    orders.put(None)


def cause_of(error: Exception) -> str:
    """The line that says what went wrong, out of a Python trace inside a Java one."""
    text = str(error)
    found = re.search(r"^RuntimeError: (.*)", text, re.MULTILINE) or re.search(r"SparkException: (.*)", text)
    return found[1] if found else text[:2000]


def main() -> None:
    binary, job, scratch, port = sys.argv[1:]
    # Python's own batches of up to 65,536 items would otherwise hold a whole partition.
    with SparkContext(batchSize=1) as spark:
        for path in (binary, job):
            spark.addFile(path)
        files = [os.path.basename(path) for path in (binary, job)]
        connection = socket.create_connection(("127.0.0.1", int(port)))

        def say(message: dict[str, object]) -> None:
            with suppress(OSError):
                connection.sendall(json.dumps(message).encode() + b"\n")

        say({"token": os.environ["CLINKER_SPARK_TOKEN"], "cores": spark.defaultParallelism})
        orders: queue.Queue[Order | None] = queue.Queue()
        threading.Thread(target=listen, args=(spark, connection.makefile("rb"), orders, scratch), daemon=True).start()
        outputs: dict[int, RDD[Block]] = {}
        while order := orders.get():
            try:
                say({"done": obey(spark, order, files, outputs)})
            except Exception as error:  # noqa: BLE001 - whatever it is, clinker reports it
                say({"failed": cause_of(error)})


if __name__ == "__main__":
    main()
