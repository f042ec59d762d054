"""The rows of the main table: a job, its peer, and what of their outputs must agree."""

import math
import operator
import re
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .commands import flamegraph_pl, peak_and_output, programs, run_once
from .inputs import DERIVED, THREADS
from .samply import IMPORT

JQ_RULE = '.traceEvents |= map(select(.ph == "v" or .ph == "V" or ((.cat // "") | endswith("memory-infra") | not)))'
# A peer that is slower than this runs only twice.
SLOW_SECONDS = 8
HEADING = """\
| job | our CPU | over `wc -l` | our peak | peer | its CPU over ours | its wall over ours | its peak | outputs |
|---|--:|--:|--:|---|--:|--:|--:|---|"""


@dataclass
class Row:
    name: str
    ours: str
    peer: str
    # The file on which `wc -l` gives the floor.
    floor: str
    # What of an output must be the same on both sides. None where the peer does another job.
    essence: Callable[[bytes], object] | None = None
    # A command whose output is piped to both sides, and not counted in their CPU time.
    feed: str | None = None
    # How the two essences are compared.
    is_alike: Callable[[Any, Any], bool] = operator.eq


def with_frames(folded: bytes) -> list[bytes]:
    """inferno drops the samples that have no frames."""
    return sorted(line for line in folded.splitlines() if b";" in line)


def innermost_rows(folded: bytes) -> list[bytes]:
    """inferno's reader for `sample` drops the self count of each row that has children."""
    lines = sorted(folded.splitlines())
    outer = {line[: semicolon.start()] for line in lines for semicolon in re.finditer(b";", line)}
    return [line for line in lines if line.rsplit(b" ", 1)[0] not in outer]


def sorted_lines(text: bytes) -> list[bytes]:
    return sorted(text.splitlines())


def svg_total(svg: bytes) -> list[bytes]:
    return re.findall(rb"<title>all \(([\d,]+) ", svg)


def thread_count(report: bytes) -> int:
    return sum(int(ours or theirs) for ours, theirs in re.findall(rb"threads=(\d+)|^ +(\d+) ", report, re.MULTILINE))


def normal_json(text: bytes) -> bytes:
    return subprocess.run(["jq", "-c", "."], input=text, stdout=subprocess.PIPE, check=True).stdout


def weights(folded: bytes) -> Counter[bytes]:
    return Counter({stack: int(weight) for stack, weight in (line.rsplit(b" ", 1) for line in folded.splitlines())})


def unwinders_agree(ours: Counter[bytes], perfs: Counter[bytes]) -> bool:
    """99% of the weight is in the same stacks, or in ones of which perf lacks only outer frames."""
    spare, agreed = ours - perfs, (ours & perfs).total()
    for stack, weight in (perfs - ours).items():
        process, _, frames = stack.partition(b";")
        for longer in [other for other in spare if other.startswith(process + b";") and other.endswith(b";" + frames)]:
            taken = min(weight, spare[longer])
            spare[longer], weight, agreed = spare[longer] - taken, weight - taken, agreed + taken
    return agreed >= 0.99 * max(ours.total(), perfs.total())


def java_samples(text: bytes) -> int:
    return text.count(b"jdk.ExecutionSample {") or sum(int(line.rsplit(b" ", 1)[1]) for line in text.splitlines())


def is_near(ours: list[bytes], theirs: list[bytes]) -> bool:
    """The totals of two flame graphs agree to 1%: inferno drops the samples that have no frames."""
    return math.isclose(*(int(total.replace(b",", b"")) for total in ours + theirs), rel_tol=0.01)


def is_copy(root: str) -> bool:
    """Whether a recording's programs are in a folder of their own, and not where they ran."""
    return Path(root).resolve() != Path("/")


