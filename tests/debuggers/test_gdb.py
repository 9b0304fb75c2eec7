"""A debugger stops in HDF5's functions, and shows the program's frames beyond h5tame's."""

import re

import pytest

from builds import DEBIAN, H5TAME


@pytest.mark.parametrize(("writes", "stop"), [("direct", "H5Dwrite"), ("queue", "H5Dwrite_chunk")])
def test_gdb_stops_in_calls_and_sees_through_the_gate(host, run, writes, stop):
    """A gathered write never reaches H5Dwrite."""
    commands = [f"set environment LD_PRELOAD={H5TAME}", "set startup-with-shell off", "set breakpoint pending on"]
    commands += [f"break {stop}", "run", "backtrace", "delete", "break on_link", "continue", "backtrace", "continue"]
    options = [word for command in commands for word in ("-ex", command)]
    program = host("one_file.c", DEBIAN, "-g", "-O0")
    result = run(
        "gdb",
        "-nx",
        "-batch",
        "-iex",
        "set debuginfod enabled off",
        *options,
        program,
        preload=False,
        noisy=True,
        writes=writes,
    )
    _, in_write, in_callback = re.split(r"^#0 ", result.stdout, flags=re.MULTILINE)
    assert re.search(rf"{stop} .*h5tame.* write_file .* main ", in_write, re.DOTALL)
    assert re.search(r"on_link .*H5Literate.*h5tame.* main .*exited normally", in_callback, re.DOTALL)
    assert result.log.of("dataset").total("writes") == 100
