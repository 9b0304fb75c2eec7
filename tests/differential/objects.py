"""Steps that create, open, close, link and copy files and datasets."""

import dataclasses
import math

import arguments
import plugins
import properties
from script import Dataset, File, Script, listed


def new_file(script: Script, plain: bool = False, user_blocks: float = 0.12, **fixed: object) -> File:
    """A `plain` one has the default driver, and no further properties."""
    access, creation = ({}, {}) if plain else properties.of_a_file(script)
    options = {
        "format": script.choice([None, "earliest", "latest"]),
        "close": script.maybe(0.2, "strong", "strong", "semi"),
        "driver": None if plain else properties.driver(script),
    }
    options |= fixed if "format" in fixed else access | fixed
    if "+page_buffer_size" in options:
        creation["+file_space_strategy"] = properties.PAGED
    # The judge dumps only what ends in .h5. The other files are read back by the program alone.
    ending = "-%d.part" if options["driver"] in properties.MANY_FILE_DRIVERS else ".h5"
    file = File(script.new_name("file") + ending, options, [script.new_slot("f")])
    script.files.append(file)
    userblock = None if "+alignment" in options or creation else script.maybe(user_blocks, 512, 4096)
    script.emit("file", file.handles[0], file.path, "create", userblock=userblock, **options, **creation)
    return file


def open_file(script: Script, file: File) -> None:
    """Once more, if it is open already."""
    slot = script.new_slot("f")
    file.opened_twice = bool(file.handles)
    if file.handles and script.chance(0.3):
        script.emit("reopen", slot, script.choice(file.handles))
    else:
        unfilled = any(dataset.unfilled for dataset in script.datasets)
        cache = None if unfilled else script.maybe(0.1, 0, 2000, 1 << 23)
        script.emit("file", slot, file.path, "write" if file.writable else "read", cache=cache, **file.options)
    file.handles.append(slot)


def close_handle(script: Script, dataset: Dataset) -> None:
    slot = dataset.handles.pop(script.randrange(len(dataset.handles)))
    script.emit("close", slot, by=script.maybe(0.4, "decref", "object"))
    if script.chance(0.03):
        script.emit(script.choice(["close", "read", "write", "identify", "append"]), slot)


def close_dataset(script: Script, dataset: Dataset) -> None:
    while dataset.handles:
        close_handle(script, dataset)


def close_second_opens(script: Script) -> None:
    """Some versions use freed memory when they end with a file open twice."""
    for file in script.files:
        while len(file.handles) > 1:
            script.emit("close", file.handles.pop())


def close_everything(script: Script) -> None:
    """By any route. Files lead into one another, so they are closed together."""
    if script.chance(0.15):
        close_second_opens(script)
        script.emit("restart")
        script.spaces.clear()
    else:
        late = []
        for dataset in script.datasets:
            degree = dataset.file.options["close"]
            if degree == "semi" or dataset.links or script.chance(0.5):
                close_dataset(script, dataset)
            elif degree != "strong":
                late.append(dataset)
        for file in script.files:
            for slot in file.handles:
                script.emit("close", slot, by=script.maybe(0.2, "decref"))
        for dataset in script.datasets:
            if dataset.handles and script.chance(0.3):
                verb = "write" if dataset.writable and script.chance(0.5) else "read"
                script.emit(verb, dataset.handles[0], **arguments.transfer(script, dataset))
        for dataset in late:
            close_dataset(script, dataset)
        script.emit("counts", "all")
    for owner in (*script.files, *script.datasets):
        owner.handles.clear()


def reopen_everything(script: Script, writable: bool | None = None) -> None:
    close_everything(script)
    writable = script.chance(0.5) if writable is None else writable
    for file in script.sample(script.files, len(script.files)):
        file.writable = writable
        open_file(script, file)


def open_dataset(script: Script, dataset: Dataset) -> str:
    file, name = script.choice([(dataset.file, dataset.name), *dataset.links])
    slot = script.new_slot("d")
    cache = None if dataset.unfilled or dataset.virtual else script.maybe(0.1, 0, 300, 1 << 22)
    access = properties.some(script, properties.DATASET_ACCESS)
    script.emit("open", slot, script.choice(file.handles), name, by=script.maybe(0.3, "object"), cache=cache, **access)
    dataset.handles.append(slot)
    return slot


def handle(script: Script, dataset: Dataset) -> str:
    return script.choice(dataset.handles) if dataset.handles else open_dataset(script, dataset)


