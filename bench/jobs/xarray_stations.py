"""Averages the time series at three places, from a file with a chunk for each day."""

import xarray

tas = xarray.open_dataset("tas_all.nc").tas
print(sum(float(tas.sel(lat=-60 + 17 * place, lon=40 * place, method="nearest").mean()) for place in range(3)))
