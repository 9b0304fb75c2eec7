"""Random arguments: types, filters, shapes, selections, and the options of a transfer."""

import math

import plugins
import properties
from script import Dataset, Script, listed

INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "i32le", "i16be", "i32be", "u64be"]
FLOATS = ["f32", "f64", "f32be", "f64be"]
NUMBERS = [*INTEGERS, *FLOATS, "i17"]
# HDF5 converts within a family.
FAMILIES = [
    NUMBERS,
    ["record", "record-be", "record-cba", "record-ab", "record-c", "record-padded"],
    ["enum", "enum-reversed"],
    ["array", "array-wide"],
    ["string", "string-spaced", "string-long"],
    ["text"],
    ["sequence"],
]
POINTERS = ["text", "sequence"]
MEMORY_FORMS = {
    "same": 12,
    "flat": 5,
    "framed": 3,
    "all": 2,
    "lifted": 1,
    "strided": 1,
    "split": 1,
    "shifted": 1,
    "reversed": 1,
}


def file_type(script: Script) -> str:
    if script.chance(0.35):
        return script.choice(["i32", "f32", "f64"])
    family = script.choices(FAMILIES, [12, 4, 1, 1, 1, 0.5, 0.5])[0]
    # A conversion leaves whatever was in HDF5's buffer in the padding.
    return script.choice([name for name in family if name != "record-padded"])


def memory_type(script: Script, dataset: Dataset) -> str | None:
    if script.chance(0.01):
        return script.choice(script.choice(FAMILIES))
    return script.maybe(0.25, *next(family for family in FAMILIES if dataset.type in family))


def deflate_at_any_level(script: Script) -> str:
    return f"deflate{script.choice([0, 1, 1, 4, 6, 9])}"


def lossless_filters(script: Script, type_: str) -> list[str]:
    """Mostly such as compress."""
    if script.chance(script.codec_share):
        return plugins.pipeline(script, type_ in NUMBERS)
    deflate = deflate_at_any_level(script)
    return script.choice([[], [deflate], [deflate], ["shuffle", deflate], ["shuffle", deflate, "fletcher32"]])


def filters(script: Script, type_: str) -> list[str]:
    deflate = deflate_at_any_level(script)
    if type_ in POINTERS:
        return script.choice([[], [deflate]])
    if script.chance(script.codec_share):
        return plugins.pipeline(script, type_ in NUMBERS)
    if type_ == "i17" and script.chance(0.5):
        return script.choice([["nbit"], ["nbit", deflate]])
    if type_ in ("i32", "u16", "i64", "f32", "f64") and script.chance(0.07):
        return ["scale-float" if type_ in FLOATS else "scale-int", *script.choice([[], [deflate]])]
    if script.chance(0.7):
        return script.choice([[], [], [deflate], [deflate], ["shuffle", deflate], ["shuffle", deflate, "fletcher32"]])
    return script.sample(["shuffle", deflate, "fletcher32", *script.choice([[], ["scramble"]])], script.randint(1, 3))


def small_shape(script: Script) -> tuple[list[int], list[int]]:
    """An extent and a chunk."""
    rank = script.weighted({1: 5, 2: 6, 3: 3, 4: 1})
    longest = {1: 64, 2: 12, 3: 6, 4: 3}[rank]
    chunk = [script.choice([1, script.randint(1, longest), script.randint(2, longest)]) for _ in range(rank)]
    most = 9 if rank == 1 else 6 - rank
    dims = [side * script.randint(1, most) - script.choice([0, script.randrange(side)]) for side in chunk]
    return dims, chunk