def new_dataset(
    script: Script,
    file: File,
    shape: tuple[list[int], list[int]] | None = None,
    type_: str | None = None,
    name: str | None = None,
    series: bool = False,
) -> Dataset:
    """A `series` starts short, and has no limit on its first axis."""
    dims, chunk = shape or arguments.small_shape(script)
    type_ = type_ or arguments.file_type(script)
    limits = [script.choice([n, n, math.inf, n + 2 * side]) for n, side in zip(dims, chunk, strict=True)]
    # HDF5 wants a chunk to fit in an extent that has a limit.
    limits = [limit if n >= side else math.inf for limit, n, side in zip(limits, dims, chunk, strict=True)]
    dims = list(dims)
    if series:
        dims[0], limits[0] = script.choice([0, 0, 1, dims[0]]), math.inf
    dataset = Dataset(file, name or script.new_name("data"), type_, dims, limits, chunk)
    options = {"fill": script.maybe(0.4, *range(1, 30)), "filltime": script.maybe(0.1, "alloc")}
    if not (shape or series) and script.chance(0.07):
        dataset.chunk, dataset.max = None, list(dims)
        options["layout"] = script.maybe(0.3, "compact") if dataset.size < 2000 else None
        if not options["layout"] and type_ not in arguments.POINTERS:
            options |= properties.some(script, properties.CONTIGUOUS_CREATION)
    else:
        dataset.filters = arguments.filters(script, type_)
        dataset.raw_edges = bool(dataset.filters) and 0 not in dims and script.chance(0.08)
        # With a single chunk, 1.10.1 then reads uninitialised memory.
        dataset.raw_edges &= dataset.max != list(chunk)
        # Unfiltered chunks that are never filled hold what was in the file before, unless they pass HDF5's cache.
        cached = not shape and len(file.handles) == 1 and not dataset.raw_edges
        dataset.unfilled = type_ not in arguments.POINTERS and cached and script.chance(0.08)
        if dataset.unfilled:
            options |= script.choice([{"filltime": "never"}, {"fill": "undefined", "filltime": None}])
        else:
            options |= {"allocate": script.maybe(0.1, "early", "late"), "cache": script.maybe(0.08, 0, 300, 1 << 22)}
    for table in (properties.DATASET_CREATION, properties.DATASET_ACCESS | properties.LINK_CREATION):
        options |= properties.some(script, table)
    dataset.handles.append(script.new_slot("d"))
    script.datasets.append(dataset)
    script.emit(
        "create",
        dataset.handles[0],
        script.choice(file.handles),
        dataset.name,
        type=type_,
        dims=dims,
        max=dataset.max if dataset.max != dims else None,
        chunk=dataset.chunk,
        filters=dataset.filters or None,
        edges="raw" if dataset.raw_edges else None,
        by=script.maybe(0.04, "anonymous"),
        **options,
    )
    if dataset.raw_edges:
        # Stock crashes in growing such a dataset while it has no chunk.
        script.emit("write", dataset.handles[0])
    return dataset


def plain_dataset(
    script: Script,
    file: File,
    type_: str,
    dims: list[int],
    limits: list[float],
    chunk: list[int] | None,
    filters: list[str],
    **options: object,
) -> Dataset:
    """With nothing left to chance."""
    dataset = Dataset(file, script.new_name("data"), type_, list(dims), list(limits), chunk, filters)
    dataset.handles.append(script.new_slot("d"))
    script.datasets.append(dataset)
    shape = {"dims": dims, "max": limits, "chunk": chunk, "filters": filters or None}
    script.emit("create", dataset.handles[0], file.handles[0], dataset.name, type=type_, **shape, **options)
    return dataset


def create(script: Script, near: Dataset) -> None:
    if near.file.writable:
        new_dataset(script, script.choice(script.files))


def second_handle(script: Script, dataset: Dataset) -> None:
    if len(dataset.handles) < 3:
        open_dataset(script, dataset)


def close(script: Script, dataset: Dataset) -> None:
    if dataset.handles:
        close_handle(script, dataset)


def second_open(script: Script, dataset: Dataset) -> None:
    file = dataset.file
    if len(file.handles) > 1 and not file.options["close"]:
        script.emit("close", file.handles.pop(script.randrange(len(file.handles))))
    elif len(file.handles) < 3:
        open_file(script, file)


def reopen(script: Script, _: Dataset) -> None:
    reopen_everything(script)


def link(script: Script, dataset: Dataset) -> None:
    file = script.choice(script.files)
    alike = file.options == dataset.file.options
    if file.writable and (file is dataset.file or (alike and not file.options["close"])):
        name = script.new_name("link")
        kind = script.choice(["hard", "soft"]) if file is dataset.file else dataset.file.path
        script.emit("link", script.choice(file.handles), name, dataset.name, kind)
        dataset.links.append((file, name))


