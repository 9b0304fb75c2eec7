"""Runs the test suites of HDF5's clients, stock and preloaded, and compares them test by test.

Each run's outcomes, output and log are kept in the results folder, as SUITE/CONFIGURATION.*.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from catalogue import SUITES
from usage import Usage

from builds import H5TAME, ROOT, environment

RECORDER = Path(__file__).resolve().with_name("recorder.py")
# The settings of the preloaded runs. A budget this small makes the cache evict and the queue stall.
CONFIGURATIONS = {
    "defaults": {},
    "small": {"budget": "1M", "log": "small.log"},
    "fixed": {"chunk_cache": "64K", "metadata_cache": "16K"},
}
USUAL = ["defaults", "small"]


@dataclass
class Run:
    outcomes: dict[str, str]
    status: int
    cpu_s: float
    # What h5tame printed, which it does only when something is wrong.
    warnings: list[str]

    def __str__(self):
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in Counter(self.outcomes.values()).most_common())
        return f"{counts}; {self.cpu_s:.1f} s of CPU"


def run(suite, stem, variables):
    outcomes, output = stem.with_suffix(".jsonl"), stem.with_suffix(".txt")
    outcomes.write_text("")
    command = [sys.executable, "-P", RECORDER, outcomes, *suite.arguments]
    with tempfile.TemporaryDirectory(prefix="suite-") as scratch, output.open("w") as sink:
        variables |= {"TMPDIR": scratch, "PYTHONHASHSEED": "0", "PYTHONPATH": ""}
        process = subprocess.Popen(command, env=variables, cwd=scratch, stdout=sink, stderr=sink)
        _, status, resources = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    records = map(json.loads, outcomes.read_text().splitlines())
    lines = output.read_text(errors="replace").splitlines()
    return Run(
        {record["test"]: record["outcome"] for record in records},
        process.returncode,
        resources.ru_utime + resources.ru_stime,
        [line[line.index("h5tame: ") :] for line in lines if "h5tame: " in line],
    )


def differences(stock, preloaded):
    if preloaded.status != stock.status:
        yield f"ended with status {preloaded.status}, and stock with {stock.status}"
    yield from preloaded.warnings
    for test in stock.outcomes | preloaded.outcomes:
        expected, got = (each.outcomes.get(test, "did not run") for each in (stock, preloaded))
        if got != expected:
            yield f"{test} {got}, and in stock {expected}"


def faults(name, options):
    """Prints each run's figures, and yields what is wrong."""
    suite, folder = SUITES[name], options.results.resolve() / name
    folder.mkdir(parents=True, exist_ok=True)
    stock = run(suite, folder / "stock", environment(False))
    print(f"{name}\n  {'stock':10}{stock}", flush=True)
    if Counter(stock.outcomes.values())["passed"] < suite.least_passed:
        yield f"fewer than {suite.least_passed} tests pass in stock: see {folder}/stock.txt"
        return
    for configuration in options.configuration or USUAL:
        settings = dict(CONFIGURATIONS[configuration])
        if "log" in settings:
            settings["log"] = folder / settings["log"]
            settings["log"].write_text("")
        variables = environment(False, **settings) | {"LD_PRELOAD": str(options.library.resolve())}
        preloaded = run(suite, folder / configuration, variables)
        print(f"  {configuration:10}{preloaded}", flush=True)
        yield from (f"{configuration}: {difference}" for difference in differences(stock, preloaded))
        if "log" in settings:
            usage = Usage(settings["log"])
            print(*(f"{'':12}{line}" for line in usage.lines()), sep="\n", flush=True)
            yield from (f"{configuration}: the log has no {counter}" for counter in usage.unused())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--configuration", action="append", choices=CONFIGURATIONS, help=f"default: {USUAL}")
    parser.add_argument("--results", type=Path, default=ROOT / "target/suites", help="default: target/suites")
    parser.add_argument("--library", type=Path, default=H5TAME, help="the libh5tame.so to preload")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(SUITES)}")
    if not options.library.is_file():
        parser.error(f"{options.library} does not exist")
    count = 0
    for name in options.suites or SUITES:
        for fault in faults(name, options):
            count += 1
            print(f"  FAULT     {fault}", flush=True)
    print(f"Faults: {count}")
    return count > 0


if __name__ == "__main__":
    sys.exit(main())
