"""A program that is built with a sanitizer starts, and is told of its own faults and of no others."""

import os
import subprocess

import pytest

from builds import DEBIAN, H5TAME, environment
from support.commands import h5tame, script

ADDRESS, THREAD = "-fsanitize=address", "-fsanitize=thread"
SERVED = "queued: 1\n"


@pytest.fixture
def sanitized(host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *flags: host("sanitized.c", DEBIAN, *flags)


def preloaded(*command):
    """With workers and the log's thread. ThreadSanitizer needs addresses that some kernels give only in order."""
    env = environment(False, log="log.jsonl", threads=2)
    command = ["setarch", os.uname().machine, "-R", "env", f"LD_PRELOAD={H5TAME}", *command]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("flags", [[ADDRESS], [ADDRESS, "-static-libasan", "-rdynamic"], [THREAD]], ids=" ".join)
def test_a_sound_program_gets_no_report(sanitized, flags):
    result = preloaded(sanitized(*flags))
    assert (result.returncode, result.stdout, result.stderr) == (0, SERVED, "")


def test_a_programs_own_leak_is_the_only_one_reported(sanitized):
    assert "77 byte(s) leaked in 1 allocation(s)" in preloaded(sanitized(ADDRESS), "leak").stderr


def test_a_programs_own_race_is_the_only_one_reported(sanitized):
    reports = preloaded(sanitized(THREAD), "race").stderr.split("WARNING: ThreadSanitizer")[1:]
    assert reports and all("global 'raced'" in report for report in reports)


def test_a_script_may_set_options_of_its_own(sanitized):
    job = script("job", f"#!/bin/sh\nASAN_OPTIONS=detect_leaks=0 {sanitized(ADDRESS)} leak\n")
    assert h5tame("run", job).stdout == SERVED


def test_the_command_starts_a_program_with_default_options_of_its_own_and_keeps_the_users(sanitized):
    job = script("job", f"#!/bin/sh\n{sanitized(ADDRESS, '-DOWN_OPTIONS')} leak\n")
    assert h5tame("run", job, env={"ASAN_OPTIONS": "exitcode=42"}, status=42).stdout == SERVED
