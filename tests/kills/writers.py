"""Runs scripts, and kills them. A writer starts once and forks for each script, which spares loading HDF5 and Python.

For a byte on its input, its child follows script.txt. That says `started PID`, which is also its process group, and
`flushed LOGGED LOGGED` after each flush and close. The writer then says `ended STATUS`, and keeps the PID from being
used again until it gets another byte.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from steps import FILE, make_values

from builds import DEBIAN, environment

HERE = Path(__file__).parent
WRITERS = ["c-earliest", "c-latest", "h5py-earliest", "h5py-latest", "netcdf"]


def compile_killer(folder):
    return DEBIAN.compile(HERE / "killer.c", folder / "killer.so", "-shared", "-fPIC", link=False)


def prepare(tools, build=DEBIAN):
    """Puts what all writers need in a folder."""
    compile_killer(tools)
    build.compile(HERE / "writer.c", tools / "writer")
    make_values().tofile(tools / "values")


@dataclass
class Run:
    status: int
    # How many flushes have returned, and what the threads had logged before the last.
    flushes: int
    logged: list
    # From the first flush to the end.
    seconds: float


class Writer(contextlib.AbstractContextManager):
    def __init__(self, name, tools, folder, preload=True, **settings):
        client, _, file_format = name.partition("-")
        program = [tools / "writer"] if client == "c" else [sys.executable, HERE / "writer.py"]
        env = environment(preload, **settings) | {"OPENBLAS_NUM_THREADS": "1"}
        env["LD_PRELOAD"] = f"{tools / 'killer.so'} {env.get('LD_PRELOAD', '')}"
        self.folder, self.file = folder, folder / FILE
        command = [*program, file_format or client, tools / "values"]
        self.process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __exit__(self, *_):
        self.process.communicate()

    def ask(self):
        os.write(self.process.stdin.fileno(), b"\n")

    def answer(self):
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError("the writer has ended")
        word, *numbers = line.split()
        return word.decode(), [*map(int, numbers)]

    def run(self, steps, kill_after=None):
        """`kill_after` is in seconds, from the first flush."""
        if steps[0].verb == "create":
            self.file.unlink(missing_ok=True)
        # Overwriting a file would make ext4 write it to the disk.
        (self.folder / "script.txt").unlink(missing_ok=True)
        (self.folder / "script.txt").write_text("".join("{} {} {} {} {}\n".format(*step) for step in steps))
        self.ask()
        _, [group] = self.answer()
        word, numbers = self.answer()
        began, flushes, logged = time.monotonic(), 0, []
        if kill_after is not None:
            time.sleep(kill_after)
            os.killpg(group, signal.SIGKILL)
        while word == "flushed":
            flushes, logged = flushes + 1, numbers
            word, numbers = self.answer()
        seconds = time.monotonic() - began
        self.ask()
        # Its children have HDF5's lock for as long as they live.
        with open(self.file) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
        return Run(numbers[0], flushes, logged, seconds)
