"""H5TAME_CHECKPOINT saves the data of a program that never flushes."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from hosts.unflushed_writer import STEPS, field

from builds import environment
from support.trials import flawed

HOSTS = Path(__file__).parent / "hosts"


def steps_in(path):
    try:
        with h5py.File(path) as f:
            return sum(np.array_equal(values, field(step)) for step, values in enumerate(f["u"][:]))
    except (OSError, KeyError, RuntimeError):
        return 0


@pytest.fixture
def writer(tmp_path, monkeypatch):
    """Starts the host, and waits until it has written all its steps."""
    monkeypatch.chdir(tmp_path)
    started = []

    def writer(*arguments, **settings):
        command = [sys.executable, HOSTS / "unflushed_writer.py", *arguments]
        started.append(subprocess.Popen(command, env=environment(True, **settings), stdout=subprocess.PIPE))
        assert started[-1].stdout.readline() == b"written\n"
        return started[-1]

    yield writer
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(("work", "ending"), [("computing", signal.SIGKILL), ("asking", signal.SIGTERM)])
@pytest.mark.parametrize("file_format", ["earliest", "latest", "netcdf"])
def test_every_step_reaches_the_disk_whatever_the_program_does_next(writer, file_format, work, ending):
    process, deadline = writer(file_format, work, checkpoint="50ms"), time.monotonic() + 120
    while steps_in(shutil.copy("run.h5", "copy.h5")) < STEPS:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
    process.send_signal(ending)
    assert process.wait() == -ending and steps_in("run.h5") == STEPS


def test_no_checkpoint_is_taken_unless_it_is_asked_for(writer):
    process = writer("earliest", "computing")
    process.kill()
    assert process.wait() == -signal.SIGKILL and steps_in("run.h5") == 0


@pytest.mark.parametrize("child", ["exec", "own_file"])
def test_checkpoints_go_unnoticed_by_threads_that_append_and_fork(run, host, child):
    assert flawed(run(host("fork_children.c"), child, "1", threads=2, checkpoint="5ms")) == []
