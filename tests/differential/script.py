"""A program while it is being generated: its lines, and what they leave open.

The record only steers the generator toward calls that succeed. Where it is wrong, a call fails on both sides.
"""

import itertools
import math
import random
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")
SLOTS = 64


@dataclass(eq=False)
class File:
    path: str
    options: dict[str, object]
    handles: list[str] = field(default_factory=list)
    writable: bool = True
    opened_twice: bool = False


@dataclass(eq=False)
class Dataset:
    file: File
    name: str
    type: str
    dims: list[int]
    max: list[float]
    chunk: list[int] | None = None
    filters: list[str] = field(default_factory=list)
    handles: list[str] = field(default_factory=list)
    links: list[tuple[File, str]] = field(default_factory=list)
    unused_rows: int = 0
    # Stock's results are defined only if a dataset is spared certain calls.
    virtual: bool = False
    is_source: bool = False
    damaged: bool = False
    unfilled: bool = False
    raw_edges: bool = False
    masked: bool = False
    shrunk: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def writable(self) -> bool:
        """For any write. Stock reads past the buffer in one to a virtual dataset that needs a conversion."""
        return self.file.writable and not self.virtual


@dataclass(eq=False)
class Space:
    slot: str
    dims: list[int]
    shifted: bool = False
    # For a file space that is kept with a memory space: their dataset, and the box that both select.
    dataset: Dataset | None = None
    memory: str | None = None
    box: list[int] | None = None


def listed(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def operation(*words: object, **options: object) -> str:
    """Options that are None are left out."""
    given = (
        f"{name}={value}" if not isinstance(value, list) else f"{name}={listed(value)}"
        for name, value in options.items()
        if value is not None
    )
    return " ".join([*map(str, words), *given])


class Script(random.Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.lines: list[str] = []
        self.files: list[File] = []
        self.datasets: list[Dataset] = []
        self.spaces: list[Space] = []
        self.thread: int | None = None
        self.is_elsewhere = False
        # The chance that an operation sets properties.
        self.unusual = self.weighted({0: 14, 0.1: 3, 0.35: 3})
        # The chance that a dataset has szip or a plug-in's filter, and a plug-in that the program never has.
        self.codec_share = self.weighted({0: 7, 0.3: 2, 0.8: 1})
        self.absent_plugin: str | None = None
        self._names = itertools.count()
        self._slots = {kind: itertools.cycle(range(SLOTS)) for kind in "fdstp"}

    def emit(self, *words: object, **options: object) -> None:
        prefix = "> " if self.is_elsewhere else "" if self.thread is None else f"@{self.thread} "
        self.lines.append(prefix + operation(*words, **options))

    def unset(self, *properties: str) -> None:
        """Takes them out of the lines so far."""
        self.lines = [re.sub(rf" \+({'|'.join(properties)})=\S+", "", line) for line in self.lines]

    def new_name(self, stem: str) -> str:
        return f"{stem}{next(self._names)}"

    def new_slot(self, kind: str) -> str:
        """One that nothing open is in, if there is any."""
        taken = {handle for owner in (*self.files, *self.datasets) for handle in owner.handles}
        candidates = (f"{kind}{number}" for number in itertools.islice(self._slots[kind], SLOTS))
        return next((slot for slot in candidates if slot not in taken), f"{kind}0")

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def maybe(self, probability: float, *values: T) -> T | None:
        return self.choice(values) if self.chance(probability) else None

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]
