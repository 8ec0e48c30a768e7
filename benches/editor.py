#!/usr/bin/env python3
"""Time a keystroke in a pipeline of 4,500 lines until its diagnostics arrive, with samples off and on.

As an editor does, it asks for the inlay hints after each change, and does not wait for them.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Message = dict[str, Any]

STEPS = 500
KEYSTROKES = 60
# Seconds after each keystroke. Samples are taken in the longer pauses, so some keystrokes arrive during that work.
PAUSES = [0.02, 0.07, 0.1, 0.3]


def pipeline(factor: int) -> str:
    text = """\
pipeline: { name: long }
nodes:
  - { type: source, name: step0, config: { type: csv, path: in.csv, schema: [{ name: n, type: int }] } }
"""
    for step in range(1, STEPS + 1):
        text += f"""\
  - type: transform
    name: step{step}
    input: step{step - 1}
    config:
      cxl: |
        let scaled = n * {factor if step == STEPS // 2 else 2}
        emit n = scaled % 1000 + {step}
        emit size = if n > 500 then "large" else "small"

"""
    return text + f"  - {{ type: sink, name: out, input: step{STEPS}, config: {{ type: csv, path: out.csv }} }}\n"


def milliseconds(clinker: Path, folder: Path, samples: bool) -> list[float]:
    server = subprocess.Popen([clinker, "lsp"], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(method: str, params: object, **more: int) -> None:
        assert server.stdin
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        server.stdin.flush()

    def wait_for(is_it: Callable[[Message], bool]) -> Message:
        assert server.stdout
        while True:
            length = int(server.stdout.readline().split(b":")[1])
            server.stdout.readline()
            message: Message = json.loads(server.stdout.read(length))
            if is_it(message):
                return message

    def is_diagnostics(message: Message) -> bool:
        return bool(message.get("method") == "textDocument/publishDiagnostics")

    options = {"rootUri": folder.as_uri(), "capabilities": {}, "initializationOptions": {"samples": samples}}
    send("initialize", options, id=0)
    wait_for(lambda message: message.get("id") == 0)
    send("initialized", {})
    uri = (folder / "long.yaml").as_uri()
    send(
        "textDocument/didOpen", {"textDocument": {"uri": uri, "languageId": "yaml", "version": 0, "text": pipeline(2)}}
    )
    wait_for(is_diagnostics)
    screen = {"start": {"line": 2230, "character": 0}, "end": {"line": 2280, "character": 0}}
    times = []
    for key in range(1, KEYSTROKES + 1):
        change = {"textDocument": {"uri": uri, "version": key}, "contentChanges": [{"text": pipeline(key + 2)}]}
        start = time.perf_counter()
        send("textDocument/didChange", change)
        wait_for(is_diagnostics)
        times.append((time.perf_counter() - start) * 1000)
        send("textDocument/inlayHint", {"textDocument": {"uri": uri}, "range": screen}, id=key)
        time.sleep(PAUSES[key % len(PAUSES)])

    def has_samples(number: int) -> bool:
        send("textDocument/inlayHint", {"textDocument": {"uri": uri}, "range": screen}, id=number)
        return any("→" in hint["label"] for hint in wait_for(lambda message: message.get("id") == number)["result"])

    # A request waits only a few seconds for them.
    assert any(has_samples(-attempt) for attempt in range(1, 20)) == samples
    server.communicate()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clinker", type=Path, help="an optimised binary")
    clinker = parser.parse_args().clinker.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "in.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(100_000)))
        for samples in [False, True]:
            times = milliseconds(clinker, folder, samples)
            median, slowest = statistics.median(times), max(times)
            print(f"samples {'on' if samples else 'off'}: median {median:.1f} ms, slowest {slowest:.1f} ms")


if __name__ == "__main__":
    main()
