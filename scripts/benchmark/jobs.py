"""A hung Python job of 32 ranks, beside py-spy."""

import json
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .commands import peak_and_output, run_once, shell

RANKS = 32
# The job reports no pause that is shorter than this many milliseconds.
SHORTEST_PAUSE = 2.0


@contextmanager
def hung_job(launcher: Path) -> Iterator[tuple[str, Path]]:
    """The launcher's id, and the file in which one rank lists its pauses."""
    command = [str(launcher), "--tick", str(RANKS), "echo $PID $PAUSES; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout
        pid, pauses = job.stdout.readline().split()
        yield pid, Path(pauses)


def longest_pause(command: str, pauses: Path) -> float:
    earlier = len(pauses.read_bytes())
    shell(f"{command} > /dev/null")
    time.sleep(0.2)
    return max(map(float, pauses.read_bytes()[earlier:].split()), default=SHORTEST_PAUSE)


def have_same_lines(pid: str) -> bool:
    """Whether both find the same threads at the same lines. The thread that ticks is left out, since it moves."""
    ours: Counter[tuple[str, ...]] = Counter()
    report = json.loads(shell(f"pstack-group -q -p {pid} --children --frames language --by line --to json"))
    for group in report["groups"]:
        if not any(name.startswith("tick") for name in group["names"]):
            ours[tuple(os.path.basename(frame["location"]) for frame in group["frames"])] += group["count"]
    theirs: Counter[tuple[str, ...]] = Counter()
    for process in report["processes"]:
        for thread in json.loads(shell(f"py-spy dump --json -p {process['pid']}")):
            if not thread["thread_name"].startswith("tick"):
                theirs[
                    tuple(f"{os.path.basename(frame['filename'])}:{frame['line']}" for frame in thread["frames"])
                ] += 1
    return ours == theirs


def measure_job(data: Path, runs: int) -> list[bool]:
    launcher = data / "bench/hung-job"
    if not (shutil.which("py-spy") and launcher.exists()):
        print("Left out for want of py-spy or of the job: the hung job")
        return []
    with hung_job(launcher) as (pid, pauses):
        sides = [f"pstack-group -q -p {pid} --children --locks", f"py-spy dump --native --subprocesses -p {pid}"]
        ours, theirs = map(min, zip(*([run_once(side.split(), None)[1] for side in sides] for _ in range(runs))))
        our_pause, their_pause = map(min, zip(*([longest_pause(side, pauses) for side in sides] for _ in range(runs))))
        peak = peak_and_output(sides[0].split(), None)[0]
        agree = have_same_lines(pid)
    print(f"\n| a job of {RANKS} ranks | ours | our peak | py-spy, over ours |\n|---|--:|--:|--:|")
    print(f"| the report | {ours * 1000:.0f} ms | {peak:.0f} MiB | {theirs / ours:.1f} |{'' if agree else ' DIFFER'}")
    bound = "at most " if our_pause == SHORTEST_PAUSE else ""
    print(f"| the pause of one rank | {bound}{our_pause:.0f} ms | | {their_pause / our_pause:.1f} |", flush=True)
    return [agree]
