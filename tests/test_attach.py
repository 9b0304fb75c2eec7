"""Every way of loading HDF5 is attached to, with exact counts, and everything else is left alone."""

import shutil
import subprocess
import sys

import pytest

from builds import DEBIAN, H5TAME, conda
from conftest import HOSTS

LINK_H5TAME = (f"-L{H5TAME.parent}", f"-Wl,-rpath,{H5TAME.parent}", "-Wl,--no-as-needed", "-lh5tame")


@pytest.mark.parametrize(
    "flags",
    ["-Wl,-z,lazy", "-no-pie -fno-pie", "-fno-plt", "-Wl,-z,relro,-z,now", "-no-pie -fno-pie -fno-plt -Wl,-z,now"],
)
def test_a_linked_program_is_counted(run, host, build, flags):
    log = run(host("writer.c", build, *flags.split())).log
    assert log.per("library file path", "writes") == {(1, "a.h5", "/data"): 7}
    [library] = log.of("library")
    assert library["attached"] and library["version"] == build.name.replace("debian", "1.10.8")


def test_linking_works_like_preloading(run, host, build):
    assert run(host("writer.c", build, *LINK_H5TAME), preload=False).log.per("path", "writes") == {"/data": 7}


@pytest.mark.parametrize(
    ("source", "library", "writes"),
    [
        ("high_level.c", "-lhdf5_hl", {"/lite": 1, "/packets": 3}),
        ("cxx.cpp", "-lhdf5_cpp", {"/data": 3}),
    ],
)
def test_calls_through_hdf5s_other_libraries_are_counted(run, host, build, source, library, writes):
    if build.name == "1.10.1":
        library += " -D_GLIBCXX_USE_CXX11_ABI=0"
    assert run(host(source, build, *library.split())).log.per("path", "writes") == writes


@pytest.mark.parametrize(
    ("source", "library", "writes"), [("fortran.f90", "-lhdf5_fortran", 4), ("netcdf.c", "-lnetcdf", 6)]
)
def test_fortran_and_netcdf_are_counted(run, host, source, library, writes):
    assert run(host(source, DEBIAN, library)).log.per("path", "writes") == {"/data": writes}


def copies_of(build, count):
    """The original comes first: its search path leads to what the copies need."""
    return [build.library, *(shutil.copy(build.library, f"./copy{n}.so") for n in range(1, count))]


def writes_by_library(log):
    counts = log.per("library file", "writes")
    assert len({library for library, _ in counts}) == len(counts) == len(log.of("library", attached=True))
    return {file: writes for (_, file), writes in counts.items()}


@pytest.mark.parametrize("how", ["dlopen", "lazy", "deepbind", "threads", "dlmopen"])
def test_each_loaded_copy_has_its_own_counts(run, host, build, how):
    libraries = (
        [build.library] * 4
        if how == "dlmopen"
        else copies_of(DEBIAN if how == "threads" and not build.cross else build, 4)
    )
    log = run(host("copies.c", build, link=False), how, *libraries).log
    assert writes_by_library(log) == {f"file{n}": n + 1 for n in range(4)}


def test_dlmopen_by_a_bare_name_follows_the_callers_search_path(run, host, build):
    log = run(host("copies.c", build, link=False), "dlmopen", "libhdf5.so", "libhdf5.so").log
    assert writes_by_library(log) == {"file0": 1, "file1": 2}


def test_a_library_can_be_reloaded_more_often_than_there_are_slots(run, host):
    log = run(host("copies.c", link=False), "reload", *[DEBIAN.library] * 70).log
    assert writes_by_library(log) == {f"file{n}": n + 1 for n in range(70)}


def test_copies_beyond_the_slots_run_untouched(run, host):
    log = run(host("copies.c", link=False), "dlopen", *copies_of(DEBIAN, 66)).log
    assert len(writes_by_library(log)) == 64
    assert ["64 copies" in library["reason"] for library in log.of("library", attached=False)] == [True, True]


@pytest.fixture
def plugin_loader(host, build, tmp_path):
    (tmp_path / "plugins").mkdir()
    shutil.copy(host("plugin.c", build, "-shared", "-fPIC"), tmp_path / "plugins/libplugin.so")
    return host("plugin_loader.c", build, f"-Wl,--enable-new-dtags,-rpath,{tmp_path}/plugins", link=False)


def test_a_plugin_found_by_runpath_is_counted_from_its_constructor_on(run, plugin_loader):
    assert run(plugin_loader).log.per("file", "writes") == {"early.h5": 2, "late.h5": 3}


def test_a_library_that_was_loaded_unseen_is_named(run, plugin_loader):
    [library] = run(plugin_loader, "dlmopen").log.of("library")
    assert not library["attached"] and "does not see" in library["reason"]


def test_hdf5_can_be_closed_and_used_again(run, host, build):
    log = run(host("close_and_reuse.c", build)).log
    assert log.per("library file", "writes") == {(1, "file1"): 1, (1, "file2"): 2, (1, "file3"): 3}


def test_forked_children_count_only_their_own_writes_however_they_exit(run, host, build):
    log = run(host("forks.c", build)).log
    assert log.per("file", "writes") == {"before.h5": 2, "child0": 10, "child1": 11, "child2": 12, "after.h5": 1}
    pids = [record["pid"] for record in log.of("process")]
    assert len(set(pids)) == 4 and sorted(log.per("pid", "writes").values()) == [3, 10, 11, 12]
    for pid in pids:
        assert [record["type"] for record in log if record["pid"] == pid][:2] == ["process", "library"]


def test_threads_share_a_library_while_another_forks(run, host, build):
    log = run(host("threads.c", build), interval="5ms").log
    assert log.per("file path", "writes") == {(f"file{t}", f"/d{d}"): 500 for t in range(4) for d in range(3)}


def test_callbacks_may_reenter_jump_out_and_give_up_the_lock(run, host, build):
    writes = run(host("callbacks.c", build)).log.per("path", "writes")
    assert writes == {"/d0": 1, "/d1": 1, "/d2": 1, "/data": 2, "/after": 1}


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


STATIC = (str(DEBIAN.lib / "libhdf5.a"), "-lz", "-lsz", "-lcurl", "-lcrypto")


def test_static_hdf5_runs_untouched_and_is_named_if_it_shows(run, host):
    hidden = run(host("writer.c", DEBIAN, *STATIC, link=False))
    assert (hidden.stdout, hidden.log) == ("written\n", None)
    exported = run(host("writer.c", DEBIAN, *STATIC, "-rdynamic", link=False))
    [_, library] = exported.log
    assert exported.stdout == "written\n" and "statically" in library["reason"] and library["path"].endswith("writer")


def test_mode_off_attaches_to_nothing(run, host):
    [_, library] = run(host("writer.c"), mode="off").log
    assert not library["attached"]


def test_three_wheels_in_one_process_have_their_own_counts(run):
    result = run(sys.executable, HOSTS / "three_wheels.py")
    assert result.stdout == "[11, 13, 15]\n"
    assert writes_by_library(result.log) == {"h5py.h5": 3, "netcdf.nc": 5, "tables.h5": 7}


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


@pytest.mark.parametrize("arguments", [[], ["second"]], ids=["first", "second"])
def test_an_error_handler_may_use_hdf5_while_another_thread_does(run, host, build, arguments):
    assert run("timeout", "10", host("error_handlers.c", build), *arguments, log="").stdout == "done\n"
