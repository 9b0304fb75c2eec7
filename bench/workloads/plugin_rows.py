"""Read images one by one, shuffled, from chunks of 12 that a plug-in has compressed.
Tuned: a chunk cache that holds the dataset.

Options: filter=lzf|blosc|zstd|bitshuffle|szip writable=0. A writable file is opened with "r+", and only read.
"""

import zlib

import h5py
import hdf5plugin
import numpy as np

import measure

FILTER = measure.word("filter", "lzf")
READS = {"lzf": 300, "szip": 120, "zstd": 600}.get(FILTER, 1200)
COMPRESSION = {
    "lzf": {"compression": "lzf"},
    "szip": {"compression": "szip"},
    "blosc": hdf5plugin.Blosc("lz4"),
    "zstd": hdf5plugin.Zstd(1),
    "bitshuffle": hdf5plugin.Bitshuffle(),
}


def prepare(home: str) -> None:
    data = np.random.default_rng(1).integers(0, 12, (240, 256, 256), "u2")
    with h5py.File(f"{home}/images.h5", "w") as f:
        f.create_dataset("x", data=data, chunks=(12, 256, 256), **COMPRESSION[FILTER])


def run(home: str, tuned: bool) -> measure.Outcome:
    crc, mode = 0, "r+" if measure.option("writable", 0) else "r"
    with h5py.File(f"{home}/images.h5", mode, **({"rdcc_nbytes": 64 << 20} if tuned else {})) as f:
        images = f["x"]
        for number in np.random.default_rng(2).integers(0, len(images), READS):
            crc = zlib.crc32(images[number], crc)
    return crc


if __name__ == "__main__":
    measure.main(run, prepare)
