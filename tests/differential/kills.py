"""Checks that a kill costs no flushed data that stock would have kept.

More runs of stock tell which elements that is. One dies right after the last flush, and gives the flushed values. Two
run to a normal end, one of them writing inverted values after the flush: an element that has its flushed value in both
was not written since.
"""

from pathlib import Path

import numpy as np
from program import Program
from runner import Runner

Chunks = dict[str, np.ndarray]


def parse(dump: str | None) -> Chunks:
    """Each readable chunk by its dataset and offset. The last axis has the bytes of an element."""
    chunks = {}
    for line in (dump or "").splitlines():
        if " bytes=" in line:
            name, at, box, digits = line.split()
            shape = [int(length) for length in box.removeprefix("box=").split(",") if length]
            values = np.frombuffer(bytes.fromhex(digits.removeprefix("bytes=")), np.uint8)
            chunks[f"{name} {at}"] = values.reshape(*shape, -1)
    return chunks


def still_there(flushed: np.ndarray, later: np.ndarray | None) -> np.ndarray:
    """For each flushed element of a chunk, whether a later state of the chunk has it."""
    same = np.zeros(flushed.shape[:-1], bool)
    if later is not None and later.ndim == flushed.ndim and later.shape[-1] == flushed.shape[-1]:
        common = tuple(slice(min(lengths)) for lengths in zip(same.shape, later.shape[:-1], strict=True))
        same[common] = (flushed[common] == later[common]).all(axis=-1)
    return same


def lost_data(runner: Runner, program: Program, folder: Path) -> str | None:
    """Describes the first loss, given the killed runs in the folders `stock` and `preloaded`."""
    lines = program.lines[: program.lines.index("kill")]
    flushes = [number for number, line in enumerate(lines, 1) if line.startswith("flush f")]
    if not flushes:
        return None
    before, after = lines[: flushes[-1]], lines[flushes[-1] :]
    variants = {"flushed": (*before, "kill"), "finished": lines, "inverted": (*before, "invert", *after)}
    for name, variant in variants.items():
        runner.stock(Program(variant), folder / name)
    # The last two may be torn enough to crash the dump, which then gives nothing more.
    dumps = runner.contents(*(folder / name for name in (*variants, "stock", "preloaded")), mode="elements")
    flushed, *witnesses, preloaded = map(parse, dumps)
    for chunk, values in flushed.items():
        promised = np.logical_and.reduce([still_there(values, witness.get(chunk)) for witness in witnesses])
        if lost := np.count_nonzero(promised & ~still_there(values, preloaded.get(chunk))):
            how = "changed" if chunk in preloaded else "unreadable"
            return f"{chunk}: {lost} flushed elements that stock kept are {how}"
    return None
