"""The data that the jobs work on. `inputs.py SET [FILTER]` makes one set of files in the current folder.

Jobs import this too, and are timed whole, so each function imports only what it needs.
"""

import shutil
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas

GRID = (181, 360)
# That of an Eiger 1M detector.
FRAME = (1065, 1030)
FRAMES_PATH = "entry/data/data"
STACK_FRAMES = {"bslz4": 400, "blosc2": 160, "zstd": 160, "gzip": 100}


def temperatures(day: int) -> np.ndarray:
    y = np.linspace(-np.pi / 2, np.pi / 2, GRID[0])[:, None]
    x = np.linspace(0, 2 * np.pi, GRID[1], endpoint=False)[None]
    season, weather = 12 * np.sin(y) * np.sin(day / 58), 5 * np.sin(4 * x + day / 3) * np.cos(3 * y)
    return (250 + 45 * np.cos(y) + season + weather + np.random.default_rng(day).normal(0, 0.4, GRID)).astype("f4")


def write_days(path: str, days: range) -> None:
    import netCDF4

    with netCDF4.Dataset(path, "w") as file:
        for name, length in zip(("time", "lat", "lon"), (None, *GRID), strict=True):
            file.createDimension(name, length)
            file.createVariable(name, "f8", (name,))
        file["time"].setncatts({"units": "days since 2000-01-01", "calendar": "standard"})
        file["lat"].setncatts({"units": "degrees_north", "standard_name": "latitude"})
        file["lon"].setncatts({"units": "degrees_east", "standard_name": "longitude"})
        file["lat"][:], file["lon"][:] = np.linspace(-90, 90, GRID[0]), np.arange(GRID[1])
        storage = {"compression": "zlib", "complevel": 4, "shuffle": True, "chunksizes": (1, *GRID)}
        file.createVariable("tas", "f4", ("time", "lat", "lon"), **storage).units = "K"
        for step, day in enumerate(days):
            file["tas"][step], file["time"][step] = temperatures(day), day


def climate() -> None:
    write_days("tas_0.nc", range(120))
    write_days("tas_1.nc", range(120, 240))
    write_days("tas_all.nc", range(480))
    shutil.copy("tas_all.nc", "tas_copy.nc")


def cells() -> None:
    """Sparse counts of genes in single cells."""
    import anndata
    import pandas
    import scipy.sparse

    count, genes, per_cell = 20_000, 15_000, 500
    random = np.random.default_rng(0)
    columns = np.cumsum(random.geometric(1 / 24, (count, per_cell)), axis=1).astype("i4")
    assert columns.max() < genes
    values = random.geometric(0.55, count * per_cell).astype("f4")
    matrix = scipy.sparse.csr_matrix((values, columns.ravel(), np.arange(count + 1) * per_cell), (count, genes))
    bases = np.array(list("ACGT"))[random.integers(0, 4, (count, 16))]
    barcodes = [f"{''.join(row)}-{number}" for number, row in enumerate(bases)]
    observations = {
        "type": pandas.Categorical(random.choice(["T", "B", "NK", "Mono"], count)),
        "id": [barcode.lower() for barcode in barcodes],
        "n": random.poisson(2000, count),
    }
    data = anndata.AnnData(
        matrix,
        pandas.DataFrame(observations, index=barcodes),
        pandas.DataFrame(index=[f"ENSG{gene:011}" for gene in range(genes)]),
        obsm={"X_pca": random.normal(size=(count, 50)).astype("f4")},
    )
    data.write_h5ad("cells_gzip.h5ad", compression="gzip")
    data.write_h5ad("cells_none.h5ad")


def compression(name: str) -> Mapping[str, object]:
    import hdf5plugin

    return {
        "bslz4": hdf5plugin.Bitshuffle(),
        "blosc2": hdf5plugin.Blosc2(cname="zstd", clevel=3),
        "zstd": hdf5plugin.Zstd(),
        "gzip": {"compression": "gzip", "shuffle": True},
    }[name]


def rings() -> None:
    """16 frames of powder rings, with Poisson noise."""
    y, x = np.mgrid[: FRAME[0], : FRAME[1]]
    radius = np.hypot(y - 500, x - 520)
    mean = 0.3 + 40 * np.exp(-radius / 90) + 8 * np.exp(-(((radius % 110) - 55) ** 2) / 18)
    np.save("rings.npy", np.random.default_rng(0).poisson(mean, (16, *FRAME)).astype("u2"))


def write_frames(path: str, filter_: str, count: int) -> None:
    import h5py

    frames = np.load("rings.npy")
    with h5py.File(path, "w") as file:
        shape = {"shape": (0, *FRAME), "maxshape": (None, *FRAME), "chunks": (1, *FRAME)}
        dataset = file.create_dataset(FRAMES_PATH, dtype="u2", **shape, **compression(filter_))
        for number in range(count):
            dataset.resize(number + 1, 0)
            dataset[number] = frames[number % len(frames)]


def stack(filter_: str) -> None:
    write_frames(f"stack_{filter_}.h5", filter_, STACK_FRAMES[filter_])


def master(filter_: str) -> None:
    """A virtual dataset over 20 files of 10 frames."""
    import h5py

    paths = [f"data_{filter_}_{number}.h5" for number in range(20)]
    write_frames(paths[0], filter_, 10)
    layout = h5py.VirtualLayout((200, *FRAME), "u2")
    for number, path in enumerate(paths):
        if number:
            shutil.copy(paths[0], path)
        layout[10 * number : 10 * number + 10] = h5py.VirtualSource(path, FRAMES_PATH, (10, *FRAME))
    with h5py.File(f"master_{filter_}.h5", "w") as file:
        file.create_virtual_dataset("data", layout)


def batch_of_ticks(batch: int, rows: int = 20_000) -> "pandas.DataFrame":
    import pandas

    random = np.random.default_rng(batch)
    columns = {
        "sym": random.integers(0, 200, rows).astype("i4"),
        "price": (100 + random.normal(0, 0.02, rows).cumsum()).round(2),
        "size": random.geometric(0.01, rows),
        "bid": random.normal(100, 1, rows).round(2),
        "ask": random.normal(100, 1, rows).round(2),
    }
    return pandas.DataFrame(columns, index=np.arange(batch * rows, (batch + 1) * rows))


def write_ticks(path: str, filter_: str) -> None:
    import pandas

    with pandas.HDFStore(path, "w", complib={"blosc": "blosc:zstd"}.get(filter_, filter_), complevel=5) as store:
        for batch in range(20):
            store.append("t", batch_of_ticks(batch), data_columns=["sym", "price"], index=False)


def ticks(filter_: str) -> None:
    write_ticks(f"ticks_{filter_}.h5", filter_)


if __name__ == "__main__":
    {make.__name__: make for make in (climate, cells, rings, stack, master, ticks)}[sys.argv[1]](*sys.argv[2:])
