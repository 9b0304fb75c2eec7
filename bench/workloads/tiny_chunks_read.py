"""Read a 5 MB table in one call; it was logged with one row per chunk (150,000 chunks).
HDF5 builds kilobytes of bookkeeping for every chunk a call touches. No cache setting helps.
Tuned: read 1000 rows per call.

Options: rows=150000
"""

import zlib

import h5py
import numpy as np

import measure

ROWS = measure.option("rows", 150_000)


def prepare(home: str) -> None:
    with h5py.File(f"{home}/log.h5", "w") as f:
        d = f.create_dataset("log", (ROWS, 4), "f8", chunks=(1, 4), maxshape=(None, 4))
        for at in range(0, ROWS, 1000):
            d[at : at + 1000] = np.arange(at * 4, (at + 1000) * 4).reshape(-1, 4)


def run(home: str, tuned: bool) -> measure.Outcome:
    with h5py.File(f"{home}/log.h5", "r") as f:
        d = f["log"]
        table = np.concatenate([d[at : at + 1000] for at in range(0, ROWS, 1000)]) if tuned else d[...]
    return zlib.crc32(table)


if __name__ == "__main__":
    measure.main(run, prepare)
