"""A model writes one netCDF time step at a time into deflated chunks that span 12 steps.
One layer of chunks (75 MiB) overflows netCDF's cache: each step inflates and deflates it again.
Tuned: set_var_chunk_cache large enough for the layer.
"""

import zlib

import netCDF4
import numpy as np

import measure

STEPS, N = 12, 1280


def run(home: str, tuned: bool) -> measure.Outcome:
    path = f"{home}/out.nc"
    field = (np.add.outer(np.arange(N) // 16, np.arange(N) // 32)).astype("f4")
    with netCDF4.Dataset(path, "w") as nc:
        for name, size in (("time", None), ("y", N), ("x", N)):
            nc.createDimension(name, size)
        v = nc.createVariable(
            "temp", "f4", ("time", "y", "x"), zlib=True, complevel=1, shuffle=False, chunksizes=(STEPS, 128, 128)
        )
        if tuned:
            v.set_var_chunk_cache(size=80 << 20)
        for t in range(STEPS):
            v[t] = field + t

    def read_back() -> int:
        with netCDF4.Dataset(path) as nc:
            nc.set_auto_mask(False)
            return zlib.crc32(nc["temp"][:])

    return read_back


if __name__ == "__main__":
    measure.main(run)
