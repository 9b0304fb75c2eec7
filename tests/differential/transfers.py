"""Steps that move data, change extents, flush and ask."""

import math

import arguments
import plugins
from objects import close_dataset, handle
from script import Dataset, Script, listed, operation

# Keeps a program quick: the elements that growth may reach, and the chunks that one run of appends may add.
MOST_ELEMENTS = 1 << 20
MOST_CHUNKS = 3000


def reading(script: Script, dataset: Dataset) -> str:
    return operation("read", handle(script, dataset), **arguments.transfer(script, dataset))


def read(script: Script, dataset: Dataset) -> None:
    script.emit(reading(script, dataset))


def write(script: Script, dataset: Dataset) -> None:
    if dataset.writable or (not dataset.file.writable and script.chance(0.1)):
        script.emit("write", handle(script, dataset), **arguments.transfer(script, dataset), **arguments.data(script))
    elif dataset.virtual:
        options = arguments.without_list(arguments.transfer(script, dataset)) | {"type": None}
        script.emit("write", handle(script, dataset), **options, **arguments.data(script))
    else:
        read(script, dataset)


def write_all(script: Script, dataset: Dataset) -> None:
    if dataset.writable:
        script.emit("write", handle(script, dataset), **arguments.data(script))


def multi(script: Script, dataset: Dataset, among: list[Dataset] | None = None) -> None:
    """Stock does not order the parts of a write, so no two of them lead to the same data."""
    others = [other for other in among or script.datasets if other.file is dataset.file and other is not dataset]
    parts = [part for part in (dataset, *script.sample(others, min(len(others), 2))) if not part.virtual]
    if parts:
        verb = "write" if all(part.writable for part in parts) and script.chance(0.5) else "read"
        plain = {"buffer": None, "seed": script.randrange(1000)}
        options = (arguments.without_list(arguments.transfer(script, part)) | plain for part in parts)
        texts = [operation(handle(script, part), **given) for part, given in zip(parts, options, strict=True)]
        script.emit(verb, " & ".join(texts), by="multi")


