"""The standard jobs in `suite/`.

A job is two files. NAME.yaml is the pipeline. NAME.py has DATA, the script in `suite/data/` that makes its inputs;
ORDERED, whether row order is compared; DUCKDB, its SQL; and polars_job().
"""

import runpy
import sys
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent / "suite"
NAMES = sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load(name: str) -> dict[str, Any]:
    """What the job's Python file defines."""
    if str(FOLDER) not in sys.path:
        sys.path.append(str(FOLDER))
    return runpy.run_path(str(FOLDER / f"{name}.py"))
