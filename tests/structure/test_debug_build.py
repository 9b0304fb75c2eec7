"""Real work breaks neither the order of locks nor an assertion. Only the debug build, which `make test` makes, checks.

It prints a lock that is taken out of order. A failed assertion is a contained panic, which only the log tells of.
"""

import subprocess
from contextlib import closing
from dataclasses import replace

import pytest
from generator import generate
from runner import LOG, Runner

from builds import DEBIAN, ROOT, environment

DEBUG_BUILD = ROOT / "target/debug/libh5tame.so"
# How many differential programs of each kind.
PROGRAMS = {"mixed": 6, "reader": 2, "appender": 1, "lifetimes": 1, "threaded": 1, "forked_reader": 1}
# Each is a source below tests/, its arguments, and settings.
HOSTS = [
    ("crash_safety/hosts/every_layer.c", "", {"threads": 1}),
    ("concurrency/hosts/unlocked_threads.c", "4 500", {"budget": "16K", "checkpoint": "5ms"}),
    ("concurrency/hosts/fork_storm.c", "looks", {}),
    ("concurrency/hosts/signal_actions.c", "", {}),
    ("concurrency/hosts/signal_exit.c", "flush H5Fflush pwrites 2", {}),
    ("concurrency/hosts/exit_among_threads.c", "append 2", {}),
    ("support/hosts/threads.c", "", {"interval": "5ms"}),
    ("support/hosts/forks.c", "", {"threads": 2, "checkpoint": "5ms"}),
    ("reading/hosts/virtual_sources.c", "extent", {}),
    ("reading/hosts/virtual_sources.c", "unflushed", {}),
]


def lines_of(folder, pattern):
    return [line for path in folder.rglob(pattern) for line in path.read_text(errors="replace").splitlines()]


def violations(folder):
    """In all the logs below a folder, and in all that was printed to files named stderr."""
    out_of_order = [line for line in lines_of(folder, "stderr") if "takes the lock" in line]
    return out_of_order + [line for line in lines_of(folder, "*.jsonl") if '"internal_fault"' in line]


def run_host(program, arguments, folder, variables):
    with (folder / "stderr").open("w") as stderr:
        variables = variables | {"LD_PRELOAD": str(DEBUG_BUILD)}
        command = [program, *arguments]
        return subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=stderr, timeout=300)


@pytest.mark.parametrize("kind", PROGRAMS)
def test_differential_programs_break_no_rule(tmp_path, kind):
    with closing(Runner("debian", DEBUG_BUILD)) as runner:
        for seed in range(PROGRAMS[kind]):
            program = generate(seed, [kind])
            folder = tmp_path / str(seed)
            outcome = runner.preloaded(replace(program, settings=program.settings | {"log": LOG}), folder)
            assert violations(folder) == [], program.origin
            assert outcome.status == 0 and lines_of(folder, LOG), program.origin


@pytest.mark.parametrize(("source", "arguments", "settings"), HOSTS, ids=[f"{host[0]} {host[1]}" for host in HOSTS])
def test_hosts_break_no_rule(compile_once, tmp_path, source, arguments, settings):
    program = compile_once(ROOT / "tests" / source, DEBIAN, ("-rdynamic",), True)
    result = run_host(program, arguments.split(), tmp_path, environment(False, log=tmp_path / LOG, **settings))
    assert violations(tmp_path) == []
    assert result.returncode == 0 and lines_of(tmp_path, LOG)
    if '"trials.h"' in (ROOT / "tests" / source).read_text():
        # Such a host exits with 0 even if a trial has hung. It prints each one's status.
        assert {line.split()[1] for line in result.stdout.splitlines()} == {b"0"}


def test_a_panic_is_seen_as_a_violation(compile_once, tmp_path):
    program = compile_once(ROOT / "tests/crash_safety/hosts/every_layer.c", DEBIAN, ("-rdynamic",), True)
    run_host(program, [], tmp_path, environment(False, threads=1) | {"INJECT_PANIC": "list"})
    point = next(line for line in lines_of(tmp_path, "stderr") if line.startswith("src/filters/codec.rs"))
    run_host(program, [], tmp_path, environment(False, log=LOG, threads=1) | {"INJECT_PANIC": f"{point} 1"})
    assert len(violations(tmp_path)) == 1
