"""The program sees what it would without us, by every route. Stock HDF5 is the oracle."""

import shutil
import subprocess
import sys

import pytest

from support import shared_checks
from support.logs import Log

SETTINGS = [{"log": ""}, {}, {"chunk_cache": "0", "metadata_cache": "4K", "free_lists": "0"}, {"mode": "observe"}]


@pytest.mark.parametrize("settings", SETTINGS, ids=["default", "logged", "tiny", "observe"])
@pytest.mark.parametrize("source", ["observable.c", "routes.c"])
def test_getters_errors_and_ids_are_stocks(run, host, build, source, settings):
    program = host(source, build)
    assert run(program, **settings).stdout == run(program, preload=False).stdout != ""


def test_a_damaged_root_group_is_no_error_until_it_is_used(run, host):
    program = host("damaged_root.c")
    expected = "0 errors at the open\n1 errors after a look\n"
    assert run(program, log="").stdout == run(program).stdout == run(program, preload=False).stdout == expected


def test_every_route_is_counted_under_its_datasets_name(run, host, build):
    shared_checks.every_route_is_counted_under_its_datasets_name(run, host, build)


def test_a_chunk_cache_size_applies_on_every_route(run, host, build):
    cached, uncached = (
        run(host("routes.c", build), chunk_cache=size, reads="direct", writes="direct").log for size in ("keep", "0")
    )
    for file, field, factor in [("created.h5", "disk_bytes_written", 20), ("opened.h5", "disk_bytes_read", 1.8)]:
        in_file = ([r for r in log.of("dataset") if r["file"].endswith(file)] for log in (cached, uncached))
        before, after = (Log(records).per("path", field) for records in in_file)
        used = [path for path in before if before[path] > 5000]
        assert len(used) >= 3 and [path for path in used if after[path] < factor * before[path]] == []


SAME_DATA = """
import h5py, sys
a, b = (h5py.File(name) for name in sys.argv[1:])
assert list(a) == list(b) and all(a[name].shape == b[name].shape and (a[name][:] == b[name][:]).all() for name in a)
"""


@pytest.mark.parametrize("seed", range(6))
def test_random_appends_read_and_store_the_same_data(run, host, build, seed):
    program = host("random_appends.c", build)
    stock = run(program, str(seed), preload=False).stdout
    shutil.move("a.h5", "stock.h5")
    assert run(program, str(seed), log="").stdout == stock != ""
    subprocess.run([sys.executable, "-c", SAME_DATA, "stock.h5", "a.h5"], check=True)
