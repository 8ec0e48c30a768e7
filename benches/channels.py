#!/usr/bin/env python3
"""Time one check of a 50-node pipeline with 200 channels, beside 200 checks of those pipelines written out.

Each channel has its own input file, variable and program in one step. Every other one adds a column to the source, every
fourth bypasses a step, and every third is in a group that adds a node. It fails if the ratio is above a fifth.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHANNELS = 200
STEPS = 48
ROUNDS = 5
LIMIT = 1 / 5

GROUP = """\
group: { name: audited, targets: { pipelines: [../pipeline.yaml] }, match: audited }
overrides:
  - { op: add, before: out, node: { type: transform, name: audit, config: { cxl: filter n >= 0 } } }
"""


def program(step: int, factor: int) -> str:
    fee = " + $vars.fee" if step == 1 else ""
    lines = [
        f"let scaled = n * {factor}{fee}",
        f"emit n = scaled % 1000 + {step}",
        'emit label = if n > 500 then label.upper() else label.trim().concat("-")',
    ]
    return "\\n".join(lines).replace('"', '\\"')


def own_step(tenant: int) -> int:
    return 10 + tenant % 30


def pipeline(tenant: int | None) -> str:
    """The base, or else the effective pipeline of a tenant."""
    columns = "{ name: n, type: int }, { name: label, type: string }"
    if tenant is not None and tenant % 2 == 0:
        columns += ", { name: region, type: string }"
    text = f"""\
pipeline:
  name: chain
  vars: {{ fee: {{ type: int, default: {tenant or 0} }} }}
nodes:
  - {{ type: source, name: step0, config: {{ type: csv, path: in{tenant}.csv, schema: [{columns}] }} }}
"""
    last = "step0"
    for step in range(1, STEPS + 1):
        if tenant is not None and tenant % 4 == 0 and step == 5:
            continue
        cxl = program(step, tenant + 3 if tenant is not None and step == own_step(tenant) else 2)
        text += f'  - {{ type: transform, name: step{step}, input: {last}, config: {{ cxl: "{cxl}" }} }}\n'
        last = f"step{step}"
    if tenant is not None and tenant % 3 == 0:
        text += f"  - {{ type: transform, name: audit, input: {last}, config: {{ cxl: filter n >= 0 }} }}\n"
        last = "audit"
    config = '{ type: csv, path: "out{channel}.csv" }'
    return text + f"  - {{ type: sink, name: out, input: {last}, config: {config} }}\n"


def overlays(tenant: int) -> dict[str, str]:
    step = own_step(tenant)
    target = f"""\
channel: {{ target: ../../pipeline.yaml }}
vars: {{ static: {{ fee: {{ type: int, default: {tenant} }} }} }}
overrides:
  - {{ op: set, target: step0, field: config.path, value: in{tenant}.csv }}
  - {{ op: set, target: step{step}, field: config.cxl, value: "{program(step, tenant + 3)}" }}
"""
    if tenant % 2 == 0:
        target += "  - { op: patch_schema, target: step0, schema: { region: { add: { type: string } } } }\n"
    if tenant % 4 == 0:
        target += "  - { op: bypass, target: step5 }\n"
    manifest = f"channel: {{ name: t{tenant} }}\nlabels: {{ audited: {str(tenant % 3 == 0).lower()} }}\n"
    return {f"channel/t{tenant}/channel.cfg.yaml": manifest, f"channel/t{tenant}/chain.yaml": target}


def seconds(clinker: Path, folder: Path, files: list[str]) -> tuple[float, float]:
    """The median elapsed time, and the mean processor time, of one process for each of `files`."""
    times, before = [], os.times()
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for file in files:
            subprocess.run([clinker, "check", "--deny-warnings", file], cwd=folder, check=True)
        times.append(time.perf_counter() - start)
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return statistics.median(times), used / ROUNDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clinker", type=Path, help="an optimised binary")
    clinker = parser.parse_args().clinker.resolve()
    files = {"shared/pipeline.yaml": pipeline(None), "shared/group/audited.group.yaml": GROUP}
    for tenant in range(CHANNELS):
        files |= {f"shared/{name}": text for name, text in overlays(tenant).items()}
        files[f"separate/t{tenant}.yaml"] = pipeline(tenant)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        together = seconds(clinker, folder / "shared", ["pipeline.yaml"])
        apart = seconds(clinker, folder / "separate", [f"t{tenant}.yaml" for tenant in range(CHANNELS)])
    for title, (elapsed, used) in [("channels in one check", together), ("separate checks", apart)]:
        print(f"{CHANNELS} {title}: {elapsed * 1000:.0f} ms, and {used * 1000:.0f} ms of processor time")
    print(f"ratio: {together[0] / apart[0]:.3f} (at most {LIMIT}), and {together[1] / apart[1]:.3f} of processor time")
    sys.exit(together[0] / apart[0] > LIMIT)


if __name__ == "__main__":
    main()
