"""Write a 5 MB table in one call, into a dataset with one row per chunk (150,000 chunks).
HDF5 builds kilobytes of bookkeeping for every chunk a call touches.
Tuned: write 1000 rows per call.

Options: rows=150000
"""

import h5py
import numpy as np

import measure

ROWS = measure.option("rows", 150_000)


def run(home: str, tuned: bool) -> measure.Outcome:
    table, step = np.arange(ROWS * 4, dtype="f8").reshape(-1, 4), 1000 if tuned else ROWS
    with h5py.File(f"{home}/out.h5", "w") as f:
        d = f.create_dataset("log", table.shape, "f8", chunks=(1, 4), maxshape=(None, 4))
        for at in range(0, ROWS, step):
            d[at : at + step] = table[at : at + step]
    return 0


if __name__ == "__main__":
    measure.main(run)
