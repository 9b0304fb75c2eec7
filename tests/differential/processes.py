"""Programs in which one process reads a file while another changes it. sharing.py judges what the reader sees.

The writer ends each round with a snapshot, which flushes the file and keeps a copy for the judge. It frees no space,
except by adding to a compressed chunk: a reader of freed space sees whatever the file's layout has put there, in stock
too.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import arguments
import objects
import transfers
from script import Dataset, File, Script

TYPES = ["u8", "i32", "i32", "f64", "i16be", "record"]
# Under these a chunk keeps its size, and so its place.
IN_PLACE = [[], [], [], ["shuffle"], ["fletcher32"]]
COMPRESSED = [["deflate1"], ["shuffle", "deflate4"]]
NO_LOCK = {"+file_locking": 0}
# Longer than a tick of the clock by which a file's time of change is kept.
PAUSE_MILLISECONDS = 30


@contextmanager
def in_second_process(script: Script, is_so: bool = True) -> Iterator[None]:
    before, script.is_elsewhere = script.is_elsewhere, is_so
    yield
    script.is_elsewhere = before


@dataclass
class Reader:
    """It knows the datasets as they were when it opened the file."""

    script: Script
    is_second: bool
    # HDF5 empties a dataset's chunk cache when it is closed, as it is after each access in h5py's f["x"][...].
    closes: float
    file: str = ""
    extents: dict[Dataset, list[int]] = field(default_factory=dict)
    slots: dict[Dataset, str] = field(default_factory=dict)

    def emit(self, *words: object, **options: object) -> None:
        with in_second_process(self.script, self.is_second):
            self.script.emit(*words, **options)

    def note_extents(self) -> None:
        self.extents = {dataset: list(dataset.dims) for dataset in self.script.datasets if dataset.size}

    def open(self, path: str, **options: object) -> None:
        self.file = self.script.new_slot("f")
        self.emit("file", self.file, path, "read", cache=self.script.maybe(0.15, 0, 2000), **options)

    def close_datasets(self) -> None:
        while self.slots:
            self.emit("close", self.slots.popitem()[1])

    def look(self) -> None:
        script = self.script
        for dataset, dims in script.choices(list(self.extents.items()), k=script.randint(1, 5)) if self.extents else ():
            if dataset not in self.slots:
                self.slots[dataset] = script.new_slot("d")
                self.emit("open", self.slots[dataset], self.file, dataset.name, cache=script.maybe(0.1, 0, 300))
            at, box = ([0] * len(dims), dims) if script.chance(0.4) else arguments.box(script, dims, dataset.chunk)
            self.emit("look", self.slots[dataset], dataset.name, type=dataset.type, at=at, box=box)
        if script.chance(self.closes):
            self.close_datasets()


def new_dataset(script: Script, file: File, filters: list[list[str]]) -> None:
    """Written in full. Some have an index that outgrows a small metadata cache."""
    if script.chance(0.12):
        dims, chunk, type_ = [script.randint(80, 120), script.randint(160, 200)], [1, 2], "u8"
    else:
        (dims, chunk), type_ = arguments.small_shape(script), script.choice(TYPES)
    storage = ([math.inf] * len(dims), chunk, script.choice(filters)) if script.chance(0.9) else (dims, None, [])
    transfers.write_all(script, objects.plain_dataset(script, file, type_, dims, *storage))


def overwrite(script: Script, dataset: Dataset) -> None:
    if dataset.filters not in COMPRESSED:
        selection = script.maybe(0.6, arguments.slab(*arguments.box(script, dataset.dims, dataset.chunk)))
        script.emit("write", objects.handle(script, dataset), file=selection, seed=script.randrange(1000))


def grow(script: Script, dataset: Dataset) -> None:
    for _ in range(script.randint(1, 3)):
        if text := transfers.appending(script, dataset, times := script.choice([1, 3, 20]), ahead=None):
            script.emit("repeat", times, text)


def change(script: Script, steps: list) -> None:
    for _ in range(script.randint(1, 5)):
        script.choice(steps)(script, script.choice(script.datasets))


def publish(script: Script, file: File) -> None:
    script.emit("snapshot", file.handles[0], script.new_name("state") + ".h5")
    if script.chance(0.1):
        script.emit("pause", PAUSE_MILLISECONDS)


def new_file(script: Script, filters: list[list[str]], **options: object) -> File:
    file = objects.new_file(script, plain=True, close=None, **options)
    for _ in range(script.randint(1, 4)):
        new_dataset(script, file, filters)
    publish(script, file)
    return file


def close_file(script: Script, file: File) -> None:
    for dataset in script.datasets:
        objects.close_dataset(script, dataset)
    script.emit("close", file.handles.pop())


def forked_reader(script: Script) -> None:
    """Reads through the ids that it has inherited, while its parent goes on."""
    file = new_file(script, IN_PLACE + COMPRESSED)
    if script.chance(0.3):
        close_file(script, file)
        objects.open_file(script, file)
    if script.chance(0.5):
        change(script, [grow, overwrite, transfers.read])
        publish(script, file)
    reader = Reader(script, is_second=True, closes=0.1, file=file.handles[0])
    reader.slots = {dataset: dataset.handles[0] for dataset in script.datasets if dataset.handles}
    reader.note_extents()
    script.emit("spawn", "fork")
    for _ in range(script.randint(1, 3)):
        if script.chance(0.3):
            reader.look()
        change(script, [grow, grow, overwrite, transfers.attribute])
        publish(script, file)
        reader.look()
    script.emit("leave", by=script.maybe(0.3, "exit", "close"))
    change(script, [grow, overwrite, transfers.read])


def spawn_reader(script: Script) -> Reader:
    """Either it or the writer is the second process, which may be stock. What follows is the writer's."""
    script.emit("spawn", script.choice(["exec", "exec", "stock"]))
    script.is_elsewhere = script.chance(0.5)
    return Reader(script, is_second=not script.is_elsewhere, closes=script.choice([0.1, 1]))


def separate_reader(script: Script) -> None:
    """Opens the file after a flush or a close, and polls it. One of the two processes has locking off."""
    reader = spawn_reader(script)
    steps = script.choice([[overwrite], [grow], [grow, overwrite, transfers.attribute]])
    writer_locks, writer_closes = script.chance(0.6), script.chance(0.4)
    file = new_file(script, IN_PLACE + COMPRESSED, **{} if writer_locks else NO_LOCK)
    # In the newest format, stock may refuse a file that is open for writing, whatever the locks.
    writer_closes |= file.options["format"] == "latest"
    for round_ in range(script.randint(2, 4)):
        if round_:
            if not file.handles:
                objects.open_file(script, file)
            change(script, steps)
            publish(script, file)
        if writer_closes:
            close_file(script, file)
        if not round_ or script.chance(0.25):
            reader.close_datasets()
            if round_:
                reader.emit("close", reader.file)
            reader.open(file.path, **NO_LOCK if writer_locks or script.chance(0.5) else {})
            reader.note_extents()
        reader.look()


def copied_over(script: Script) -> None:
    """The reader's file is overwritten with another of the same layout."""
    reader = spawn_reader(script)
    file = new_file(script, IN_PLACE)
    reader.note_extents()
    for round_ in range(script.randint(2, 4)):
        if round_:
            objects.open_file(script, file)
            change(script, [overwrite])
            publish(script, file)
        close_file(script, file)
        script.emit("overwrite", "current.h5", file.path, by=script.maybe(0.5, "truncating"))
        if not round_ or script.chance(0.4):
            # An earlier id of the file stays open.
            reader.close_datasets()
            reader.open("current.h5")
        reader.look()
