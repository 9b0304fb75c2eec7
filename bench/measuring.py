"""Runs one workload stock, tuned by hand and preloaded, in turn."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from builds import ROOT, WORKLOADS, Build, environment

Figures = dict[str, float]


@dataclass(frozen=True)
class Variant:
    preload: bool = False
    arguments: tuple[str, ...] = ()
    settings: dict[str, str] = field(default_factory=dict)


VARIANTS = {
    "stock": Variant(),
    "tuned": Variant(arguments=("--tuned",)),
    "h5tame": Variant(preload=True),
    "logged": Variant(preload=True, settings={"log": "out-log.jsonl"}),
}
# Noise only ever adds time, so the best run is the truest. Other figures are medians.
BEST = {"wall_s": min, "cpu_s": min, "first_rate": max, "last_rate": max}


@contextmanager
def prepared(workload: str, build: Build | None) -> Iterator[tuple[list[str], Path]]:
    """The command for a workload such as "groups read=1", and a folder with its input."""
    name, *options = workload.split()
    with tempfile.TemporaryDirectory(dir=ROOT / "target", prefix="bench-") as folder:
        scratch = Path(folder)
        if build:
            program = [str(build.compile(WORKLOADS / f"{name}.c", scratch / name, link=name != "appenders_copies"))]
        else:
            program = [sys.executable, str(WORKLOADS / name)]
        command = [*program, str(scratch), *options]
        only_writes = (
            name.startswith("appenders") or "write=1" in options or name == "groups" and "read=1" not in options
        )
        if not only_writes:
            subprocess.run([*command, "--prepare"], check=True, stdout=subprocess.DEVNULL, env=environment(False))
        yield command, scratch


def measure(workload: str, build: Build | None, variants: tuple[str, ...], repeats: int) -> dict[str, Figures]:
    runs: dict[str, list[Figures]] = {name: [] for name in variants}
    checksums = set()
    with prepared(workload, build) as (command, scratch):
        for _ in range(repeats):
            for name in variants:
                variant = VARIANTS[name]
                env = environment(variant.preload, **variant.settings)
                output = subprocess.check_output([*command, *variant.arguments], env=env, cwd=scratch, text=True)
                figures = json.loads(output.splitlines()[-1])
                checksums.add(figures.pop("checksum"))
                runs[name].append(figures | {"growth_mib": figures["peak_mib"] - figures["start_mib"]})
                for written in scratch.glob("out*"):
                    written.unlink()
    if len(checksums) > 1:
        sys.exit(f"{workload}: the runs read different data")
    return {
        name: {key: BEST.get(key, statistics.median)([run[key] for run in all_runs]) for key in all_runs[0]}
        for name, all_runs in runs.items()
    }
