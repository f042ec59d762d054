"""Every format, report and export, ranked by CPU time within its kind, to find the paths that nobody has tuned."""

import json
import shlex
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .commands import ROOT, run_once, shell
from .inputs import DERIVED
from .samply import IMPORT

# A path that takes more than this many times the median of its kind is marked.
BOUND = 3
# A format's sample is read as often as it takes to reach about this size, so that starting up does not count.
BYTES_PER_FORMAT = 10_000_000
MAX_COPIES = 400
MIN_LARGE = 100_000
UNPACKERS = {".gz": "gzip", ".zst": "zstd", ".xz": "xz", ".bz2": "bzip2"}

REPORTS = [
    "stackcollapse",
    "stackcollapse --no-merge",
    "fold-filter --sort weight",
    "fold-info",
    "fold-top",
    "fold-top --to json --peek e",
    "fold-top --by function",
    "fold-top --by file",
    "fold-top --by module",
    "fold-top --list e",
    "fold-tree",
    "fold-tree --min 0 --to json",
    "fold-flame",
    "fold-flame --reverse",
    "fold-flame --flamechart",
    "fold-export --to pprof",
    "fold-export --to pstats",
    "fold-export --to speedscope",
    "fold-export --to speedscope --timeline",
    "fold-diff",
    "fold-diff --to table",
    "fold-diff --to table --by function",
    "fold-diff --fail-growth-above 1%",
    "fold-diff --list e",
]
FLAGS = ["", "--hide e.*e.*e", "--lines"]
# These run through one report only.
OTHER_FLAGS = [
    "--focus a.*e",
    "--show-from e",
    "--names short",
    "--own-code",
    "--skip-idle",
    "--modules",
    "--addrs",
    "--tid",
    "--since 1ms",
    "--where thread=.*",
    "--rename e _",
]
TRACE_JOBS = [
    "trace-strip",
    "trace-strip --stats",
    "trace-strip --drop-cat v8",
    "trace-strip --drop-name e.*e",
    "trace-strip --drop-args",
    "trace-strip --min-dur 10us",
    "trace-strip --since 1ms",
    "trace-strip --max-size 5M",
    "trace-top",
    "trace-top --name-arg name",
    "stackcollapse",
    "stackcollapse --metric cpu",
    "fold-info",
]
DUMP_FLAGS = [
    "",
    "--locks",
    "--to json",
    "--flat",
    "--fold-recursion",
    "--names short",
    "--skip-idle",
    "--hide e.*e.*e",
]


@dataclass
class Job:
    kind: str
    name: str
    command: list[str]
    size: int


def unpacked(file: Path) -> Path:
    if file.suffix not in UNPACKERS:
        return file
    plain = Path("unpacked") / file.parent.parent.name / file.parent.name / file.stem
    plain.parent.mkdir(parents=True, exist_ok=True)
    with plain.open("wb") as output:
        subprocess.run([UNPACKERS[file.suffix], "-qdc", file], stdout=output, stderr=subprocess.DEVNULL, check=False)
    return plain


def largest_of_each_format(data: Path) -> dict[str, Path]:
    largest: dict[str, Path] = {}
    # These areas hold files that were made to be hard.
    real = (file for file in data.glob("corpus/*/in/*") if file.parts[-3] not in ("rough", "strain"))
    files = [unpacked(file) for file in [*ROOT.glob("tests/fixtures/*/*"), *real] if file.is_file()]
    for file in sorted(files, key=lambda file: file.stat().st_size):
        info = subprocess.run(["fold-info", "--to", "json", file], capture_output=True, check=False)
        if info.returncode == 0:
            largest[json.loads(info.stdout)["format"]] = file
    return largest


def add_exports(largest: dict[str, Path]) -> None:
    """Takes the large recording for the sample of each format that it can be written in."""
    for name in ["pprof", "pstats", "speedscope"]:
        shell(f"fold-export -q --to {name} --symfs pointers --kallsyms kallsyms pointers.data | zcat -f > large.{name}")
        largest[name] = Path(f"large.{name}")
    if shutil.which("samply"):
        shell(f"{IMPORT} pointers.data 2> /dev/null && mv samply.json large.firefox")
        largest["firefox"] = Path("large.firefox")


def format_jobs(data: Path) -> Iterator[Job]:
    largest = largest_of_each_format(data)
    add_exports(largest)
    for name, file in largest.items():
        size = file.stat().st_size
        copies = min(MAX_COPIES, 1 + BYTES_PER_FORMAT // size)
        # In a small file, opening it costs more than its bytes do.
        kind = "formats with a large sample" if size >= MIN_LARGE else "formats with a small sample"
        yield Job(kind, f"{name}, {copies} of {size:,} bytes", ["stackcollapse", *[str(file)] * copies], copies * size)


def job(kind: str, tool: str, flags: str, arguments: str) -> Job:
    words = shlex.split(arguments)
    files = [words[-1]] * (2 if tool.startswith("fold-diff") else 1)
    command = [*shlex.split(tool), *flags.split(), *words[:-1], *files]
    return Job(kind, f"{tool} {flags}".strip(), command, sum(Path(file).stat().st_size for file in files))


def tool_jobs(data: Path) -> Iterator[Job]:
    profiles = {
        "a small perf text": shlex.quote(str(unpacked(ROOT / "samples/indexer.perf.gz"))),
        "a large perf.data": "--symfs pointers --kallsyms kallsyms pointers.data",
    }
    for kind, arguments in profiles.items():
        yield from (job(kind, tool, flags, arguments) for tool in REPORTS for flags in FLAGS)
        yield from (job(kind, "fold-top", flags, arguments) for flags in OTHER_FLAGS)
    traces = {"a JSON trace": "chrome.json"}
    if (packed := data / "bench/chromium.pftrace.zst").exists():
        shell(f"zstd -qdc --long=27 {packed} > survey.pftrace")
        traces["a protobuf trace"] = "survey.pftrace"
    for kind, file in traces.items():
        yield from (job(kind, tool, "", file) for tool in TRACE_JOBS)
    for file in ["threads.gdb", "jstack.txt"]:
        if not Path(file).exists():
            DERIVED[file]()
        yield from (job(f"the dump {file}", "pstack-group", flags, file) for flags in DUMP_FLAGS)


def measure_survey(data: Path, runs: int) -> None:
    """Prints the median and the slowest paths of each kind. A tool that refuses a mix of flags is left out."""
    kinds: dict[str, list[tuple[float, float, str]]] = {}
    for each in [*format_jobs(data), *tool_jobs(data)]:
        if subprocess.call(each.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0:
            best = min(run_once(each.command, None)[0] for _ in range(runs))
            kinds.setdefault(each.kind, []).append((best / each.size * 1e9, best, each.name))
    print("\n| kind | path | CPU | ns a byte | over the median |\n|---|---|--:|--:|--:|")
    for kind, paths in kinds.items():
        median = statistics.median(cost for cost, _, _ in paths)
        print(f"| {kind} | the median of {len(paths)} | | {median:.1f} | 1 |")
        for rank, (cost, best, name) in enumerate(sorted(paths, reverse=True)):
            if rank < 5 or cost > BOUND * median:
                mark = " SLOW" if cost > BOUND * median else ""
                print(f"| {kind} | `{name}` | {best * 1000:.0f} ms | {cost:.1f} | {cost / median:.1f} |{mark}")
