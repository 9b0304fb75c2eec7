"""The write queue: what it holds, every way in which that reaches the file, and what happens when it cannot."""

import os
import subprocess

import h5py
import numpy as np
import pytest

from builds import DEBIAN, conda
from test_python import python

MIB = 1 << 20
OLDEST_AND_NEWEST = pytest.mark.parametrize(
    "build", [DEBIAN, pytest.param(conda("2.2.0"), marks=pytest.mark.conda)], ids=lambda build: build.name
)


def holds_series(length, path="data", file="a.h5", **options):
    """Whether stock HDF5 finds the values of host.h there, and no more."""
    expected = (np.arange(1, length + 1, dtype="u8") * 2654435761 >> 7) & 0xFFFFFF
    with h5py.File(file, **options) as f:
        return np.array_equal(f[path][:].view("i4").ravel(), expected)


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


@pytest.mark.parametrize("gzip", "01", ids=["plain", "gzip"])
@pytest.mark.parametrize("child", ["reads", "reads_late", "writes_late", "finishes"])
def test_a_forked_child_sees_its_parents_writes_and_stores_them_only_if_it_closes(run, host, child, gzip):
    for preload in (False, True):
        run(host("inherited_writes.c"), child, gzip, preload=preload, log="")
        assert holds_series(40000) and holds_series(40000, "other")


@pytest.mark.parametrize("child", ["leaves", "looks"])
def test_forks_in_a_storm_of_appends_lose_nothing_and_do_not_deadlock(run, host, child):
    lengths = run(host("fork_storm.c"), child, log="").stdout.split()
    assert [holds_series(int(length), f"d{n}") for n, length in enumerate(lengths)] == [True] * 3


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


KINDS = """
    import h5py, numpy as np
    random, n = np.random.default_rng(1), 1 << 17
    words = np.array([b"alpha", b"beta", b"gamma", b"delta", b"epsilon"], "S8")
    kinds = {
        "noise": random.random(n),
        "wave": np.sin(np.arange(n) / 300).astype("f4"),
        "counts": random.poisson(20, n).astype("u2"),
        "ramp": np.arange(n),
        "sparse": (random.random(n) < 0.01) * random.integers(1000, size=n),
        "words": words[random.integers(5, size=n)],
        "zeros": np.zeros(8 * n),
    }
    for kind, data in kinds.items():
        for level in (1, 4, 6, 9):
            for shuffle, chunk in ((False, 512), (False, 1 << 15), (True, 1 << 15)):
                # zlib needs seconds for these.
                part = data[: n // 4] if level == 9 and kind != "zeros" else data
                with h5py.File(f"{FOLDER}/{kind}-{level}-{shuffle}-{chunk}.h5", "w") as f:
                    f.create_dataset("data", data=part, chunks=(chunk,), compression=level, shuffle=shuffle)
"""


def test_compressed_files_are_within_3_percent_of_stocks_and_h5dump_reads_them(run, tmp_path):
    for folder in ("stock", "tamed"):
        os.mkdir(folder)
        log = run(*python(KINDS.replace("{FOLDER}", folder)), preload=folder == "tamed").log
    names = sorted(os.listdir("stock"))
    assert len(log.per("file", "queued_chunks")) == len(names)
    ratios = {name: os.path.getsize(f"tamed/{name}") / os.path.getsize(f"stock/{name}") for name in names}
    assert {name: round(ratio, 3) for name, ratio in ratios.items() if ratio > 1.03} == {}
    for name in (name for name in names if "-4-True" in name and "words" not in name):
        subprocess.check_output(["h5dump", "-d", "/data", "-b", "NATIVE", "-o", "dump", f"tamed/{name}"])
        with h5py.File(f"stock/{name}") as f:
            assert (tmp_path / "dump").read_bytes() == f["data"][:].tobytes()
