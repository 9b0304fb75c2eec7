"""Look the dataset up by name for every row, as in f["x"][i].
Each look-up opens and closes the dataset, which throws its chunk cache away.
Tuned: keep the Dataset object.

Options: rows=2048 chunked=1 (0 leaves nothing to decode, which shows what the look-ups alone cost)
"""

import zlib

import h5py
import numpy as np

import measure

ROWS = measure.option("rows", 2048)


def prepare(home: str) -> None:
    rng = np.random.default_rng(2)
    storage = {"chunks": (256, 256), "compression": "gzip"} if measure.option("chunked", 1) else {}
    with h5py.File(f"{home}/rows.h5", "w") as f:
        f.create_dataset("x", data=rng.integers(0, 64, (ROWS, 256)).astype("f4"), **storage)


def run(home: str, tuned: bool) -> measure.Outcome:
    crc = 0
    with h5py.File(f"{home}/rows.h5", "r") as f:
        kept = f["x"] if tuned else None
        for i in range(ROWS):
            crc = zlib.crc32(kept[i] if tuned else f["x"][i], crc)
    return crc


if __name__ == "__main__":
    measure.main(run, prepare)
