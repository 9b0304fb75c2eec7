"""Random programs behave the same with h5tame as without, and the judge of that notices when they do not."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from builds import DEBIAN, ROOT, environment

DIFFERENTIAL = Path(__file__).parent / "differential"
# The first seed and the number of programs. No two builds get the same ones.
RUNS = {
    "debian": (0, 150),
    "1.10.1": (1000, 30),
    "1.12.2": (2000, 30),
    "1.14.6": (3000, 50),
    "2.2.0": (4000, 50),
    "wheel": (5000, 50),
}
SERIES = """file f0 a.h5 create
create d0 f0 data dims=0 max=inf chunk=4 filters=deflate1
repeat 10 append d0 rows=3
"""


@pytest.fixture
def judge(tmp_path):
    def judge(*arguments, status):
        command = [sys.executable, DIFFERENTIAL / "judge.py", "--save", tmp_path, *map(str, arguments)]
        variables = environment(preload=False) | {"PYTHONPATH": str(ROOT / "tools")}
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (status, ""), result.stdout + result.stderr
        return result.stdout

    return judge


@pytest.fixture
def spoiler(tmp_path):
    def spoiler(fault):
        return DEBIAN.compile(DIFFERENTIAL / "spoiler.c", tmp_path / "spoiler.so", "-shared", "-fPIC", f"-D{fault}")

    return spoiler


def agree(judge, name):
    seed, programs = RUNS[name]
    printed = judge("--builds", name, "--seed", seed, "--programs", programs, "--jobs", 2, status=0)
    assert int(re.search(r"(\d+) same", printed)[1]) >= 0.9 * programs, printed


def test_random_programs_agree_with_stock(judge, build):
    agree(judge, build.name)


@pytest.mark.conda
def test_random_programs_agree_with_a_stock_that_is_not_thread_safe(judge):
    agree(judge, "wheel")


def test_a_spoiled_read_is_found_shrunk_and_replayed(judge, spoiler, tmp_path):
    library = spoiler("READ")
    printed = judge("--library", library, "--seed", 0, "--programs", 50, status=1)
    [saved] = tmp_path.glob("*.txt")
    assert saved.read_text() in printed and f"--replay {saved}" in printed
    verbs = [line.split()[0] for line in saved.read_text().splitlines() if not line.startswith("#")]
    assert len(verbs) <= 6 and "read" in verbs, printed
    assert "1 different" in judge("--library", library, "--replay", saved, status=1)
    assert "1 same" in judge("--replay", saved, status=0)


@pytest.mark.parametrize(
    ("fault", "ending", "complaint"),
    [("CLOSE", "close d0", "of the files"), ("FLUSH", "flush f0\nappend d0\nkill", "that stock kept")],
    ids=["close", "kill"],
)
def test_data_lost_from_the_file_is_found(judge, spoiler, tmp_path, fault, ending, complaint):
    program = tmp_path / "program.txt"
    program.write_text(SERIES + ending)
    assert complaint in judge("--library", spoiler(fault), "--replay", program, status=1)
    assert "1 same" in judge("--replay", program, status=0)
