"""Compares two equal files with Debian's h5diff, as it is installed.
Each holds a temperature field under shuffle and gzip, with a chunk for each time step.

Options: steps=480
"""

import resource
import shutil
import subprocess

from measure import Outcome, main, option

STEPS, SHAPE = option("steps", 480), (181, 360)


def prepare(home: str) -> None:
    # Imported late: a child's peak memory begins as that of this process.
    import netCDF4
    import numpy as np

    random, latitude = np.random.default_rng(1), np.linspace(-np.pi / 2, np.pi / 2, SHAPE[0])[:, None]
    with netCDF4.Dataset(f"{home}/first.nc", "w") as file:
        names = [file.createDimension(*pair).name for pair in zip(("time", "y", "x"), (None, *SHAPE), strict=True)]
        field = file.createVariable("tas", "f4", names, compression="zlib", shuffle=True, chunksizes=(1, *SHAPE))
        for step in range(STEPS):
            field[step] = 250 + 45 * np.cos(latitude) + random.normal(0, 0.4, SHAPE)
    shutil.copy(f"{home}/first.nc", f"{home}/second.nc")


def run(home: str, tuned: bool) -> Outcome:
    subprocess.run(["h5diff", f"{home}/first.nc", f"{home}/second.nc"], check=True)
    return {"checksum": "0", "peak_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024}


main(run, prepare)
