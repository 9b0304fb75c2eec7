"""Writes 3, 5 and 7 times through three copies of HDF5 in one process, with their ids colliding."""

import h5py
import netCDF4
import numpy as np
import tables

with h5py.File("h5py.h5", "w") as a, netCDF4.Dataset("netcdf.nc", "w") as b, tables.open_file("tables.h5", "w") as c:
    b.createDimension("x", 10)
    datasets = [
        (a.create_dataset("data", (10,), "i4"), 3),
        (b.createVariable("data", "i4", ("x",)), 5),
        (c.create_carray("/", "data", tables.Int32Atom(), (10,)), 7),
    ]
    for step in range(7):
        for dataset, writes in datasets:
            if step < writes:
                dataset[:] = np.arange(10) + step
    print([int(dataset[9]) for dataset, _ in datasets])
