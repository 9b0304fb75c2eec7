"""A callback calls HDF5 again, gives up its lock, or is left by an exception or a `longjmp`."""

from pathlib import Path

import pytest

from builds import DEBIAN
from support import shared_checks
from support.trials import struck

HOSTS = Path(__file__).parent / "hosts"
THROWING = ("-fexceptions", str(HOSTS / "throwing.cpp"), "-lstdc++", "-lhdf5_hl")
CALLBACKS = """
    link element error object_flush append_flush overflow cut_overflow
    conversion_read conversion_write filter_read filter_write cut_filter_read cut_filter_write
""".split()


@pytest.mark.parametrize("callback", CALLBACKS)
def test_the_program_goes_on_and_loses_nothing_as_with_stock(run, host, callback):
    for way, then in ("throw", "deeper"), ("throw", "exit"), ("longjmp", "same"), ("longjmp", "exit"):
        stock, tamed = (
            struck(run(host("leave_callback.c", DEBIAN, *THROWING), callback, way, then, preload=preload, log=""))
            for preload in (False, True)
        )
        # Stock refuses to repeat a transfer that was left.
        most_failures = max(trial.failed_calls for trial in stock)
        for trial in stock + tamed:
            assert (trial.status, trial.lost) == (0, 0) and "h5tame" not in trial.stderr, (way, then, trial)
            assert trial.failed_calls <= most_failures, (way, then, trial)


@pytest.mark.every_build
def test_callbacks_may_reenter_jump_out_and_give_up_the_lock(run, host, build):
    shared_checks.callbacks_may_reenter_jump_out_and_give_up_the_lock(run, host, build)


@shared_checks.FIRST_OR_SECOND_THREAD
@pytest.mark.every_build
def test_an_error_handler_may_use_hdf5_while_another_thread_does(run, host, build, arguments):
    shared_checks.an_error_handler_may_use_hdf5_while_another_thread_does(run, host, build, arguments)
