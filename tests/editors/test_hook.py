"""Commits to a repository whose pre-commit configuration points at this one. Run by .ci/editors.

The hook under test uses the `clinker` on PATH. `HOOK=clinker-check` tests the one that builds its own.
"""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
PIPELINE = """\
pipeline: { name: p }
nodes:
  - { type: source, name: rows, config: { type: csv, path: in.csv, schema: columns.yaml } }
  - { type: transform, name: step, input: rows, config: { cxl: "use fees\\nemit fee = fees.flat + id" } }
  - { type: sink, name: out, input: step, config: { type: csv, path: out.csv } }
"""


class Hook(unittest.TestCase):
    def setUp(self) -> None:
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder = scratch / "project"
        (self.folder / "rules").mkdir(parents=True)
        self.environment = os.environ | {"PRE_COMMIT_HOME": str(scratch / "cache"), "GIT_CONFIG_GLOBAL": os.devnull}
        self.shell("git init --quiet && git config user.name test && git config user.email test@localhost")
        self.shell("pre-commit install")

    def shell(self, command: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, shell=True, cwd=self.folder, env=self.environment, capture_output=True, text=True, check=check
        )

    def commit(self, files: dict[str, str]) -> tuple[int, str]:
        for name, text in files.items():
            (self.folder / name).write_text(text)
        result = self.shell("git add --all && git commit --message change", check=False)
        return result.returncode, result.stderr

    def assert_blocked(self, files: dict[str, str], code: str) -> None:
        status, output = self.commit(files)
        self.assertEqual(status, 1, output)
        self.assertIn(f"[{code}]", output)
        self.shell("git reset --hard")

    def test_only_sound_pipelines_are_committed(self) -> None:
        revision = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
        hook = {"id": os.environ.get("HOOK", "clinker-check-system")}
        configuration = {"repos": [{"repo": ROOT.as_uri(), "rev": revision, "hooks": [hook]}]}
        status, output = self.commit(
            {
                ".pre-commit-config.yaml": json.dumps(configuration),
                "pipeline.yaml": PIPELINE,
                "columns.yaml": "- { name: id, type: int }\n",
                "rules/fees.cxl": "let flat = 3\n",
                "chart.yaml": "{{ not a pipeline",
            }
        )
        self.assertEqual(status, 0, output)
        self.assertIn("Passed", output)

        self.assert_blocked({"pipeline.yaml": PIPELINE.replace("input: step", "input: stpe")}, "E004")
        self.assert_blocked({"rules/fees.cxl": "let base = 3\n"}, "E203")
        self.assert_blocked({"columns.yaml": "- { name: id, type: date }\n"}, "E200")

        self.shell("git rm --quiet rules/fees.cxl")
        self.assert_blocked({}, "E650")
        self.assert_blocked({"rules/unused.cxl": "fn half(n) = m / 2\n"}, "E203")
        tests = "tests: [{ name: t, given: { rows: { file: rows.csv } }, expect: { out: [] } }]\n"
        self.assert_blocked({"pipeline.test.yaml": tests}, "E865")

        inert = "- { name: id, type: int, width: 9 }\n"
        status, output = self.commit({"columns.yaml": inert})
        self.assertEqual(status, 0, output)
        self.assertIn("[W500]", output)

        status, output = self.commit({"notes.txt": "no pipeline\n"})
        self.assertEqual(status, 0, output)
        self.assertNotIn("[W500]", output)
