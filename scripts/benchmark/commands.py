"""Running the two sides of a comparison, and installing the peers."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent


def shell(line: str) -> bytes:
    return subprocess.run(["bash", "-o", "pipefail", "-c", line], stdout=subprocess.PIPE, check=True).stdout


def install_peers() -> None:
    sudo = "" if os.geteuid() == 0 else "sudo "
    apt = f"{sudo}apt-get update -q && {sudo}apt-get install -qy"
    for is_there, command in [
        (shutil.which("zstd") and shutil.which("jq") and Path("/usr/bin/time").exists(), f"{apt} zstd jq time"),
        (shutil.which("pt-pmp"), f"{apt} percona-toolkit"),
        (flamegraph_pl(), f"{apt} libdevel-nytprof-perl"),
        (shutil.which("gdb") and shutil.which("eu-stack"), f"{apt} gdb elfutils"),
        (shutil.which("jeprof"), f"{apt} libjemalloc-dev"),
        (shutil.which("perf"), f"{apt} linux-perf"),
        (shutil.which("jfr"), f"{apt} default-jdk-headless"),
        (shutil.which("chromium") and shutil.which("npm"), f"{apt} chromium nodejs npm"),
        (shutil.which("flamelens"), "cargo install flamelens --locked"),
        (shutil.which("inferno-collapse-perf"), "cargo install inferno --locked"),
        (shutil.which("samply"), "cargo install samply --locked"),
        (shutil.which("py-spy"), "pip install py-spy"),
        (subprocess.call(["python3", "-c", "import click"], stderr=subprocess.DEVNULL) == 0, "pip install click"),
    ]:
        if not is_there:
            subprocess.call(command, shell=True, stdout=sys.stderr)


def flamegraph_pl() -> str | None:
    folders = [*Path("/usr/lib").glob("*/perl5/*"), Path("/usr/share/perl5")]
    packaged = (str(path) for folder in folders for path in folder.glob("Devel/NYTProf/flamegraph.pl"))
    return shutil.which("flamegraph.pl") or next(packaged, None)


def run_once(command: list[str], feed: str | None, output: str = os.devnull) -> tuple[float, float]:
    """CPU seconds and wall seconds."""
    started = time.perf_counter()
    # A peer that is the feed itself needs none.
    fed = feed and shlex.split(feed) != command[-len(shlex.split(feed)) :]
    feeder = subprocess.Popen(shlex.split(feed), stdout=subprocess.PIPE) if feed and fed else None
    with open(output, "ab") as stdout:
        stdin = feeder.stdout if feeder else subprocess.DEVNULL
        child = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    wall = time.perf_counter() - started
    child.returncode = status
    if feeder:
        feeder.communicate()
    if status != 0:
        sys.exit(f"bench: `{shlex.join(command)}` failed")
    return usage.ru_utime + usage.ru_stime, wall


def peak_and_output(command: list[str], feed: str | None) -> tuple[float, bytes]:
    """The peak in MiB. GNU time measures it, since a child of this script would start with the script's own."""
    Path("output").write_bytes(b"")
    run_once(["/usr/bin/time", "-f", "%M", "-o", "peak", *command], feed, "output")
    return int(Path("peak").read_text()) / 1024, Path("output").read_bytes()


def programs(command: str) -> list[str]:
    """The programs or scripts that do the work."""
    program, *arguments = shlex.split(command)
    if program == "sh":
        return [stage.split()[0] for stage in arguments[1].split("|")]
    return arguments[:1] if program in ("python3", "perl") else [program]


def is_there(command: str) -> bool:
    return all(shutil.which(program) or Path(program).is_file() for program in programs(command))
