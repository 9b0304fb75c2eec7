"""Questions that the tests ask of a log."""

from collections import Counter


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
