"""A training loader: two forked workers each keep 60 recordings open and cut windows from one at a time.
Finished recordings keep their full caches (8 MiB each since HDF5 2.0).
The memory figures are the sum over the workers, which leave through os._exit.
Tuned: drop each Dataset object once its recording is done.

Options: recordings=120
"""

import multiprocessing
import zlib
from multiprocessing.connection import Connection

import h5py
import numpy as np

import measure

RECORDINGS, WORKERS, LENGTH = measure.option("recordings", 120), 2, 65536


def prepare(home: str) -> None:
    block = np.add.outer(np.arange(32), np.arange(4096) // 64).astype("f4")
    with h5py.File(f"{home}/train.h5", "w") as f:
        for r in range(RECORDINGS):
            d = f.create_dataset(f"r{r}", (32, LENGTH), "f4", chunks=(32, 4096), compression="gzip")
            packed = zlib.compress(block + np.float32(r), 1)
            for at in range(0, LENGTH, 4096):
                d.id.write_direct_chunk((0, at), packed)


def worker(home: str, tuned: bool, rank: int, pipe: Connection) -> None:
    crc, opened = 0, {}
    f = h5py.File(f"{home}/train.h5", "r")
    rng = np.random.default_rng(rank)
    for r in rng.permutation(range(rank, RECORDINGS, WORKERS)):
        opened[r] = f[f"r{r}"]
        for at in rng.integers(0, LENGTH - 200, 60):
            crc = zlib.crc32(opened[r][:, at : at + 200], crc)
        if tuned:
            del opened[r]
    pipe.send((crc, measure.status_mib("VmHWM"), measure.status_mib("VmRSS")))


def run(home: str, tuned: bool) -> measure.Outcome:
    ctx = multiprocessing.get_context("fork")
    jobs = []
    for rank in range(WORKERS):
        ours, theirs = ctx.Pipe()
        p = ctx.Process(target=worker, args=(home, tuned, rank, theirs))
        p.start()
        theirs.close()
        jobs.append((p, ours))
    crcs, peaks, ends = zip(*[pipe.recv() for _, pipe in jobs], strict=True)
    for p, _ in jobs:
        p.join()
    return {
        "peak_mib": round(sum(peaks), 1),
        "end_mib": round(sum(ends), 1),
        "checksum": f"{zlib.crc32(repr(crcs).encode()):08x}",
    }


if __name__ == "__main__":
    measure.main(run, prepare)