def main_rows(originals: Path) -> Iterator[Row]:
    """The jobs that people ask about, each beside the tool that they use for it now."""

    def from_recording(name: str, tool: str, peers: str) -> tuple[str, str, str]:
        flags = f"--symfs {name} --kallsyms kallsyms --no-inline"
        return f"{tool} {flags} {name}.data", f"sh -c 'perf script -f {flags} -i {name}.data | {peers}'", f"{name}.data"

    drawing = from_recording("pointers", "fold-flame", "inferno-collapse-perf | inferno-flamegraph")
    yield Row("perf.data to a flame graph", *drawing, svg_total, is_alike=is_near)
    for name, kind in [("pointers", "frame pointers"), ("dwarf", "DWARF")]:
        collapsing = from_recording(name, "stackcollapse", "inferno-collapse-perf")
        yield Row(f"collapse perf.data, {kind}", *collapsing, weights, is_alike=unwinders_agree)
        # samply finds a program by its recorded path, or else by its name in these folders.
        folders = {path.parent for path in Path(f"{name}/").glob("**/*") if path.is_file()} if is_copy(name) else set()
        search = " ".join(f"--aux-file-dir {folder} --symbol-dir {folder}" for folder in sorted(folders))
        yield Row(f"collapse perf.data, {kind}", collapsing[0], f"{IMPORT} {search} {name}.data", f"{name}.data")
    one_thread = "stackcollapse -j 1 perf.txt", "inferno-collapse-perf -n 1 perf.txt"
    yield Row("collapse perf text, one thread", *one_thread, "perf.txt", with_frames)
    printing = "jfr print --events jdk.ExecutionSample --stack-depth 2048 large.jfr"
    yield Row("collapse JFR", "stackcollapse large.jfr", printing, "large.jfr", java_samples)

    folded = "stacks.folded"
    for peer in ["inferno-flamegraph", f"perl {flamegraph_pl()}"]:
        yield Row("draw folded stacks", f"fold-flame {folded}", f"{peer} {folded}", folded, svg_total)
    pattern = r"--pattern 'main\.main.*$'"
    original = f"python3 {originals}/fold-folded-stacks.py --inpath {folded} --outpath /dev/stdout {pattern}"
    # The original writes its counts among the stacks.
    stack_lines = re.compile(rb"^main\.main.*", re.MULTILINE).findall
    yield Row("filter folded stacks", f"fold-filter {pattern} {folded}", original, folded, stack_lines)
    sides = f"{folded} after.folded"
    yield Row("compare two profiles", f"fold-diff {sides}", f"inferno-diff-folded {sides}", sides, sorted_lines)

    yield Row("group gdb's threads", "pstack-group threads.gdb", "pt-pmp threads.gdb", "threads.gdb", thread_count)
    stripping = "trace-strip --keep-dumps all chrome.json", f"jq -c '{JQ_RULE}' chrome.json"
    yield Row("strip a trace", *stripping, "chrome.json", normal_json)


def scaling_rows() -> Iterator[Row]:
    """What more threads, more input or harder input change. Most have an easier run of our own for their peer."""
    one_thread = "stackcollapse -j 1 perf.txt"
    yield Row("perf text, two threads", "stackcollapse -j 2 perf.txt", one_thread, "perf.txt", bytes)
    recording = "--symfs pointers --kallsyms kallsyms --no-inline pointers.data"
    sides = f"stackcollapse -j 2 {recording}", f"stackcollapse -j 1 {recording}"
    yield Row("perf.data, two threads", *sides, "pointers.data", bytes)
    yield Row("perf text, ten times over", "stackcollapse -j 1 perf10.txt", one_thread, "perf10.txt")
    scattered = "stackcollapse -j 1 scattered.txt", "inferno-collapse-perf -n 1 scattered.txt"
    yield Row("perf text, no line twice", *scattered, "scattered.txt", with_frames)
    yield Row("perf text in gzip", "stackcollapse perf.txt.gz", "zcat perf.txt.gz", "perf.txt")
    yield Row("strip a trace in gzip", "trace-strip chrome.json.gz", "zcat chrome.json.gz", "chrome.json")
    drawing = "fold-flame -j 1 stacks.folded", "inferno-flamegraph stacks.folded"
    yield Row("draw folded stacks, one thread", *drawing, "stacks.folded", svg_total)
    for runtime, file in [("Go", "goroutines.txt"), ("Java", "jstack.txt")]:
        yield Row(f"group {THREADS:,} {runtime} threads", f"pstack-group {file}", f"wc -l {file}", file)
    yield Row("rank a million names", "fold-top names.folded", "stackcollapse names.folded", "names.folded")
    yield Row("strip a trace, with the defaults", "trace-strip chrome.json", "wc -l chrome.json", "chrome.json")


