"""An exception or a `longjmp` leaves a callback while writes are pending."""

import pytest

from builds import DEBIAN
from conftest import HOSTS
from trials import struck

THROWING = ("-fexceptions", str(HOSTS / "throwing.cpp"), "-lstdc++", "-lhdf5_hl")
CALLBACKS = """
    link element error object_flush append_flush overflow cut_overflow
    conversion_read conversion_write filter_read filter_write cut_filter_read cut_filter_write
""".split()


@pytest.mark.parametrize("callback", CALLBACKS)
def test_the_program_goes_on_and_loses_nothing_as_with_stock(run, host, callback):
    for way, then in ("throw", "deeper"), ("throw", "exit"), ("longjmp", "same"), ("longjmp", "exit"):
        stock, tamed = (
            struck(run(host("escapes.c", DEBIAN, *THROWING), callback, way, then, preload=preload, log=""))
            for preload in (False, True)
        )
        # Stock refuses to repeat a transfer that was left.
        most_failures = max(trial.failed_calls for trial in stock)
        for trial in stock + tamed:
            assert (trial.status, trial.lost) == (0, 0) and "h5tame" not in trial.stderr, (way, then, trial)
            assert trial.failed_calls <= most_failures, (way, then, trial)
