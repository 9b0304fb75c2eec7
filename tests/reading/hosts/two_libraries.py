"""h5py overwrites a dataset that netCDF4, with its own copy of HDF5, reads in the same process."""

import os

os.environ["HDF5_USE_FILE_LOCKING"] = "FALSE"

import h5py  # noqa: E402
import netCDF4  # noqa: E402

with netCDF4.Dataset("a.nc", "w") as f:
    f.createDimension("x", 1000)
    f.createVariable("v", "f8", ("x",), chunksizes=(100,))[:] = 0
with netCDF4.Dataset("a.nc") as reader:
    reader["v"].set_var_chunk_cache(size=1)
    for step in range(1, 5):
        with h5py.File("a.nc", "r+") as writer:
            writer["v"][:] = step
        print(reader["v"][:].mean())
