"""Read a Zstandard dataset whole, 16 times, each from a fresh open. HDF5 decodes one chunk at a time, on one core.
Tuned: two processes, with half each.
"""

import multiprocessing
import zlib

import h5py
import hdf5plugin
import numpy as np

import measure


def prepare(home: str) -> None:
    data = np.random.default_rng(1).integers(0, 40, (64, 512, 512), "u2")
    with h5py.File(f"{home}/scan.h5", "w") as f:
        f.create_dataset("x", data=data, chunks=(1, 512, 512), **hdf5plugin.Zstd(1))


def load(path: str) -> int:
    with h5py.File(path, "r") as f:
        return zlib.crc32(f["x"][...][:, ::16].copy())


def run(home: str, tuned: bool) -> measure.Outcome:
    paths = [f"{home}/scan.h5"] * 16
    if tuned:
        with multiprocessing.Pool(2) as pool:
            return zlib.crc32(np.array(pool.map(load, paths)))
    return zlib.crc32(np.array(list(map(load, paths))))


if __name__ == "__main__":
    measure.main(run, prepare)
