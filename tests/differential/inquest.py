"""Checks that a kill costs no flushed data, whatever stock would have lost.

The file is recovered by opening it for writing under h5tame, and that is killed once too. Stock must then open it, and
find it as of its last flush. A run of stock that ends normally right after that flush shows what that is. The last
close and a fresh open count as flushes too. A flush of a dataset may count as one of the file, and must as one of that
dataset. A kill within a flush may leave either state. After any other kill, all this must hold before the recovery too.

Only unfiltered data may be newer, since it is overwritten in place. Each byte must then be one that the program has put
there since, which a run of stock traces.
"""

import itertools
import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from program import Program
from runner import Outcome, Progress, Runner
from script import operation
from sharing import elements, numbers, region

PIECE = re.compile(r"(\S+):(\S+) at=(\S+) box=(\S+) bytes=(\w*)")
TRACE = re.compile(r"(?m) traced=(\S+) at=(\S+) box=(\S+) bytes=(\w*)")
UNFILTERED = re.compile(r"(?m)^\S+:(\S+) class=.* filters=0")
# How many chunks of fill values are stored depends on what was in HDF5's cache.
STORED = re.compile(r" stored=\d+")
STORES_EVERYTHING = ("flush", "close", "restart")


@dataclass(frozen=True)
class Loss:
    detail: str
    is_fault: bool = False


def contrast(flushed: str, surviving: str) -> str:
    """Long lines are shown from just before they part."""
    same = len(os.path.commonprefix([flushed, surviving]))
    old, new = (
        line[:200] if same < 160 else f"{line[:60]}...{line[same - 20 :][:140]}" for line in (flushed, surviving)
    )
    return f"  flushed:   {old}\n  surviving: {new}"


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


def flushes(lines: tuple[str, ...]) -> list[int]:
    """The numbers of lines after which the file may be found: the last sure flush, and later ones that may be.

    The last line is the one that was killed.
    """
    found, open_slots, closes_strongly = [], set(), False
    for number, line in enumerate(lines, 1):
        is_sure = may_be = False
        match line.split():
            case ["file", slot, _, mode, *options]:
                is_sure, closes_strongly = mode != "create" and not open_slots, "close=strong" in options
                open_slots.add(slot)
            case ["create" | "open", slot, *_]:
                open_slots.add(slot)
            case ["flush", slot, *options] if slot in open_slots:
                is_sure, may_be = slot.startswith("f") or "by=file" in options, True
            case ["close", slot, *_] if slot in open_slots:
                open_slots = set() if slot.startswith("f") and closes_strongly else open_slots - {slot}
                is_sure = not open_slots
            case ["restart"]:
                is_sure, open_slots = True, set()
            case ["ask", _, "chunks"]:
                # h5tame flushes before it tells where chunks lie, since the program may read them by itself.
                may_be = True
        if is_sure and number < len(lines):
            found = [number]
        elif found and (is_sure or may_be):
            found.append(number)
    return found


def dataset_flushes(lines: tuple[str, ...]) -> dict[str, int]:
    """The number of the last line that surely flushed each dataset, unless it has been deleted or renamed."""
    found, names = {}, {}
    for number, line in enumerate(lines[:-1], 1):
        match line.split():
            case ["create" | "open", slot, _, name, *_]:
                names[slot] = name
            case ["flush", slot, *_] if slot in names:
                found[names[slot]] = number
            case ["close", slot, *_]:
                names = {} if slot.startswith("f") else {other: names[other] for other in names.keys() - {slot}}
            case ["restart"]:
                names = {}
            case ["delete", _, name, *_]:
                found.pop(name, None)
                names = {slot: other for slot, other in names.items() if other != name}
    return found


def part_of(dump: str, dataset: str | None) -> list[str]:
    return [line for line in dump.splitlines() if dataset is None or line.split()[0].endswith(f":{dataset}")]


