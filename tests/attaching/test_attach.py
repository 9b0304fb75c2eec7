"""Every way of loading HDF5 is attached to, with exact counts, and everything else is left alone."""

import subprocess

import pytest

from builds import DEBIAN, H5TAME, conda
from support import shared_checks
from support.libraries import LINK_H5TAME, STATIC

pytestmark = pytest.mark.every_build


@shared_checks.WAYS_OF_LINKING
def test_a_linked_program_is_counted(run, host, build, flags):
    shared_checks.a_linked_program_is_counted(run, host, build, flags)


def test_linking_works_like_preloading(run, host, build):
    assert run(host("writer.c", build, *LINK_H5TAME), preload=False).log.per("path", "writes") == {"/data": 7}


@shared_checks.OTHER_LIBRARIES
def test_calls_through_hdf5s_other_libraries_are_counted(run, host, build, source, library, writes):
    shared_checks.calls_through_hdf5s_other_libraries_are_counted(run, host, build, source, library, writes)


@pytest.mark.parametrize(
    ("source", "library", "writes"), [("fortran.f90", "-lhdf5_fortran", 4), ("netcdf.c", "-lnetcdf", 6)]
)
def test_fortran_and_netcdf_are_counted(run, host, source, library, writes):
    assert run(host(source, DEBIAN, library)).log.per("path", "writes") == {"/data": writes}


def test_a_plugin_found_by_runpath_is_counted_from_its_constructor_on(run, host, build):
    shared_checks.a_plugin_found_by_runpath_is_counted_from_its_constructor_on(run, host, build)


def test_a_library_that_was_loaded_unseen_is_named(run, host, build):
    shared_checks.a_library_that_was_loaded_unseen_is_named(run, host, build)


def test_hdf5_can_be_closed_and_used_again(run, host, build):
    shared_checks.hdf5_can_be_closed_and_used_again(run, host, build)


def test_a_program_without_hdf5_gets_no_thread_no_file_and_no_word(run, host):
    program = host("no_hdf5.c", link=False)
    result = run(program, trim="nonsense")
    assert (result.stdout, result.log) == (run(program, preload=False).stdout, None)


@pytest.mark.conda
def test_hdf5_1_8_runs_untouched_and_is_named(run, host):
    result = run(host("writer.c", conda("1.8.20")))
    [_, library] = result.log
    assert result.stdout == "written\n" and (library["version"], library["attached"]) == ("1.8.20", False)
    assert "1.10" in library["reason"]


def test_static_hdf5_runs_untouched_and_is_named_if_it_shows(run, host):
    hidden = run(host("writer.c", DEBIAN, *STATIC, link=False))
    assert (hidden.stdout, hidden.log) == ("written\n", None)
    exported = run(host("writer.c", DEBIAN, *STATIC, "-rdynamic", link=False))
    [_, library] = exported.log
    assert exported.stdout == "written\n" and "statically" in library["reason"] and library["path"].endswith("writer")


def test_mode_off_attaches_to_nothing(run, host):
    [_, library] = run(host("writer.c"), mode="off").log
    assert not library["attached"]


def test_the_library_needs_no_hdf5_and_exports_none_of_its_names():
    assert "hdf5" not in subprocess.check_output(["readelf", "-d", H5TAME], text=True)
    exports = subprocess.check_output(["nm", "-D", "--defined-only", "-j", H5TAME], text=True).split()
    assert {name for name in exports if not name.startswith("h5tame_")} == {
        "__gmon_start__",
        "_exit",
        "sigaction",
        "signal",
        "__sysv_signal",
        "_Exit",
        "dlmopen",
        "execv",
        "execve",
        "execvp",
        "execvpe",
        "fexecve",
        "__asan_default_options",
        "__tsan_default_suppressions",
    }
