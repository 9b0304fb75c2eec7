"""Runs rows under two builds of h5tame in turn, to show whether a change has made any of them slower or larger."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from builds import Build
from measuring import Failure, Figures, measure_in, prepared, summary
from rows import Row

# A row is worse if it takes this many times as long, or has a peak that is this much higher in both ways.
SLOWER = 1.05
LARGER = 1.05
LARGER_MIB = 1


@dataclass
class Comparison:
    earlier: list[Figures] = field(default_factory=list)
    later: list[Figures] = field(default_factory=list)

    def both(self, key: str) -> tuple[float, float]:
        return summary(self.earlier)[key], summary(self.later)[key]

    def ratio(self, key: str) -> float:
        earlier, later = self.both(key)
        return later / earlier

    def is_worse(self, clock: str) -> bool:
        earlier, later = self.both("peak_mib")
        return self.ratio(clock) > SLOWER or later > max(earlier * LARGER, earlier + LARGER_MIB)

    def needs_another_pair(self, clock: str, pairs: list[int]) -> bool:
        """Noise only ever adds time, so a row that looks worse is run again, up to the last number of `pairs`."""
        done = len(self.later)
        return done < pairs[0] or done < pairs[-1] and self.is_worse(clock)


def compare(row: Row, build: Build | None, earlier: Path, later: Path, clock: str, pairs: list[int]) -> Comparison:
    comparison = Comparison()
    with prepared(row.workload, build) as scratch:
        while comparison.needs_another_pair(clock, pairs):
            for library, runs in ((earlier, comparison.earlier), (later, comparison.later)):
                results = measure_in(scratch, row.workload, build, {"h5tame": 1}, "none", library, **row.settings)
                runs.append(results["h5tame"])
    return comparison


def run(cases: list[tuple[Row, Build | None]], earlier: Path, later: Path, clock: str, pairs: list[int]) -> int:
    """Prints a line for each, and counts those that are worse."""
    print(f"{'':8}{'earlier s':>10}{'time':>7}{'peak':>7}{'pairs':>7}")
    worse, comparisons = 0, []
    for row, build in cases:
        try:
            comparison = compare(row, build, earlier, later, clock, pairs)
        except Failure as failure:
            print(f"FAILED  {row.title(build)}: {failure}", flush=True)
            worse += 1
            continue
        comparisons.append(comparison)
        worse += comparison.is_worse(clock)
        figures = f"{comparison.both(clock)[0]:10.3f}{comparison.ratio(clock):7.2f}{comparison.ratio('peak_mib'):7.2f}"
        mark = "WORSE" if comparison.is_worse(clock) else ""
        print(f"{mark:8}{figures}{len(comparison.later):7}  {row.title(build)}", flush=True)
    for what, key in (("time", clock), ("peak", "peak_mib")):
        if logs := [math.log(comparison.ratio(key)) for comparison in comparisons]:
            print(f"Geometric mean of the {what}: {math.exp(sum(logs) / len(logs)):.3f}")
    return worse
