"""Looks up a virtual dataset of 4,000 mappings for each small read.
Tuned: one handle.

Options: keep=1 keeps every fourth handle of 200; 0 keeps none of 30
"""

import zlib

import h5py
import numpy as np

import measure

PIECES, KEEPS = 4000, measure.option("keep", 1)


def prepare(home: str) -> None:
    with h5py.File(f"{home}/versions.h5", "w") as f:
        raw = f.create_dataset("raw", data=np.arange(PIECES * 100.0).reshape(PIECES, 100), chunks=(10, 100))
        layout, source = h5py.VirtualLayout((PIECES, 100), "f8"), h5py.VirtualSource(".", "raw", raw.shape)
        for i in range(PIECES):
            layout[i] = source[i * 7 % PIECES]
        f.create_virtual_dataset("v", layout)


def run(home: str, tuned: bool) -> measure.Outcome:
    crc, handles = 0, []
    with h5py.File(f"{home}/versions.h5", "r") as f:
        kept = f["v"] if tuned else None
        for i in range(200 if KEEPS else 30):
            d = kept if tuned else f["v"]
            crc = zlib.crc32(d[i * 17], crc)
            if KEEPS and i % 4 == 0:
                handles.append(d)
            del d
    return crc


measure.main(run, prepare)
