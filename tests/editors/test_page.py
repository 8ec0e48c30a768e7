"""Opens the page of `--explain html` in Chromium. Run by .ci/editors, with `clinker` on PATH.

`SCREENSHOTS=FOLDER` keeps a picture of each page. docs/explain.png is `small.png`.
"""

import itertools
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from browser import Tab, chromium

ROOT = Path(__file__).parents[2]
MARKUP = """\
pipeline: { name: "</title><img src=x onerror=alert(1)>" }
nodes:
  - type: source
    name: <script>
    config: { type: csv, path: <!--.csv, schema: [{ name: "</script><b>", type: int }] }
  - type: transform
    name: step
    input: <script>
    config: { cxl: 'emit note = "</script><img src=y>"' }
  - { type: sink, name: out, input: step, config: { type: csv, path: out.csv } }
"""


def large_pipeline() -> str:
    """Sixty nodes: six regions, each cleaned, joined and split, and then summed together."""
    nodes: list[dict[str, object]] = []

    def add(kind: str, name: str, inputs: object, **config: object) -> str:
        key = "inputs" if kind == "merge" else "input"
        nodes.append({"type": kind, "name": name} | ({key: inputs} if inputs else {}))
        nodes[-1].update({"config": config} if config else {})
        return name

    def source(name: str, **columns: str) -> str:
        schema = [{"name": column, "type": kind} for column, kind in columns.items()]
        return add("source", name, None, type="csv", path=f"{name}.csv", schema=schema)

    def sink(name: str, rows: str) -> None:
        add("sink", name, rows, type="csv", path=f"out_{name}.csv")

    rates, sales = source("rates", currency="string", rate="decimal"), []
    for region in ["north", "south", "east", "west", "islands", "online"]:
        rows = source(region, id="int", day="date", sku="string", currency="string", net="decimal")
        rows = add("transform", f"{region}_clean", rows, cxl="emit sku = sku.trim().upper()")
        rows = add("transform", f"{region}_once", rows, cxl="distinct by id")
        join = {"where": "s.currency == r.currency", "cxl": "emit s.*\nemit euros = s.net * r.rate"}
        rows = add("combine", f"{region}_euros", {"s": rows, "r": rates}, on_miss="skip", **join)
        rows = add("route", f"{region}_kind", rows, conditions={"refund": "net < 0"}, default="sale")
        sink(f"{region}_refunds", f"{rows}.refund")
        sales.append(add("transform", f"{region}_sales", f"{rows}.sale", cxl=f'emit region = "{region}"'))
    rows = add("transform", "dated", add("merge", "sales", sales), cxl="emit month = day.month()")
    for key in ["region", "month", "sku", "currency", "day"]:
        total = add("aggregate", f"by_{key}", rows, group_by=[key], scope="all", cxl="emit total = sum(euros)")
        sink(f"{key}_report", add("sort", f"{key}_ranked", total, order_by=["total"]))
    return json.dumps({"pipeline": {"name": "regional_sales"}, "nodes": nodes}, indent=1)


class Page(unittest.TestCase):
    tab: Tab

    @classmethod
    def setUpClass(cls) -> None:
        cls.tab = cls.enterClassContext(chromium())

    def open(self, pipeline: str, width: int = 1400, height: int = 800, scale: float = 1) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "pipeline.yaml").write_text(pipeline)
        page = folder / "page.html"
        page.write_bytes(subprocess.check_output(["clinker", "run", "pipeline.yaml", "--explain", "html"], cwd=folder))
        self.tab.open(page, width, height, scale)
        self.addCleanup(self.assert_only_loaded, page)

    def assert_only_loaded(self, page: Path) -> None:
        requests = [event["request"]["url"] for event in self.tab.seen("Network.requestWillBeSent")]
        self.assertEqual(requests, [page.as_uri()])
        for trouble in ["Log.entryAdded", "Runtime.exceptionThrown", "Page.javascriptDialogOpening"]:
            self.assertEqual(self.tab.seen(trouble), [])

    def keep(self, name: str) -> None:
        if folder := os.environ.get("SCREENSHOTS"):
            (Path(folder) / f"{name}.png").write_bytes(self.tab.screenshot())

    def click(self, node: str, part: str, name: str) -> None:
        card = f"[...document.querySelectorAll('.node')].find((card) => card.title === {json.dumps(node)})"
        names = f"[...{card}.querySelectorAll('.{part} .name')]"
        self.tab.click(f"{names}.find((name) => name.textContent === {json.dumps(name)})")

    def marked(self, mark: str) -> set[str]:
        names = f"[...document.querySelectorAll('.node .{mark} .name')]"
        return set(self.tab.evaluate(f"{names}.map((name) => name.closest('.node').title + '.' + name.textContent)"))

    def test_a_click_on_a_column_marks_its_lineage(self) -> None:
        self.open((ROOT / "examples/lookup/pipeline.yaml").read_text(), 1560, 580, 1.5)
        self.click("located", "column", "town")
        self.assertEqual(self.marked("chosen"), {"located.town"})
        self.assertEqual(self.marked("origin"), {"depots.town", "scans.depot"})
        self.assertEqual(self.marked("fed"), {"daily.town", "report.town"})
        self.keep("small")
        self.click("located", "column", "town")
        self.assertEqual(self.marked("origin") | self.marked("fed"), set())

    def test_markup_in_names_stays_text(self) -> None:
        self.open(MARKUP)
        self.click("<script>", "head", "<script>")
        self.click("step", "column", "</script><b>")
        self.assertEqual(self.marked("origin"), {"<script>.</script><b>"})
        self.assertEqual(self.tab.evaluate("document.title"), "</title><img src=x onerror=alert(1)>")
        self.assertIn('"</script><img src=y>"', self.tab.evaluate("document.querySelector('aside').innerText"))
        self.assertEqual(self.tab.evaluate("document.querySelectorAll('script, img, b').length"), 2)

    def test_sixty_nodes_do_not_overlap_at_any_detail(self) -> None:
        self.open(large_pipeline(), 1600, 1000)
        self.keep("large-start")
        for detail in ["code", "columns", "names"]:
            self.tab.click(f"document.querySelector('[data-detail={detail}]')")
            self.keep(f"large-{detail}")
            boxes = self.tab.evaluate(
                "[...document.querySelectorAll('.node')].map((card) => card.getBoundingClientRect().toJSON())"
            )
            self.assertEqual(len(boxes), 60)
            for one, other in itertools.permutations(boxes, 2):
                starts_inside = one["left"] <= other["left"] < one["right"]
                self.assertFalse(starts_inside and one["top"] < other["bottom"] and other["top"] < one["bottom"])
        self.tab.click("document.querySelector('[data-detail=columns]')")
        self.click("west_euros", "column", "euros")
        self.assertEqual(self.marked("origin"), {"rates.rate", "west.net", "west_clean.net", "west_once.net"})
        self.assertLessEqual({"west_refunds.euros", "sales.euros", "day_report.total"}, self.marked("fed"))
        self.keep("large-lineage")
        self.tab.click("document.querySelector('[data-detail=names]')")
        self.keep("large-names-lineage")
