"""The machine runs out of something: disk, memory, threads, or h5tame's slots for libraries."""

import signal

import pytest

from builds import DEBIAN
from test_attach import copies_of
from test_queue import holds_series
from trials import flawed, struck

ROUTES = """
    H5Dwrite H5Dread points H5Fflush H5Dflush H5Dget_storage_size H5Dclose
    strong_close file_closed_first h5tame_flush fork
""".split()
# More than any route but H5Dwrite makes.
EVERY_WRITE = "30"


@pytest.fixture
def failing_disk(run, host):
    return lambda *arguments, **options: run(host("failing_disk.c", DEBIAN, "-rdynamic"), *arguments, log="", **options)


@pytest.fixture
def no_memory(run, host):
    return lambda *arguments, **options: run(host("no_memory.c", DEBIAN, "-rdynamic"), *arguments, **options)


def deceived(result):
    """The trials that lost data in silence, or read wrong values before any call had failed, or did not end."""
    return [trial for trial in struck(result) if trial.status or (trial.lost and not trial.failed_calls)]


@pytest.mark.parametrize("kind", ["plain", "gzip_latest", "gzip_reopened"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_call_fails_if_any_write_to_the_disk_cost_data(failing_disk, route, kind):
    assert deceived(failing_disk(kind, route, "ENOSPC", "once", "6" if route == "H5Dwrite" else EVERY_WRITE)) == []


@pytest.mark.parametrize("kind", ["plain", "gzip_flushed"])
@pytest.mark.parametrize("route", ["H5Dwrite", "H5Fflush", "H5Dclose"])
def test_a_call_fails_if_the_disk_breaks_for_good(failing_disk, route, kind):
    for trial in struck(failing_disk(kind, route, "EIO", "for_good", "6")):
        assert trial.status == 0 and trial.failed_calls, trial


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("gzip_reopened", {"budget": "16K"}),
        ("plain_crowded", {"writes": "direct"}),
        ("gzip_crowded", {"writes": "direct"}),
    ],
    ids=str,
)
def test_a_call_fails_if_an_early_eviction_cost_data(failing_disk, kind, settings):
    assert deceived(failing_disk(kind, "H5Dread", "ENOSPC", "once", EVERY_WRITE, **settings)) == []


@pytest.mark.parametrize("route", ["exit", "H5close"])
@pytest.mark.parametrize(("how", "journal"), [("for_good", "on"), ("once", "off")])
def test_a_chunk_that_is_lost_as_hdf5_shuts_down_is_told_of(failing_disk, route, how, journal):
    """Stock says nothing, and crashes if the write was of metadata."""
    found = struck(failing_disk("gzip", route, "ENOSPC", how, EVERY_WRITE, journal=journal))
    losses = [trial for trial in found if trial.lost]
    assert losses and all(trial.has_told and (trial.status or trial.failed_calls) for trial in losses)


@pytest.mark.parametrize("kind", ["gzip_flushed", "gzip_overwritten_reopened"])
@pytest.mark.parametrize("route", ["H5Fflush", "H5Dflush"])
def test_a_program_that_makes_room_and_flushes_again_loses_nothing(failing_disk, kind, route):
    found = struck(failing_disk(kind, route, "ENOSPC", "until_noticed", "8"))
    # A close cannot be repeated, and only its failure is told on stderr.
    assert [trial for trial in found if trial.status or trial.lost and not trial.stderr] == []
    assert any(trial.failed_calls and not trial.lost for trial in found)


@pytest.mark.parametrize("how", ["once", "until_noticed"])
def test_a_repeated_flush_stores_overwritten_chunks_as_stocks_does(failing_disk, how):
    for preload in (False, True):
        result = failing_disk("plain_overwritten_flushed", "H5Fflush", "ENOSPC", how, EVERY_WRITE, preload=preload)
        assert [trial for trial in struck(result) if trial.status or trial.lost] == []


@pytest.mark.parametrize("kind", ["plain_overwritten_reopened", "gzip_overwritten_reopened"])
@pytest.mark.parametrize("how", ["once", "for_good"])
def test_a_failed_read_from_the_disk_gives_no_wrong_values_and_stores_none(failing_disk, kind, how):
    assert deceived(failing_disk(kind, "points", "read_EIO", how, EVERY_WRITE)) == []


@pytest.mark.parametrize("kind", ["plain_reopened", "gzip_reopened"])
@pytest.mark.parametrize(
    ("fault", "how"), [("short", "for_good"), ("read_short", "for_good"), ("EINTR", "once"), ("read_EINTR", "once")]
)
def test_short_and_interrupted_transfers_go_unnoticed(failing_disk, kind, fault, how):
    assert flawed(failing_disk(kind, "points", fault, how, "8")) == []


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


def test_copies_beyond_the_slots_store_their_writes_and_later_ones_take_the_slots_that_come_free(run, host):
    copies = copies_of(DEBIAN, 69)
    # Two of the three that are unloaded had a slot.
    log = run(host("crowded_slots.c", link=False), *copies[:66], "5", "64", "40", *copies[66:]).log
    unattached = [64, 65, 68]
    assert [library["path"] for library in log.of("library", attached=False)] == [copies[n] for n in unattached]
    assert set(log.per("file", "queued_chunks")) == {f"file{n}" for n in range(69) if n not in unattached}
    assert all(holds_series(2050, file=f"file{n}") for n in range(69))
