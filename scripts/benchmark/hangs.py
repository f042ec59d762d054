"""A hung process of 2,000 threads, live and as a core, beside gdb and eu-stack."""

import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .commands import ROOT, peak_and_output, run_once, shell

THREADS = 2000
GDB = "gdb -nx -q -batch -iex 'set debuginfod enabled off'"
BACKTRACES = "-ex 'thread apply all bt' 2> /dev/null | pstack-group"


@contextmanager
def hung_process(mode: str) -> Iterator[int]:
    """Its id. What it prints goes to the file `pauses`."""
    with open("pauses", "wb") as pauses:
        process = subprocess.Popen(["./hang", mode, str(THREADS)], stdout=pauses)
    try:
        while b"ready" not in Path("pauses").read_bytes():
            time.sleep(0.05)
        yield process.pid
    finally:
        process.kill()
        process.wait()


def threads_by_function(command: str) -> Counter[bytes]:
    """How many threads are in each of the program's own functions."""
    counts: Counter[bytes] = Counter()
    for line in shell(f"{command} -q --to folded").splitlines():
        stack, count = line.rsplit(b" ", 1)
        for frame in set(stack.split(b";")) & {b"main", b"guest", b"porter", b"cook", b"take_both"}:
            counts[frame] += int(count)
    return counts


def measure_stacks(title: str, ours: str, peers: dict[str, str], runs: int) -> bool:
    peak = peak_and_output(ours.split(), None)[0]
    sides = [ours.split(), *(["sh", "-c", peer] for peer in peers.values())]
    turns = [[run_once(side, None)[1] for side in sides] for _ in range(runs)]
    our_wall, *peer_walls = (min(walls) for walls in zip(*turns))
    agree = all(threads_by_function(ours) == threads_by_function(peer) for peer in peers.values())
    for name, wall in zip(peers, peer_walls):
        row = f"| {title} | {our_wall * 1000:.0f} ms | {peak:.0f} MiB | {name} | {wall / our_wall:.2f} |"
        print(row + ("" if agree else " DIFFER"), flush=True)
    return agree


def longest_pause(command: str) -> float:
    """In milliseconds, as a thread of the process saw it."""
    earlier = len(Path("pauses").read_bytes())
    shell(f"{command} > /dev/null")
    time.sleep(0.2)
    return max(map(float, Path("pauses").read_bytes()[earlier:].split()), default=2)


def measure_hangs(runs: int, earlier: Path | None) -> list[bool]:
    if not (shutil.which("gdb") and shutil.which("eu-stack")):
        print("Left out for want of its peer: the hung process")
        return []
    os.environ["DEBUGINFOD_URLS"] = ""
    subprocess.run(
        ["cc", "-g", "-O2", "-pthread", ROOT / "tests/fixtures/core/source/hang.c", "-o", "hang"], check=True
    )
    print("\n| job | ours, wall | our peak | peer | its time over ours |\n|---|--:|--:|---|--:|")
    with hung_process("deadlock") as pid:
        peers = {"gdb": f"{GDB} -p {pid} {BACKTRACES}", "eu-stack": f"eu-stack -i -p {pid} | pstack-group"}
        if earlier:
            peers = {"the earlier build": f"exec {earlier}/pstack-group -p {pid}"}
        verdicts = [measure_stacks("a live process", f"pstack-group -p {pid}", peers, runs)]
        shell(f"{GDB} -p {pid} -ex 'generate-core-file core' 2>&1")
    peers = {"gdb": f"{GDB} hang core {BACKTRACES}", "eu-stack": "eu-stack -i -e hang --core core | pstack-group"}
    if earlier:
        peers = {"the earlier build": f"exec {earlier}/pstack-group core"}
    verdicts.append(measure_stacks("its core", "pstack-group core", peers, runs))
    with hung_process("watched") as pid:
        name, peer = "gdb", f"{GDB} -p {pid} {BACKTRACES}"
        if earlier:
            name, peer = "the earlier build", f"{earlier}/pstack-group -p {pid}"
        sides = [f"pstack-group -p {pid}", peer]
        ours, theirs = (min(pauses) for pauses in zip(*([longest_pause(side) for side in sides] for _ in range(runs))))
    print(f"| the pause of a live process | {ours:.0f} ms | | {name} | {theirs / ours:.2f} |")
    return verdicts
