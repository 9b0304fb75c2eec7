"""HDF5's metadata cache is as large as the program needs at the time, and no larger."""

import os

import pytest

from support.python import python
from support.sizes import KIB, MIB


@pytest.mark.parametrize("how", ["read", "write", "link"])
def test_the_metadata_cache_starts_small_grows_and_shrinks(run, host, build, how):
    program = host("metadata_phases.c", build)
    run(program, "prepare", preload=False)
    log = run(program, how, chunk_cache="keep" if how == "link" else "0").log
    scanned, looked_up, idled, looped = (
        log.until(mark).of("file", file=name)[-1]
        for mark in ("scanned", "looked up", "idled", "looped")
        for name in {record["file"] for record in log.of("file") if record["file"].endswith("a.h5")}
    )
    assert scanned["metadata_cache_bytes"] < 512 * KIB
    assert scanned["disk_bytes_read"] > 5 * MIB and scanned["live_bytes"] < 8 * MIB
    # The names take 4 MiB, and are read a few times rather than 3,000.
    assert looked_up["metadata_cache_bytes"] > 3 * MIB and looked_up["disk_bytes_read"] < 40 * MIB
    assert idled["metadata_cache_bytes"] < 2 * MIB and idled["live_bytes"] < looked_up["live_bytes"] - 5 * MIB
    # 700 small groups take about 600 KiB, and are visited 100 times.
    assert looped["disk_bytes_read"] < 15 * MIB


@pytest.mark.parametrize("how", ["read", "write", "link"])
def test_the_metadata_cache_is_small_without_a_log_too_unless_kept(run, host, how):
    program = host("metadata_phases.c")
    run(program, "prepare", preload=False)
    tamed, kept = (int(run(program, how, "stop", log="", metadata_cache=size).stdout) for size in ("auto", "keep"))
    assert tamed < 512 * KIB and kept > MIB


def test_the_metadata_cache_grows_within_one_long_call(run):
    code = """
        import h5py
        with h5py.File("a.h5", "w") as f:
            table = f.create_dataset("table", (5000, 20), h5py.string_dtype())
            for column in range(20):
                table[:, column] = [f"{column} {row:030}" for row in range(5000)]
        assert h5py.File("./a.h5")["table"][:][7, 3] == b"3 %030d" % 7
    """
    records = run(*python(code)).log.of("dataset", file="./a.h5")
    assert records.total("disk_bytes_read") < 10 * os.path.getsize("a.h5")
