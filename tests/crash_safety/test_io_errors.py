"""A write to the disk, or a read from it, fails: the program is told, and gets no wrong values."""

import pytest

from builds import DEBIAN
from support.marks import OLDEST_AND_NEWEST
from support.python import python
from support.trials import flawed, struck

ROUTES = """
    H5Dwrite H5Dread points H5Fflush H5Dflush H5Dget_storage_size H5Dclose
    strong_close file_closed_first h5tame_flush fork
""".split()
# More than any route but H5Dwrite makes.
EVERY_WRITE = "30"


@pytest.fixture
def failing_disk(run, host):
    return lambda *arguments, **options: run(host("failing_disk.c", DEBIAN, "-rdynamic"), *arguments, log="", **options)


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


@OLDEST_AND_NEWEST
@pytest.mark.parametrize("limit", ["stays", "lifted"])
@pytest.mark.parametrize("call", ["H5Dwrite", "H5Fflush", "H5Dflush", "H5Dclose", "H5Idec_ref", "H5Fclose"])
def test_without_a_journal_a_failed_store_fails_the_next_call_as_hdf5_would(run, host, build, call, limit):
    result = run(host("failed_store.c", build), call, limit, noisy=True, log="", threads=0, journal="off")
    outcome, stack = result.stdout.split("\n", 1)
    assert outcome == "-1 1" and "File too large" in stack
    [line] = result.stderr.splitlines()
    assert all(words in line for words in ("h5tame", "/data", "a.h5", "File too large"))


@pytest.mark.parametrize("journal", ["on", "off"])
def test_a_store_that_fails_at_exit_is_reported(run, host, journal):
    result = run(host("failed_store.c"), "exit", "stays", noisy=True, status=None, log="", threads=0, journal=journal)
    assert result.stderr.count("could not store") == 1 and result.returncode != 0


@pytest.mark.parametrize("then", ["[data.write_direct(row, None, n) for n in range(1, 200)]", "f.flush()", "f.close()"])
@pytest.mark.parametrize("journal", ["on", "off"])
def test_h5py_raises_for_a_failed_store(run, then, journal):
    code = f"""
        import h5py, numpy as np, os, resource
        f, row = h5py.File("a.h5", "w"), np.random.default_rng(0).random(20000)
        data = f.create_dataset("data", (200, 20000), "f8", chunks=(1, 20000), compression=1)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 15, resource.RLIM_INFINITY))
        data[0] = row
        try:
            {then}
        except (OSError, RuntimeError) as error:
            print(error, flush=True)
        os._exit(0)
    """
    assert "File too large" in run(*python(code), noisy=True, log="", threads=0, journal=journal).stdout


def test_a_chunk_that_cannot_be_stored_fails_the_write_with_hdf5s_error(run, host, build):
    result = run(host("many_appends.c", build), "full", status=3, noisy=True, log="", writes="direct")
    assert "File too large" in result.stderr
