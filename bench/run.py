"""Measures each workload stock, tuned by hand and preloaded, and holds the figures against our goals."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

from builds import DEBIAN, Build, conda
from measuring import Figures, measure

Results = dict[str, Figures]


@dataclass(frozen=True)
class Goal:
    what: str
    figure: Callable[[Results], float]
    least: float | None = None
    most: float | None = None

    def report(self, results: Results) -> tuple[bool, str]:
        figure = self.figure(results)
        if self.least is not None:
            return figure >= self.least, f"{self.what}: {figure:,.2f} (goal: {self.least:,} or more)"
        if self.most is not None:
            return figure <= self.most, f"{self.what}: {figure:,.2f} (goal: {self.most:,} or less)"
        return True, f"{self.what}: {figure:,.2f}"


@dataclass(frozen=True)
class Row:
    workload: str
    goals: tuple[Goal, ...] = ()
    variants: tuple[str, ...] = ("stock", "tuned", "h5tame")
    # Rows that compare times closely take more runs. A long row runs once, and only when asked for.
    repeats_factor: int = 1
    is_long: bool = False


def gain(what: str, key: str, least: float) -> Goal:
    return Goal(what, lambda results: results["stock"][key] / max(results["h5tame"][key], 0.01), least=least)


def cost(what: str, key: str, most: float) -> Goal:
    return Goal(what, lambda results: results["h5tame"][key] / results["stock"][key], most=most)


def under(what: str, key: str, most: float | None, variant: str = "h5tame") -> Goal:
    return Goal(what, lambda results: results[variant][key], most=most)


def no_cliff(entries: int, variant: str = "h5tame") -> tuple[Goal, ...]:
    return (
        Goal("entries made", lambda results: results[variant]["done"], least=entries),
        Goal("last rate over first", lambda r: r[variant]["last_rate"] / r[variant]["first_rate"], least=0.6),
    )


GROWTH, PEAK, FASTER = "times less growth", "times lower peak", "times faster"
NO_SLOWER = cost("times stock's time", "wall_s", 1.0)
SMALL_APPENDS = 12 * 30 * 256

ROWS = [
    Row("slices", (gain(GROWTH, "growth_mib", 15), cost("times stock's CPU", "cpu_s", 1.3))),
    Row("slices write=1 side=250 slices=62500 random=0", (gain(FASTER, "wall_s", 4),)),
    Row("slices.py", (gain(GROWTH, "growth_mib", 6), under("MiB added by the second pass", "second_pass_mib", 1))),
    Row(
        "appenders",
        (
            gain(PEAK, "peak_mib", 2.1),
            Goal("MiB kept at the end", lambda r: r["h5tame"]["end_mib"] - r["h5tame"]["start_mib"], most=16),
            NO_SLOWER,
        ),
    ),
    Row(
        "appenders_copies",
        (
            gain(PEAK, "peak_mib", 1.9),
            under("MiB kept after a rotation", "kept_mib", 24),
            NO_SLOWER,
            under("ms in the longest pause", "pause_ms", None),
            under("ms in stock's longest pause", "pause_ms", None, "stock"),
        ),
    ),
    Row("appenders files=100 gzip=4"),
    Row("appenders.py"),
    Row(
        "appenders files=12 rows=8 appends=256",
        (
            Goal(
                "microseconds that a log adds to an append",
                lambda r: (r["logged"]["wall_s"] - r["h5tame"]["wall_s"]) / SMALL_APPENDS * 1e6,
                most=0.5,
            ),
        ),
        ("stock", "tuned", "h5tame", "logged"),
        repeats_factor=10,
    ),
    Row("groups", (*no_cliff(20_000), under("MiB of growth", "growth_mib", 80))),
    Row("groups.py", (*no_cliff(12_000), under("MiB of growth", "growth_mib", 80))),
    Row(
        "groups read=1",
        (
            Goal("times the rate", lambda r: r["h5tame"]["last_rate"] / r["stock"]["last_rate"], least=300),
            under("MiB of growth", "growth_mib", 170),
        ),
    ),
    Row("vds_many_sources.py", (gain(GROWTH, "growth_mib", 3.5),)),
    Row("open_close", (cost("times stock's time", "wall_s", 1.05),), repeats_factor=5),
    Row("series"),
    Row("leaked_ids"),
    Row("planes_read.py"),
    Row("lookup_per_read.py"),
    Row("tiny_chunks_read.py"),
    Row("loader_workers.py"),
    Row("random_rows_unfiltered.py"),
    Row("nc_timestep_write.py"),
    Row(
        "groups entries=3700000 name=7 links=1 limit=900",
        (no_cliff(3_700_000)[0], under("MiB at the peak", "peak_mib", 128)),
        ("h5tame",),
        is_long=True,
    ),
    Row(
        "groups.py entries=1600000 name=7 limit=3600",
        (*no_cliff(1_600_000, "logged"), under("MiB of growth", "growth_mib", 128, "logged")),
        ("logged",),
        is_long=True,
    ),
]
COLUMNS = {"wall_s": "wall s", "cpu_s": "CPU s", "start_mib": "start MiB", "peak_mib": "peak MiB", "end_mib": "end MiB"}
RATES = {"first_rate": "first /s", "last_rate": "last /s"}


def run(row: Row, build: Build | None, repeats: int) -> int:
    """Prints a row, and counts the goals that it misses."""
    print(f"\n{row.workload}, on {build.name if build else 'the wheels'}", flush=True)
    results = measure(row.workload, build, row.variants, 1 if row.is_long else repeats * row.repeats_factor)
    columns = {key: title for key, title in (COLUMNS | RATES).items() if key in results[row.variants[0]]}
    print(f"{'':10}" + "".join(f"{title:>11}" for title in columns.values()))
    for name, figures in results.items():
        print(f"  {name:8}" + "".join(f"{figures[key]:11,.{3 if key.endswith('_s') else 1}f}" for key in columns))
    reports = [goal.report(results) for goal in row.goals]
    for is_met, text in reports:
        print(f"  {'' if is_met else 'MISSED':8}{text}")
    return sum(not is_met for is_met, _ in reports)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the rows that contain one of these")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each variant (default: 3)")
    parser.add_argument("--long", action="store_true", help="add the long rows: 20 minutes and 10 GB of disk")
    options = parser.parse_args()
    missed = 0
    for row in ROWS:
        if any(name in row.workload for name in options.names or [""]) and (options.long or not row.is_long):
            builds = [None] if ".py" in row.workload else [DEBIAN, conda("2.2.0")]
            missed += sum(run(row, build, options.repeats) for build in builds)
    print(f"\nGoals missed: {missed}")


if __name__ == "__main__":
    main()
