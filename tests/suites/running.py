"""Runs a command of a suite, and holds the result of a whole run."""

import os
import signal
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Run:
    outcomes: dict[str, str]
    status: int
    cpu_s: float
    # What h5tame printed, which it does only when something is wrong.
    warnings: list[str]
    # The programs that failed at a check of HDF5's private caches, each with the reason.
    excused: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in Counter(self.outcomes.values()).most_common())
        return f"{counts}; {self.cpu_s:.1f} s of CPU"


def execute(command: list, folder: Path, variables: dict[str, str], output: Path, limit_s: float) -> tuple[int, float]:
    """Gives the exit status and the CPU time. Its processes are killed at the limit, and once it has ended."""
    with output.open("w") as sink:
        streams = {"stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink}
        process = subprocess.Popen(command, env=variables, cwd=folder, process_group=0, **streams)

    def kill() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    timer = threading.Timer(limit_s, kill)
    timer.start()
    try:
        _, status, resources = os.wait4(process.pid, 0)
    finally:
        timer.cancel()
        kill()
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, resources.ru_utime + resources.ru_stime


def warnings_in(output: str) -> list[str]:
    return [line[line.index("h5tame: ") :] for line in output.splitlines() if "h5tame: " in line]
