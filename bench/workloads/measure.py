"""Arguments and measurement for the Python workloads.

    python WORKLOAD.py SCRATCH_DIR [--prepare] [--tuned] [name=value ...]

--prepare writes the input files. --tuned applies the best cure that we know by hand.
The last line printed is one JSON object.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable

Outcome = int | Callable[[], int] | dict[str, object]


def word(name: str, fallback: str) -> str:
    return next((arg.split("=")[1] for arg in sys.argv[2:] if arg.startswith(f"{name}=")), fallback)


def option(name: str, fallback: int) -> int:
    return int(word(name, str(fallback)))


def status_mib(field: str) -> float:
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cpu_seconds() -> float:
    usage = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(u.ru_utime + u.ru_stime for u in usage)


def main(run: Callable[[str, bool], Outcome], prepare: Callable[[str], None] = lambda home: None) -> None:
    """`run` returns a checksum, a function that computes it afterwards, or figures of its own."""
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    home = sys.argv[1]
    os.makedirs(home, exist_ok=True)
    if "--prepare" in sys.argv:
        prepare(home)
        return
    start_mib, wall, cpu = status_mib("VmRSS"), time.perf_counter(), cpu_seconds()
    result = run(home, "--tuned" in sys.argv)
    figures = {
        "cpu_s": round(cpu_seconds() - cpu, 4),
        "wall_s": round(time.perf_counter() - wall, 4),
        "start_mib": round(start_mib, 1),
        "peak_mib": round(status_mib("VmHWM"), 1),
        "end_mib": round(status_mib("VmRSS"), 1),
    }
    if callable(result):
        result = result()
    print(json.dumps(figures | (result if isinstance(result, dict) else {"checksum": f"{result:08x}"})))
