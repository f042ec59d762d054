"""The inputs: unpacked, grown from the samples, or derived from the others."""

import gzip
import random
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from .commands import ROOT, shell

INPUTS = ["perf.txt", "stacks.folded", "threads.gdb", "chrome.json"]
CLEAN_DUMP = r"""sed -n '/^Thread [0-9]/,$p' | grep -E '^(Thread|#)' | sed "s/(this\"/\"/; s/ ')'//" """
THREADS = 200_000


def generate_inputs() -> None:
    """Stand-ins for the recorded inputs, grown from the samples."""
    samples = ROOT / "samples"
    recording = gzip.decompress((samples / "indexer.perf.gz").read_bytes())
    Path("perf.txt").write_bytes(recording * (200_000_000 // len(recording)))

    chance = random.Random(1)
    stack = ["app", "main.main"]
    with open("stacks.folded", "w") as folded:
        for _ in range(70_000):
            stack = stack[: max(2, min(30, len(stack) - chance.randrange(1, 12)))]
            stack += [f"example/service/part.function{chance.randrange(6000)}" for _ in range(chance.randrange(1, 13))]
            print(";".join(stack), chance.randrange(1, 9), file=folded)

    threads = re.findall(r"^Thread \d+ (.*\n(?:#.*\n)+)", (samples / "bank.gdb.txt").read_text(), re.MULTILINE)
    Path("threads.gdb").write_text("".join(f"Thread {n + 1} {threads[n % len(threads)]}\n" for n in range(4000)))

    trace = gzip.decompress((samples / "node.trace.json.gz").read_bytes()).strip()
    events = trace.removeprefix(b'{"traceEvents":[').removesuffix(b"]}")
    Path("chrome.json").write_bytes(b'{"traceEvents":[' + b",".join([events] * 200) + b"]}")

    Path("large.jfr").write_bytes(gzip.decompress((ROOT / "tests/fixtures/jfr/mill.gz").read_bytes()) * 100)

    if shutil.which("perf") and shutil.which("c++"):
        shell(f"c++ -O1 -g -fno-omit-frame-pointer {samples}/indexer.cpp -o indexer; cp /proc/kallsyms kallsyms")
        shell("ln -s / pointers; ln -s / dwarf")
        for name, graph in [("pointers", "fp"), ("dwarf", "dwarf")]:
            shell(f"perf record -q --no-buildid-cache --call-graph {graph} -o {name}.data ./indexer 80")


def unpack_inputs(data: Path) -> None:
    unpack = f"zstd -qdc --long=27 {data}/bench"
    for name in INPUTS:
        shell(f"{unpack}/{name}.zst > {name}")
    shell(f"{unpack}/go-build.tar.zst | tar x --strip-components 1; mv perf.data pointers.data; mv root pointers")
    shell(f"{unpack}/shop-dwarf.data.zst > dwarf.data; ln -s {data}/corpus/perfdata/root dwarf")
    Path("large.jfr").write_bytes(gzip.decompress((data / "corpus/runtimes/in/shop-jdk17.jfr.gz").read_bytes()) * 100)


def write_scattered_perf() -> None:
    """The same samples with a new address and offset in every frame, so that no line comes twice."""
    chance = random.Random(2)
    frame = re.compile(rb"\t *[0-9a-f]+ (.*?)(?:\+0x[0-9a-f]+)? (\(.*\))$")
    with open("perf.txt", "rb") as recording, open("scattered.txt", "wb") as scattered:
        for line in recording:
            if found := frame.match(line):
                offset = b"" if found[1] == b"[unknown]" else b"+0x%x" % chance.getrandbits(24)
                line = b"\t%16x %s%s %s\n" % (chance.getrandbits(47), found[1], offset, found[2])
            scattered.write(line)


def plain_stacks() -> Iterator[tuple[list[str], int]]:
    """The folded stacks in order, with names that no reader would tidy or take for a wait, and small counts."""
    text = shell(r"fold-filter --rename '\W' _ --rename '$' _f --sort name stacks.folded").decode()
    stacks = [line.rsplit(" ", 1) for line in text.splitlines()]
    return iter(sorted((stack.split(";"), int(weight) % 97 + 1) for stack, weight in stacks))


def write_dtrace() -> None:
    with open("dtrace.txt", "w") as dtrace:
        print("CPU     ID                    FUNCTION:NAME\n  0  64091                        :tick-60s\n", file=dtrace)
        for frames, count in plain_stacks():
            print(*(f"{'':14}app`{name}+0x1a" for name in reversed(frames)), f"{count:17}\n", sep="\n", file=dtrace)


def write_sample() -> None:
    # Each row is a level, a name and a count; `path` holds the rows that are still open.
    rows: list[tuple[int, str, list[int]]] = [(0, "", [0])]
    path = rows[:]
    for frames, count in plain_stacks():
        while [name for _, name, _ in path[1:]] != frames[: len(path) - 1]:
            path.pop()
        new_rows = [(level + 1, frames[level], [0]) for level in range(len(path) - 1, len(frames))]
        rows += new_rows
        path += new_rows
        for _, _, total in path:
            total[0] += count
    with open("sample.txt", "w") as sample:
        print(f"Call graph:\n    {rows[0][2][0]} Thread_1", file=sample)
        for level, name, total in rows[1:]:
            print(f"    + {'  ' * (level - 1)}{total[0]} {name}  (in app) + 26  [0x10384b549]", file=sample)
        print("\nTotal number in stack (recursive counted multiple, when >=5):", file=sample)


def write_go_dump() -> None:
    """A server's goroutines, in 50 kinds of stack. Each has arguments of its own, as real ones do."""
    chance = random.Random(3)
    states = ["chan receive", "select, 12 minutes", "IO wait", "sleep"]
    with open("goroutines.txt", "w") as dump:
        for number in range(1, THREADS + 1):
            kind = chance.randrange(50)
            print(f"goroutine {number} [{states[kind % 4]}]:", file=dump)
            for depth in range(1 + kind % 6):
                pointer = 0xC000000000 + 16 * chance.getrandbits(24)
                print(f"example.org/shop/orders.(*Worker).step{kind}x{depth}({pointer:#x}, 0x0?)", file=dump)
                print(f"\t/src/shop/orders/worker.go:{40 + 7 * kind + depth} +{0x37 + 8 * depth:#x}", file=dump)
            print("created by main.serve in goroutine 1\n\t/src/shop/main.go:31 +0xba\n", file=dump)


def write_java_dump() -> None:
    """A server's pools, in 50 kinds of stack. Each thread is parked on an object of its own."""
    chance = random.Random(4)
    with open("jstack.txt", "w") as dump:
        print("Full thread dump OpenJDK 64-Bit Server VM (21.0.4+7 mixed mode, sharing):\n", file=dump)
        for number in range(1, THREADS + 1):
            kind, address = chance.randrange(50), 0x7F0000000000 + 4096 * number
            ids = f"#{number} [{4000 + number}] prio=5 os_prio=0 cpu={chance.random() * 90:.2f}ms elapsed=812.50s"
            ids += f" tid={address:#018x} nid={4000 + number}"
            condition = "(a java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject)"
            lines = [
                f'"pool-{kind}-thread-{number}" {ids} waiting on condition  [{address + 2**32:#018x}]',
                "   java.lang.Thread.State: WAITING (parking)",
                "\tat jdk.internal.misc.Unsafe.park(java.base@21.0.4/Native Method)",
                f"\t- parking to wait for  <{0x700000000 + 64 * number:#018x}> {condition}",
                "\tat java.util.concurrent.locks.LockSupport.park(java.base@21.0.4/LockSupport.java:371)",
                *(
                    f"\tat org.example.shop.Worker.step{kind}x{depth}(Worker.java:{40 + depth})"
                    for depth in range(kind % 8)
                ),
                "\tat java.lang.Thread.run(java.base@21.0.4/Thread.java:1583)",
            ]
            print(*lines, "", sep="\n", file=dump)


def write_distinct_names() -> None:
    """A million names, as from a JIT, each at the end of a stack of its own."""
    with open("names.folded", "w") as folded:
        for number in range(1_000_000):
            print(f"app;main;module{number % 1000};example::generated::function_{number}", 1 + number % 97, file=folded)


# The inputs that are made from the others, if a row needs them.
DERIVED: dict[str, Callable[[], object]] = {
    "scattered.txt": write_scattered_perf,
    "goroutines.txt": write_go_dump,
    "jstack.txt": write_java_dump,
    "names.folded": write_distinct_names,
    "dtrace.txt": write_dtrace,
    "sample.txt": write_sample,
    "clean.gdb": lambda: shell(f"({CLEAN_DUMP}) < threads.gdb > clean.gdb"),
    "prefixed.log": lambda: shell(
        """awk '{ printf "10:00:%09.6f db: %s\\n", NR / 1e4, $0 }' threads.gdb > prefixed.log"""
    ),
    "json.log": lambda: shell("""jq -Rc '{log: (. + "\\n"), stream: "stderr"}' threads.gdb > json.log"""),
    "perf.txt.gz": lambda: shell("gzip -k perf.txt"),
    "chrome.json.gz": lambda: shell("gzip -k chrome.json"),
    "after.folded": lambda: shell("awk 'NR % 7 { $NF = NR % 997 + 1; print }' stacks.folded > after.folded"),
    "perf10.txt": lambda: shell("for i in $(seq 10); do cat perf.txt; done > perf10.txt"),
}