class Inquest:
    """Into the file that a killed, preloaded run has left in a folder."""

    def __init__(self, runner: Runner, program: Program, folder: Path) -> None:
        self.runner, self.program, self.folder, self.death = runner, program, folder, Progress.of(folder)
        *before, last = without_early_death(program).lines[: self.death.line + 1]
        last = "live on" if last == "kill" else re.sub(r"^repeat \d+", f"repeat {self.death.iteration + 1}", last)
        self.lines = (*before, last)
        self.folders = (folder.with_name(f"witness-{number}") for number in itertools.count())

    def dump(self, folder: Path) -> str:
        """Of a copy, since it changes a file that is marked as in use."""
        [dump] = self.runner.contents(shutil.copytree(folder, next(self.folders), symlinks=True), mode="elements")
        return STORED.sub("", dump or "stock crashes on the file")

    def recover(self) -> str | None:
        """Gives what went wrong, if anything did."""
        [path] = self.folder.glob("*.h5")
        opens = (f"file f0 {path} write", "close f0")
        # Any of its first few writes will do.
        killed = (f"kill write={1 + len(self.lines) % 4}", *opens)
        for lines in (killed, opens):
            outcome = self.runner.preloaded(replace(self.program, lines=lines), next(self.folders))
        is_silent = outcome.lines() == ["file f0:", "close f0:", "ends with status 0"]
        return None if is_silent else f"the recovery, which says {outcome.lines()}"

    def unexplained(self, flush: int, flushed: dict[re.Match, re.Match]) -> str | None:
        """Takes pieces of unfiltered datasets, each with what has survived in its place."""
        corners = {}
        for piece in flushed:
            corners.setdefault(piece[2], []).extend([numbers(piece[3]), numbers(piece[3]) + numbers(piece[4])])
        traces = (
            operation("trace", name, at=list(np.min(ends, 0)), box=list(np.ptp(ends, 0)))
            for name, ends in corners.items()
        )
        witness = Program((*self.lines[:flush], *traces, *self.lines[flush:]))
        states = TRACE.findall(self.runner.stock(witness, next(self.folders)).stdout)
        for old, new in flushed.items():
            ours = elements(new[4], new[5])
            known = ours == elements(old[4], old[5])
            for _, at, box, digits in (state for state in states if state[0] == old[2]):
                values = elements(box, digits)[region(numbers(old[3]) - numbers(at), ours.shape[:-1])]
                common = tuple(map(slice, values.shape))
                known[common] |= ours[common] == values
            if not known.all():
                return f"{old[2]} at={old[3]}: {np.count_nonzero(~known)} bytes are neither old nor new"
        return None

    def against(self, flush: int, survivors: str, dataset: str | None) -> Loss:
        """Compares one dataset, or the whole file."""
        self.runner.stock(Program(self.lines[:flush]), folder := next(self.folders))
        expected = self.dump(folder)
        unfiltered, overwritten = set(UNFILTERED.findall(expected)), {}
        pairs = itertools.zip_longest(part_of(expected, dataset), part_of(survivors, dataset), fillvalue="nothing")
        for theirs, ours in pairs:
            if theirs == ours:
                continue
            old, new = PIECE.fullmatch(theirs), PIECE.fullmatch(ours)
            if not (old and new and old.groups()[:4] == new.groups()[:4] and old[2] in unfiltered):
                return Loss(f"the flush of line {flush}\n{contrast(theirs, ours)}", True)
            overwritten[old] = new
        if not overwritten:
            return Loss("with the file exactly as flushed")
        if complaint := self.unexplained(flush, overwritten):
            return Loss(f"the flush of line {flush}\n  {complaint}", True)
        return Loss("with the file as flushed, but for newer unfiltered data")

    def against_any(self, candidates: list[int], survivors: str, when: str, dataset: str | None = None) -> Loss:
        faults = []
        for flush in candidates:
            if not (loss := self.against(flush, survivors, dataset)).is_fault:
                return loss
            faults.append(loss.detail)
        return Loss("\n  and at ".join(faults) + f"\n  {when}; {self.moment()}", True)

    def in_file(self, candidates: list[int], survivors: str, when: str) -> Loss:
        for dataset, flush in dataset_flushes(self.lines).items():
            since = [candidate for candidate in candidates if candidate >= flush]
            if since != candidates and (loss := self.against_any(since, survivors, when, dataset)).is_fault:
                return loss
        return self.against_any(candidates, survivors, when)

    def moment(self) -> str:
        return f"killed in line {self.death.line + 1} ({self.lines[-1][:20]}) after {self.death.writes} system calls"

    def loss(self) -> Loss:
        # A program that is being shrunk may have lost its file.
        if not (candidates := flushes(self.lines)) or not any(self.folder.glob("*.h5")):
            return Loss("before any flush")
        before = self.dump(self.folder)
        if complaint := self.recover():
            return Loss(f"{complaint}\n  {self.moment()}", True)
        after = self.dump(self.folder)
        needs_recovery = before != after
        if needs_recovery and candidates[-1] != len(self.lines):
            if (loss := self.in_file(candidates, before, "before the recovery")).is_fault:
                return loss
        loss = self.in_file(candidates, after, "after the recovery")
        return loss if loss.is_fault or not needs_recovery else Loss(f"{loss.detail}, once recovered")
