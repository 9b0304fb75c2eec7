"""The threads on which h5tame compresses chunks: when they start and end, and how many there are."""

import os

import pytest

needs_two_processors = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one processor has no workers")


@pytest.fixture
def workers(run, host):
    """How many there are after each of these steps."""
    return lambda steps, **settings: [int(n) for n in run(host("workers.c"), *steps.split(), **settings).stdout.split()]


def test_workers_start_at_first_need_block_signals_and_end_when_idle(workers):
    assert workers("start plain gzip idle gzip", threads=2) == [0, 0, 2, 0, 2]


def test_there_may_be_no_workers(workers):
    assert workers("gzip", threads=0) == [0]


def test_a_forked_child_has_workers_of_its_own(workers):
    assert workers("gzip fork gzip", threads=2, log="") == [2, 0, 2]


@needs_two_processors
def test_a_program_that_is_pinned_to_one_processor_has_no_workers(workers):
    assert workers("gzip") > [0] and workers("pin gzip") == [0, 0]


@needs_two_processors
def test_a_child_that_pins_itself_has_no_workers(workers):
    assert workers("gzip fork pin gzip", log="")[1:] == [0, 0, 0]
