"""appenders.c as an h5py user writes it: many files, each with many append-only datasets.
Tuned: a one-chunk cache, and malloc_trim after close.

Options: files=100 rows=1024 appends=16
"""

import ctypes

import h5py
import numpy as np

import measure

FILES, ROWS, APPENDS = measure.option("files", 100), measure.option("rows", 1024), measure.option("appends", 16)
DATASETS, CHUNK = 30, 1024


def run(home: str, tuned: bool) -> measure.Outcome:
    cache = {"rdcc_nslots": 1, "rdcc_nbytes": CHUNK * 8} if tuned else {}
    files = [h5py.File(f"{home}/out-{n}.h5", "w", **cache) for n in range(FILES)]
    series = [
        f.create_dataset(f"series{d}", (0,), "f8", maxshape=(None,), chunks=(CHUNK,))
        for f in files
        for d in range(DATASETS)
    ]
    readings = np.random.default_rng(0).normal(size=ROWS).cumsum()
    for a in range(APPENDS):
        for dataset in series:
            dataset.resize(((a + 1) * ROWS,))
            dataset[a * ROWS :] = readings
    for f in files:
        f.close()
    if tuned:
        ctypes.CDLL(None).malloc_trim(0)
    return 0


if __name__ == "__main__":
    measure.main(run)
