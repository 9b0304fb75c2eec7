"""Sample random 1 KiB rows from an uncompressed dataset with 2 MiB chunks.
Under HDF5 1.x such chunks bypass the 1 MiB cache. Since 2.0 they fit, so a miss loads 2 MiB.
Tuned: switch the chunk cache off.

Options: rows=98304 reads=12000
"""

import zlib

import h5py
import numpy as np

import measure

ROWS, READS = measure.option("rows", 98304), measure.option("reads", 12000)


def prepare(home: str) -> None:
    with h5py.File(f"{home}/rows.h5", "w") as f:
        d = f.create_dataset("x", (ROWS, 256), "i4", chunks=(2048, 256))
        for at in range(0, ROWS, 2048):
            d[at : at + 2048] = np.arange(at * 256, (at + 2048) * 256).reshape(-1, 256)


def run(home: str, tuned: bool) -> measure.Outcome:
    crc = 0
    with h5py.File(f"{home}/rows.h5", "r", **({"rdcc_nbytes": 0} if tuned else {})) as f:
        d = f["x"]
        for i in np.random.default_rng(4).integers(0, ROWS, READS).tolist():
            crc = zlib.crc32(d[i], crc)
    return crc


if __name__ == "__main__":
    measure.main(run, prepare)
