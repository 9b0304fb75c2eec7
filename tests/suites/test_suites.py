"""The quickest of our clients' own suites have the same outcomes preloaded. `make suites` runs them all."""

import os
import subprocess
import sys

import pytest

from builds import ROOT


def compare(folder, *arguments):
    command = [sys.executable, ROOT / "tests/suites/compare.py", "--results", folder, *arguments]
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "tools")}, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("suite", "runs"),
    [
        ("h5py", "defaults small"),
        pytest.param("h5py", "fixed", marks=pytest.mark.thorough),
        pytest.param("h5netcdf", "defaults small", marks=pytest.mark.thorough),
    ],
)
def test_each_test_ends_as_in_stock(tmp_path, suite, runs):
    result = compare(tmp_path, suite, *(f"--configuration={run}" for run in runs.split()))
    assert result.returncode == 0 and "Faults: 0" in result.stdout, result.stdout + result.stderr


@pytest.mark.thorough
def test_hdf5s_own_programs_end_as_in_stock_but_for_checks_of_its_private_caches(tmp_path):
    programs = ("vds", "direct_chunk", "flush2", "testhdf5-file", "cache_api")
    result = compare(tmp_path, "hdf5", *(f"--only={program}" for program in programs))
    assert result.returncode == 0 and "Faults: 0" in result.stdout, result.stdout + result.stderr
    assert result.stdout.count("may differ") == result.stdout.count("cache_api may differ") == 2


def test_a_program_is_excused_only_for_the_check_that_is_named(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/suites")
    from catalogue import PRIVATE_CHECKS_OF_HDF5

    check = PRIVATE_CHECKS_OF_HDF5["testhdf5-misc"]
    private, other = (
        f"*** UNEXPECTED VALUE from {name} is 0\n" for name in ("H5D__current_cache_size_test", "H5Dread")
    )

    def output(errors):
        return f"Testing  -- Miscellaneous (misc) \n{errors}\n\n!!! 2 Error(s) were detected !!!"

    assert check.explains(1, output(private + private))
    assert not check.explains(-11, output(private + private))
    assert not check.explains(1, output(private + other)) and not check.explains(1, output(other + private))


def test_a_crash_a_warning_and_each_changed_outcome_are_faults(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/suites")
    from compare import differences
    from running import Run

    stock = Run({"a": "passed", "b": "passed", "c": "skipped"}, 0, 1, [])
    assert list(differences(stock, Run({"a": "failed", "c": "skipped"}, -11, 1, ["h5tame: lost"]))) == [
        "ended with status -11, and stock with 0",
        "h5tame: lost",
        "a failed, and in stock passed",
        "b did not run, and in stock passed",
    ]
