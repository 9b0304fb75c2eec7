"""Rounds 160 days of a gzip variable, stores them with Zstandard, and reads them back. Arguments: OUTPUT"""

import sys

import netCDF4

DAYS = 160

with netCDF4.Dataset("tas_all.nc") as source, netCDF4.Dataset(sys.argv[1], "w") as target:
    for name, dimension in source.dimensions.items():
        target.createDimension(name, DAYS if name == "time" else len(dimension))
    storage = {"compression": "zstd", "complevel": 4, "significant_digits": 4, "chunksizes": (1, 181, 360)}
    variable = target.createVariable("tas", "f4", ("time", "lat", "lon"), **storage)
    for day in range(DAYS):
        variable[day] = source["tas"][day]
with netCDF4.Dataset(sys.argv[1]) as target:
    print(target["tas"][:].mean(dtype="f8"))
