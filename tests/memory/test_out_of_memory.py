"""The machine runs out of memory, or of threads."""

import signal

import pytest

from builds import DEBIAN
from support.trials import flawed, struck


@pytest.fixture
def no_memory(run, host):
    return lambda *arguments, **options: run(host("no_memory.c", DEBIAN, "-rdynamic"), *arguments, **options)


@pytest.mark.parametrize("how", ["once", "for_good"])
def test_threads_that_cannot_start_go_unnoticed(no_memory, how):
    result = no_memory("pthread_create", how, "3", threads=2)
    assert flawed(result) == [] and result.log.of("dataset").total("queued_chunks") > 0


@pytest.mark.parametrize("log", [{}, {"log": ""}], ids=["log", "no log"])
@pytest.mark.parametrize("how", ["once", "for_good"])
def test_a_program_goes_on_when_h5tames_own_heap_cannot_grow(no_memory, how, log):
    for trial in struck(no_memory("mmap", how, "10", threads=2, **log)):
        assert (trial.status, trial.failed_calls, trial.lost) == (0, 0, 0), trial


@pytest.mark.parametrize(
    ("arguments", "threads"),
    [("large_malloc once 20", 2), ("RLIMIT_AS 700 16", "auto"), ("RLIMIT_DATA 700 16", "auto")],
)
def test_lack_of_memory_brings_no_abort_no_hang_and_no_silent_loss(no_memory, arguments, threads):
    found = struck(no_memory(*arguments.split(), threads=threads, log=""))
    for trial in found:
        # HDF5 itself crashes if it cannot make a node of an index.
        assert trial.status in (0, -signal.SIGSEGV, -signal.SIGBUS) and "panicked" not in trial.stderr, trial
        assert trial.status or trial.failed_calls or not trial.lost, trial
    assert sum(trial.is_flawless for trial in found) > len(found) / 3
