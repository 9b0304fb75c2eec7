"""A suite of C programs and shell scripts from a Debian source package, built against the installed library.

NAME.mk builds it, once for each version of the package. Each line of its tests.txt is a command, which runs in a fresh
copy of built/. A command's exit status counts as one test, and each check that it announces as another.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from running import Run, execute, warnings_in
from usage import Usage

from builds import ROOT

HERE = Path(__file__).resolve().parent
# Only a hang takes this long, even on a busy machine.
LIMIT_S = 1200
# The quickest level of HDF5's tests.
VARIABLES = {"HDF5TestExpress": "3"}
HDF5_VERDICTS = {"PASSED": "passed", "*FAILED*": "failed", "-SKIP-": "skipped", "*WARNING*": "warned"}


def hdf5_checks(output: str) -> Iterator[tuple[str, str]]:
    """Most programs print "Testing NAME" and a verdict. The others print "Testing  -- NAME", and then only errors."""
    verdict = re.compile("|".join(map(re.escape, HDF5_VERDICTS)))
    for section in re.sub(r"(?m)^Skipping -- .*", "", output).split("Testing ")[1:]:
        heading, *lines = section.split("\n")
        if heading.startswith(" -- "):
            yield heading.removeprefix(" -- ").strip(), "passed"
            yield from ((line.strip(), "printed") for line in lines if line.strip())
        elif verdicts := verdict.findall(section):
            worst = "*FAILED*" if "*FAILED*" in verdicts else verdicts[0]
            yield verdict.split(heading)[0].strip(), HDF5_VERDICTS[worst]


def netcdf_checks(output: str) -> Iterator[tuple[str, str]]:
    """A check prints "*** NAME...", and then "ok." if it passes. The first that fails ends the program."""
    for name in re.findall(r"^\s*\*+ ?(.*?)\.\.\.\s*ok\.$", output, re.MULTILINE):
        yield name, "passed"


def name_of(command: str) -> str:
    return command.rpartition("./")[2].replace(" -only ", "-")


@dataclass(frozen=True)
class PrivateCheck:
    """A check that reads one of HDF5's caches through private functions, and so fails under h5tame."""

    reason: str
    # A pattern for the program's output that matches only if this check, and no other, was the first to fail.
    failure: str
    status: int = 1

    def explains(self, status: int, output: str) -> bool:
        return status == self.status and bool(re.search(self.failure, output, re.DOTALL))


@dataclass(frozen=True)
class CSuite:
    name: str
    # The Debian package of the library.
    package: str
    checks: Callable[[str], Iterator[tuple[str, str]]]
    # Somewhat fewer than pass in stock. A suite that no longer runs would otherwise agree with itself.
    least_passed: int
    # By the names of their commands.
    private_checks: dict[str, PrivateCheck] = field(default_factory=dict)
    # The names of the commands to run, or none for all.
    only: tuple[str, ...] = ()

    def build(self) -> Path:
        version = subprocess.check_output(["dpkg-query", "-W", "-f", "${Version}", self.package], text=True)
        folder = (ROOT / "target/env").resolve() / f"suite-{self.name}-{version.rpartition(':')[2]}"
        if not (folder / "source").exists():
            subprocess.run([HERE / "fetch-debian-source", self.package, folder / "source"], check=True)
        make = [
            "make",
            "--silent",
            f"--jobs={len(os.sched_getaffinity(0))}",
            "--file",
            HERE / f"{self.name}.mk",
            "tests.txt",
        ]
        subprocess.run(make, cwd=folder, env=os.environ | {"MAKEFLAGS": ""}, check=True)
        return folder

    def run(self, stem: Path, variables: dict[str, str]) -> Run:
        folder = self.build()
        commands = {name_of(command): command for command in (folder / "tests.txt").read_text().splitlines()}
        if unknown := set(self.only) - set(commands):
            raise SystemExit(f"{self.name} has no {unknown.pop()}, only {', '.join(commands)}")
        stem.mkdir(exist_ok=True)
        run = Run({}, 0, 0, [])
        for name in self.only or commands:
            output, log = stem / f"{name}.txt", stem / f"{name}.log"
            if "H5TAME_LOG" in variables:
                log.write_text("")
                status, cpu_s = run_command(commands[name], folder, variables | {"H5TAME_LOG": str(log)}, output)
                if not Usage(log).libraries:
                    run.warnings.append(f"{name}: the log shows no library that h5tame attached to")
                with log.open("rb") as part, open(variables["H5TAME_LOG"], "ab") as whole:
                    shutil.copyfileobj(part, whole)
            elif "LD_PRELOAD" in variables:
                status, cpu_s = run_command(commands[name], folder, variables, output)
            else:
                status, cpu_s = run_stock_once(commands[name], folder, variables, output)
            text = output.read_text(errors="replace")
            run.cpu_s += cpu_s
            run.warnings += [f"{name}: {warning}" for warning in warnings_in(text)]
            if (check := self.private_checks.get(name)) and check.explains(status, text):
                run.excused[name] = check.reason
            run.outcomes[name] = f"ended with status {status}" if status else "passed"
            run.outcomes |= numbered((f"{name}: {check}", outcome) for check, outcome in self.checks(text))
        return run


def numbered(outcomes: Iterator[tuple[str, str]]) -> dict[str, str]:
    """Programs repeat their checks with other settings; the later ones get a number."""
    seen, result = Counter(), {}
    for check, outcome in outcomes:
        seen[check] += 1
        result[f"{check} #{seen[check]}" if seen[check] > 1 else check] = outcome
    return result


def run_command(command: str, folder: Path, variables: dict[str, str], output: Path) -> tuple[int, float]:
    with tempfile.TemporaryDirectory(prefix="suite-") as scratch:
        shutil.copytree(folder / "built", scratch, copy_function=os.symlink, dirs_exist_ok=True)
        return execute(["sh", "-c", command], Path(scratch, "test"), variables | VARIABLES, output, LIMIT_S)


def run_stock_once(command: str, folder: Path, variables: dict[str, str], output: Path) -> tuple[int, float]:
    """A success is kept beside the build. A failure may be chance, so that is tried again the next time."""
    kept = folder / "stock" / f"{name_of(command)}.json"
    if kept.exists() and kept.stat().st_mtime > (folder / "tests.txt").stat().st_mtime:
        result = json.loads(kept.read_text())
        output.write_text(result["output"])
        return 0, result["cpu_s"]
    status, cpu_s = run_command(command, folder, variables, output)
    if status == 0:
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps({"output": output.read_text(errors="replace"), "cpu_s": cpu_s}))
    return status, cpu_s
