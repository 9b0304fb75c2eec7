"""Appends a row to each of eight gzip datasets and flushes, 600 times. Stock is the mark."""

import h5py
import numpy as np

import measure


def run(home: str, tuned: bool) -> measure.Outcome:
    random = np.random.default_rng(0)
    with h5py.File(f"{home}/out.h5", "w") as f:
        datasets = [
            f.create_dataset(f"ch{k}", (0, 16), "f4", maxshape=(None, 16), compression="gzip") for k in range(8)
        ]
        for row in range(600):
            for d in datasets:
                d.resize(row + 1, 0)
                d[row] = random.normal(20, 0.1, 16).round(2)
            f.flush()
    return 0


measure.main(run)
