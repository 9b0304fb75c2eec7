"""Runs one program stock and preloaded, and says whether the two agree."""

import itertools
import re
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import kills
from program import Program
from runner import Outcome, Runner

GARBAGE = [0, 85, 170]
# Stock leaves an entry on the error stack after a few successful calls, such as a read of nothing. An empty stack is
# right there too.
LEFTOVER = re.compile(r" leftover=\d+")


@dataclass(frozen=True)
class Difference:
    where: str  # "output", "files" or "kill"
    detail: str


@dataclass(frozen=True)
class Discarded:
    """Stock is no oracle for this program."""

    reason: str


Verdict = Difference | Discarded | None


def first_difference(where: str, stock: list[str], preloaded: list[str]) -> Difference | None:
    for number, (expected, found) in enumerate(itertools.zip_longest(stock, preloaded, fillvalue="nothing"), 1):
        if expected != found and LEFTOVER.sub("", expected) != found:
            detail = f"line {number} of the {where}\n  stock:     {expected}\n  preloaded: {found}"
            return Difference(
                where, detail + (f"\n  preloaded, at last: {preloaded[-1]}" if preloaded[-1:] != stock[-1:] else "")
            )
    return None


def crashed(outcome: Outcome, program: Program) -> bool:
    child_crashed = any(line != "fork: status=0" for line in outcome.lines() if line.startswith("fork:"))
    return child_crashed or outcome.status != (-signal.SIGKILL if "kill" in program.lines else 0)


def is_deterministic(runner: Runner, program: Program, folder: Path, outcome: Outcome) -> bool:
    """Whether stock does the same with other garbage in its memory."""
    others = [folder / f"garbage-{byte}" for byte in GARBAGE]
    if any(runner.stock(program, other, byte) != outcome for other, byte in zip(others, GARBAGE, strict=True)):
        return False
    # Not the first run's files, which the dump has changed if they were left unclosed.
    return len(set(runner.contents(*others))) == 1


def compare_files(runner: Runner, program: Program, folder: Path) -> Verdict:
    if "kill" in program.lines:
        lost = kills.lost_data(runner, program, folder)
        return Difference("kill", lost) if lost else None
    stock, preloaded = runner.contents(folder / "stock", folder / "preloaded")
    if stock is None:
        return Discarded("stock cannot dump its own files")
    return first_difference(
        "files", stock.splitlines(), ["stock crashes on them"] if preloaded is None else preloaded.splitlines()
    )


def judge(runner: Runner, program: Program) -> Verdict:
    with tempfile.TemporaryDirectory(prefix="h5tame-differential-") as name:
        folder = Path(name)
        stock = runner.stock(program, folder / "stock")
        if crashed(stock, program):
            return Discarded("stock crashes")
        preloaded = runner.preloaded(program, folder / "preloaded")
        verdict = first_difference("output", stock.lines(), preloaded.lines()) or compare_files(runner, program, folder)
        if isinstance(verdict, Difference) and not is_deterministic(runner, program, folder, stock):
            return Discarded("stock is not deterministic")
        return verdict
