"""How soon fold-view draws, and how soon it answers a key."""

import os
import re
import select
import shlex
import shutil
import subprocess
import termios
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .commands import run_once

# A walk through fold-view: zoom, each view, bottom-up, a search, a thread, a range of time, and each step.
KEYS = [*"jjj\r\x1b\tbb/a\r\x1b\t41rr/a\rnnw\rtl\rjjxufuiuuucc"]


@dataclass
class Visit:
    """Seconds to the first graph, to the last change of the screen, and to the slowest answer; and the peak in MiB."""

    first: float
    whole: float
    key: float
    peak: float


def visit(command: str, keys: list[str]) -> Visit:
    """Runs a viewer in a terminal of 160 by 50, and types the keys once its screen has settled."""
    keyboard, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (50, 160))

    def arrivals(since: float, quiet: float, is_enough: Callable[[bytes], bool] = lambda _: False) -> float:
        text, last = b"", since
        while not is_enough(text) and select.select([keyboard], [], [], quiet)[0]:
            text, last = text + os.read(keyboard, 1 << 16), time.perf_counter()
        return last - since

    started = time.perf_counter()
    line = ["setsid", "--ctty", "env", "TERM=xterm-256color", *shlex.split(command)]
    child = subprocess.Popen(line, stdin=terminal, stdout=terminal, stderr=terminal)
    first = arrivals(started, 60, lambda text: b"all" in text)
    whole, answers = max(first, arrivals(started, 1) if keys else 0), [0.0]
    for key in keys:
        pressed = time.perf_counter()
        os.write(keyboard, key.encode())
        answers.append(arrivals(pressed, 0.25))
    peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())[0]
    child.kill()
    child.wait()
    os.close(keyboard)
    os.close(terminal)
    return Visit(first, whole, max(answers), int(peak) / 1024)


def compare_viewers(runs: int, earlier: Path) -> None:
    for file, keys in [("perf.txt", KEYS), ("stacks.folded", ["j"])]:
        tools = ["fold-view", shlex.quote(f"{earlier}/fold-view")]
        sides = list(zip(*([visit(f"{tool} {file}", keys) for tool in tools] for _ in range(runs))))
        for figure, factor, unit in [
            ("first", 1000, "ms"),
            ("whole", 1000, "ms"),
            ("key", 1000, "ms"),
            ("peak", 1, "MiB"),
        ]:
            ours, theirs = (min(getattr(one, figure) for one in side) * factor for side in sides)
            print(f"| {file}, {figure} | {ours:.0f} {unit} | the earlier build | {theirs:.0f} {unit} |")


def measure_viewer(runs: int, earlier: Path | None) -> None:
    print("\n| fold-view | ours | peer | the peer's |\n|---|--:|---|--:|")
    if earlier:
        return compare_viewers(runs, earlier)
    turns = [(visit("fold-view perf.txt", KEYS), run_once(["stackcollapse", "perf.txt"], None)[1]) for _ in range(runs)]
    ours, collapsing = [turn[0] for turn in turns], min(turn[1] for turn in turns)
    whole, key = min(one.whole for one in ours), min(one.key for one in ours)
    print(f"| perf, the whole graph | {whole * 1000:.0f} ms | stackcollapse | {collapsing * 1000:.0f} ms |")
    print(f"| perf, the slowest of {len(KEYS)} keys | {key * 1000:.0f} ms | | |")
    print(f"| perf, peak memory | {max(one.peak for one in ours):.0f} MiB | | |")
    if shutil.which("flamelens"):
        # A key makes the visit wait until all of the input is read.
        pairs = [(visit("fold-view stacks.folded", ["j"]), visit("flamelens stacks.folded", [])) for _ in range(runs)]
        ours, theirs = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        peer = f"flamelens | {min(one.first for one in theirs) * 1000:.0f} ms"
        print(f"| folded, the first screen | {min(one.first for one in ours) * 1000:.0f} ms | {peer} |")
        print(f"| folded, the whole graph | {min(one.whole for one in ours) * 1000:.0f} ms | {peer} |")
        our_peak, their_peak = (max(one.peak for one in side) for side in (ours, theirs))
        print(f"| folded, peak memory | {our_peak:.0f} MiB | flamelens | {their_peak:.0f} MiB |")
