"""Runs a program under valgrind's memcheck, and fails on an error or a definite leak that stock does not have too.

It sees misuse of the C heap, which holds HDF5's blocks and our buffers of chunks, and any use of undefined values. It
does not see an overrun within a buffer's spare capacity, nor anything within our own heap, which to it is one mapping.
It also takes that mapping for live, so a block is no leak while its address lies there: with a log, none of HDF5's is.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from builds import COMMAND, H5TAME

MEMCHECK = [
    "valgrind",
    "--leak-check=full",
    "--show-leak-kinds=definite",
    "--errors-for-leak-kinds=definite",
    "--error-markers=BEGIN,END",
    "--num-callers=30",
    # It runs one thread at a time, and by default may never leave one that polls.
    "--fair-sched=yes",
]


def is_host(program, preload):
    """Whether this is a program that a test has compiled, and h5tame will be in it. Others are given by name."""
    is_compiled = isinstance(program, Path) and program != COMMAND
    return is_compiled and (preload or H5TAME.name.encode() in program.read_bytes())


def complaints(command, **options):
    """The completed process, and memcheck's reports by their kind and their innermost frames."""
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run([*MEMCHECK, f"--log-file={folder}/%p", *command], **options)
        logs = [re.sub(r"(?m)^==\d+== ", "", path.read_text()) for path in Path(folder).iterdir()]
    [main] = [log for log in logs if f"Parent PID: {os.getpid()}\n" in log]
    reports = [
        report
        for log in logs
        for report in re.findall(r"(?s)BEGIN\n(?:Thread [^\n]*\n)?(.*?)END\n", log)
        # A forked child loses whatever the other threads of its parent held.
        if log is main or "definitely lost" not in report
    ]
    return result, {re.sub(r"0x\w+|[\d,]+| \(.*?\)", "", "".join(r.splitlines()[:4])): r for r in reports}


def run_under_memcheck(command, env, **options):
    """Like `subprocess.run`. If there are reports, stock runs too, on a copy of the folder as it was."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(".", copy, symlinks=True, dirs_exist_ok=True)
        result, ours = complaints(command, env=env, **options)
        # Where the program is linked to h5tame, there is no stock.
        if ours and "LD_PRELOAD" in env:
            _, stocks = complaints(command, env=env | {"LD_PRELOAD": ""}, cwd=copy, **options)
            ours = {key: report for key, report in ours.items() if key not in stocks}
    assert not ours, "\n".join(ours.values())
    return result
