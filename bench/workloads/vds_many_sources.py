"""Scan a virtual dataset frame by frame; it stitches 150 source files together.
HDF5 opens the sources internally, keeps them all open, and gives each its own chunk cache.
Tuned: a cache of one chunk, which the sources inherit.
"""

import zlib

import h5py
import numpy as np

import measure

SOURCES, FRAMES, SIDE = 150, 24, 256


def prepare(home: str) -> None:
    frame = np.add.outer(np.arange(SIDE), np.arange(SIDE) // 64).astype("i4")
    layout = h5py.VirtualLayout((SOURCES * FRAMES, SIDE, SIDE), "i4")
    for s in range(SOURCES):
        packed = zlib.compress(frame + np.int32(s), 1)
        with h5py.File(f"{home}/{s}.h5", "w") as f:
            d = f.create_dataset("d", (FRAMES, SIDE, SIDE), "i4", chunks=(1, SIDE, SIDE), compression="gzip")
            for t in range(FRAMES):
                d.id.write_direct_chunk((t, 0, 0), packed)
        layout[s * FRAMES : (s + 1) * FRAMES] = h5py.VirtualSource(f"{s}.h5", "d", (FRAMES, SIDE, SIDE))
    with h5py.File(f"{home}/all.h5", "w") as f:
        f.create_virtual_dataset("d", layout, fillvalue=-1)


def run(home: str, tuned: bool) -> measure.Outcome:
    crc = 0
    opts = {"rdcc_nbytes": SIDE * SIDE * 4, "rdcc_nslots": 31} if tuned else {}
    with h5py.File(f"{home}/all.h5", "r", **opts) as f:
        d = f["d"]
        for t in range(len(d)):
            crc = zlib.crc32(d[t], crc)
    return crc


if __name__ == "__main__":
    measure.main(run, prepare)
