"""The rows whose inputs are recorded here and now, or whose peer is in the folder of data."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .commands import shell
from .rows import Row, unwinders_agree, weights

# It compiles regular expressions, so that many different stacks allocate.
HEAP_SOURCE = """
#include <map>
#include <regex>
int main() {
    std::map<int, std::regex> &kept = *new std::map<int, std::regex>;
    for (int id = 0; id < 3000; id++) kept[id] = std::regex("(a|[b-y]+)*" + std::string(id % 40, 'c') + "(d(e|f{2,3})?)+");
}
"""
JIT_SOURCE = """
const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2);
const letters = text => text.split(' ').reduce((sum, word) => sum + word.length, 0);
for (const end = Date.now() + 3000; Date.now() < end; ) JSON.stringify({ sum: fib(20) + letters('a bb ccc '.repeat(300)) });
"""


def total(folded: bytes) -> int:
    return weights(folded).total()


def address_rows() -> Iterator[Row]:
    if shutil.which("jeprof") and shutil.which("c++"):
        Path("heap.cpp").write_text(HEAP_SOURCE)
        settings = "MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:12 LD_PRELOAD=libjemalloc.so.2"
        shell(f"c++ -g -O1 heap.cpp -o heap && {settings} ./heap && mv jeprof.*.f.heap last.heap")
        sides = "stackcollapse last.heap", "jeprof --collapsed heap last.heap"
        yield Row(
            "addresses: a heap", *sides, "last.heap", total, is_alike=lambda ours, its: abs(ours - its) < its / 200
        )
    Path("jit.js").write_text(JIT_SOURCE)
    recording = "perf record -q -N -k mono -g -o jit.data node --perf-prof jit.js"
    if subprocess.call(recording, shell=True, stderr=subprocess.DEVNULL) == 0:
        Path("inject").write_text(
            "perf inject --jit -i jit.data -o injected.data && perf script --no-inline -i injected.data"
        )
        sides = "stackcollapse jit.data", "sh -c 'env HOME=. sh inject | inferno-collapse-perf'"
        yield Row("addresses: a jitdump", *sides, "jit.data", weights, is_alike=unwinders_agree)


def protobuf_rows(data: Path) -> Iterator[Row]:
    if (data / "trace-sql").exists() and shutil.which("node"):
        shell(f"zstd -qdc --long=27 {data}/bench/chromium.pftrace.zst > chromium.pftrace")
        for tool in ["trace-top", "trace-strip"]:
            peer = f"{data}/trace-sql chromium.pftrace 'select count(*) from slice'"
            yield Row(f"protobuf: {tool}", f"{tool} chromium.pftrace", peer, "chromium.pftrace")
        sides = "trace-strip --drop-cat v8 chromium.pftrace", "trace-strip chromium.pftrace"
        yield Row("protobuf: trace-strip --drop-cat v8", *sides, "chromium.pftrace")
        shell("for copy in $(seq 10); do cat chromium.pftrace; done > chromium10.pftrace")
        for tool in ["trace-top", "trace-strip", "trace-strip --drop-cat v8"]:
            sides = f"{tool} chromium10.pftrace", f"{tool} chromium.pftrace"
            yield Row(f"protobuf, ten times over: {tool}", *sides, "chromium10.pftrace")