def replace(script: Script, dataset: Dataset) -> None:
    """Deletes or renames a dataset, and creates one of that name, which may well get the same address."""
    if not dataset.file.writable or dataset.is_source or dataset.links:
        return
    name, file = dataset.name, dataset.file
    if script.chance(0.2):
        dataset.name = script.new_name("data")
        script.emit("delete", script.choice(file.handles), name, to=dataset.name)
    else:
        if script.chance(0.6):
            close_dataset(script, dataset)
        script.emit("delete", script.choice(file.handles), name)
        if dataset.handles:
            script.emit("write" if dataset.writable else "read", dataset.handles[0], seed=1)
            script.emit("read", dataset.handles[0])
        close_dataset(script, dataset)
        script.datasets.remove(dataset)
    alike = dataset.chunk and script.chance(0.6)
    shape = ([max(length, 1) for length in dataset.dims], dataset.chunk) if alike else None
    script.emit("read", new_dataset(script, file, shape, dataset.type if alike else None, name).handles[0])


def copy(script: Script, dataset: Dataset) -> None:
    # In copying a cached chunk, stock overruns a buffer that a filter has made smaller than the chunk.
    shrinking = any(name.startswith("deflate") for name in dataset.filters[:-1])
    shrinking |= bool(plugins.codec_in(dataset.filters))
    overruns = shrinking or any(name.startswith(("nbit", "scale")) for name in dataset.filters)
    # It also misplaces the chunks of an open dataset that has grown along a later axis, in the newest format.
    misplaces = dataset.file.options["format"] == "latest" and math.inf in dataset.max[1:]
    # And it garbles a dataset with unfiltered edges, in a file of an older format.
    garbles = dataset.raw_edges and any(file.options["format"] != "latest" for file in script.files)
    if not dataset.writable or garbles or ((overruns or misplaces) and dataset.is_source):
        return
    if overruns or misplaces:
        close_dataset(script, dataset)
    file, name = script.choice(script.files), script.new_name("copy")
    options = properties.some(script, properties.OBJECT_COPY | properties.LINK_CREATION)
    script.emit("copy", script.choice(dataset.file.handles), dataset.name, script.choice(file.handles), name, **options)
    changes = {"file": file, "name": name, "dims": list(dataset.dims), "handles": [], "links": [], "is_source": False}
    script.datasets.append(dataclasses.replace(dataset, **changes))


def virtual(script: Script, first: Dataset) -> None:
    # HDF5 opens a source in another file with default options, and a strong close would close it too early.
    joinable = not any(file.options["close"] or file.options["driver"] for file in script.files)

    def fits(dataset: Dataset) -> bool:
        plain = not (dataset.virtual or dataset.damaged or dataset.unfilled or dataset.type in arguments.POINTERS)
        alike = dataset.type == first.type and len(dataset.dims) == len(first.dims)
        return plain and alike and dataset.size > 0 and (joinable or dataset.file is first.file)

    if not first.file.writable or first.file.options["close"] or not fits(first):
        return
    if script.chance(0.5) and first.chunk:
        new_dataset(script, script.choice(script.files), (list(first.dims), first.chunk), first.type)
    sources = [first, *[dataset for dataset in script.datasets if dataset is not first and fits(dataset)][:2]]
    part = [min(lengths) for lengths in zip(*(source.dims for source in sources), strict=True)]
    dims = [part[0] * len(sources) + 1, *part[1:]]
    dataset = Dataset(first.file, script.new_name("virtual"), first.type, dims, list(dims), virtual=True)
    dataset.handles.append(script.new_slot("d"))
    script.datasets.append(dataset)
    for source in sources:
        source.is_source = True
    paths = listed(f"{'.' if source.file is first.file else source.file.path}:{source.name}" for source in sources)
    script.emit(
        "virtual",
        dataset.handles[0],
        script.choice(first.file.handles),
        dataset.name,
        type=first.type,
        dims=part,
        sources=paths,
        fill=script.maybe(0.5, 3),
        rows=script.maybe(0.3, "all"),
        **properties.some(script, properties.VIRTUAL_CREATION | properties.DATASET_ACCESS, 2 * script.unusual),
    )


def snapshot(script: Script, dataset: Dataset) -> None:
    if dataset.file.writable:
        # H5Fflush passes over the datasets that were opened through another id of the file, or from another file.
        for other in script.datasets:
            if other.handles and (dataset.file.opened_twice or other.links or other.virtual or other.is_source):
                script.emit("flush", other.handles[0])
        path = script.new_name("snapshot") + ".h5"
        script.emit("snapshot", script.choice(dataset.file.handles), path, by=script.maybe(0.4, "image"))


def swmr(script: Script, dataset: Dataset) -> None:
    """Ends with a fresh open, since a SWMR writer may only write and extend."""
    file = dataset.file
    alone = len(script.files) == len(file.handles) == 1 and all(
        len(other.handles) <= 1 and not (other.virtual or other.links) for other in script.datasets
    )
    if alone and dataset.writable and file.options["format"] == "latest":
        slot = handle(script, dataset)
        script.emit("write", slot, **arguments.transfer(script, dataset), **arguments.data(script))
        script.emit("swmr", file.handles[0])
        script.emit("write", slot, **arguments.transfer(script, dataset), **arguments.data(script))
        script.emit("read", slot)
        reopen_everything(script)