def moving_box(script: Script, dataset: Dataset) -> dict[str, object]:
    """A small selection that scans the dataset, jumps about in it, or stays."""
    start, count = arguments.box(script, dataset.dims, dataset.chunk)
    while math.prod(count) > max(64, min(4096, dataset.size // 8)):
        axis = count.index(max(count)) if script.chance(0.5) else script.randrange(len(count))
        count[axis] = (count[axis] + 1) // 2
    axis = script.randrange(len(count))
    scan = [count[axis] * (other == axis) for other in range(len(count))]
    step = script.choice([scan, scan, [script.choice([1, 7, 131, 7919]) for _ in count], None])
    if step is scan and script.chance(0.5):
        start[axis] = 0
    return {
        "file": arguments.slab(start, count),
        "step": step,
        "memory": script.maybe(0.3, "flat", "framed", "strided"),
        "type": arguments.memory_type(script, dataset) if script.chance(0.5) else None,
    }


def affordable(dataset: Dataset, times: int) -> int:
    """Stock may decode several whole chunks in each iteration."""
    return max(
        3, min(times, 3_000_000 // max(math.prod(dataset.chunk or [1]) * 4, 1), 20 + 10**7 // (dataset.size + 1))
    )


def loop(script: Script, dataset: Dataset, times: int | None = None) -> None:
    """Repeated reads, which make the cache grow, or repeated small writes, or both."""
    slot = handle(script, dataset)
    reads = operation("read", slot, **moving_box(script, dataset))
    writes = operation("write", slot, **moving_box(script, dataset), **arguments.data(script))
    spare, file = script.new_slot("d"), script.choice(dataset.file.handles)
    by_name = f"open {spare} {file} {dataset.name} ; {reads.replace(slot, spare, 1)} ; close {spare}"
    bodies = {reads: 5, by_name: 1} | ({writes: 3, f"{writes} ; {reads}": 2} if dataset.writable else {})
    body = script.weighted(bodies)
    if body == by_name and script.chance(0.7):
        close_dataset(script, dataset)
    script.emit("repeat", affordable(dataset, times or script.choice([3, 10, 40, 150])), body)


def appending(script: Script, dataset: Dataset, times: int, **fixed: object) -> str | None:
    """An append that will be run so many times."""
    axes = [axis for axis, limit in enumerate(dataset.max) if limit > dataset.dims[axis]]
    if not axes or not dataset.writable:
        return None
    axis = axes[0] if script.chance(0.8) else script.choice(axes)
    side = dataset.chunk[axis]
    across = math.prod(
        -(-n // c) for other, (n, c) in enumerate(zip(dataset.dims, dataset.chunk, strict=True)) if other != axis
    )
    row = math.prod(length for other, length in enumerate(dataset.dims) if other != axis)
    rows = script.choice([1, 1, 2, 8, side, script.randint(1, 2 * side)])
    if rows * times * across > MOST_CHUNKS * side or rows * times * row > MOST_ELEMENTS:
        rows = 1
    if times * across > 2 * MOST_CHUNKS * side or dataset.size + rows * times * row > 2 * MOST_ELEMENTS:
        return None
    ahead = script.maybe(0.15, 5, 100) if row < 1000 else None
    for _ in range(times):
        used = max(dataset.dims[axis] - dataset.unused_rows, 0) + rows
        length = dataset.dims[axis] if used <= dataset.dims[axis] else used + (ahead or 0)
        if length <= dataset.max[axis]:
            dataset.dims[axis], dataset.unused_rows = length, length - used
    slot = handle(script, dataset)
    options = {
        "rows": rows,
        "axis": axis or None,
        "ahead": ahead,
        "ask": script.maybe(0.15, "size"),
        "memory": script.maybe(0.25, "flat", "flat", "framed", "lifted"),
        "type": arguments.memory_type(script, dataset) if script.chance(0.5) else None,
        "close": script.maybe(0.1, "decref"),
        "list": script.maybe(0.05, "new"),
    } | arguments.data(script)
    options |= arguments.transfer_properties(script, dataset, options["type"])
    if script.chance(0.15):
        options["memory"] = script.new_slot("s")
        script.emit("space", options["memory"], dims=[rows * row])
    if script.chance(0.08):
        options["reuse"] = script.new_slot("s")
        script.emit("getspace", options["reuse"], slot)
    return operation("append", slot, **options | fixed)


def append(script: Script, dataset: Dataset) -> None:
    times = script.choice([1, 1, 3, 12, 50])
    if text := appending(script, dataset, times):
        script.emit(text if times == 1 else f"repeat {times} {text}")


def trim(script: Script, dataset: Dataset) -> None:
    """Cuts what appends have grown ahead."""
    if dataset.unused_rows and not dataset.is_source:
        set_extent(script, dataset, [max(dataset.dims[0] - dataset.unused_rows, 0), *dataset.dims[1:]])


def set_extent(script: Script, dataset: Dataset, dims: list[int]) -> None:
    script.emit("extent", handle(script, dataset), listed(dims))
    within_limits = all(length <= limit for length, limit in zip(dims, dataset.max, strict=True))
    if dataset.file.writable and dataset.chunk and within_limits:
        dataset.shrunk |= any(new < old for new, old in zip(dims, dataset.dims, strict=True))
        dataset.dims, dataset.unused_rows = dims, 0


def resize(script: Script, dataset: Dataset) -> None:
    if dataset.virtual or (not dataset.chunk and script.chance(0.8)):
        return
    before, dims = list(dataset.dims), list(dataset.dims)
    for axis in script.sample(range(len(dims)), script.choice([1, 1, len(dims)])):
        if script.chance(0.5) and not dataset.is_source:
            dims[axis] = script.randint(0, dims[axis])
        elif math.prod(dims) < MOST_ELEMENTS // 4:
            dims[axis] += script.randint(0, 2 * (dataset.chunk or dims)[axis])
            dims[axis] = min(dims[axis], dataset.max[axis] + script.chance(0.1))
    set_extent(script, dataset, dims)
    if script.chance(0.4) and not dataset.is_source:
        set_extent(script, dataset, before)


def flush(script: Script, dataset: Dataset) -> None:
    if script.chance(0.5):
        script.emit("flush", script.choice(dataset.file.handles))
    else:
        script.emit("flush", handle(script, dataset), by=script.maybe(0.4, "object", "file"))


def refresh(script: Script, dataset: Dataset) -> None:
    """With a second handle, a refresh breaks stock's later reads."""
    if len(dataset.handles) == 1 and not (dataset.is_source or dataset.virtual or dataset.links):
        script.emit("refresh", dataset.handles[0])


def ask(script: Script, dataset: Dataset) -> None:
    what = script.weighted({"extent": 4, "storage": 2, "status": 1, "chunks": 2, "settings": 1, "type": 1})
    if what == "chunks" and not dataset.chunk:
        what = "extent"
    script.emit("ask", handle(script, dataset), what)


def count_ids(script: Script, dataset: Dataset) -> None:
    if script.chance(0.3):
        script.emit("identify", handle(script, dataset))
    elif script.chance(0.3):
        script.emit("settings", script.choice(dataset.file.handles))
    else:
        script.emit("counts", script.choice(["all", *dataset.file.handles]))


def attribute(script: Script, dataset: Dataset) -> None:
    script.emit("attribute", handle(script, dataset), script.choice("abc"), seed=script.randrange(1000))


def changing_type(script: Script, dataset: Dataset) -> None:
    """Uses one memory type while it changes, and after it is closed."""
    slot = script.new_slot("t")
    script.emit("type", slot, arguments.memory_type(script, dataset) or dataset.type)
    options = arguments.without_list(arguments.transfer(script, dataset)) | {"type": slot}
    for _ in range(script.randint(2, 4)):
        verb = "write" if dataset.writable and script.chance(0.5) else "read"
        script.emit("repeat", script.choice([1, 3]), verb, handle(script, dataset), **options, **arguments.data(script))
        change = script.choice([{"order": "be"}, {"order": "le"}, {"size": 2}, {"size": 8}, {"sign": 0}, None])
        script.emit("retype" if change else "close", slot, **change or {})


def changing_list(script: Script, dataset: Dataset) -> None:
    """Uses one transfer list while it changes, and after it is closed."""
    slot = script.new_slot("p")
    options = arguments.without_list(arguments.transfer(script, dataset)) | {"list": slot}
    changed = arguments.transfer_properties(script, dataset, options["type"], always=True)
    for change in (f"list {slot} new", operation("list", slot, **changed), f"close {slot}"):
        script.emit(change)
        verb = "write" if dataset.writable and script.chance(0.5) else "read"
        script.emit("repeat", script.choice([1, 3]), verb, handle(script, dataset), **options, **arguments.data(script))


def may_store_directly(dataset: Dataset) -> bool:
    """Stock keeps the old mask of a chunk that is overwritten with one of its size, so masks are left alone here."""
    stays_open_with_masks = dataset.is_source and plugins.codec_in(dataset.filters)
    return dataset.writable and dataset.size > 0 and not (dataset.masked or dataset.raw_edges or stays_open_with_masks)


def copy_chunk(script: Script, dataset: Dataset, at: list[int], to: list[int]) -> None:
    slot = handle(script, dataset)
    # Whether a shrink stores a chunk of fill values depends on HDF5's cache, and no data may depend on that.
    if dataset.shrunk:
        script.emit("write", slot, file=arguments.slab(at, [1] * len(at)))
    script.emit("getchunk", slot, at=at, to=to)
    # A codec may have declined one of the two. Stock sees the new mask only after the dataset is opened again.
    if plugins.codec_in(dataset.filters) in plugins.MAY_DECLINE:
        close_dataset(script, dataset)


def store_chunk(script: Script, dataset: Dataset, at: list[int]) -> None:
    """With H5Dwrite_chunk. The interpreter cannot encode for a codec, so that gets a copy of another chunk."""
    if not may_store_directly(dataset):
        return
    if plugins.codec_in(dataset.filters) or script.chance(0.3):
        copy_chunk(script, dataset, arguments.chunk_offset(script, dataset), at)
    else:
        script.emit("putchunk", handle(script, dataset), at=at, **arguments.data(script))


def direct(script: Script, dataset: Dataset) -> None:
    if not dataset.chunk or not dataset.size:
        return
    slot, at = handle(script, dataset), arguments.chunk_offset(script, dataset)
    verb = script.choice(["getchunk", "chunkinfo", *["putchunk", "copy"] * may_store_directly(dataset)])
    # HDF5 accepts a chunk that starts at the extent's end. Within a limit, that is in its index.
    if dataset.dims[0] % dataset.chunk[0] == 0 and dataset.max[0] == math.inf and verb != "copy" and script.chance(0.3):
        at[0] = dataset.dims[0]
    if verb == "copy":
        copy_chunk(script, dataset, at, arguments.chunk_offset(script, dataset))
    else:
        script.emit(verb, slot, at=at, **arguments.data(script) if verb == "putchunk" else {})


def has_own_encoder(dataset: Dataset) -> bool:
    return all(name.startswith(("shuffle", "deflate", "fletcher32", "scramble")) for name in dataset.filters)


def takes_odd_chunks(dataset: Dataset) -> bool:
    plain = not (dataset.raw_edges or dataset.masked or dataset.is_source or dataset.type in arguments.POINTERS)
    return plain and dataset.writable and not dataset.damaged and dataset.size > 0 and bool(dataset.filters)


def masked_chunks(script: Script, dataset: Dataset) -> None:
    """Stores chunks that skip filters. Stock sees the new masks only after the dataset is opened again."""
    if not takes_odd_chunks(dataset) or not has_own_encoder(dataset):
        return
    # Skipping a filter that changes the size makes it differ from that of the chunks stored before and after.
    growing = [i for i, name in enumerate(dataset.filters) if name != "shuffle"]
    if not growing:
        return
    dataset.masked = True
    for at in sorted({listed(arguments.chunk_offset(script, dataset)) for _ in range(script.randint(1, 4))}):
        mask = 1 << script.choice(growing) | script.randrange(1 << len(dataset.filters))
        # HDF5 keeps the old mask if the size stays the same, so the old chunk must be one that both runs store alike.
        script.emit("putchunk", handle(script, dataset), at=at, data="zero")
        script.emit("putchunk", handle(script, dataset), at=at, mask=mask, **arguments.data(script))
    close_dataset(script, dataset)


def kinds_of_damage(script: Script, dataset: Dataset) -> list[str]:
    """Only such as stock notices or ignores. It reads past the end of a chunk that decodes to too little."""
    if not takes_odd_chunks(dataset):
        return []
    if has_own_encoder(dataset):
        deflated = any(name.startswith("deflate") for name in dataset.filters)
        return ["flip", "long", *["cut"] * deflated, *["trailing"] * dataset.filters[-1].startswith("deflate")]
    codec = plugins.codec_in(dataset.filters)
    is_noticed = dataset.filters[-1] == "fletcher32" or codec in plugins.REFUSE_FOREIGN_BYTES
    return ["foreign"] if codec and codec != script.absent_plugin and is_noticed else []


def damage_chunk(script: Script, dataset: Dataset, at: list[int]) -> None:
    if not (kinds := kinds_of_damage(script, dataset)):
        return
    dataset.damaged = True
    script.emit("putchunk", handle(script, dataset), at=at, damage=script.choice(kinds), **arguments.data(script))
    if not has_own_encoder(dataset):
        # Until then stock has the old chunk's mask.
        close_dataset(script, dataset)


def damage(script: Script, dataset: Dataset) -> None:
    if not kinds_of_damage(script, dataset):
        return
    script.emit("read", handle(script, dataset))
    at = arguments.chunk_offset(script, dataset)
    damage_chunk(script, dataset, at)
    if dataset.filters[-1] == "fletcher32" and has_own_encoder(dataset) and script.chance(0.4):
        # Stock would go on giving the unchecked chunk from its cache, so the dataset is closed.
        unchecked = script.choice([{"+edc_check": 0}, {"+filter_callback": 1}])
        script.emit(
            script.choice(["read", "write"]),
            handle(script, dataset),
            file=arguments.slab(at, [1] * len(at)),
            **unchecked,
        )
        close_dataset(script, dataset)
    script.emit("read", handle(script, dataset))


def fork(script: Script, dataset: Dataset) -> None:
    if not dataset.file.options["driver"]:
        reads = [
            reading(script, part)
            for part in (dataset, script.choice(script.datasets))
            if not part.file.options["driver"]
        ]
        line = " ; ".join([*reads, f"read {handle(script, dataset)}"])
        if any(file.options["driver"] for file in script.files) or script.chance(0.5):
            script.emit("fork", line)
        else:
            for words in (("spawn", "fork"), (">", line), ("leave", script.choice(["by=exit", "by=close"]))):
                script.emit(*words)
