"""The write queue: what it holds, and every way in which that reaches the file."""

import pytest

from support.marks import OLDEST_AND_NEWEST
from support.python import python
from support.series import holds_series
from support.sizes import MIB

ROUTES = """
    H5Fflush H5Fflush_of_dataset H5Fflush_of_attribute H5Fflush_of_named_type H5Dflush H5Oflush H5Dclose H5Oclose
    H5Idec_ref file_closed_first strong_close strong_H5Idec_ref H5close swmr h5tame_flush unlisted_function
    exit exit_from_thread exit_from_callback last_thread_ends
""".split()


@OLDEST_AND_NEWEST
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_stores_what_was_held(run, host, build, route):
    # HDF5 itself complains of an exit from a callback. The log's thread outlives the last by two intervals.
    result = run(host("storing_routes.c", build), route, noisy=route == "exit_from_callback", interval="100ms")
    assert result.stdout == "held\n" and "h5tame" not in result.stderr
    assert holds_series(20050, swmr=route == "swmr")


def test_without_a_route_the_writes_are_not_in_the_file(run, host):
    run(host("storing_routes.c"), "none")
    with pytest.raises((OSError, KeyError)):
        holds_series(20050)


def test_an_exit_handler_may_still_append(run, host, build):
    run(host("storing_routes.c", build), "exit_handler")
    assert holds_series(20050)


def test_direct_writes_hold_nothing(run, host):
    result = run(host("storing_routes.c"), "exit", writes="direct")
    assert result.stdout == "not held\n" and result.log.per("path", "queued_chunks") == {}


def test_the_log_counts_chunks_and_the_writes_gathered_into_them(run, host):
    log = run(host("storing_routes.c"), "H5Dclose", threads=0).log.of("dataset")
    assert (log.total("queued_chunks"), log.total("gathered_writes")) == (21, 2005)
    assert log.total("stalls") > 0 and log.most("peak_queue_depth") > 0


@OLDEST_AND_NEWEST
def test_unloading_hdf5_stores_what_was_held(run, host, build):
    run(host("unloaded.c", build, link=False), host("unloaded.c", build, "-DPLUGIN", "-shared", "-fPIC"))
    assert holds_series(20050)


@pytest.mark.parametrize(
    ("chunk", "step", "writes"),
    [(1000, 100, 40_000), (1 << 18, 1 << 14, 400), (1 << 18, 1 << 22, 6), (1 << 22, 1 << 16, 192)],
    ids=["small chunks", "large chunks", "large writes", "huge chunks"],
)
def test_a_writer_that_falls_idle_leaves_only_a_few_mib_in_the_queue(run, host, chunk, step, writes):
    result = run(host("idle_writer.c"), str(chunk), str(step), str(writes), threads=0)
    assert result.log.of("dataset").total("queued_chunks") > 0
    assert int(result.stdout) < 6 * MIB


def test_an_unfinished_chunk_takes_only_what_was_written_to_it(run):
    code = """
        import h5py, resource
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        f = h5py.File("a.h5", "w")
        series = [f.create_dataset(f"d{n}", (1 << 17,), "i4", chunks=(1 << 17,), compression=1) for n in range(200)]
        before = peak()
        for start in range(0, 1000, 250):
            for dataset in series:
                dataset[start : start + 250] = range(250)
        print(peak() - before)
    """
    result = run(*python(code))
    assert int(result.stdout) < 8 << 10
    assert len(result.log.per("path", "queued_chunks")) == 200


def test_encoding_a_large_chunk_takes_memory_only_for_what_comes_out(run):
    code = """
        import h5py, numpy as np, re
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        row, file = np.ones(8 << 20, "f4"), h5py.File("masks.h5", "w")
        data, before = file.create_dataset("masks", (3, len(row)), "f4", chunks=(1, len(row)), compression=1), peak()
        for number in range(3):
            data[number] = row
        file.close()
        print(peak() - before)
    """
    assert int(run(*python(code), threads=1).stdout) < int(run(*python(code), preload=False).stdout) + 8 * MIB
