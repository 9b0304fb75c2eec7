"""Compresses a file with Debian's h5repack or nccopy, as it is installed.

    tool=h5repack|nccopy steps=96

The input holds uncompressed fields with a chunk for each time step. nccopy also rechunks them for time series, which is
its commonest use. --tuned gives nccopy a copy buffer and a chunk cache that hold the whole variable; h5repack has
nothing to tune.
"""

import resource
import subprocess

from measure import Outcome, main, option, word

STEPS, SHAPE = option("steps", 96), (360, 720)


def prepare(home: str) -> None:
    # Imported late: a child's peak memory begins as that of this process.
    import netCDF4
    import numpy as np

    random = np.random.default_rng(1)
    with netCDF4.Dataset(f"{home}/fields.nc", "w") as file:
        names = [file.createDimension(*pair).name for pair in zip(("time", "y", "x"), (STEPS, *SHAPE), strict=True)]
        field = file.createVariable("field", "f4", names, chunksizes=(1, *SHAPE))
        for step in range(STEPS):
            field[step] = random.normal(size=SHAPE).cumsum(axis=1).round(1)


def run(home: str, tuned: bool) -> Outcome:
    roomy = ["-m", "128M", "-h", "128M", "-e", "10007"] if tuned else []
    command = {
        "h5repack": ["h5repack", "-f", "SHUF", "-f", "GZIP=4"],
        "nccopy": ["nccopy", "-s", "-d4", "-c", f"time/{STEPS},y/24,x/24", *roomy],
    }[word("tool", "h5repack")]
    subprocess.run([*command, f"{home}/fields.nc", f"{home}/out.nc"], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return {"checksum": "0", "peak_mib": peak}


main(run, prepare)