def other_rows(originals: Path) -> Iterator[Row]:
    """For those who change the code: the other readers, flags and ways in."""
    for name, ours, theirs in [("one thread", "-j 1", "-n 1"), ("all threads", "", "")]:
        sides = f"stackcollapse {ours}", f"inferno-collapse-perf {theirs}"
        yield Row(f"perf text in a pipe, {name}", *sides, "perf.txt", with_frames, "cat perf.txt")
    for flag in ["--where process=.*", "--modules"]:
        sides = f"stackcollapse -j 1 {flag} perf.txt", "stackcollapse -j 1 perf.txt"
        yield Row(f"perf text, {flag.split()[0]}", *sides, "perf.txt")
    for file, peer, essence in [("dtrace.txt", "dtrace -n 1", sorted_lines), ("sample.txt", "sample", innermost_rows)]:
        yield Row(f"collapse {file}", f"stackcollapse {file}", f"inferno-collapse-{peer} {file}", file, essence)
    for tool in ["fold-top", "fold-tree"]:
        yield Row(tool, f"{tool} stacks.folded", "stackcollapse stacks.folded", "stacks.folded")

    bare = "pstack-group threads.gdb"
    yield Row("threads, original", bare, f"python3 {originals}/pstack_helper.py clean.gdb", "threads.gdb", bytes)
    for log in ["prefixed.log", "json.log"]:
        yield Row(f"threads in {log}", f"pstack-group {log}", bare, log, bytes)

    unpacking = "zcat chrome.json.gz"
    yield Row("trace behind zcat", "trace-strip", unpacking, "chrome.json", feed=unpacking)
    yield Row("trace-top", "trace-top chrome.json", "trace-strip chrome.json", "chrome.json")


def beside_earlier(rows: list[Row], folder: Path) -> list[Row]:
    """Each of our commands once, with the same command of another build for its peer."""
    distinct = {(row.ours, row.feed): row for row in rows}.values()
    return [
        Row(row.name, row.ours, f"{shlex.quote(str(folder))}/{row.ours}", row.floor, feed=row.feed) for row in distinct
    ]


def median_peak(first: float, command: list[str], feed: str | None) -> float:
    """Measures the peak twice more, since that of a small run moves by several percent."""
    return sorted([first, *(peak_and_output(command, feed)[0] for _ in range(2))])[1]


def measure(row: Row, runs: int) -> bool:
    """Prints the row, and gives whether the outputs agree."""
    sides = [shlex.split(row.ours), shlex.split(row.peer)]
    for name in DERIVED.keys() & f"{row.ours} {row.peer} {row.feed}".split():
        if not Path(name).exists():
            DERIVED[name]()
    (our_peak, ours), (peer_peak, theirs) = (peak_and_output(side, row.feed) for side in sides)
    agrees = row.essence is None or bool(essence := row.essence(ours)) and row.is_alike(essence, row.essence(theirs))
    times: list[list[tuple[float, float]]] = [[], [], []]
    for turn in range(runs):
        times[2].append(run_once(["wc", "-l", *row.floor.split()], None))
        for side, taken in zip(sides, times):
            if turn < 2 or taken[0][1] < SLOW_SECONDS:
                taken.append(run_once(side, row.feed))
    our_peak = median_peak(our_peak, sides[0], row.feed)
    if times[1][0][1] < SLOW_SECONDS:
        peer_peak = median_peak(peer_peak, sides[1], row.feed)
    bests = ([min(column) for column in zip(*taken)] for taken in times)
    (our_cpu, our_wall), (peer_cpu, peer_wall), (floor_cpu, _) = bests
    peer = r" \| ".join(Path(program).name for program in programs(row.peer))
    figures = f"{our_cpu * 1000:.0f} ms | {our_cpu / floor_cpu:.1f} | {our_peak:.1f} MiB | {peer}"
    ratios = f"{peer_cpu / our_cpu:.2f} | {peer_wall / our_wall:.2f} | {peer_peak:.1f} MiB"
    verdict = "" if row.essence is None else "agree" if agrees else "DIFFER"
    print(f"| {row.name} | {figures} | {ratios} | {verdict} |", flush=True)
    return agrees
