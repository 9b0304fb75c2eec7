"""Reopen the file for each band of an image whose gzip chunks span 32 bands.
Tuned: open it once, with a cache that holds the image.
"""

import zlib

import h5py
import numpy as np

import measure

SHAPE = (300, 300, 64)


def prepare(home: str) -> None:
    data = np.random.default_rng(1).integers(0, 64, SHAPE, "i2")
    with h5py.File(f"{home}/image.h5", "w") as f:
        f.create_dataset("x", data=data, chunks=(100, 100, 32), compression=1)


def run(home: str, tuned: bool) -> measure.Outcome:
    crc, kept = 0, h5py.File(f"{home}/image.h5", "r", rdcc_nbytes=16 << 20)["x"] if tuned else None
    for band in range(SHAPE[2]):
        if tuned:
            crc = zlib.crc32(kept[:, :, band], crc)
        else:
            with h5py.File(f"{home}/image.h5", "r") as f:
                crc = zlib.crc32(f["x"][:, :, band], crc)
    return crc


if __name__ == "__main__":
    measure.main(run, prepare)
