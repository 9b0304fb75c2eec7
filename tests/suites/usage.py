"""Tells from a log how much of a suite's work went through the cache and the queue, and why the rest did not."""

import json
from collections import Counter, defaultdict

# A suite in which one of these is zero has not tested what it is run for.
COUNTERS = ("cache_hits", "cache_misses", "queued_chunks", "gathered_writes")


class Usage:
    """Datasets are told apart by name, so tests that use the same names in a file of the same name count once."""

    def __init__(self, log):
        self.totals, self.datasets, self.reasons = Counter(), defaultdict(Counter), {}
        self.libraries = set()
        with log.open() as lines:
            for record in map(json.loads, lines):
                counters = {key: record.get(key, 0) for key in ("reads", "writes", *COUNTERS)}
                if record["type"] == "library" and record["attached"]:
                    self.libraries.add(record["version"])
                elif record["type"] == "totals":
                    self.totals.update(counters)
                elif record["type"] == "dataset" and (record["reads"] or record["writes"]):
                    name = tuple(record[key] for key in ("pid", "library", "file", "path"))
                    self.datasets[name].update(counters)
                    if reason := record.get("passed_through"):
                        self.reasons[name] = reason

    def unused(self):
        return [key for key in COUNTERS if not self.totals[key]]

    def lines(self):
        totals, datasets = self.totals, self.datasets.values()
        read, written = (sum(bool(dataset[key]) for dataset in datasets) for key in ("reads", "writes"))
        cached = sum(bool(dataset["cache_hits"] or dataset["cache_misses"]) for dataset in datasets)
        queued = sum(bool(dataset["gathered_writes"]) for dataset in datasets)
        yield f"attached to HDF5 {', '.join(sorted(self.libraries))}"
        yield (
            f"cache: {cached:,} of {read:,} datasets read; {totals['reads']:,} reads made "
            f"{totals['cache_hits']:,} hits and {totals['cache_misses']:,} misses"
        )
        yield (
            f"queue: {queued:,} of {written:,} datasets written; {totals['writes']:,} writes gave "
            f"{totals['gathered_writes']:,} pieces, gathered into {totals['queued_chunks']:,} chunks"
        )
        for reason, count in Counter(self.reasons.values()).most_common():
            yield f"{count:9,} datasets passed through: {reason}"
