"""unflushed_writer.py FORMAT WORK: writes 210 steps to run.h5, never flushes, says so, and goes on until it is killed.

FORMAT is earliest, latest or netcdf. WORK is `computing`, without a call to HDF5, or `asking`, without a pause.
"""

import signal
import sys

import numpy as np

STEPS, SIDE = 210, 64


def field(step):
    return np.random.default_rng(step).integers(0, 200, (SIDE, SIDE)).astype("f4")


def main(file_format, work):
    if file_format == "netcdf":
        import netCDF4

        f = netCDF4.Dataset("run.h5", "w")
        for name, size in ("t", None), ("y", SIDE), ("x", SIDE):
            f.createDimension(name, size)
        steps = f.createVariable("u", "f4", ("t", "y", "x"), zlib=True)
    else:
        import h5py

        f = h5py.File("run.h5", "w", libver=file_format)
        shapes = {"shape": (0, SIDE, SIDE), "maxshape": (None, SIDE, SIDE), "chunks": (4, SIDE, SIDE)}
        steps = f.create_dataset("u", dtype="f4", compression=1, **shapes)
    for step in range(STEPS):
        if file_format != "netcdf":
            steps.resize(step + 1, 0)
        steps[step] = field(step)
    print("written", flush=True)
    while work == "asking":
        assert np.array_equal(steps[-1], field(STEPS - 1))
    signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
