"""HDF5's chunk caches and free lists stay small, and freed memory goes back to the system."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from builds import DEBIAN, H5TAME, JEMALLOC, conda
from support.sizes import KIB, MIB

HOSTS = Path(__file__).parent / "hosts"


@pytest.mark.parametrize("how", ["plain", "gzip", "flush", "gzip-flush", "reopen", "gzip-reopen", "preallocate"])
@pytest.mark.parametrize("writes", ["queue", "direct"])
def test_finished_chunks_do_not_pile_up(run, host, build, how, writes):
    program = host("many_appends.c", build)
    observed = run(program, how, mode="observe").log
    shutil.move("a.h5", "stock.h5")
    tamed = run(program, how, writes=writes).log
    before, after = (log.of("file", file="a.h5") for log in (observed, tamed))
    # Without the direct chunk calls, only unfiltered datasets that are created can be helped.
    if build.name != "1.10.1" or not ("gzip" in how or "reopen" in how):
        assert after.most("peak_bytes") < before.most("peak_bytes") / 3
    assert after.total("disk_bytes_written") < before.total("disk_bytes_written") * 1.02
    # The queue keeps nothing over a flush, so each of 40 unfinished chunks is read back after each of 32.
    read_back = 40 * 32 * 8 * KIB if writes == "queue" and "flush" in how else 0
    assert after.total("disk_bytes_read") < before.total("disk_bytes_read") + read_back + MIB
    subprocess.run(["h5diff", "stock.h5", "a.h5"], check=True)


@pytest.mark.conda
def test_slot_tables_take_little_memory(run, host):
    program = host("many_appends.c", conda("2.2.0"))
    stock, tamed = (int(run(program, "gzip", preload=preload, log="").stdout.split()[0]) for preload in (False, True))
    assert tamed < stock - 30 * 50


def test_memory_is_returned_after_closing(run, host, build):
    program = host("many_appends.c", build)
    kept, trimmed = (
        int(run(program, "plain", chunk_cache="keep", writes="direct", trim=trim, log="").stdout.split()[1])
        for trim in ("off", "on")
    )
    assert kept > 15_000 and trimmed < 4000


def test_glibc_stops_shrinking_and_regrowing_the_heap(run, host):
    stock, tamed = (int(run(host("heap.c"), "churn", preload=preload, log="").stdout) for preload in (False, True))
    assert tamed < stock / 10


@pytest.mark.parametrize(("limit", "least", "most"), [("auto", 0, 2000), ("4M", 2000, 12_000), ("keep", 15_000, 10**6)])
def test_free_lists_are_limited_even_if_the_program_lifts_the_limits(run, host, limit, least, most):
    assert least <= int(run(host("heap.c", DEBIAN), "lists", free_lists=limit, log="").stdout) < most


def test_trimming_waits_for_another_threads_call(run):
    assert run(sys.executable, HOSTS / "trim_from_thread.py", log="").stdout == "{(5000, 0)}\n"


@pytest.mark.parametrize("order", [(JEMALLOC, H5TAME), (H5TAME, JEMALLOC)], ids=["jemalloc_first", "h5tame_first"])
def test_beside_jemalloc_writes_are_gathered_and_allocations_counted(host, run, build, order):
    preload = "LD_PRELOAD={}:{}".format(*order)
    result = run("env", preload, "MALLOC_CONF=stats_print:true", host("one_file.c", build), preload=False, noisy=True)
    assert result.stdout == "read data\n" and "jemalloc statistics" in result.stderr and "h5tame" not in result.stderr
    datasets = result.log.of("dataset")
    assert datasets.total("writes") == 100 and (datasets.total("gathered_writes") >= 100 or build.name == "1.10.1")
    assert datasets.total("allocs") > 0 and datasets.total("frees") > 0
