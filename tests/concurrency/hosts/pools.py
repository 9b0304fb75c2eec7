"""Work on netCDF files in other processes: `pools.py dask`, or `pools.py Pool|executor START_METHOD`.

Prints the results, and the processes that did the work.
"""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import netCDF4
import numpy as np


def write_and_sum(number):
    with netCDF4.Dataset(f"part{number}.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("x", 50)
        variable = file.createVariable("v", "i8", ("time", "x"), zlib=True, chunksizes=(16, 50))
        for row in range(40):
            variable[row] = np.arange(50) * row + number
    with netCDF4.Dataset(f"part{number}.nc") as file:
        return int(file["v"][:].sum()), os.getpid()


def on_dask():
    import xarray
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    # netCDF4 is not thread-safe, and workers that write to one file can stall on its lock, in stock too.
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        workers = list(client.scheduler_info()["workers"])
        parts = client.gather([client.submit(write_and_sum, n, workers=workers[n % 2]) for n in range(4)])
        with xarray.open_mfdataset("part*.nc", combine="nested", concat_dim="time", chunks={"time": 16}) as whole:
            (whole * 2).compute().to_netcdf("doubled.nc", encoding={"v": {"zlib": True, "chunksizes": (16, 50)}})
        with xarray.open_dataset("doubled.nc", chunks={"time": 16}) as doubled:
            assert int(doubled.v.sum()) == 2 * sum(total for total, _ in parts)
    return parts


def on_pool(kind, method):
    context = multiprocessing.get_context(method)
    with context.Pool(2) if kind == "Pool" else ProcessPoolExecutor(2, context) as pool:
        return list(pool.map(write_and_sum, range(4)))


if __name__ == "__main__":
    print(json.dumps(on_dask() if sys.argv[1] == "dask" else on_pool(*sys.argv[1:])))
