"""A forked worker reads rows that were flushed before the fork, after its parent has added columns and flushed."""

import collections
import multiprocessing

import h5py
import numpy as np

STATIONS, TIMES = 200, 400


def judge(station):
    try:
        return "right" if (table[station, :TIMES] == 1).all() else "wrong"
    except (OSError, KeyError):
        return "error"


with h5py.File("table.h5", "w") as f:
    table = f.create_dataset("x", data=np.ones((STATIONS, TIMES), "f4"), chunks=(1, 10), maxshape=(STATIONS, None))
    f.flush()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for time in range(TIMES, 2 * TIMES, 50):
            table.resize((STATIONS, time + 50))
            table[:, time:] = 2
        f.flush()
        print(collections.Counter(pool.map(judge, range(STATIONS))))
