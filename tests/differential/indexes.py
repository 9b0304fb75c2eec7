"""Programs with many small chunks under each kind of chunk index, of which h5tame keeps a copy."""

import math

import arguments
import objects
import transfers
from script import Dataset, File, Script

TYPES = ["u8", "u16", "i32", "f64", "i32be"]
# In the newest format, HDF5 chooses among these by a dataset's limits. The older formats have only the first B-tree.
INDEXES = {"fixed array": 3, "extensible array": 3, "second B-tree": 3, "implicit": 1, "single chunk": 1}
STEPS = [1, 7, 131, 7919]


def new_dataset(script: Script, file: File) -> Dataset:
    index, type_ = script.weighted(INDEXES), script.choice(TYPES)
    dims, chunk = arguments.many_chunks_shape(script)
    while index == "second B-tree" and len(dims) == 1:
        dims, chunk = arguments.many_chunks_shape(script)
    # An array's entries are laid out by the limits, not by the extent.
    limits = [length + script.choice([0, 0, 1, 3 * side]) for length, side in zip(dims, chunk, strict=True)]
    for axis in script.sample(range(len(dims)), {"extensible array": 1, "second B-tree": 2}.get(index, 0)):
        limits[axis] = math.inf
    if index == "single chunk":
        chunk, limits = list(dims), list(dims)
    filters = [] if index == "implicit" or script.chance(0.25) else arguments.lossless_filters(script, type_)
    options = {"allocate": "early" if index == "implicit" else None, "fill": script.maybe(0.5, 3)}
    dataset = objects.plain_dataset(script, file, type_, dims, limits, chunk, filters, **options)
    script.choice([transfers.write_all, transfers.write_all, scatter, transfers.write])(script, dataset)
    return dataset


def hopping(script: Script, dataset: Dataset) -> dict[str, object]:
    """A selection of about a chunk that jumps about."""
    sides = zip(dataset.chunk, dataset.dims, strict=True)
    count = [min(script.choice([1, side, 2 * side]), length) for side, length in sides]
    start = [script.randrange(max(length, 1)) for length in dataset.dims]
    return {"file": arguments.slab(start, count), "step": [script.choice(STEPS) * side + 1 for side in dataset.chunk]}


def scatter(script: Script, dataset: Dataset) -> None:
    """Chunks appear out of order, and compressed ones move as their size changes."""
    if dataset.writable:
        options = hopping(script, dataset) | arguments.data(script)
        script.emit("repeat", script.choice([3, 30, 150]), "write", objects.handle(script, dataset), **options)


def read_at_random(script: Script, dataset: Dataset) -> None:
    script.emit(
        "repeat", script.choice([10, 60, 400]), "read", objects.handle(script, dataset), **hopping(script, dataset)
    )


def read_neighbours(script: Script, dataset: Dataset) -> None:
    """Many chunks that lie side by side in the file, if they were written in one call."""
    first = script.choice([0, script.randrange(max(dataset.dims[0], 1))])
    start, count = [first] + [0] * (len(dataset.dims) - 1), [dataset.dims[0] - first, *dataset.dims[1:]]
    script.emit("read", objects.handle(script, dataset), file=arguments.slab(start, count))


def store_directly(script: Script, dataset: Dataset) -> None:
    transfers.store_chunk(script, dataset, arguments.chunk_offset(script, dataset))


def recreate(script: Script, dataset: Dataset) -> None:
    """The new dataset and its index may well get the addresses of the old."""
    if dataset.writable:
        objects.close_dataset(script, dataset)
        script.emit("delete", dataset.file.handles[0], dataset.name)
        script.datasets.remove(dataset)
        shape = ([max(length, 1) for length in dataset.dims], dataset.max, dataset.chunk)
        scatter(script, objects.plain_dataset(script, dataset.file, dataset.type, *shape, dataset.filters))


CHANGES = {
    scatter: 6,
    transfers.write: 2,
    transfers.write_all: 1,
    transfers.resize: 3,
    transfers.append: 2,
    transfers.flush: 2,
    store_directly: 2,
    objects.close: 2,
    objects.second_handle: 1,
    recreate: 1,
    objects.reopen: 2,
    transfers.fork: 1,
}


def indexed(script: Script) -> None:
    script.codec_share = script.choice([0, 0, 0.5])
    format_ = script.choice(["earliest", "latest", "latest"])
    file = objects.new_file(script, plain=True, user_blocks=0.35, format=format_, close=None)
    for _ in range(script.randint(1, 2)):
        new_dataset(script, file)
    if script.chance(0.85):
        objects.reopen_everything(script)
    for round_ in range(script.randint(1, 5)):
        for _ in range(script.randint(1, 3) if round_ else 0):
            script.weighted(CHANGES)(script, script.choice(script.datasets))
        for dataset in script.datasets:
            for read in script.sample([read_at_random, read_neighbours], script.randint(1, 2)):
                read(script, dataset)
