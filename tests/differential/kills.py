"""Checks that a kill costs no flushed data that stock would have kept.

Stock killed right after the last flush, or fresh open, shows what was flushed. Two more runs of stock go as far as the
killed one did and end normally, one of them writing inverted values after the flush. An element that has its flushed
value in both was not written since, and must still have it. Any other that is still in its dataset must be readable.

Stock makes other system calls than h5tame, so the comparable moment is the operation in which the kill came. An element
may be lost if stock loses it at the start of that operation, at its end, or before any of its writes.

Beyond that there are the risks of docs/limits.md, in which the file's layout decides what is lost. Each is counted
apart, and accepted only if it costs stock flushed data in the same operation: a kill within a flush or a close; the
loss of filtered chunks that have been written to since the flush; and the flush of a dataset alone, which does not
record the file's new end. What that should have kept is shown by a run of stock that ends normally right after it.
"""

import bisect
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from program import Program
from runner import Outcome, Progress, Runner

# Stock is killed before so many of an operation's last writes, which in a flush are of metadata, and as many of the
# others. Leaving some out only makes the judge stricter.
MOST_MOMENTS = 64
PIECE = re.compile(r"(\S+ (?:at=\S*|attribute \S+ read=0)) (?:box|dims)=(\S*) (bytes|values)=(\w*)")
FILTERED = re.compile(r"(?m)^(\S+) class=.* filters=[1-9]")
STORES_EVERYTHING = ("flush", "close", "restart")

# By the name of a chunk or an attribute: its elements, with their bytes on the last axis; or a flag for each element.
Pieces = dict[str, np.ndarray]


@dataclass(frozen=True)
class Loss:
    detail: str
    is_fault: bool = False


def parse(dump: str | None) -> Pieces:
    """What is readable. Where the dump has only a hash, that is one element."""
    pieces = {}
    for name, box, form, digits in PIECE.findall(dump or ""):
        shape = [int(length) for length in box.split(",") if length and form == "bytes"] or [1]
        pieces[name] = np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(*shape, -1)
    return pieces


