"""The outcomes of a host that includes trials.h, with what stock HDF5 then finds in each trial's file."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from support.series import series_values


@dataclass
class Trial:
    moment: int
    status: int
    struck: int
    failed_calls: int
    stderr: str
    lost: int

    @property
    def is_flawless(self):
        return (self.status, self.failed_calls, self.stderr, self.lost) == (0, 0, "", 0)

    @property
    def has_told(self):
        return self.failed_calls > 0 or "h5tame: could not store" in self.stderr


def lost_values(folder, name, length):
    """How many of a series' first values are not those of host.h."""
    try:
        with h5py.File(folder / "a.h5") as f:
            values = f[name][:length]
    except (OSError, KeyError, RuntimeError):
        return length
    return length - np.count_nonzero(values == series_values(len(values)))


def trials(result):
    """Also removes their folders from the current one."""
    found = []
    for line in result.stdout.splitlines():
        moment, status, struck, failed_calls, *lengths = map(int, line.split())
        folder = Path(str(moment))
        stderr = (folder / "stderr").read_text(errors="replace")
        lost = sum(lost_values(folder, f"d{n}", length) for n, length in enumerate(lengths) if length)
        found.append(Trial(moment, status, struck, failed_calls, stderr, lost))
        shutil.rmtree(folder)
    return found


def struck(result):
    """The trials that met their fault. There must be some, and the others must be flawless."""
    found = trials(result)
    assert [trial for trial in found if not trial.struck and not trial.is_flawless] == []
    assert any(trial.struck for trial in found)
    return [trial for trial in found if trial.struck]


def flawed(result):
    return [trial for trial in struck(result) if not trial.is_flawless]
