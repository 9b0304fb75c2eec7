"""Several copies of HDF5 in one process: each has its own counts, up to the 64 that h5tame has slots for."""

import pytest

from builds import DEBIAN
from support import shared_checks
from support.libraries import copies_of, writes_by_library
from support.series import holds_series

pytestmark = pytest.mark.every_build


@shared_checks.WAYS_OF_LOADING
def test_each_loaded_copy_has_its_own_counts(run, host, build, how):
    shared_checks.each_loaded_copy_has_its_own_counts(run, host, build, how)


def test_dlmopen_by_a_bare_name_follows_the_callers_search_path(run, host, build):
    shared_checks.dlmopen_by_a_bare_name_follows_the_callers_search_path(run, host, build)


def test_a_library_can_be_reloaded_more_often_than_there_are_slots(run, host):
    log = run(host("copies.c", link=False), "reload", *[DEBIAN.library] * 70).log
    assert writes_by_library(log) == {f"file{n}": n + 1 for n in range(70)}


def test_copies_beyond_the_slots_run_untouched(run, host):
    log = run(host("copies.c", link=False), "dlopen", *copies_of(DEBIAN, 66)).log
    assert len(writes_by_library(log)) == 64
    assert ["64 copies" in library["reason"] for library in log.of("library", attached=False)] == [True, True]


def test_three_wheels_in_one_process_have_their_own_counts(run):
    shared_checks.three_wheels_in_one_process_have_their_own_counts(run)


def test_copies_beyond_the_slots_store_their_writes_and_later_ones_take_the_slots_that_come_free(run, host):
    copies = copies_of(DEBIAN, 69)
    # Two of the three that are unloaded had a slot.
    log = run(host("too_many_copies.c", link=False), *copies[:66], "5", "64", "40", *copies[66:]).log
    unattached = [64, 65, 68]
    assert [library["path"] for library in log.of("library", attached=False)] == [copies[n] for n in unattached]
    assert set(log.per("file", "queued_chunks")) == {f"file{n}" for n in range(69) if n not in unattached}
    assert all(holds_series(2050, file=f"file{n}") for n in range(69))
