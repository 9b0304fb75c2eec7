"""Writes to a dataset with h5py and asks h5tame what that cost.

LD_PRELOAD=target/release/libh5tame.so python examples/counters.py
"""

import ctypes
import sys

import h5py

# The first fields of h5tame_counters in include/h5tame.h. A caller may leave out the rest.
FIELDS = "reads writes bytes_read bytes_written allocs frees alloc_bytes live_bytes peak_bytes".split()


class Counters(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in FIELDS]


def main() -> None:
    h5tame = ctypes.CDLL(None)
    if not hasattr(h5tame, "h5tame_set"):
        sys.exit("h5tame is not loaded: put libh5tame.so in LD_PRELOAD")
    h5tame.h5tame_dataset_counters.argtypes = [ctypes.c_int64, ctypes.POINTER(Counters), ctypes.c_size_t]
    h5tame.h5tame_set(b"counters", b"on")

    with h5py.File("example.h5", "w") as file:
        dataset = file.create_dataset("readings", (50, 1000), "f8", chunks=(1, 1000))
        for row in range(50):
            dataset[row] = range(1000)
        counters = Counters()
        if error := h5tame.h5tame_dataset_counters(dataset.id.id, counters, ctypes.sizeof(counters)):
            sys.exit(f"h5tame_dataset_counters gave {error}")
        print(f"{counters.writes} writes of {counters.bytes_written} bytes; HDF5 holds {counters.live_bytes} bytes")


if __name__ == "__main__":
    main()
