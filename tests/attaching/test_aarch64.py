"""The library's AArch64 build under qemu: the shared checks and a few more, with builds of HDF5 for that processor.

Emulation runs every instruction of the gate, but with this machine's stricter order of memory.
"""

import shlex
from dataclasses import dataclass

import pytest

from builds import ROOT, Build, conda
from support import shared_checks
from support.series import holds_series

pytestmark = [pytest.mark.conda, pytest.mark.thorough]

LIBRARY = ROOT / "target/aarch64/aarch64-unknown-linux-gnu/debug/libh5tame.so"
PREFIX = ROOT / "target/env/hdf5-aarch64"


@dataclass(frozen=True)
class Emulated(Build):
    cross: str = "aarch64-linux-gnu-"
    page_size: int = 4096

    def compile(self, source, output, *flags, link=True):
        """For a program, gives a script that runs it, with our AArch64 build in place of a preloaded library."""
        flags = (*flags, f"-Wl,-rpath-link,{self.lib}:{PREFIX}/lib", "-Wl,--allow-shlib-undefined")
        if "-shared" in flags:
            return super().compile(source, output, *flags, link=link)
        program = super().compile(source, output.with_suffix(".aarch64"), *flags, link=link)
        qemu = shlex.join(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-p", str(self.page_size)])
        preload = f"${{LD_PRELOAD:+-E LD_PRELOAD={shlex.quote(str(LIBRARY))}}}"
        variables = f"-E LD_LIBRARY_PATH={shlex.quote(str(PREFIX))}/lib -E HDF5_DISABLE_VERSION_CHECK=2"
        output.write_text(f'#!/bin/sh\nexec env -u LD_PRELOAD {qemu} {variables} {preload} {program} "$@"\n')
        output.chmod(0o755)
        return output


CONDA = Emulated("1.14.6", PREFIX / "include", PREFIX / "lib")


@pytest.fixture
def build():
    return CONDA


@shared_checks.WAYS_OF_LINKING
def test_a_linked_program_is_counted(run, host, build, flags):
    shared_checks.a_linked_program_is_counted(run, host, build, flags)


@shared_checks.OTHER_LIBRARIES
def test_hdf5s_other_libraries(run, host, build, source, library, writes):
    shared_checks.calls_through_hdf5s_other_libraries_are_counted(run, host, build, source, library, writes)


@shared_checks.WAYS_OF_LOADING
def test_each_loaded_copy_has_its_own_counts(run, host, build, how):
    shared_checks.each_loaded_copy_has_its_own_counts(run, host, build, how)


def test_dlmopen_by_a_bare_name(run, host, build):
    shared_checks.dlmopen_by_a_bare_name_follows_the_callers_search_path(run, host, build)


def test_a_plugin(run, host, build):
    shared_checks.a_plugin_found_by_runpath_is_counted_from_its_constructor_on(run, host, build)


def test_a_library_that_was_loaded_unseen_is_named(run, host, build):
    shared_checks.a_library_that_was_loaded_unseen_is_named(run, host, build)


def test_hdf5_can_be_closed_and_used_again(run, host, build):
    shared_checks.hdf5_can_be_closed_and_used_again(run, host, build)


def test_callbacks(run, host, build):
    shared_checks.callbacks_may_reenter_jump_out_and_give_up_the_lock(run, host, build)


@shared_checks.FIRST_OR_SECOND_THREAD
def test_error_handlers(run, host, build, arguments):
    shared_checks.an_error_handler_may_use_hdf5_while_another_thread_does(run, host, build, arguments)


def test_every_route_is_counted(run, host, build):
    shared_checks.every_route_is_counted_under_its_datasets_name(run, host, build)


def test_an_answered_call_clears_the_error_stack(run, host):
    shared_checks.an_answered_call_clears_the_error_stack_as_stock_does(run, host, CONDA, "failure")


def test_getters_errors_and_ids_are_stocks(run, host):
    program = host("observable.c", CONDA)
    assert run(program, log="").stdout == run(program, preload=False).stdout != ""


def test_a_program_may_fork(run, host):
    """Without a log, since qemu 7 fails when a forked child of a threaded process starts a thread."""
    run(host("forks.c", CONDA), log="")
    assert holds_series(100, file="child0") and holds_series(10, file="after.h5")


@pytest.mark.parametrize("page_size", [4096, 65536])
def test_the_wheels_library_is_served(run, host, tmp_path, page_size):
    [library] = (ROOT / "target/env/h5py-aarch64/h5py.libs").glob("libhdf5-*")
    (tmp_path / "libhdf5.so").symlink_to(library)
    wheel = Emulated("2.0.0", conda("2.2.0").include, tmp_path, page_size=page_size)
    result = run(host("storing_routes.c", wheel, f"-Wl,-rpath,{library.parent}"), "exit")
    assert result.stdout == "held\n" and holds_series(20050)
    assert result.log.of("library", version="2.0.0", attached=True)
