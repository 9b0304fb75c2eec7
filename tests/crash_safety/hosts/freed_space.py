"""freed_space.py WAY: flushes, frees flushed space in that way, appends much to other datasets, and is killed.
Without WAY: checks what was flushed.
"""

import os
import signal
import sys

import h5py
import numpy as np

NOISE, TEXTS = np.random.default_rng(0).random(20_000), [b"%04d" % n * 3000 for n in range(20)]

if len(sys.argv) == 1:
    with h5py.File("a.h5") as f:
        assert (f["packed"][:5000] == NOISE[:5000]).all() and all(
            text in (old, b"x") for text, old in zip(f["texts"], TEXTS, strict=True)
        )
        assert (f["notes"].attrs["large"] == NOISE).all()
    sys.exit()

f = h5py.File("a.h5", "w")
packed = f.create_dataset("packed", data=NOISE[:5000], chunks=(20_000,), maxshape=(None,), compression=1)
texts, notes = f.create_dataset("texts", data=TEXTS), f.create_group("notes", track_order=True).attrs
notes["large"] = NOISE
series = [f.create_dataset(f"d{n}", (0,), "f8", maxshape=(None,), chunks=(256,)) for n in range(6)]


def append(times):
    for dataset in series * times:
        dataset.resize((len(dataset) + 128,))
        dataset[-128:] = 1


# This leaves half chunks for the flush to store last: HDF5 itself overwrites a chunk at the very end of the file.
append(7)
f.flush()
match sys.argv[1]:
    case "close":
        packed.resize((6000,))
        packed[5000:] = NOISE[5000:6000]
        del packed
    case "direct":
        packed.id.write_direct_chunk((0,), bytes(100_000))
    case "strings":
        texts[:] = [b"x"] * len(TEXTS)
    case "attribute":
        del notes["large"]
    case "delete":
        del packed, f["packed"]
append(40)
os.kill(os.getpid(), signal.SIGKILL)
