"""Time off the CPU: a million context switches beside `perf script`, and a program that times its own waits."""

import shutil
import subprocess
from pathlib import Path

from .commands import ROOT, peak_and_output, run_once, shell

SWITCHES = 1_000_000
RECORD = "record -q --switch-events -e cpu-clock -e context-switches/period=1/"


def record(arguments: str) -> bytes:
    """What the recorded program prints."""
    return shell(f"env -i HOME=$PWD {shutil.which('perf')} {RECORD} {arguments}")


def total(flags: str) -> int:
    return sum(int(line.rsplit(b" ", 1)[1]) for line in shell(f"fold-filter -q {flags} depot.data").splitlines())


def check_against_clock() -> bool:
    """Each wait must be within 2% of what the program measured, and each thread's `wall` within 3% of its life."""
    subprocess.run(["cc", "-g", "-pthread", ROOT / "samples/depot.c", "-o", "depot"], check=True)
    print("\n| thread | what is timed | the program's clock | ours, over that |\n|---|---|--:|--:|")
    agrees = True
    for line in record("--call-graph dwarf -o depot.data ./depot").decode().splitlines():
        thread, what, nanoseconds = line.split()
        flags, tolerance = ("--metric wall", 0.03) if what == "lifetime" else (f"--metric off-cpu --focus {what}", 0.02)
        ratio = total(f"--where thread={thread} {flags}") / int(nanoseconds)
        is_close = abs(ratio - 1) <= tolerance
        print(f"| {thread} | {what} | {int(nanoseconds) / 1e6:.1f} ms | {ratio:.4f} |{'' if is_close else ' DIFFER'}")
        agrees &= is_close
    return agrees


def measure_waits(runs: int) -> list[bool]:
    if not shutil.which("perf"):
        print("Left out for want of its peer: waits")
        return []
    verdict = check_against_clock()
    subprocess.run(["cc", "-O1", "-pthread", ROOT / "tests/programs/rally.c", "-o", "rally"], check=True)
    record(f"-g -o many.data ./rally {SWITCHES}")
    record(f"-g -o few.data ./rally {SWITCHES // 4}")
    # Both perf and our tools then find the copy of the kernel's symbols that the recording has left there.
    at_home = ["env", f"HOME={Path.cwd()}"]
    jobs = {
        "`--metric wall`": "stackcollapse --metric wall many.data",
        "`--metric wall`, on a quarter of the switches": "stackcollapse --metric wall few.data",
        "the default metric": "stackcollapse many.data",
        "the count of switches": "stackcollapse --metric context-switches many.data",
        "`perf script` alone": "perf script --show-switch-events -i many.data",
    }
    turns = [[run_once(at_home + command.split(), None)[0] for command in jobs.values()] for _ in range(runs)]
    bests = [min(times) for times in zip(*turns)]
    size = Path("many.data").stat().st_size
    print(f"\n| {SWITCHES:,} switches, {size / 1e6:.0f} MB | CPU | over `wall` | peak |\n|---|--:|--:|--:|")
    for (job, command), best in zip(jobs.items(), bests):
        is_ours = command.startswith("stackcollapse")
        peak = f"{peak_and_output(at_home + command.split(), None)[0]:.0f} MiB" if is_ours else ""
        print(f"| {job} | {best * 1000:.0f} ms | {best / bests[0]:.2f} | {peak} |", flush=True)
    return [verdict]
