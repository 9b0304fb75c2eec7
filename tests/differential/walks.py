"""Programs that walk through chunks, so that h5tame reads ahead, and that meddle with the chunks just ahead."""

import math
from dataclasses import dataclass

import arguments
import objects
import transfers
from script import Dataset, Script, operation

TYPES = {"u8": 1, "u16": 2, "i32": 4, "f32": 4, "f64": 8, "i16be": 2}
# Time for the workers to finish what they have begun. Without it they may be in the middle of a chunk.
PAUSE_MILLISECONDS = 3


@dataclass
class Walk:
    """Along the first axis. It starts again when it reaches an end."""

    dataset: Dataset
    start: list[int]
    count: list[int]
    stride: int

    def row(self, steps: int) -> int:
        """Where it will be after so many."""
        return (self.start[0] + steps * self.stride) % max(self.dataset.dims[0] - self.count[0] + 1, 1)

    def reads(self, script: Script, steps: int) -> str:
        """To be repeated so many times."""
        # The interpreter's arithmetic is unsigned.
        stride = (self.row(1) - self.row(0)) % max(self.dataset.dims[0] - self.count[0] + 1, 1)
        selection = arguments.slab([self.row(0), *self.start[1:]], self.count)
        self.start[0] = self.row(steps)
        return operation("read", objects.handle(script, self.dataset), file=selection, step=[stride])

    def chunk_at(self, steps: int) -> list[int]:
        at = [self.row(steps), *self.start[1:]]
        return [place // side * side for place, side in zip(at, self.dataset.chunk, strict=True)]

    def chunk_ahead(self, script: Script) -> list[int]:
        steps_in_a_chunk = max(self.dataset.chunk[0] // abs(self.stride), 1)
        return self.chunk_at(script.choice([0, 1, 1, 2, 3, 5]) * steps_in_a_chunk)


def new_walk(script: Script) -> Walk:
    type_ = script.choice(list(TYPES))
    kib, rows = script.weighted({1: 1, 8: 2, 32: 3, 70: 3, 300: 1}), script.choice([1, 1, 1, 2, 5])
    chunk = [rows, kib * 1024 // TYPES[type_] // rows]
    across = script.choice([1, 1, 1, 2, 3]) if kib < 70 else 1
    layers = script.randint(10, 14 if kib > 70 else 40 // across + 8)
    dims = [layers * rows - script.randrange(rows), across * chunk[1] - script.choice([0, 0, 7])]
    limits = script.choice([dims, [math.inf, dims[1]], [math.inf] * 2] if dims[1] >= chunk[1] else [[math.inf] * 2])
    filters = arguments.lossless_filters(script, type_)
    dataset = objects.plain_dataset(script, script.choice(script.files), type_, dims, limits, chunk, filters)
    if script.chance(0.8):
        transfers.write_all(script, dataset)
    else:
        # Leaves chunks that were never written.
        part = {"file": arguments.slab([0, 0], [rows, dims[1]]), "step": [2 * rows]}
        script.emit("repeat", layers // 2, "write", dataset.handles[0], **part, **arguments.data(script))
    height = script.choice([rows, rows, 1, 2 * rows])
    stride = height * script.choice([1, 1, 1, 1, -1, -1, 2, 3, -2])
    start, count = ([0], [dims[1]]) if script.chance(0.7) else arguments.box(script, dims[1:], chunk[1:])
    return Walk(dataset, [0 if stride > 0 else dims[0] - height, *start], [height, *count], stride)


def write_ahead(script: Script, walk: Walk) -> None:
    """Through any of the dataset's handles, which may belong to another id of its file."""
    dataset, at = walk.dataset, walk.chunk_ahead(script)
    if script.chance(0.2):
        objects.second_open(script, dataset)
    if script.chance(0.4):
        objects.second_handle(script, dataset)
    whole = [min(side, length - place) for side, length, place in zip(dataset.chunk, dataset.dims, at, strict=True)]
    selection = arguments.slab(at, script.choice([whole, [1, 1], [1, whole[1]]]))
    script.emit("write", objects.handle(script, dataset), file=selection, **arguments.data(script))
    if script.chance(0.4):
        script.choice([transfers.flush, objects.close])(script, dataset)


def store_ahead(script: Script, walk: Walk) -> None:
    transfers.store_chunk(script, walk.dataset, walk.chunk_ahead(script))


def shrink(script: Script, walk: Walk) -> None:
    """To just ahead of the walk, and mostly back, after which those chunks hold the fill value."""
    dims = list(walk.dataset.dims)
    rows = walk.chunk_ahead(script)[0] + script.randrange(walk.dataset.chunk[0])
    transfers.set_extent(script, walk.dataset, [min(max(rows, walk.count[0]), dims[0]), dims[1]])
    if script.chance(0.8):
        transfers.set_extent(script, walk.dataset, dims)


def close(script: Script, walk: Walk) -> None:
    objects.close_dataset(script, walk.dataset)


def reopen(script: Script, _: Walk) -> None:
    objects.reopen_everything(script)


def fork(script: Script, walk: Walk) -> None:
    """The child walks on, and then its parent does from the same place."""
    steps, row = script.randint(1, 8), walk.start[0]
    reads = walk.reads(script, steps)
    walk.start[0] = row
    script.emit("fork repeat", steps, reads)


def jump(script: Script, walk: Walk) -> None:
    walk.start[0], walk.stride = script.randrange(walk.dataset.dims[0]), walk.stride * script.choice([1, -1])


def read_elsewhere(script: Script, walk: Walk) -> None:
    transfers.read(script, walk.dataset)


OF_ANY_FILE = {close: 2, reopen: 1, fork: 2, jump: 1, read_elsewhere: 1}
OF_A_WRITABLE_FILE = OF_ANY_FILE | {write_ahead: 10, store_ahead: 4, shrink: 4}


def go(script: Script, walks: list[Walk], steps: int) -> None:
    script.emit("repeat", steps, " ; ".join([walk.reads(script, steps) for walk in walks]))
    if script.chance(0.5):
        script.emit("pause", PAUSE_MILLISECONDS)


def walker(script: Script) -> None:
    script.codec_share = script.choice([0, 0.5, 1])
    for _ in range(script.choice([1, 1, 2])):
        objects.new_file(script, plain=True, close=None)
    walks = [new_walk(script) for _ in range(script.choice([1, 1, 2, 3]))]
    steps = script.randint(4, 9)
    if script.chance(0.3):
        # The first stretch ends just before it.
        walk = script.choice(walks)
        transfers.damage_chunk(script, walk.dataset, walk.chunk_at(steps))
    if script.chance(0.85):
        objects.reopen_everything(script, writable=script.chance(0.6))
    go(script, walks, steps)
    for _ in range(script.randint(0, 6)):
        walk = script.choice(walks)
        script.weighted(OF_A_WRITABLE_FILE if walk.dataset.writable else OF_ANY_FILE)(script, walk)
        go(script, walks if script.chance(0.8) else [walk], script.randint(4, 12))
