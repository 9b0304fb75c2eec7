"""The values that host.h writes to a series, and whether a file holds them."""

import h5py
import numpy as np


def series_values(length):
    """As `value_at` in host.h."""
    return (np.arange(1, length + 1, dtype="u8") * 2654435761 >> 7) & 0xFFFFFF


def holds_series(length, path="data", file="a.h5", **options):
    """Whether stock HDF5 finds those values there, and no more."""
    with h5py.File(file, **options) as f:
        return np.array_equal(f[path][:].view("i4").ravel(), series_values(length))
