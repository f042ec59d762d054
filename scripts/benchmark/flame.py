"""How large a flame graph's SVG is, and how soon its page opens, zooms and searches, beside inferno's page."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .commands import ROOT, run_once, shell

DRIVER = ROOT / "scripts/benchmark/flame_page.js"


@dataclass
class PageFigures:
    """The best times, in milliseconds, and the share that the search for a name gave."""

    ready: float
    zoom: float
    search: float
    pattern: float
    share: str


def visit_page(svg: str, name: str, runs: int) -> PageFigures:
    command = ["node", str(DRIVER), svg, name, str(runs)]
    return PageFigures(**json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def true_share(folded: str, name: str) -> str:
    """The share of the stacks that have `name` in a frame, worked out without any of the tools."""
    matching = whole = 0
    with open(folded) as lines:
        for line in lines:
            stack, weight = line.rsplit(" ", 1)
            whole += int(weight)
            matching += int(weight) if name in stack else 0
    return f"{100 * matching / whole:.1f}%"


def measure_flame_page(runs: int) -> list[bool]:
    """Prints the table. Returns, for each input, whether our page's search gave the true share."""
    if not (shutil.which("node") and shutil.which("chromium")):
        print("Left out for want of Node.js or Chromium: the flame graph's page")
        return []
    if not (ROOT / "node_modules").is_dir():
        subprocess.run(["npm", "ci", "--silent"], cwd=ROOT, check=True)
    # Under a root frame of its own, each copy shares no node with the others.
    shell('for copy in $(seq 10); do sed "s/^/host$copy;/" stacks.folded; done > stacks10.folded')
    name = "mallocgc" if b"mallocgc" in Path("stacks.folded").read_bytes() else "function12"
    # The ten copies have the same share as the original.
    truth = true_share("stacks.folded", name)

    print(f"\n| input | tool | CPU | file | ready | zoom | search | regex | share of `{name}`, of {truth} |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    tools = [tool for tool in ["fold-flame", "inferno-flamegraph"] if shutil.which(tool)]
    verdicts = []
    for folded in ["stacks.folded", "stacks10.folded"]:
        turns = [{tool: run_once([tool, folded], None)[0] for tool in tools} for _ in range(runs)]
        for tool in tools:
            cpu = min(turn[tool] for turn in turns) * 1000
            shell(f"{tool} {folded} > page.svg")
            size = Path("page.svg").stat().st_size / 1e6
            page = visit_page("page.svg", name, runs)
            times = " | ".join(f"{time:,.0f} ms" for time in [page.ready, page.zoom, page.search, page.pattern])
            print(f"| {folded} | {tool} | {cpu:,.0f} ms | {size:.1f} MB | {times} | {page.share} |", flush=True)
            if tool == "fold-flame":
                verdicts.append(page.share == truth)
    return verdicts
