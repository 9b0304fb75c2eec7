"""Digests what HDF5 files hold, whatever their layout on disk and their compressed bytes."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (it registers the filters)

# netCDF's tools put the time of day in it.
UNSTABLE_ATTRIBUTE = "history"


def digest(paths: Iterable[Path]) -> int:
    """Covers the names, attributes, shapes, types and values of all objects."""
    crc = 0

    def add(name: str, item: h5py.Group | h5py.Dataset) -> None:
        nonlocal crc
        attributes = sorted(pair for pair in item.attrs.items() if pair[0] != UNSTABLE_ATTRIBUTE)
        crc = zlib.crc32(repr((name, attributes)).encode(), crc)
        if isinstance(item, h5py.Dataset):
            values = item[...]
            crc = zlib.crc32(repr((values.shape, values.dtype)).encode(), crc)
            crc = zlib.crc32(repr(values.tolist()).encode() if values.dtype.hasobject else values, crc)

    for path in sorted(paths):
        with h5py.File(path) as file:
            add(path.name, file)
            file.visititems(add)
    return crc
