"""Compiles the interpreter for a build of HDF5, and runs it stock or preloaded."""

import hashlib
import importlib.util
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from program import Program

from builds import DEBIAN, ROOT, Build, conda, environment

SOURCES = Path(__file__).parent / "interpreter"
WORK = ROOT / "target/differential"
CONDA_VERSIONS = ["1.10.1", "1.12.2", "1.14.6", "2.2.0"]
BUILDS = ["debian", *CONDA_VERSIONS, "wheel"]
# A program takes well under a second, so this much is a deadlock even on a busy machine.
PATIENCE = 60
MALFORMED = 64
END_OF_FOLDER = "end of folder\n"


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None for a hang
    stdout: str
    stderr: str

    def lines(self) -> list[str]:
        ending = "hangs" if self.status is None else f"ends with status {self.status}"
        return [*self.stdout.splitlines(), *(f"stderr: {line}" for line in self.stderr.splitlines()), ending]


def wheel() -> tuple[Build, list[str]]:
    """The library of h5py's wheel, which is not thread-safe. conda-forge's newest headers fit it."""
    libraries = Path(importlib.util.find_spec("h5py").origin).parent.with_name("h5py.libs")
    link = WORK / "wheel/libhdf5.so"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(next(libraries.glob("libhdf5-*")))
    return Build("wheel", conda(CONDA_VERSIONS[-1]).include, link.parent), [f"-Wl,-rpath,{libraries}"]


def compiled(name: str) -> Path:
    """The interpreter, which is kept until its sources change."""
    build, flags = wheel() if name == "wheel" else (DEBIAN if name == "debian" else conda(name), [])
    if not build.library.exists():
        raise SystemExit(f"{build.library} is missing; `make test CONDA=1` installs conda-forge's builds")
    sources = sorted(SOURCES.glob("*.[ch]"))
    digest = hashlib.sha256(b"".join([bytes(build.library), *(source.read_bytes() for source in sources)]))
    path = WORK / f"interpreter-{name}-{digest.hexdigest()[:12]}"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        first, *others = (source for source in sources if source.suffix == ".c")
        build.compile(first, path.with_name(f"{path.name}.{os.getpid()}"), *map(str, others), *flags).rename(path)
    return path


def execute(command: list[object], folder: Path, variables: dict[str, str]) -> Outcome:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "errors": "replace"}
    with subprocess.Popen(command, cwd=folder, env=variables, start_new_session=True, **pipes) as process:
        try:
            printed = process.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return Outcome(None, *process.communicate())
    return Outcome(process.returncode, *printed)


class Runner:
    def __init__(self, build: str, library: Path) -> None:
        self.build, self.library = build, library
        self.interpreter = compiled(build)
        self.plain = environment(preload=False)

    def stock(self, program: Program, folder: Path, garbage: int = 0) -> Outcome:
        """`garbage` is the byte that glibc fills new and freed memory with."""
        return self._run("run-in-turn", program, folder, self.plain | {"MALLOC_PERTURB_": str(garbage)})

    def preloaded(self, program: Program, folder: Path) -> Outcome:
        variables = environment(preload=False, **program.settings) | {"LD_PRELOAD": str(self.library)}
        return self._run("run", program, folder, variables)

    def contents(self, *folders: Path, mode: str = "dump") -> list[str | None]:
        """What stock finds in each folder, or None from the one on that made it crash."""
        dumps = execute([self.interpreter, mode, *folders], folders[0], self.plain).stdout.split(END_OF_FOLDER)[:-1]
        return [*dumps, *[None] * (len(folders) - len(dumps))]

    def _run(self, mode: str, program: Program, folder: Path, variables: dict[str, str]) -> Outcome:
        folder.mkdir()
        (folder / "program.txt").write_text(str(program))
        outcome = execute([self.interpreter, mode, "program.txt"], folder, variables)
        if outcome.status == MALFORMED:
            raise ValueError(f"{outcome.stderr}{program}")
        return outcome
