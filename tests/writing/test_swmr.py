"""A SWMR writer with a live reader, which take turns so that what the reader sees does not depend on timing."""

import itertools
import subprocess

import pytest

from builds import environment
from support.marks import OLDEST_AND_NEWEST

# A number is so many more values.
STEPS = "50 H5Dflush 6000 H5Fflush overwrite H5Dflush 350 2000 H5Dflush overwrite 50 H5Fflush".split()


def start(command, preload):
    env = environment(preload, counters="on")
    return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask(process, line):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().split()


@OLDEST_AND_NEWEST
@pytest.mark.parametrize("how", ["create", "open", "start"])
def test_a_live_reader_sees_what_it_would_with_stock(host, build, how, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seen = {}
    for preloads in itertools.product([False, True], repeat=2):
        with start([host("swmr_writer.c", build), how], preloads[0]) as writer:
            is_held = preloads[0] and how != "create"
            assert writer.stdout.readline() == ("held\n" if is_held else "not held\n")
            with start([host("swmr_reader.c", build)], preloads[1]) as reader:
                seen[preloads] = [ask(reader, "look")]
                for step in STEPS:
                    assert ask(writer, step) == ["done"]
                    seen[preloads].append(ask(reader, "look"))
        assert (writer.returncode, reader.returncode) == (0, 0)
    stock = seen[False, False]
    assert stock[0][:2] == ["6550", "0"] and stock[-1] == ["15000", "1", "14950"] * 2
    assert seen == dict.fromkeys(seen, stock)
