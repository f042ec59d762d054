"""GPU time in a large PyTorch trace, beside Holistic Trace Analysis and beside Python's `json.load` alone."""

import gzip
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from .commands import ROOT, peak_and_output, run_once

LEAST_BYTES = 200_000_000
WORK = {"kernel", "gpu_memcpy", "gpu_memset"}
IDS = ["correlation", "External id", "Ev Idx"]
PEER_FOLDER = ROOT / "target/hta"
# This is less than a table of operators takes, which also needs the tree of calls.
KERNEL_TABLE = """
from hta.trace_analysis import TraceAnalysis
TraceAnalysis(trace_dir="torch").get_gpu_kernel_breakdown(visualize=False)
"""


def shifted(event: dict[str, Any], step: int, length: int) -> dict[str, Any]:
    """The same event in a later step, with ids of its own."""
    copy = {**event, "ts": round(event["ts"] + step * length, 3)}
    if "args" in event:
        copy["args"] = {key: value + step * 10**6 if key in IDS else value for key, value in event["args"].items()}
    if isinstance(event.get("id"), int):
        copy["id"] += step * 10**6
    return copy


def write_long_run(source: Path, target: Path) -> float:
    """Repeats a trace's one step until the file is large enough. Returns the time of its work on the GPU."""
    trace = json.loads(gzip.decompress(source.read_bytes()))
    events = trace.pop("traceEvents")
    timed = [event for event in events if event["ph"] != "M"]
    length = int(max(event["ts"] + event.get("dur", 0) for event in timed) - min(event["ts"] for event in timed)) + 1000
    head = json.dumps({**trace, "traceEvents": [event for event in events if event["ph"] == "M"]})
    steps = 0
    with target.open("w") as file:
        file.write(head.removesuffix("]}"))
        while file.tell() < LEAST_BYTES:
            file.writelines(",\n" + json.dumps(shifted(event, steps, length)) for event in timed)
            steps += 1
        file.write("]}\n")
    return steps * float(sum(event["dur"] for event in timed if event.get("cat") in WORK))


def measure_gpu(data: Path, runs: int) -> list[bool]:
    source = data / "corpus/gpu/in/bert-h100.json.gz"
    if not source.exists():
        print("Left out for want of a PyTorch trace: GPU time")
        return []
    trace = Path("torch/rank0.json")
    trace.parent.mkdir()
    truth = write_long_run(source, trace)
    python = PEER_FOLDER / "bin/python"
    if not python.exists():
        subprocess.call([sys.executable, "-m", "venv", PEER_FOLDER])
        subprocess.call([python, "-m", "pip", "install", "-q", "HolisticTraceAnalysis"], stdout=sys.stderr)
    peers = {"`json.load` alone": [sys.executable, "-c", f"import json; json.load(open('{trace}'))"]}
    if subprocess.call([python, "-c", "import hta"]) == 0:
        peers["Holistic Trace Analysis"] = [str(python), "-c", KERNEL_TABLE]

    ours = ["fold-top", "--metric", "gpu", "--to", "json", str(trace)]
    cpu = min(run_once(ours, None)[0] for _ in range(runs))
    peak, output = peak_and_output(ours, None)
    agrees = abs(json.loads(output)["total"] / truth - 1) < 1e-6
    print(
        f"\n| GPU time in {trace.stat().st_size / 1e6:.0f} MB | our CPU | our peak | its CPU over ours |\n|---|--:|--:|--:|"
    )
    for name, command in peers.items():
        row = f"| {name} | {cpu * 1000:.0f} ms | {peak:.0f} MiB | {run_once(command, None)[0] / cpu:.1f} |"
        print(row + ("" if agrees else " DIFFER"), flush=True)
    return [agrees]
