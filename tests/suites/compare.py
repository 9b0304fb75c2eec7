"""Runs the test suites of HDF5 and its clients, stock and preloaded, and compares them test by test.

Each run's outcomes, output and log are kept in the results folder, as SUITE/CONFIGURATION*.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from c_suite import CSuite
from catalogue import SUITES
from usage import Usage

from builds import H5TAME, ROOT, environment

# The settings of the preloaded runs. A budget this small makes the cache evict and the queue stall.
CONFIGURATIONS = {
    "defaults": {},
    "small": {"budget": "1M", "log": "small.log"},
    "observe": {"mode": "observe"},
    "fixed": {"chunk_cache": "64K", "metadata_cache": "16K"},
}
USUAL = ["defaults", "small"]


def differences(stock, preloaded):
    if preloaded.status != stock.status:
        yield f"ended with status {preloaded.status}, and stock with {stock.status}"
    yield from preloaded.warnings
    for test in stock.outcomes | preloaded.outcomes:
        expected, got = (each.outcomes.get(test, "did not run") for each in (stock, preloaded))
        if got != expected and test.partition(": ")[0] not in preloaded.excused:
            yield f"{test} {got}, and in stock {expected}"


def faults(name, options):
    """Prints each run's figures, and yields what is wrong."""
    suite, folder = SUITES[name], options.results.resolve() / name
    if options.only:
        suite = replace(suite, only=tuple(options.only), least_passed=1)
    folder.mkdir(parents=True, exist_ok=True)
    stock = suite.run(folder / "stock", environment(False))
    print(f"{name}\n  {'stock':10}{stock}", flush=True)
    if Counter(stock.outcomes.values())["passed"] < suite.least_passed:
        yield f"fewer than {suite.least_passed} tests pass in stock: see {folder}/stock*"
        return
    for configuration in options.configuration or USUAL:
        settings = dict(CONFIGURATIONS[configuration])
        if "log" in settings:
            settings["log"] = folder / settings["log"]
            settings["log"].write_text("")
        variables = environment(False, **settings) | {"LD_PRELOAD": str(options.library.resolve())}
        preloaded = suite.run(folder / configuration, variables)
        print(f"  {configuration:10}{preloaded}", flush=True)
        for program, reason in preloaded.excused.items():
            print(f"{'':12}{program} may differ: {reason}", flush=True)
        yield from (f"{configuration}: {difference}" for difference in differences(stock, preloaded))
        if "log" in settings:
            usage = Usage(settings["log"])
            print(*(f"{'':12}{line}" for line in usage.lines()), sep="\n", flush=True)
            if not options.only:
                yield from (f"{configuration}: the log has no {counter}" for counter in usage.unused())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--configuration", action="append", choices=CONFIGURATIONS, help=f"default: {USUAL}")
    parser.add_argument("--only", action="append", metavar="PROGRAM", help="of hdf5 or netcdf, such as vds")
    parser.add_argument("--results", type=Path, default=ROOT / "target/suites", help="default: target/suites")
    parser.add_argument("--library", type=Path, default=H5TAME, help="the libh5tame.so to preload")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(SUITES)}")
    if options.only and not (len(options.suites) == 1 and isinstance(SUITES[options.suites[0]], CSuite)):
        parser.error("--only goes with one suite, hdf5 or netcdf")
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
