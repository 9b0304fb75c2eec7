"""What h5tame does of its own accord shows in no lock, extent, file size or other thread."""

import sys
import zlib

import h5py
import numpy as np
import pytest

from builds import ROOT

WRITE = """
import h5py, numpy as np, sys
values, rows, step = np.load("values.npy"), int(sys.argv[1]), int(sys.argv[2])
with h5py.File("out.h5", "w") as file:
    dataset = file.create_dataset("x", (0, 16), "f4", maxshape=(None, 16), chunks=(rows, 16), compression="gzip")
    for row in range(0, len(values), step):
        dataset.resize(row + step, 0)
        dataset[row:] = values[row : row + step]
        if step < rows:
            file.flush()
"""


@pytest.mark.parametrize(
    ("case", "expected"),
    [("locks", "locks all\nlocks source1\n"), ("unflushed", "grew by 0\n"), ("extent", "40 40 40 80\n")],
    ids=["locks", "unflushed", "extent"],
)
def test_a_virtual_dataset_and_its_sources_are_left_as_stock_leaves_them(run, host, build, case, expected):
    program = host("virtual_sources.c", build, "-rdynamic")
    for settings in [{"preload": False}, {"log": ""}, {"mode": "observe"}, {}]:
        assert run(program, case, **settings).stdout == expected, settings


def readings(rows):
    return np.random.default_rng(0).normal(20, 0.1, (rows, 16)).round(2).astype("f4")


def write(run, values, rows, step, **settings):
    np.save("values.npy", values)
    result = run(sys.executable, "-c", WRITE, str(rows), str(step), **settings)
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["x"], values)
        return result.log, file["x"].id.get_storage_size(), file.id.get_filesize()


@pytest.mark.parametrize("rows", [256, 8192])
@pytest.mark.parametrize("beginning", ["blank", "noise"])
def test_data_that_changes_its_character_is_stored_within_3_percent_of_zlib(run, beginning, rows):
    values = readings(16 * rows)
    values[: 2 * rows] = 0 if beginning == "blank" else np.random.default_rng(1).random((2 * rows, 16))
    log, stored, _ = write(run, values, rows, rows)
    assert log.of("totals").total("queued_chunks") == 16
    assert stored <= 1.03 * sum(len(zlib.compress(chunk, 4)) for chunk in np.split(values, 16))


def test_a_flushing_loggers_file_is_no_larger_than_stocks(run):
    ours, stocks = (write(run, readings(600), 256, 1, preload=preload)[2] for preload in (True, False))
    assert ours <= stocks


def test_trimming_waits_for_another_threads_call(run):
    assert run(sys.executable, ROOT / "tests/hosts/trim_from_thread.py", log="").stdout == "{(5000, 0)}\n"
