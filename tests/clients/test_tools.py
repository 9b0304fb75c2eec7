"""HDF5's and netCDF's own tools print the same, and write the same data, preloaded."""

import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import tables

from builds import DEBIAN, conda

SAMPLES = sorted(Path(tables.__file__).parent.rglob("*.h5"))
# On these, stock ncdump or nccopy corrupts its heap, or copies uninitialised memory.
BREAK_NETCDF = ["b2nd-no-chunkshape", "indexes_2_0", "indexes_2_1"]
# Large enough that the tools copy and print a dataset in several pieces.
FIELD = np.random.default_rng(1).normal(size=(24, 50, 70)).cumsum(axis=2).round(1).astype("f4")

both_ends = pytest.mark.parametrize(
    "folder",
    [Path("/usr/bin"), pytest.param(conda("2.2.0").lib.with_name("bin"), marks=pytest.mark.conda)],
    ids=[DEBIAN.name, "2.2.0"],
)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """An HDF5 file and a netCDF file, with a dataset for each route."""
    folder = tmp_path_factory.mktemp("inputs")
    with h5py.File(folder / "ours.h5", "w") as file:
        file.create_dataset("contiguous", data=FIELD[0]).attrs["units"] = "K"
        file.create_dataset("plain", data=FIELD, chunks=(5, 16, 16), maxshape=(None, 50, 70))
        file.create_dataset("g/packed", data=FIELD, chunks=(24, 8, 8), compression=4, shuffle=True, fletcher32=True)
        file.create_dataset("g/sparse", (90, 90), ">i2", chunks=(7, 7), compression=1, fillvalue=-3)[20:40, 30] = 5
        rows = np.array([(n, n / 7, b"row") for n in range(3000)], "i8,f8,S5")
        file.create_dataset("table", data=rows, chunks=(128,), compression=6)
        file.create_dataset("words", data=["é" * n for n in range(50)], chunks=(8,), dtype=h5py.string_dtype())
        file["soft"] = h5py.SoftLink("/plain")
    with netCDF4.Dataset(folder / "ours.nc", "w") as file:
        dimensions = [file.createDimension(*pair).name for pair in [("time", None), ("y", 50), ("x", 70)]]
        file.createVariable("packed", "f4", dimensions, zlib=True, chunksizes=(8, 25, 35))[:] = FIELD
        file.createVariable("plain", "f8", dimensions)[:10] = FIELD[:10]
        file.createGroup("g").createVariable("heights", "i2", ("y",))[3] = 3
    return folder


@pytest.fixture
def agree(run, tmp_path):
    """Runs a command stock and preloaded, and compares how it ends, what it prints, and a dump of any file `out`.

    Gives the preloaded run.
    """

    def agree(*command, dump=None, **settings):
        outcomes = []
        for preload in False, True:
            (tmp_path / "out").unlink(missing_ok=True)
            result = run(*command, preload=preload, status=None, noisy=True, **settings)
            written = dump and subprocess.run([dump, "out"], capture_output=True)
            outcomes.append((result.returncode, result.stdout, result.stderr, written and written.stdout))
        assert outcomes[1] == outcomes[0], command
        assert result.log.of("library", attached=True)
        return result

    return agree


def total(result, counter):
    assert result.returncode == 0
    return result.log.of("dataset").total(counter)


@both_ends
@pytest.mark.parametrize("budget", ["auto", "256K"])
def test_hdf5s_tools_on_our_file(agree, ours, folder, budget):
    source, dump = ours / "ours.h5", folder / "h5dump"
    assert total(agree(dump, "-p", source, budget=budget), "cache_misses")
    assert total(agree(dump, "-d", "g/packed[1,2,3;2,3,4;9,9,9]", source, budget=budget), "cache_misses")
    assert total(agree(folder / "h5ls", "-rvd", source, budget=budget), "cache_misses")
    assert total(agree(folder / "h5diff", "-v", source, source, "plain", "g/packed", budget=budget), "cache_misses")
    different = agree(folder / "h5diff", "-r", source, ours / "ours.nc", "g/packed", "plain", budget=budget)
    assert different.returncode == 1
    for options in ["-f", "SHUF", "-f", "GZIP=4"], ["-l", "plain:CHUNK=24x3x3", "-f", "GZIP=1"]:
        assert total(agree(folder / "h5repack", *options, source, "out", dump=dump, budget=budget), "queued_chunks")
    for options in [], ["-f", "NONE"], ["-l", "CONTI"], ["--latest"]:
        assert agree(folder / "h5repack", *options, source, "out", dump=dump, budget=budget).returncode == 0
    copy = [folder / "h5copy", "-i", source, "-o", "out", "-s", "g", "-d", "a/b", "-p"]
    assert agree(*copy, dump=dump, budget=budget).returncode == 0


@pytest.mark.parametrize("budget", ["auto", "256K"])
def test_netcdfs_tools_on_our_file(agree, ours, budget):
    source = ours / "ours.nc"
    assert total(agree("ncdump", "-s", source, budget=budget), "cache_hits")
    for options in ["-d4", "-s"], ["-d1", "-c", "time/24,y/5,x/5", "-m", "16K"]:
        assert total(agree("nccopy", *options, source, "out", dump="ncdump", budget=budget), "queued_chunks")
    assert agree("nccopy", "-d0", source, "out", dump="ncdump", budget=budget).returncode == 0


@pytest.mark.parametrize(
    "sample",
    [pytest.param(path, id=path.stem, marks=[pytest.mark.thorough] if n % 3 else []) for n, path in enumerate(SAMPLES)],
)
def test_all_tools_on_a_sample_from_pytables(agree, sample):
    """Some have filters that the tools lack, or are not netCDF. They must then fail alike."""
    assert agree("h5ls", "-rv", sample).returncode == 0
    agree("h5dump", sample)
    agree("h5repack", "-m", "1", "-f", "GZIP=2", sample, "out", dump="h5dump")
    agree("h5diff", "-v", sample, "out")
    agree("h5copy", "-i", sample, "-o", "out", "-s", "/", "-d", "copy", dump="h5dump")
    if sample.stem not in BREAK_NETCDF:
        agree("ncdump", sample)
        agree("nccopy", "-d2", sample, "out", dump="ncdump")


def test_the_samples_are_there():
    assert len(SAMPLES) > 30
