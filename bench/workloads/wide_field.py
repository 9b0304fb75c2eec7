"""Reads ten fields, one at a time, from a table of 200 with one row in each chunk. Stock is the mark."""

import zlib

import h5py
import numpy as np

import measure


def prepare(home: str) -> None:
    rows = np.arange(600 * 200.0).view([(f"c{i}", "f8") for i in range(200)])
    with h5py.File(f"{home}/wide.h5", "w") as f:
        f.create_dataset("x", data=rows, chunks=(1,))


def run(home: str, tuned: bool) -> measure.Outcome:
    crc = 0
    with h5py.File(f"{home}/wide.h5", "r") as f:
        table = f["x"]
        for field in range(10):
            crc = zlib.crc32(table[f"c{field}"], crc)
    return crc


measure.main(run, prepare)
