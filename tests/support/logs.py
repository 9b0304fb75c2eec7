"""Reads h5tame's log, and answers the questions that tests ask of it."""

import json
from collections import Counter
from pathlib import Path


class Log(list):
    def of(self, kind, /, **fields):
        return Log(r for r in self if r["type"] == kind and all(r.get(key) == value for key, value in fields.items()))

    def total(self, field):
        return sum(record[field] for record in self)

    def most(self, field):
        return max(record[field] for record in self)

    def per(self, keys, field):
        """The sum of a field of the dataset records, for each value of these keys. Zeros are left out."""
        sums = Counter()
        for record in self.of("dataset"):
            values = tuple(record[key] for key in keys.split())
            sums[values if len(values) > 1 else values[0]] += record[field]
        return dict(+sums)

    def until(self, mark):
        """The records between the previous mark and this one."""
        marks = [-1] + [n for n, record in enumerate(self) if record["type"] == "mark"]
        end = self.index({"type": "mark", "name": mark})
        return Log(self[marks[marks.index(end) - 1] + 1 : end])


def read_log(path):
    return Log(map(json.loads, Path(path).read_text().splitlines()))


def read_log_so_far(path):
    """For a program that still runs: it may not have made the file yet, or be in the middle of a line."""
    if not path.exists():
        return Log()
    return Log(map(json.loads, path.read_text().split("\n")[:-1]))


def logs_in(folder):
    """All the logs in a folder and below it, as one."""
    return Log(record for file in sorted(Path(folder).rglob("*.jsonl")) for record in read_log(file))
