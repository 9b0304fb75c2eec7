"""Batches are appended, with a close after each, until the disk is full. Which closed batches can then be read?

It needs a small disk. Stock damages the last closed batch.
"""

import os

import h5py
import numpy as np

ROWS = 10_000


def batch(i):
    return np.random.default_rng(i).integers(0, 1 << 20, (ROWS, 4))


def append(i):
    with h5py.File("log.h5", "a") as f:
        d = f["x"] if i else f.create_dataset("x", (0, 4), "i8", maxshape=(None, 4), chunks=(2048, 4), compression=1)
        d.resize((i + 1) * ROWS, 0)
        d[i * ROWS :] = batch(i)


def succeeds(i):
    if not os.fork():
        try:
            append(i)
            os._exit(0)
        finally:
            os._exit(1)
    return os.wait()[1] == 0


closed = next(i for i in range(400) if not succeeds(i))
wrong = unreadable = 0
for i in range(closed):
    try:
        with h5py.File("log.h5", "r") as f:
            wrong += not np.array_equal(f["x"][i * ROWS : (i + 1) * ROWS], batch(i))
    except (OSError, KeyError):
        unreadable += 1
assert closed > 0
print(f"closed batches: {wrong} wrong, {unreadable} unreadable")
