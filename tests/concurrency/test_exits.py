"""A program or a thread ends at an awkward moment: from a signal handler, among other threads, or by a cancellation."""

import signal

import pytest

from builds import DEBIAN
from support.marks import OLDEST_AND_NEWEST
from support.trials import flawed, struck

CHUNK = 1000
HANDLERS = ["exit", "H5Fflush", "H5Dclose", "H5close", "siglongjmp"]


@pytest.fixture
def interrupt(run, host):
    return lambda *arguments, **options: run(host("signal_exit.c", DEBIAN, "-rdynamic"), *arguments, log="", **options)


@pytest.mark.parametrize("handler", HANDLERS)
@pytest.mark.parametrize("work", ["append", "read"])
def test_a_signal_handler_may_end_the_program_at_any_instruction_of_a_shortcut(interrupt, work, handler):
    assert flawed(interrupt(work, handler, "instructions", "12")) == []


@pytest.mark.parametrize("handler", HANDLERS)
def test_a_signal_in_the_middle_of_a_store_costs_no_more_than_the_chunk_that_stock_loses(interrupt, handler):
    for preload in (False, True):
        for trial in struck(interrupt("flush", handler, "pwrites", "6", preload=preload)):
            assert trial.lost <= CHUNK and trial.status != -signal.SIGALRM, trial


@pytest.mark.parametrize("handler", ["exit", "H5Fflush", "H5Dclose"])
def test_a_handler_that_cannot_wait_does_not_hang_and_any_loss_is_told(interrupt, handler):
    for trial in struck(interrupt("append", handler, "traps", "12")):
        assert trial.status == 0 and (trial.has_told or not trial.lost), trial


def test_handlers_receive_and_read_back_what_they_would_without_h5tame(run, host):
    program = host("signal_actions.c", DEBIAN, "-rdynamic")
    result = run(program)
    assert result.stdout == run(program, preload=False).stdout
    assert result.stdout.count("ran 1") == 18 and result.log.of("dataset").total("queued_chunks") > 0


@OLDEST_AND_NEWEST
@pytest.mark.parametrize("work", ["append", "read", "flush"])
def test_exit_stores_what_other_threads_have_written_while_they_go_on(run, host, build, work):
    found = struck(run(host("exit_among_threads.c", build), work, "5", log=""))
    assert [trial for trial in found if trial.lost or trial.status == -signal.SIGALRM] == []


@pytest.mark.parametrize("settings", [{"preload": False}, {}, {"log": ""}], ids=str)
def test_a_thread_is_not_cancelled_in_the_middle_of_a_call(run, host, settings):
    assert flawed(run(host("cancelled_threads.c"), "4", **settings)) == []
