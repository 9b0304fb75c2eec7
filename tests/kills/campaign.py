"""Kills programs that write and flush, and has stock HDF5 check each file against a model of what was flushed.

A case is a workload, a writer, and whether it has threads or forks. It is killed at random times, and at each system
call of a flush. Each file is then recovered by `h5tame recover` or by an open under h5tame, which may be killed too.
One that needed no recovery must have been right before that. The status is 1 if any file is wrong, or if over 2% of
1,000 or more kills at random times left one that needed recovery.
"""

import argparse
import collections
import functools
import itertools
import random
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from inspection import Model, fault_in, isolated
from steps import FILE, Step
from writers import WRITERS, Writer, prepare

from builds import COMMAND, DEBIAN, RELEASES, ROOT, conda, environment
from workloads import COMPANIES, WORKLOADS, generate

FLUSHES = 16
KILLS_PER_SCRIPT = 10
MOST_NEEDING_RECOVERY, ENOUGH_KILLS = 0.02, 1000
NEEDS_RECOVERY = 3
COLUMNS = ["at random times", "torn by those", "at system calls", "torn by these", "in recovery", "wrong"]


class Case(NamedTuple):
    workload: str
    writer: str
    company: str

    def is_tried(self):
        # netCDF deletes no variables, and is not thread-safe.
        if self.writer == "netcdf" and (self.workload == "deletes" or self.company == "threads"):
            return False
        return self.company == "alone" or self.workload in ("logger", "mixed")


class Trials:
    """The kills of one case."""

    def __init__(self, case, writer, tools, arguments):
        self.case, self.writer, self.tools, self.arguments = case, writer, tools, arguments
        self.random, self.counts = random.Random(f"{arguments.seed} {' '.join(case)}"), collections.Counter()
        self.is_netcdf = case.writer == "netcdf"

    def new_script(self, flushes):
        steps = generate(self.case.workload, self.case.company, self.random.random(), flushes, self.is_netcdf)
        return steps, Model(steps)

    def kill_at_random_times(self, kills):
        while self.counts["at random times"] < kills and not self.counts["failed to run"]:
            steps, model = self.new_script(FLUSHES)
            whole = self.writer.run(steps)
            self.judge(whole, model, "not killed")
            for _ in range(min(KILLS_PER_SCRIPT, kills - self.counts["at random times"])):
                run = self.writer.run(steps, kill_after=self.random.uniform(0, whole.seconds))
                if run.flushes < whole.flushes:
                    self.counts["at random times"] += 1
                    self.counts["torn by those"] += self.judge(run, model, "killed at a random time")

    def kill_at_each_call(self):
        """Of a script's last flush or close but one, and of the fork before that."""
        steps, model = self.new_script(self.random.randint(4, 7))
        last = max(position for position, step in enumerate(steps[:-1]) if step.flushes)
        first = last - (steps[last - 1].verb == "fork")
        stride = self.arguments.stride
        for moment in itertools.count(self.random.randint(1, stride), stride):
            killed = [*steps[:first], Step("kill_at", a=moment), *steps[first : last + 1], Step("die")]
            run = self.writer.run(killed)
            self.counts["at system calls"] += 1
            self.counts["torn by these"] += self.judge(run, model, f"killed at moment {moment}")
            if run.flushes == sum(step.flushes for step in killed) or self.counts["failed to run"]:
                return

    def judge(self, run, model, how):
        """Says whether the file needed recovery."""
        evidence = {name: (self.writer.folder / name).read_bytes() for name in (FILE, "script.txt")}
        logged = run.logged if self.case.company == "threads" else ()
        inspect = functools.partial(fault_in, self.writer.file, model.states[run.flushes], logged, self.is_netcdf)
        is_torn = False
        if run.status not in (0, -signal.SIGKILL):
            self.counts["failed to run"] += 1
            fault = f"the writer ended with status {run.status}"
        elif self.arguments.stock or self.arguments.journal == "off":
            subprocess.run(["h5clear", "--status", self.writer.file], capture_output=True)
            fault = isolated(inspect)
        else:
            is_torn = self.command("--check").returncode == NEEDS_RECOVERY
            fault = None if is_torn else isolated(inspect)
            fault = fault or self.recover(is_torn) or isolated(functools.partial(inspect, adds=True))
        if fault:
            self.report(f"{how}, after flush {run.flushes}: {fault}", evidence)
        return is_torn

    def command(self, *options, **variables):
        command = [COMMAND, "recover", *options, self.writer.file]
        return subprocess.run(command, env=environment(False) | variables, capture_output=True, text=True)

    def recover(self, is_torn):
        """Gives what went wrong, if anything did."""
        opening = [Step("open"), Step("close")]
        while is_torn and self.random.random() < 0.6:
            moment = int(2 ** self.random.uniform(0, 5))
            if self.random.random() < 0.5:
                status = self.command(LD_PRELOAD=str(self.tools / "killer.so"), KILL_AT=str(moment)).returncode
            else:
                status = self.writer.run([Step("kill_at", a=moment), *opening]).status
            if status != -signal.SIGKILL:
                break
            self.counts["in recovery"] += 1
        if self.random.random() < 0.5:
            return "an open under h5tame fails" if self.writer.run(opening).status else None
        result = self.command()
        # A kill in the middle of writing one journal over another leaves that.
        is_harmless = result.returncode == 0 or "its journal is damaged" in result.stdout
        return None if is_harmless else f"h5tame recover says {result.stdout + result.stderr}"

    def report(self, fault, evidence):
        self.counts["wrong"] += 1
        if self.counts["wrong"] > 1:
            return
        kept = self.arguments.save / "-".join(self.case)
        kept.mkdir(parents=True, exist_ok=True)
        for name, content in evidence.items():
            (kept / name).write_bytes(content)
        print(f"{kept}: {fault}", flush=True)


