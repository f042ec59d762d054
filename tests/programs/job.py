"""Python programs that hang.

job.py threads   has threads in many kinds of frame, and writes where each stands to truth.json.
job.py ranks N   starts N ranks, of which rank 1 takes another path. They end when it does.
job.py pool      has a pool of four workers, of which one is stuck.
job.py torn      has a thread whose list of frames loops. It knows the frames of CPython 3.11 and later.
"""

import asyncio
import ctypes
import faulthandler
import json
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import time

NEVER, _ = os.pipe()


def block(*_):
    os.read(NEVER, 1)


class Shelf:
    def __init__(self, blocks=True):
        if blocks:
            block()

    @property
    def size(self):
        return (lambda: [block() for _ in range(1)])()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        block()


def numbers():
    yield 1
    yield from (block() for _ in range(1))


async def fetch():
    await asyncio.sleep(0)
    block()


def descend(depth):
    return descend(depth - 1) if depth else block()


def across_lines():
    return max(
        1,
        block(
            2,
        ),
    )


def on_the_way_out():
    with Shelf(False):
        raise ValueError


def after_warming_up():
    for turn in range(100_000):
        Shelf(turn == 99_999)


def through_c():
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(block)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def größe_数():
    block()


def take_twice():
    lock = threading.Lock()
    with lock:
        lock.acquire()


BODIES = {
    "property": lambda: Shelf(False).size,
    "generator": lambda: list(numbers()),
    "coroutine": lambda: asyncio.run(fetch()),
    "deep": lambda: descend(80),
    "lines": across_lines,
    "handler": on_the_way_out,
    "warm": after_warming_up,
    "callback": through_c,
    "key": lambda: sorted([1], key=block),
    "compiled": lambda: exec(compile("\n" * 70_000 + "block()", "made up.py", "exec")),
    "a name that is longer than the kernel's: 名前 🧵": größe_数,
    "queue": lambda: queue.Queue().get(),
    "lock": take_twice,
}


def stacks():
    found = {}
    frames = sys._current_frames()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        frame, stack = frames.get(thread.ident), []
        while frame:
            code = frame.f_code
            name = getattr(code, "co_qualname", code.co_name)
            stack.append({"name": name, "location": f"{code.co_filename}:{frame.f_lineno}"})
            frame = frame.f_back
        found[thread.name] = stack
    return found


def is_at_rest():
    others = set(threading.enumerate()) - {threading.current_thread()}
    # These are `read` and a `futex` with no time limit, on x86-64. A wait for the GIL has a limit.
    calls = [open(f"/proc/self/task/{thread.native_id}/syscall").read().split() for thread in others]
    return all(call[0] == "0" or call[0] == "202" and call[4] == "0x0" for call in calls)


def report():
    earlier = None
    while not is_at_rest() or earlier != stacks():
        earlier = stacks()
        time.sleep(0.05)
    with open("truth.json", "w") as file:
        json.dump(earlier, file)
    with open("faulthandler.txt", "w") as file:
        faulthandler.dump_traceback(file)
    print("ready", flush=True)


def work_until_parent_ends():
    parent = os.getppid()
    time.sleep(0.5)
    print("ready", flush=True)
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def all_reduce():
    os.read(0, 1)


def read_shard():
    os.read(0, 1)


def launch(count):
    ranks = []
    for rank in range(count):
        environment = {**os.environ, "RANK": str(rank), "TOKEN": "hunter2"}
        command = [sys.executable, __file__, "rank", "hunter3"]
        ranks.append(subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    for rank in ranks:
        rank.stdout.readline()
        while not open(f"/proc/{rank.pid}/syscall").read().startswith("0 0x0 "):
            time.sleep(0.01)
    print("ready", flush=True)
    ranks[0].wait()


def tear():
    """Makes this call's frame its own caller. The pointer is found as the one that leads to the real caller."""
    offset = object.__basicsize__ + 8
    here = ctypes.c_void_p.from_address(id(sys._getframe(0)) + offset)
    caller = ctypes.c_void_p.from_address(id(sys._getframe(1)) + offset)
    words = (ctypes.c_void_p * 8).from_address(here.value)
    words[list(words).index(caller.value)] = here.value
    os.write(1, b"ready\n")
    os.read(NEVER, 1)


if sys.argv[1] == "threads":
    for name, body in BODIES.items():
        threading.Thread(target=body, name=name, daemon=True).start()
    threading.Thread(target=report).start()
    block()
elif sys.argv[1] == "ranks":
    launch(int(sys.argv[2]))
elif sys.argv[1] == "pool":
    pool = multiprocessing.get_context("fork").Pool(4)
    pool.apply_async(work_until_parent_ends)
    block()
elif sys.argv[1] == "torn":
    tear()
else:
    print(flush=True)
    read_shard() if os.environ["RANK"] == "1" else all_reduce()
