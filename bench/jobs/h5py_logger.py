"""Logs a row to each of eight gzip datasets, 600 times. Arguments: flush|noflush OUTPUT"""

import sys

import h5py
import numpy as np

how, output = sys.argv[1:]
random = np.random.default_rng(0)
with h5py.File(output, "w") as file:
    channels = [file.create_dataset(f"ch{n}", (0, 16), "f4", maxshape=(None, 16), compression="gzip") for n in range(8)]
    for row in range(600):
        for channel in channels:
            channel.resize(row + 1, 0)
            channel[row] = random.normal(20, 0.1, 16).round(2)
        if how == "flush":
            file.flush()
