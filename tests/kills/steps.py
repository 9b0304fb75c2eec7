"""The language of the scripts that the writers carry out on one file.

A line is a verb, a name and three numbers, of which those not needed are `-` and 0. Datasets have one dimension, and
hold 32-bit integers or strings. What is written comes from a shared list of values, from the position SOURCE on.

create, open, flush, close                the file
group NAME
contiguous NAME LENGTH                    a new dataset
chunked, gzip, strings NAME CHUNK         a new, empty dataset that can grow
write, write_strings NAME START COUNT SOURCE
attribute NAME NUMBER COUNT SOURCE        sets a dataset's attribute `aNUMBER`
string_attribute NAME NUMBER 0 SOURCE
delete_attribute NAME NUMBER
release NAME, delete NAME                 closes a dataset, and deletes it
threads                                   two threads append the values to `log0` and `log1` until the file closes
fork - CLOSES MICROSECONDS                a child that may close the file; unless it first sleeps, the parent waits
kill_at - MOMENT                          see killer.c
die
"""

from typing import NamedTuple

import numpy as np

FILE = "a.h5"
LOGGED_AT_ONCE = 16
VALUE_COUNT = 1 << 22


class Step(NamedTuple):
    verb: str
    name: str = "-"
    a: int = 0
    b: int = 0
    c: int = 0

    @property
    def flushes(self):
        return self.verb in ("flush", "close")


def make_values():
    """Never zero. Stretches of them compress differently, so that a rewritten chunk often has to move."""
    random = np.random.default_rng(0)
    bits = random.integers(2, 31, VALUE_COUNT // 2048).repeat(2048)
    return random.integers(1, 1 << bits).astype("i4")


def text_of(value):
    return str(value).zfill(value % 200)
