"""samply, the strongest peer on perf.data, and the cache of unpacked DWARF."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

from .commands import ROOT, run_once

IMPORT = "samply import --save-only -o samply.json"


def request_for_every_frame(profile: dict[str, Any]) -> bytes:
    """What the Firefox Profiler asks samply's server when it opens the profile."""
    frames = set()
    for thread in profile["threads"]:
        for address, function in zip(thread["frameTable"]["address"], thread["frameTable"]["func"]):
            resource = thread["funcTable"]["resource"][function]
            if resource >= 0 and address >= 0:
                frames.add((thread["resourceTable"]["lib"][resource], address))
    libraries = [[library["debugName"], library["breakpadId"]] for library in profile["libs"]]
    return json.dumps({"memoryMap": libraries, "stacks": [sorted(frames)]}).encode()


def look_up_frames() -> float:
    """Returns the CPU seconds that `samply load` takes to name every frame of samply.json."""
    request = request_for_every_frame(json.loads(Path("samply.json").read_text()))
    command = ["samply", "load", "--no-open", "samply.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            assert server.stdout
            address = next(found[1] for line in server.stdout if (found := re.search(r"symbolServer=(\S+)", line)))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(urllib.parse.unquote(address) + "/symbolicate/v5", request) as answer:
                frames = json.load(answer)["results"][0]["stacks"][0]
        finally:
            os.kill(server.pid, signal.SIGKILL)
        _, server.returncode, usage = os.wait4(server.pid, 0)
    assert any("function" in frame for frame in frames), "samply named none of the frames"
    return usage.ru_utime + usage.ru_stime


def time_samply(file: str) -> tuple[float, float]:
    """The CPU seconds of the import, which only unwinds, and of that together with naming the frames."""
    unwinding = run_once([*IMPORT.split(), file], None)[0]
    return unwinding, unwinding + look_up_frames()


def time_ours(file: str) -> tuple[float, float]:
    """The CPU seconds of our default with an empty cache, and of a second run."""
    shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"]) / "stackpipe", ignore_errors=True)
    return run_once(["stackcollapse", file], None)[0], run_once(["stackcollapse", file], None)[0]


def measure_unwinding(data: Path, runs: int) -> None:
    if not all(shutil.which(peer) for peer in ["samply", "perf", "inferno-collapse-perf"]):
        print("Left out for want of its peer: samply")
        return
    record = [str(ROOT / "scripts/record-program")]
    rustc = [str(data / "bench/record-rustc"), "."]
    recordings = {
        "rustc-dwarf.data": rustc if Path(rustc[0]).exists() else [*record, "rustc", "dwarf", "rustc-dwarf.data"],
        "java-dwarf.data": [*record, "java", "dwarf", "java-dwarf.data"],
    }
    print(
        "\n| recording | run | our CPU | perf and inferno | samply's import | samply with names |\n|---|---|"
        + "--:|" * 4
    )
    for file, recording in recordings.items():
        if subprocess.call(recording) != 0:
            continue
        perf = ["sh", "-c", f"perf script -f --no-inline -i {file} | inferno-collapse-perf"]
        turns = [(*time_ours(file), run_once(perf, None)[0], *time_samply(file)) for _ in range(runs)]
        first, second, *peers = (min(times) for times in zip(*turns))
        for run, ours in [("first", first), ("second", second)]:
            leads = " | ".join(f"{peer / ours:.2f}" for peer in peers)
            print(f"| {file} | {run} | {ours * 1000:.0f} ms | {leads} |", flush=True)
