"""Appends to four gzip datasets, and forks a child after each step. Stock is the mark."""

import os

import h5py
import numpy as np

import measure


def run(home: str, tuned: bool) -> measure.Outcome:
    random = np.random.default_rng(0)
    with h5py.File(f"{home}/out.h5", "w") as f:
        how = {"chunks": (1000, 100), "maxshape": (None, 100), "compression": "gzip"}
        datasets = [f.create_dataset(f"x{k}", (0, 100), "f8", **how) for k in range(4)]
        for step in range(1, 61):
            for d in datasets:
                d.resize(step * 10, 0)
                d[-10:] = random.random((10, 100))
            if not os.fork():
                os._exit(0)
            os.wait()
    return 0


measure.main(run)
