"""Read a float32 array in one of several patterns, through h5py, netCDF4 or PyTables, from one file or many.
Tuned: a chunk cache that holds the whole array if it is compressed, and none if it is not.

Options: client=h5py (netCDF4, tables) pattern=planes (see PATTERNS) shape=32x384x384 chunks=32x64x64
         filter=gzip (lzf, none) reads=(the first dimension) files=1 in_turn=1
All files stay open. Each gets every read: in turn, or with in_turn=0 one file after another.
"""

import importlib
import itertools
import math
import shutil
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

import measure

SHAPE = tuple(map(int, measure.word("shape", "32x384x384").split("x")))
CHUNKS = tuple(map(int, measure.word("chunks", "32x64x64").split("x")))
FILTER = {"gzip": 1, "lzf": "lzf", "none": None}[measure.word("filter", "gzip")]
FILES, READS = measure.option("files", 1), measure.option("reads", SHAPE[0])
client = importlib.import_module(measure.word("client", "h5py"))

# The array's own type differs from client to client.
PATTERNS: dict[str, Callable[[Any, int], np.ndarray]] = {
    "planes": lambda array, i: array[i % SHAPE[0]],
    "series": lambda array, i: array[:, i // SHAPE[2] % SHAPE[1], i % SHAPE[2]],
    "columns": lambda array, i: array[..., i * 37 % SHAPE[-1]],
    "random": lambda array, i: array[zlib.crc32(i.to_bytes(4, "little")) % SHAPE[0]],
    "whole": lambda array, i: array[:],
    # These two are for h5py.
    "lookup": lambda file, i: file["x"][i % SHAPE[0]],
    "converted": lambda array, i: array.astype("f8")[i % SHAPE[0], ::2, ::3],
}
PATTERN = measure.word("pattern", "planes")


def prepare(home: str) -> None:
    import h5py

    rng, step = np.random.default_rng(0), CHUNKS[0] * max(1, 1000 // CHUNKS[0])
    with h5py.File(f"{home}/0.h5", "w") as f:
        array = f.create_dataset("x", SHAPE, "f4", chunks=CHUNKS, compression=FILTER)
        for at in range(0, SHAPE[0], step):
            array[at : at + step] = rng.integers(0, 16, (min(step, SHAPE[0] - at), *SHAPE[1:]), "u1")
    for n in range(1, FILES):
        shutil.copy(f"{home}/0.h5", f"{home}/{n}.h5")


def open_array(path: str, tuned: bool, files: ExitStack) -> object:
    cache, slots = (2 * 4 * math.prod(SHAPE) if FILTER else 0), 10007
    if client.__name__ == "netCDF4":
        variable = files.enter_context(client.Dataset(path))["x"]
        variable.set_auto_maskandscale(False)
        if tuned:
            variable.set_var_chunk_cache(max(cache, 1), slots)
        return variable
    if client.__name__ == "tables":
        settings = {"chunk_cache_size": cache, "chunk_cache_nelmts": slots} if tuned else {}
        return files.enter_context(client.open_file(path, **settings)).root.x
    file = files.enter_context(client.File(path, **({"rdcc_nbytes": cache, "rdcc_nslots": slots} if tuned else {})))
    return file if PATTERN == "lookup" else file["x"]


def run(home: str, tuned: bool) -> measure.Outcome:
    crc, read = 0, PATTERNS[PATTERN]
    with ExitStack() as files:
        arrays = [open_array(f"{home}/{n}.h5", tuned, files) for n in range(FILES)]
        if measure.option("in_turn", 1):
            order = ((array, i) for i in range(READS) for array in arrays)
        else:
            order = itertools.product(arrays, range(READS))
        for array, i in order:
            values = read(array, i).ravel()
            # A sample of a large read, so that the checksum does not hide the time of the read.
            crc = zlib.crc32(values[:: values.size // 4096 | 1].tobytes(), crc)
    return crc


if __name__ == "__main__":
    measure.main(run, prepare)
