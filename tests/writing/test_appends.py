"""Appends that stay out of HDF5, and the dataspace pool that lets them."""

import h5py
import numpy as np
import pytest

from support import shared_checks
from support.marks import OLDEST_AND_NEWEST
from support.series import holds_series

VARIATIONS = "plain gzip table compound kept_memory_space H5S_ALL size_query large_steps H5Idec_ref unrelated_calls"


@OLDEST_AND_NEWEST
@pytest.mark.parametrize("variation", [*VARIATIONS.split(), "reads"])
def test_appends_and_cached_reads_go_on_while_another_thread_occupies_hdf5(run, host, build, variation):
    result = run(host("blocked_library.c", build), variation, "5")
    assert result.stdout == "passed\n"
    assert result.log.per("path", "writes") == {"/data": 3500}
    assert holds_series(35000)


def test_they_do_so_without_a_log(run, host):
    assert run(host("blocked_library.c"), "plain", "5", log="").stdout == "passed\n"


@pytest.mark.parametrize("settings", [{"dataspaces": "keep"}, {"writes": "direct"}], ids=str)
def test_they_wait_when_that_is_switched_off(run, host, settings):
    assert run(host("blocked_library.c"), "plain", "1", **settings).stdout == "waited\n"


@OLDEST_AND_NEWEST
def test_appends_through_the_cxx_api_go_on_too(run, host, build):
    assert run(host("blocked_library_cxx.cpp", build, "-lhdf5_cpp")).stdout == "passed\n"
    with h5py.File("a.h5") as f:
        assert np.array_equal(f["data"], np.arange(35000))


def test_a_closed_dataspace_stays_invalid_for_1024_more_closes(run, host):
    assert int(run(host("reused_dataspace_ids.c")).stdout) >= 1024


def test_without_the_pool_it_stays_invalid_for_good(run, host):
    assert run(host("reused_dataspace_ids.c"), dataspaces="keep").stdout == "0\n"


@pytest.mark.parametrize("way", ["failure", "H5Epush1", "H5Epush2", "H5Eset_current_stack"])
def test_an_answered_call_clears_the_error_stack_as_stock_does(run, host, build, way):
    shared_checks.an_answered_call_clears_the_error_stack_as_stock_does(run, host, build, way)


@pytest.mark.parametrize(("threads", "end"), [(3, "close"), (3, "exit"), (3, "_exit"), (70, "close")])
def test_the_log_counts_every_append(run, host, threads, end):
    log = run(host("counted_appends.c"), str(threads), end).log
    assert log.per("path", "writes") == {f"/d{n}": 2500 for n in range(threads)}
    assert log.per("path", "bytes_written") == {f"/d{n}": 100_000 for n in range(threads)}
    assert end == "_exit" or all(holds_series(25000, f"d{n}") for n in range(threads))
