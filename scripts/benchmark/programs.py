"""Large real programs, recorded here and now, and collapsed beside `perf script --no-inline | inferno`."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .commands import ROOT, peak_and_output, run_once, shell
from .rows import HEADING, Row, beside_earlier, measure
from .samply import time_samply

PROGRAMS = ["rustc", "java", "node", "python", "chromium", "go", "shell"]
GRAPHS = {"fp": "`-g`", "dwarf": "DWARF"}
NOT_INSTALLED = 3
CUT = b"[unknown]"
# The functions in which a thread's user stack starts.
ENTRY_POINT = re.compile(
    rb"_start|_dl_start_user|(__GI_)?_*clone3?|runtime\.(goexit|mstart|mcall|rt0_go|clone)(\.abi0)?"
)

# perf does not step back from a return address, so it gives a call at the very end of a function to the next one.
WITHOUT_CALLERS_AT_FIRST_BYTE = (
    r"""awk '/^\t/ && is_caller && /\+0x0 \(/ { $0 = "\t0 [unknown] (?)" } { is_caller = /^\t/ } 1'"""
)

Stack = list[bytes]


@dataclass
class Agreement:
    """Shares of the samples."""

    same: float
    consistent: float
    shorter: float


def samples_of(command: str) -> Iterator[Stack]:
    """Each sample's frames in time order, root first, without the process."""
    for line in shell(f"{command} -q --count --no-merge").splitlines():
        stack, count = line.rsplit(b" ", 1)
        yield from [stack.split(b";")[1:]] * int(count)


def without_mark(stack: Stack) -> Stack:
    while stack[:1] == [CUT]:
        stack = stack[1:]
    return stack


def ends_with(ours: Stack, perfs: Stack) -> bool:
    return ours[max(0, len(ours) - len(perfs)) :] == perfs


def has_named_frames_of(ours: Stack, perfs: Stack) -> bool:
    """perf's unwinder skips some frames and makes up others, but those that it names must be ours too, in order."""
    remaining = iter(ours)
    return all(frame in remaining for frame in perfs if not frame.startswith(b"["))


def compare(ours: list[Stack], script: str) -> Agreement:
    """A sample is the same if it has perf's frames, with or without outer ones that perf did not reach."""
    ours = [without_mark(stack) for stack in ours]
    perfs = [without_mark(stack) for stack in samples_of(f"{script} | stackcollapse")]
    trusted = samples_of(f"{script} | {WITHOUT_CALLERS_AT_FIRST_BYTE} | stackcollapse")
    same = sum(ends_with(*pair) for pair in zip(ours, perfs, strict=True))
    consistent = sum(has_named_frames_of(*pair) for pair in zip(ours, trusted, strict=True))
    shorter = sum(len(our_stack) < len(perf_stack) for our_stack, perf_stack in zip(ours, perfs))
    return Agreement(same / len(ours), consistent / len(ours), shorter / len(ours))


def noted_as_cut(file: str) -> int:
    notes = shell(f"stackcollapse --no-inline {file} 2>&1 > /dev/null").decode()
    counts = re.findall(r"([\d,]+) \([\d.]+%\)", "".join(re.findall(r"outer frames.*", notes)))
    return sum(int(count.replace(",", "")) for count in counts)


def count_cut(file: str) -> tuple[int, int]:
    """The fewest and the most stacks that can be cut, by the names of their outermost frames alone.

    A user stack is whole if it starts in an entry point, and cut if it starts in another function. If it starts in
    code with no name, it may be either.
    """
    cut = unsure = 0
    for stack in samples_of(f"stackcollapse --no-inline --kernel {file}"):
        user = [frame for frame in stack if not frame.endswith(b"_[k]")]
        outermost = next(iter(without_mark(user)), CUT)
        if user and not ENTRY_POINT.fullmatch(outermost):
            unsure += outermost.startswith(b"[")
            cut += not outermost.startswith(b"[")
    return cut, cut + unsure


def measure_recording(title: str, file: str, is_unwound: bool, runs: int) -> bool:
    """Prints the row, and gives whether the stacks and the note are right."""
    script = f"perf script -f --no-inline -i {file}"
    sides = [
        ["sh", "-c", f"{script} | inferno-collapse-perf"],
        ["stackcollapse", "--no-inline", file],
        ["stackcollapse", file],
    ]
    peer_peak, _, our_peak = (peak_and_output(side, None)[0] for side in sides)
    turns = [[run_once(side, None)[0] for side in sides] for _ in range(runs)]
    peer, plain, default = (min(times) for times in zip(*turns))
    samply = " | "
    if shutil.which("samply"):
        bests = (min(times) for times in zip(*(time_samply(file) for _ in range(runs))))
        samply = " | ".join(f"{best / default:.1f}" for best in bests)

    ours = list(samples_of(f"stackcollapse --no-inline {file}"))
    agreement = compare(ours, f"{script} 2> /dev/null")
    is_right = agreement.consistent >= 0.99 and agreement.shorter < 0.01
    cut = ""
    if is_unwound:
        noted = noted_as_cut(file)
        fewest, most = count_cut(file)
        is_right &= fewest - len(ours) / 200 <= noted <= most + len(ours) / 200
        cut = f"{noted / len(ours):.1%} ({fewest / len(ours):.1%} to {most / len(ours):.1%})"
    speed = f"{peer * 1000:.0f} ms | {peer / plain:.1f} | {peer / default:.1f} | {samply}"
    speed += f" | {our_peak:.0f} of {peer_peak:.0f} MiB"
    shares = f"{agreement.same:.1%} | {agreement.consistent:.1%} | {agreement.shorter:.1%} | {cut}"
    print(f"| {title} | {len(ours):,} | {speed} | {shares} |{'' if is_right else ' DIFFER'}", flush=True)
    return is_right


def compare_builds(title: str, file: str, runs: int, earlier: Path) -> bool:
    rows = [
        Row(f"{title}, {flags or 'default'}", f"stackcollapse {flags} {file}", "", file)
        for flags in ("--no-inline", "")
    ]
    verdicts = [measure(row, runs) for row in beside_earlier(rows, earlier)]
    return all(verdicts)


def measure_programs(runs: int, earlier: Path | None) -> list[bool]:
    if not shutil.which("perf") or not shutil.which("inferno-collapse-perf"):
        print("Left out for want of its peer: the real programs")
        return []
    # Both sides find the cache that `perf record` leaves.
    os.environ["HOME"], home = os.getcwd(), os.environ["HOME"]
    columns = "the peer's CPU | over ours, `--no-inline` | over our default"
    columns += " | samply's import, over that | samply with names | our peak, of the peer's"
    columns += " | same | consistent | shorter | noted as cut (by names)"
    print(f"\n{HEADING}" if earlier else f"\n| program | samples | {columns} |\n|---|" + "--:|" * 11)
    verdicts, skipped = [], []
    for program in PROGRAMS:
        for graph, label in GRAPHS.items():
            file = f"{program}-{graph}.data"
            recording = [str(ROOT / "scripts/record-program"), program, graph, file]
            status = subprocess.call(recording, env={**os.environ, "HOME": home})
            if status == NOT_INSTALLED:
                skipped.append(program)
                break
            title = f"{program}, {label}"
            if status != 0:
                verdicts.append(False)
            elif earlier:
                verdicts.append(compare_builds(title, file, runs, earlier))
            else:
                verdicts.append(measure_recording(title, file, graph == "dwarf", runs))
    os.environ["HOME"] = home
    for program in skipped:
        print(f"Skipped, since it is not installed: {program}")
    return verdicts
