"""include/h5tame.h and its functions."""

import subprocess
import sys

import pytest

from builds import DEBIAN, H5TAME, ROOT
from support.installed import VERSION
from support.libraries import LINK_H5TAME
from support.logs import read_log
from support.reports import RELEASED


@pytest.mark.parametrize("compiler", ["gcc -std=c99 -x c", "g++ -std=c++11 -x c++"])
def test_the_header_stands_alone(compiler):
    flags = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    assert subprocess.run([*compiler.split(), *flags, ROOT / "include/h5tame.h"]).returncode == 0


def test_the_functions_keep_their_contracts_and_agree_with_mallinfo2(run, host, build):
    assert run(host("capi.c", build, *LINK_H5TAME), preload=False, log="").stdout == f"{VERSION}\n"


def test_the_counters_of_the_first_release_keep_their_places():
    totals = read_log(RELEASED)[4]
    fields = [field for field in totals if field not in ("type", "library", "pid", "time")]
    source = "#include <h5tame.h>\n#include <stddef.h>\n"
    for place, field in enumerate(
        [*fields, "commits", "committed_bytes", "recoveries", "read_ahead_chunks", "unused_guesses"]
    ):
        source += f'_Static_assert(offsetof(h5tame_counters, {field}) == {8 * place}, "{field} has moved");\n'
    subprocess.run(["gcc", f"-I{ROOT}/include", "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)


def test_the_example_prints_its_counters(run, tmp_path):
    program = DEBIAN.compile(ROOT / "examples/counters.c", tmp_path / "counters", *LINK_H5TAME)
    assert "50 writes of 400000 bytes" in run(program, preload=False, log="").stdout


def test_of_two_libraries_with_one_id_the_last_one_used_answers(run):
    code = """if True:
        import ctypes, shutil, sys
        hid, default, counters = ctypes.c_int64, ctypes.c_int64(0), (ctypes.c_uint64 * 2)()
        def dataset_in(h5, name):
            h5.H5Fcreate.restype = h5.H5Screate.restype = h5.H5Dcreate2.restype = hid
            file, space = hid(h5.H5Fcreate(name, 2, default, default)), hid(h5.H5Screate(0))
            return hid(h5.H5Dcreate2(file, b"d", hid.in_dll(h5, "H5T_NATIVE_INT_g"), space, default, default, default))
        copies = [ctypes.CDLL(shutil.copy(sys.argv[1], f"./{n}.so")) for n in range(2)]
        # Loaded this late, h5tame attaches to what is there.
        h5tame = ctypes.CDLL(sys.argv[2])
        first, second = (dataset_in(h5, b"%d.h5" % n) for n, h5 in enumerate(copies))
        assert first.value == second.value
        for h5 in (copies[0], copies[0], copies[1], copies[0]):
            h5.H5Dwrite(first, hid.in_dll(h5, "H5T_NATIVE_INT_g"), default, default, default, counters)
            print(h5tame.h5tame_dataset_counters(first, counters, ctypes.c_size_t(16)), counters[1], end=";")
    """
    assert run(sys.executable, "-c", code, DEBIAN.library, H5TAME, preload=False).stdout == "0 1;0 2;0 1;0 3;"
