"""Step through a gzip image stack frame by frame; each chunk spans 32 frames.
The chunks under one frame (18 MiB) overflow the cache, so every frame inflates them all again.
Tuned: a cache that holds one layer of chunks.

Options: frames=32
"""

import zlib

import h5py
import numpy as np

import measure

FRAMES = measure.option("frames", 32)


def prepare(home: str) -> None:
    rng = np.random.default_rng(1)
    with h5py.File(f"{home}/stack.h5", "w") as f:
        f.create_dataset(
            "stack",
            data=rng.integers(0, 16, (FRAMES, 384, 768), dtype="u2"),
            chunks=(32, 64, 64),
            compression="gzip",
            compression_opts=1,
        )


def run(home: str, tuned: bool) -> measure.Outcome:
    crc = 0
    with h5py.File(f"{home}/stack.h5", "r", **({"rdcc_nbytes": 20 << 20} if tuned else {})) as f:
        stack = f["stack"]
        for t in range(len(stack)):
            crc = zlib.crc32(stack[t], crc)
    return crc


if __name__ == "__main__":
    measure.main(run, prepare)