def try_case(case, tools, arguments):
    with (
        tempfile.TemporaryDirectory(dir=tools) as folder,
        Writer(case.writer, tools, Path(folder), not arguments.stock, journal=arguments.journal) as writer,
    ):
        trials = Trials(case, writer, tools, arguments)
        trials.kill_at_random_times(arguments.random)
        for _ in range(arguments.flushes):
            trials.kill_at_each_call()
    return trials.counts


def print_table(results):
    """Gives the totals."""

    def row(label, cells):
        print(f"| {label:14} |" + "".join(f" {cell:>15} |" for cell in cells))

    def total(label, counts):
        sums = sum(counts, collections.Counter())
        row(label, (f"{sums[column]:,}" for column in COLUMNS))
        return sums

    row("Kills", COLUMNS)
    row("---", ["--:"] * len(COLUMNS))
    for field in Case._fields:
        for value in dict.fromkeys(getattr(case, field) for case in results):
            total(value, (counts for case, counts in results.items() if getattr(case, field) == value))
    return total("all", results.values())


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**9), help="of the scripts (default: random)")
    add("--random", type=int, default=20, metavar="N", help="kills at random times, for each case (default: 20)")
    add("--flushes", type=int, default=1, metavar="N", help="flushes to kill at each call, for each case (default: 1)")
    add("--stride", type=int, default=1, metavar="N", help="kill only at every Nth call of those")
    add("--workloads", nargs="+", default=list(WORKLOADS), choices=WORKLOADS)
    add("--writers", nargs="+", default=WRITERS, choices=WRITERS)
    add("--companies", nargs="+", default=COMPANIES, choices=COMPANIES)
    # Where HDF5 seeks before it writes, as 1.10.1 does, a child moves its parent's position: forks fail in stock too.
    add("--build", choices=RELEASES, help="of HDF5 for the C writers (default: Debian's)")
    add("--stock", action="store_true", help="without h5tame; each file gets `h5clear --status`")
    add("--journal", choices=["on", "off"], default="on", help="off: likewise, but under h5tame")
    add("--jobs", type=int, default=1, help="cases to run at once (default: 1)")
    add("--save", type=Path, default=ROOT / "target/kills", metavar="FOLDER", help="for each case's first wrong file")
    arguments = parser.parse_args()
    cases = itertools.starmap(Case, itertools.product(arguments.workloads, arguments.writers, arguments.companies))
    arguments.cases = [case for case in cases if case.is_tried()]
    if not arguments.cases:
        parser.error("there is no such case; only logger and mixed have threads and forks")
    if min(arguments.stride, arguments.jobs) < 1:
        parser.error("--stride and --jobs take 1 or more")
    return arguments


def main():
    arguments = parse_arguments()
    print(f"{len(arguments.cases)} cases, with --seed {arguments.seed}", flush=True)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(arguments.jobs) as pool:
        prepare(Path(folder), conda(arguments.build) if arguments.build else DEBIAN)
        counts = pool.map(functools.partial(try_case, tools=Path(folder), arguments=arguments), arguments.cases)
        totals = print_table(dict(zip(arguments.cases, counts, strict=True)))
    share = totals["torn by those"] / max(1, totals["at random times"])
    print(f"\n{totals['wrong']} files were wrong, and {1 - share:.1%} of the kills at random times needed no recovery.")
    return totals["wrong"] > 0 or share > MOST_NEEDING_RECOVERY and totals["at random times"] >= ENOUGH_KILLS


if __name__ == "__main__":
    sys.exit(int(main()))