def many_chunks_shape(script: Script) -> tuple[list[int], list[int]]:
    rank, count = script.randint(1, 3), script.choice([200, 500, 1200, 3000])
    chunk = [script.randint(1, 12 // rank) for _ in range(rank)]
    return [side * round(count ** (1 / rank)) - script.randrange(side) for side in chunk], chunk


def large_chunks_shape(script: Script, element_size: int) -> tuple[list[int], list[int]]:
    kib = script.weighted({64: 6, 100: 4, 256: 3, 700: 1, 1024: 1, 1100: 1, 2048: 1})
    rank, elements = script.randint(1, 3), kib * 1024 // element_size
    chunk = [script.choice([1, 8, 30, 64]) for _ in range(rank - 1)]
    chunk.insert(script.randrange(rank), -(-elements // math.prod(chunk)))
    dims = list(chunk)
    for _ in range(3 if kib < 256 else 2 if kib < 700 else 1):
        axis = script.randrange(rank)
        dims[axis] += script.choice([chunk[axis], script.randint(1, chunk[axis])])
    return dims, chunk


def box(script: Script, dims: list[int], chunk: list[int] | None = None) -> tuple[list[int], list[int]]:
    """A start and a count, which often follow the edges of chunks or of the extent."""
    style = script.choice(["any", "any", "rows", "chunks", "thin"])
    start, count = [], []
    for axis, (length, side) in enumerate(zip(dims, chunk or dims, strict=True)):
        first = script.randrange(max(length, 1))
        if length == 0 or (style == "rows" and axis) or script.chance(0.1):
            first, number = 0, length
        elif style == "chunks":
            first -= first % side
            number = side * script.randint(1, 2)
        else:
            number = script.randint(1, 2 if style == "thin" or script.chance(0.2) else length)
        start.append(first)
        count.append(min(number, length - first))
    return start, count


def slab(start: list[int], count: list[int], operator: str = "set") -> str:
    return f"{operator}:{listed(start)}/{listed(count)}"


def strided(script: Script, dims: list[int], operator: str = "set") -> str:
    start, room = box(script, dims)
    # Few enough blocks that stock is quick.
    stride = [script.randint(1, 5) * (1 + length // 200) for length in room]
    block = [script.choice([1, script.randint(1, max(1, min(step, n)))]) for step, n in zip(stride, room, strict=True)]
    count = [(n - size) // step + 1 for n, size, step in zip(room, block, stride, strict=True)]
    return f"{slab(start, count, operator)}/{listed(stride)}/{listed(block)}"


def points(script: Script, dims: list[int]) -> str:
    chosen = [listed(script.randrange(max(n, 1)) for n in dims) for _ in range(script.choice([1, 2, 5, 20]))]
    return "/".join(chosen)


def selection(script: Script, dims: list[int], chunk: list[int] | None = None) -> str:
    kind = script.weighted({"box": 24, "strided": 6, "irregular": 4, "points": 3, "shifted": 2, "empty": 1, "odd": 1})
    start, count = box(script, dims, chunk)
    # Stock crashes on a point in an empty extent.
    if kind == "box" or 0 in dims:
        return slab(start, count)
    if kind == "strided":
        return strided(script, dims)
    if kind == "irregular":
        operators = script.choices(["or", "or", "or", "and", "xor", "notb", "nota"], k=script.randint(1, 3))
        return "+".join([slab(start, count), *(slab(*box(script, dims, chunk), name) for name in operators)])
    if kind == "points":
        return f"points:{points(script, dims)}" + (f"+more:{points(script, dims)}" if script.chance(0.2) else "")
    if kind == "shifted":
        origin = [script.randint(0, length - n) for length, n in zip(dims, count, strict=True)]
        return f"{slab(origin, count)}+shift:{listed(to - at for to, at in zip(start, origin, strict=True))}"
    if kind == "empty":
        return script.choice(["none", slab(start, [0, *count[1:]])])
    zeros, twos = listed([0] * len(dims)), listed([2] * len(dims))
    return script.choice(
        [
            slab(start, [*count[:-1], dims[-1] + 1]),
            slab([dims[0], *start[1:]], count),
            f"{slab(start, count)}/{zeros}",
            f"set:{zeros}/{twos}/{listed([1] * len(dims))}/{twos}",
            f"{slab(start, count)}+shift:{listed(dims)}",
            # Stock accepts a point at the extent itself, and reads past the end of a fixed array of chunks for it.
            f"points:{listed(length + 1 for length in dims)}",
            f"{slab(start, count)}+every",
        ]
    )


def data(script: Script) -> dict[str, object]:
    return {"data": script.weighted({None: 10, "noise": 5, "same": 1, "zero": 1}), "seed": script.randrange(1000)}


def transfer_properties(script: Script, dataset: Dataset, type_: str | None, always: bool = False) -> dict[str, int]:
    """Stock can crash in a transform of anything but numbers.

    One on a type that is not native fails. In a write, that can leave a blank chunk in stock's cache, which it then
    gives in place of the file's. So it does with a damaged chunk that has been read unchecked.
    """
    table = dict(properties.TRANSFER)
    numbers = dataset.type in NUMBERS and type_ in (None, *NUMBERS)
    is_native = not (type_ or dataset.type).endswith(("be", "17"))
    if not numbers or not is_native or dataset.unfilled:
        del table["data_transform"]
    if dataset.damaged:
        del table["edc_check"], table["filter_callback"]
    return properties.some(script, table, 1 if always else script.unusual + 0.02)


def transfer(script: Script, dataset: Dataset) -> dict[str, object]:
    """The options of a read or a write."""
    if script.chance(0.2):
        file, memory = script.maybe(0.3, "whole"), script.maybe(0.4, *MEMORY_FORMS)
    else:
        file, memory = selection(script, dataset.dims, dataset.chunk), script.weighted(MEMORY_FORMS)
    # Stock crashes on points in a virtual dataset.
    if dataset.virtual and ("points" in (file or "") or memory == "reversed"):
        file, memory = "whole", "flat"
    type_ = memory_type(script, dataset)
    return {
        "file": file,
        "memory": script.maybe(0.02, "wrong", "scalar") or (memory if memory != "same" else None),
        "type": type_,
        "list": script.maybe(0.03 + script.unusual / 4, "new", "selecting"),
        "skew": script.maybe(0.05, 1, 4),
        "close": script.maybe(0.05, "decref"),
        "buffer": script.maybe(0.004, "null"),
    } | transfer_properties(script, dataset, type_)


def without_list(options: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if name != "list" and not name.startswith("+")}


def chunk_offset(script: Script, dataset: Dataset) -> list[int]:
    return [script.randrange(max(n, 1)) // side * side for n, side in zip(dataset.dims, dataset.chunk, strict=True)]
