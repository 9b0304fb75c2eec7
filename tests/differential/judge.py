"""Runs random HDF5 programs stock and preloaded, compares them, and shrinks those that differ.

Program N of a run has the seed SEED + N, on every build. interpreter/main.c describes the programs' language.
"""

import argparse
import collections
import itertools
import random
import shlex
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from generator import generate
from program import Program
from runner import BUILDS, WORK, Runner
from shrinker import shrink
from verdict import Difference, Discarded, Verdict, judge

from builds import H5TAME

DEFAULT_PROGRAMS = 200
# A race shows only in some runs, so a shrunk program gets several to show it again.
ATTEMPTS = 5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**9), help="the first program's seed (default: random)")
    add(
        "--programs", type=int, help=f"how many for each build (default: {DEFAULT_PROGRAMS}, unless --seconds is given)"
    )
    add("--seconds", type=float, help="start no program after this long; the builds share the time")
    add("--builds", default="debian", help=f"some of {','.join(BUILDS)}, or all (default: debian)")
    add("--jobs", type=int, default=1, help="programs to run at once (default: 1)")
    add("--library", type=Path, default=H5TAME, help="the library to preload")
    add("--replay", type=Path, metavar="FILE", help="judge this program instead, and do not shrink it")
    add("--show", action="store_true", help="print the seed's program, and run nothing")
    add("--failures", type=int, default=1, help="stop a build after so many (default: 1)")
    add("--shrink-seconds", type=float, default=120, help="time to spend on each failure (default: 120)")
    add("--save", type=Path, default=WORK, metavar="FOLDER", help="where failing programs go")
    add("--verbose", action="store_true", help="name the programs that are discarded")
    arguments = parser.parse_args()
    arguments.builds = BUILDS if arguments.builds == "all" else arguments.builds.split(",")
    if unknown := set(arguments.builds) - set(BUILDS):
        parser.error(f"no such build: {', '.join(sorted(unknown))}; there are {', '.join(BUILDS)}")
    for path in () if arguments.show else (arguments.library, arguments.replay):
        if path and not path.is_file():
            parser.error(f"{path} is missing")
    if arguments.programs is None and arguments.seconds is None:
        arguments.programs = DEFAULT_PROGRAMS
    return arguments


def programs(arguments: argparse.Namespace) -> Iterator[Program]:
    if arguments.replay:
        yield Program.parse(arguments.replay.read_text())
        return
    deadline = time.monotonic() + (arguments.seconds or float("inf")) / len(arguments.builds)
    for seed in itertools.islice(itertools.count(arguments.seed), arguments.programs):
        if time.monotonic() > deadline:
            return
        yield generate(seed)


def verdicts(runner: Runner, candidates: Iterable[Program], jobs: int) -> Iterator[tuple[Program, Verdict]]:
    """In order."""
    with ThreadPoolExecutor(jobs) as pool:
        pending = collections.deque()
        for program in candidates:
            pending.append(pool.submit(lambda program: (program, judge(runner, program)), program))
            if len(pending) >= 2 * jobs - 1:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def report(runner: Runner, program: Program, difference: Difference, arguments: argparse.Namespace) -> None:
    print(f"\n{runner.build}: {program.origin}: differs at {difference.detail}", flush=True)
    if arguments.replay:
        return

    def fails(candidate: Program) -> bool:
        verdict = judge(runner, candidate)
        return isinstance(verdict, Difference) and verdict.where == difference.where

    short = shrink(program, fails, arguments.shrink_seconds)
    again = next((found for _ in range(ATTEMPTS) if isinstance(found := judge(runner, short), Difference)), None)
    arguments.save.mkdir(parents=True, exist_ok=True)
    path = arguments.save / f"{runner.build}-{program.origin.split(',')[0].replace(' ', '-')}.txt"
    path.write_text(str(short))
    print(f"\nShrunk from {len(program.lines)} lines to {len(short.lines)}:\n\n{short}")
    print(f"It differs at {again.detail}" if again else f"It agreed in {ATTEMPTS} more runs, so this may be a race.")
    library = [] if arguments.library == H5TAME else ["--library", str(runner.library)]
    options = shlex.join(["--replay", str(path), "--builds", runner.build, *library])
    print(f'To replay: make differential ARGS="{options}"\n', flush=True)


def judge_build(name: str, arguments: argparse.Namespace) -> int:
    """Gives the number of programs that differ."""
    runner = Runner(name, arguments.library.resolve())
    start, tally = time.monotonic(), collections.Counter(same=0, different=0, discarded=0)
    for program, verdict in verdicts(runner, programs(arguments), arguments.jobs):
        if isinstance(verdict, Difference):
            tally["different"] += 1
            report(runner, program, verdict, arguments)
        elif isinstance(verdict, Discarded):
            tally["discarded"] += 1
            if arguments.verbose or arguments.replay:
                print(f"{name}: {program.origin}: discarded, since {verdict.reason}", flush=True)
        else:
            tally["same"] += 1
        if tally["different"] >= arguments.failures:
            break
    counts = ", ".join(f"{count} {what}" for what, count in tally.items())
    origin = arguments.replay or f"seed {arguments.seed}"
    print(f"{name}: {counts}; from {origin}, in {time.monotonic() - start:.0f} s", flush=True)
    return tally["different"]


def main() -> int:
    arguments = parse_arguments()
    if arguments.show:
        print(generate(arguments.seed), end="")
        return 0
    return int(sum(judge_build(name, arguments) for name in arguments.builds) > 0)


if __name__ == "__main__":
    sys.exit(main())