def find(flushed: np.ndarray, later: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For each flushed element, whether a later state of its piece has it at all, and with the same value."""
    present, same = np.zeros((2, *flushed.shape[:-1]), bool)
    if later is not None and later.ndim == flushed.ndim and later.shape[-1] == flushed.shape[-1]:
        common = tuple(slice(min(lengths)) for lengths in zip(same.shape, later.shape[:-1], strict=True))
        present[common], same[common] = True, (flushed[common] == later[common]).all(axis=-1)
    return present, same


def count(flags: Pieces) -> int:
    return sum(map(np.count_nonzero, flags.values()))


class Promise:
    """What must survive of the pieces whose names have the pattern, given the dumps of the three runs of stock."""

    def __init__(self, pattern: str, *dumps: str | None) -> None:
        """Any further dumps are from right after a change of extent. What that cut off need not survive."""
        flushed, plain, inverted, *resized = dumps
        resized = list(map(parse, resized))
        self.flushed = {name: values for name, values in parse(flushed).items() if pattern in name}
        self.readable, self.untouched, self.rewritten = {}, {}, set()
        filtered, ends = set(FILTERED.findall(flushed or "")), (parse(plain), parse(inverted))
        for name, values in self.flushed.items():
            (self.readable[name], same), (_, same_too) = (find(values, end.get(name)) for end in ends)
            for state in resized:
                self.readable[name] &= find(values, state.get(name))[0]
            self.untouched[name] = same & same_too & self.readable[name]
            is_chunk = " at=" in name and name.split()[0] in filtered
            if is_chunk and not all(np.array_equal(values, end.get(name)) for end in ends):
                self.rewritten.add(name)

    def broken_in(self, state: Pieces) -> Pieces:
        losses = {}
        for name, values in self.flushed.items():
            present, same = find(values, state.get(name))
            if (lost := (self.readable[name] & ~present) | (self.untouched[name] & ~same)).any():
                losses[name] = lost
        return losses


def operations(line: str) -> list[list[str]]:
    return [text.split() for text in re.sub(r"^repeat \d+ ", "", line).split(" ; ")]


def without_early_death(program: Program) -> Program:
    """With as many lines, and as much output."""
    return replace(program, lines=tuple(re.sub(r"^kill .*", "live on", line) for line in program.lines))


def while_both_lived(stock: Outcome, killed: Outcome) -> tuple[Outcome, Outcome]:
    printed = re.sub(r"(?m)^kill \S+:", "live on:", killed.stdout[: killed.stdout.rfind("\n") + 1])
    return replace(stock, stdout="".join(stock.stdout.splitlines(True)[: printed.count("\n")])), replace(
        killed, stdout=printed
    )


def circumstances(program: Program, folder: Path) -> list[str]:
    death = Progress.of(folder)
    verb = operations(program.lines[death.line])[death.operation][0]
    if verb == "kill" or not death.is_inside:
        moment = "between calls"
    else:
        moment = "in a flush or a close" if verb in STORES_EVERYTHING else "in another call"
    before = "\n".join(program.lines[: death.line])
    facts = {
        moment: True,
        "in a file that existed": ".h5 write" in before,
        "with filters": "filters=" in before,
        "with a budget of 1 MiB or less": "budget" in program.settings,
    }
    return [f"killed {fact}" for fact, is_so in facts.items() if is_so]


class Inquest:
    """Into the files that a killed, preloaded run has left in a folder."""

    def __init__(self, runner: Runner, program: Program, folder: Path) -> None:
        self.runner, self.folder, self.death = runner, folder, Progress.of(folder)
        lines = without_early_death(program).lines
        self.before, self.last = lines[: self.death.line], lines[self.death.line]
        self.verb = operations(self.last)[self.death.operation][0]
        self.folders = (folder.with_name(f"witness-{number}") for number in itertools.count())

    def run(self, *lines: str) -> Path:
        self.runner.stock(Program(lines), folder := next(self.folders))
        return folder

    def contents(self, folder: Path) -> Pieces:
        """Nothing, if the file is torn enough to crash the dump."""
        return parse(*self.runner.contents(folder, mode="elements"))

    def flushes(self) -> list[tuple[int, str]]:
        """The line after the file's last flush, and after a later one of a dataset; and how their pieces are named."""
        found, names = [], {}
        for number, line in enumerate(self.before, 1):
            match line.split():
                case ["create" | "open", slot, _, name, *_]:
                    names[slot] = name
                case ["flush", _, "by=file"] | ["file", _, _, "write", *_]:
                    found = [(number, "")]
                case ["flush", slot, *_] if slot.startswith("f"):
                    found = [(number, "")]
                case ["flush", slot, *_] if slot in names:
                    found[1:] = [(number, f":{names[slot]} at=")]
        return found

    @functools.cached_property
    def survivors(self) -> Pieces:
        return self.contents(self.folder)

    def moments(self) -> Iterator[tuple[str, ...]]:
        """Programs that kill stock within the operation."""
        number = self.death.iteration * len(operations(self.last)) + self.death.operation + 1
        yield from ((*self.before, f"kill operation={n}", self.last, "kill") for n in (number + 1, number))
        if self.death.is_inside and self.verb != "kill":
            yield from self.writes(number)

    def writes(self, number: int) -> Iterator[tuple[str, ...]]:
        def dying_at(write: int) -> tuple[str, ...]:
            return (*self.before, f"kill operation={number} write={write}", self.last, "kill")

        def is_within(write: int) -> bool:
            return Progress.of(self.run(*dying_at(write)))[:3] == (self.death.line + 1, *self.death[1:3])

        bound = next(2**power for power in itertools.count() if not is_within(2**power))
        end = bisect.bisect(range(bound), False, bound // 2, key=lambda write: not is_within(write))
        last = range(max(2, end - MOST_MOMENTS), end)
        return map(dying_at, [*reversed(last), *range(2, last.start, max(1, last.start // MOST_MOMENTS))])

    def promise(self, start: int, pattern: str) -> Promise:
        head, tail = self.before[:start], self.before[start:]
        if self.verb != "kill":
            tail = (*tail, re.sub(r"^repeat \d+", f"repeat {self.death.iteration + 1}", self.last))
        witnesses = (
            self.run(*head, *([] if pattern else ["kill"])),
            self.run(*head, *tail),
            self.run(*head, "invert", *tail),
            *(self.run(*head, *tail[:count]) for count, line in enumerate(tail, 1) if line.startswith("extent ")),
        )
        return Promise(pattern, *self.runner.contents(*witnesses, mode="elements"))

    def loss_since(self, start: int, pattern: str) -> Loss:
        promise = self.promise(start, pattern)
        if not (ours := promise.broken_in(self.survivors)):
            return Loss("having lost nothing that was flushed")
        left, theirs = ours, []
        for moment in self.moments():
            theirs.append(promise.broken_in(self.contents(self.run(*moment))))
            left = {
                name: rest for name, lost in left.items() if (rest := lost & ~theirs[-1].get(name, np.False_)).any()
            }
            if not left:
                return Loss("having lost only what stock loses in the same call")
        amount = "more" if count(ours) > max(map(count, theirs)) else "no more"
        if left.keys() <= promise.rewritten and any(lost.keys() & promise.rewritten for lost in theirs):
            return Loss(f"at risk from rewritten, filtered chunks: lost other elements than stock, and {amount}")
        if self.verb in STORES_EVERYTHING and self.death.is_inside and any(theirs):
            return Loss(f"at risk from a torn flush or close: lost other elements than stock, and {amount}")
        if pattern and any(theirs):
            return Loss(f"at risk from the flush of a dataset alone: lost other elements than stock, and {amount}")
        name = next(iter(left.keys() - promise.rewritten or left))
        return Loss(
            f"{name}: {left[name].sum()} flushed elements that stock kept are "
            f"{'changed' if name in self.survivors else 'unreadable'}\n"
            f"  killed in line {self.death.line + 1} ({self.verb}), after {self.death.writes} of its system calls; "
            f"lost {count(ours)} elements in all, and stock {max(map(count, theirs))} at most",
            is_fault=True,
        )

    def loss(self) -> Loss:
        losses = [self.loss_since(*flush) for flush in self.flushes()] or [Loss("before any flush")]
        return max(losses, key=lambda loss: (loss.is_fault, "at risk" in loss.detail, loss.detail))
