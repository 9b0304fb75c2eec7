"""Starts the `h5tame` command as a user would, in the test's folder."""

import subprocess
import sys
from pathlib import Path

from builds import COMMAND, environment

PYTHON = (sys.executable, "-I", "-S", "-c")
TIMEOUT = 300


def surroundings(**variables):
    """An environment in which the command leaves things only in the current folder's tmp/ and cache/."""
    Path("tmp").mkdir(exist_ok=True)
    own = {"TMPDIR": Path("tmp").resolve(), "XDG_CACHE_HOME": Path("cache").resolve(), "LIBH5TAME": ""}
    return environment(False) | {name: str(value) for name, value in (own | variables).items()}


def h5tame(*arguments, status=0, env=None, command=COMMAND, **options):
    """Runs it to its end, which must be with `status`. `options` are those of `subprocess.run`."""
    options |= {} if options.keys() & {"stdin", "input"} else {"stdin": subprocess.DEVNULL}
    options |= {"env": surroundings(**env or {}), "capture_output": True, "text": True, "timeout": TIMEOUT}
    result = subprocess.run([command, *arguments], **options)
    assert result.returncode == status, result.stderr
    return result


def paste(result):
    """Runs the last line that the command printed, in a shell and in another folder."""
    line = result.stderr.splitlines()[-1]
    assert " report " in line, result.stderr
    return subprocess.run(["bash", "-c", line], cwd="/", capture_output=True, text=True, check=True).stdout


def script(name, text):
    path = Path(name).resolve()
    path.write_text(text)
    path.chmod(0o755)
    return path
