"""Judges what a process reads of a file that another changes.

Each element must be what stock gives, or fresher: a value that has been in the file since. Stock's snapshots show
those. Where stock gives a value that never was, it is no oracle for that read. Where it fails, so may h5tame.
"""

import functools
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from program import Program
from runner import Runner

LOOK = re.compile(r"look \S+: (\S+) at=(\S+) box=(\S+) (?:bytes=(\w*)|fails)")
PIECE = re.compile(r"(?m)^(\S+):(\S+) at=(\S+) box=(\S+) bytes=(\w*)")
CHANGES = re.compile(r"(> )?(repeat \d+ )?(write|append|extent|create) ")


def numbers(text: str) -> np.ndarray:
    return np.array(text.split(","), int)


def elements(box: str, digits: str) -> np.ndarray:
    """With their bytes on the last axis."""
    return np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(*numbers(box), -1)


def region(at: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(at, shape, strict=False))


def assemble(pieces: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    last_at, last = pieces[-1]
    whole = np.zeros((*(last_at + last.shape[:-1]), last.shape[-1]), np.uint8)
    for at, values in pieces:
        whole[region(at, values.shape)] = values
    return whole


def with_harmless_children(program: Program) -> Program:
    """Their ends change no file."""
    return replace(program, lines=tuple(re.sub(r"^leave .*", "leave", line) for line in program.lines))


def fails_to_open(program: Program, expected: str, found: str) -> bool:
    """Whether stock's reader met a header that points past the end of the file as it knows it, and ours did not."""
    is_shared = any(line.startswith("spawn ") for line in program.lines)
    return is_shared and bool(re.fullmatch(r"open \S+:", found)) and "in=H5FD_read" in expected


def looks_between_flushes(program: Program) -> bool:
    """As a program may once it has been shrunk. What is in the file then is not defined."""
    is_changed = True
    for line in program.lines:
        verb = line.removeprefix("> ").split()[0]
        if verb == "look" and is_changed:
            return True
        is_changed = verb != "snapshot" and (is_changed or bool(CHANGES.match(line)))
    return False


class History:
    """Of the file that stock's run of a program has shared."""

    def __init__(self, runner: Runner, program: Program, folder: Path) -> None:
        self.runner, self.folder = runner, folder
        lines = (line.removeprefix("> ").split() for line in program.lines)
        self.snapshots = [words[2] for words in lines if words[0] == "snapshot"]

    @functools.cached_property
    def datasets(self) -> dict[tuple[str, str], np.ndarray]:
        """By snapshot and name. A dump changes the files, so it gets copies."""
        copy = shutil.copytree(self.folder, self.folder.with_name("history"), symlinks=True)
        [dump] = self.runner.contents(copy, mode="elements")
        pieces = {}
        for path, name, at, box, digits in PIECE.findall(dump or ""):
            pieces.setdefault((path, name), []).append((numbers(at), elements(box, digits)))
        return {key: assemble(parts) for key, parts in pieces.items()}

    def complaint(self, earlier_output: list[str], expected: str, found: str) -> str | None:
        """About a `look` that differs from stock's, if it breaks the rule."""
        name, at, box, theirs = LOOK.match(expected).groups()
        if not (match := LOOK.match(found)):
            return "there is no such read"
        paths = self.snapshots[: sum(line.startswith("snapshot ") for line in earlier_output)]
        shape = tuple(numbers(box))
        states = [self.datasets[key][region(numbers(at), shape)] for p in paths if (key := (p, name)) in self.datasets]
        if not states or states[-1].shape[:-1] != shape:
            return None
        # A program that is being shrunk may read another type than the file has.
        if any(digits and len(digits) != 2 * states[-1].size for digits in (theirs, match[4])):
            return None

        def has_been(values: np.ndarray, among: list[np.ndarray]) -> np.ndarray:
            flags = np.zeros(shape, bool)
            for state in among:
                common = region(np.zeros(len(shape), int), state.shape)
                flags[common] |= (values[common] == state).all(axis=-1)
            return flags

        if theirs is not None and not has_been(elements(box, theirs), states).all():
            return None
        if match[4] is None:
            return None if theirs is None else "the read fails"
        ours = elements(box, match[4])
        right, is_as_fresh = np.zeros(shape, bool), np.full(shape, theirs is None)
        for state in states:
            if theirs is not None:
                is_as_fresh |= has_been(elements(box, theirs), [state])
            right |= is_as_fresh & has_been(ours, [state])
        if right.all():
            return None
        stale = np.count_nonzero(has_been(ours, states) & ~right)
        return f"of {right.size} elements, {stale} are stale and {np.count_nonzero(~right) - stale} were never there"
