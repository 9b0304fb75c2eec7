"""usage: plugins.py write|read|damage FILE. Uses a dataset under each of h5py's and hdf5plugin's lossless filters.

It prints all that it sees: digests of the values, the chunks' filter masks, and errors.
"""

import sys
import zlib

import h5py
import hdf5plugin
import numpy as np

FILTERS = {
    "lzf": {"compression": "lzf"},
    "lzf-shuffle-checksum": {"compression": "lzf", "shuffle": True, "fletcher32": True},
    "szip": {"compression": "szip"},
    "lz4": hdf5plugin.LZ4(),
    "lz4-blocks": hdf5plugin.LZ4(nbytes=3000),
    "zstd": hdf5plugin.Zstd(1),
    "zstd-shuffle": {**hdf5plugin.Zstd(-3), "shuffle": True},
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle-lz4": hdf5plugin.Bitshuffle(),
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(nelems=512, cname="zstd"),
    "blosc-lz4": hdf5plugin.Blosc("lz4"),
    "blosc-zstd": hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.BITSHUFFLE),
    "blosc2-array": hdf5plugin.Blosc2("lz4", 1),
    "blosc2-series": hdf5plugin.Blosc2("zstd", 1, hdf5plugin.Blosc2.BITSHUFFLE),
    "bzip2": hdf5plugin.BZip2(1),
}
# Neither divides the other, nor makes whole blocks of any filter.
SHAPE, CHUNK = (40, 21, 301), (7, 21, 203)


def data_for(name):
    """Planes that shrink, and some in the middle that do not, which LZF, Blosc and szip decline."""
    random = np.random.default_rng(1)
    data = random.integers(0, 4, SHAPE, "u2")
    data[14:28] = random.integers(0, 1 << 16, data[14:28].shape, "u2")
    return data.reshape(len(data), -1).ravel() if name.endswith("series") else data


def show(dataset):
    chunks = [dataset.id.get_chunk_info(n) for n in range(dataset.id.get_num_chunks())]
    print(dataset.name, zlib.crc32(dataset[...]), [chunk.filter_mask for chunk in chunks])


def write(file):
    for name, how in FILTERS.items():
        data = data_for(name)
        chunk = CHUNK if data.ndim > 1 else (int(np.prod(CHUNK)),)
        dataset = file.create_dataset(name, data.shape, data.dtype, chunks=chunk, **how)
        step = len(data) // SHAPE[0]
        for start in range(0, len(data), step):
            dataset[start : start + step] = data[start : start + step]
        show(dataset)
        file.flush()
        # Chunks that were declined now shrink, and the other way round.
        dataset[: 28 * step] = np.roll(data[: 28 * step], 14 * step, axis=0)
        file.flush()
        print(zlib.crc32(dataset[-step:]), zlib.crc32(dataset[:step]))
        show(dataset)


def read(file):
    for dataset in file.values():
        show(dataset)
        print(zlib.crc32(b"".join(dataset[n : n + 1].tobytes() for n in (3, 30, 17, 3, 30, 17, 39))))


def attempt(name, action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        print(name, "failed:", error)


def damage(file):
    """Only in ways that stock survives, which differ from filter to filter."""
    places = {"lzf": 0, "lz4": 20, "bitshuffle-lz4": 16, "blosc-lz4": 2, "blosc2-array": 2, "bzip2": 30}
    for name, place in places.items():
        dataset = file[name]
        offset = (28, 0, 0)
        mask, stored = dataset.id.read_direct_chunk(offset)
        dataset.id.write_direct_chunk(offset, stored[:place] + b"\xff" * 8 + stored[place + 8 :], mask)
        attempt(name, dataset.__getitem__, ...)
        attempt(name, dataset.__getitem__, 29)
        attempt(name, dataset.__setitem__, 29, 0)
        print(zlib.crc32(dataset[:28]))


action, path = sys.argv[1:]
with h5py.File(path, {"write": "w", "read": "r", "damage": "r+"}[action]) as opened:
    globals()[action](opened)
