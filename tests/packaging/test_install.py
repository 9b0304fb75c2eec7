"""make install, and programs that are built against what it installs."""

import os
import re
import shlex
import subprocess

import pytest

from builds import DEBIAN, ROOT
from support.installed import VERSION, documented_symbols, exported_symbols, files_in, output, tames_python
from support.paths import SHARED_HOSTS

WRITER = SHARED_HOSTS / "writer.c"
EXAMPLE = ROOT / "examples/counters.c"
CMAKE_PROJECT = f"""
cmake_minimum_required(VERSION 3.13)
project(consumer C)
find_package(h5tame {VERSION} REQUIRED)
add_link_options(LINKER:--as-needed)
include_directories({DEBIAN.include})
add_executable(writer {WRITER})
add_executable(counters {EXAMPLE})
target_link_libraries(writer {DEBIAN.library} h5tame::h5tame m)
target_link_libraries(counters {DEBIAN.library} h5tame::h5tame m)
"""


def make(goal, stage, lib):
    """With a PATH that lacks a cargo from rustup, as root's does."""
    variables = [f"DESTDIR={stage}", "PREFIX=/opt/h5", f"LIBDIR=/opt/h5/{lib}"]
    output("make", "-C", ROOT, goal, *variables, env={"PATH": os.defpath})


def needed_libraries(program):
    return re.findall(r"NEEDED +(\S+)", output("objdump", "-p", program))


@pytest.fixture(params=["lib", "lib64", "lib/x86_64-linux-gnu"])
def lib(request):
    return request.param


@pytest.fixture
def prefix(tmp_path, lib):
    """An installed tree, moved from where it was meant to be."""
    make("install", tmp_path / "stage", lib)
    return (tmp_path / "stage/opt/h5").rename(tmp_path / "moved")


def test_uninstall_removes_all_that_install_put_there(tmp_path, lib):
    stage = tmp_path / "with space"
    make("install", stage, lib)
    assert files_in(stage / "opt/h5") >= {"bin/h5tame", "include/h5tame.h", "share/man/man1/h5tame.1"}
    make("uninstall", stage, lib)
    assert files_in(stage) == set()


@pytest.mark.parametrize("variable", ["PREFIX=~/.local", "LIBDIR=lib64", "DESTDIR=~/stage"])
def test_a_path_that_would_land_in_the_checkout_is_refused(variable):
    result = subprocess.run(["make", "-C", ROOT, "--dry-run", "install", variable], capture_output=True, text=True)
    assert result.returncode and variable.split("=")[0] in result.stderr and "$HOME" in result.stderr


def test_the_header_is_found_if_lib_is_a_link(tmp_path):
    (tmp_path / "elsewhere/lib").mkdir(parents=True)
    (tmp_path / "opt/h5").mkdir(parents=True)
    (tmp_path / "opt/h5/lib").symlink_to(tmp_path / "elsewhere/lib")
    make("install", tmp_path, "lib")
    folder = output("pkg-config", "--variable=includedir", tmp_path / "opt/h5/lib/pkgconfig/h5tame.pc").strip()
    assert os.path.isfile(f"{folder}/h5tame.h")


def test_the_command_finds_the_library(run, prefix, lib):
    assert output(prefix / "bin/h5tame", "path") == f"{prefix}/{lib}/libh5tame.so.0\n"
    assert output(prefix / "bin/h5tame", "--version") == f"h5tame {VERSION}\n"
    assert tames_python(run, prefix / "bin/h5tame")


@pytest.mark.parametrize("lib", ["lib"])
def test_only_the_documented_symbols_are_exported(prefix):
    assert exported_symbols(prefix / "lib/libh5tame.so") == documented_symbols()


def check_consumers(run, folder):
    assert needed_libraries(folder / "writer")[0] == "libh5tame.so.0"
    assert run(folder / "writer", preload=False).log.per("path", "writes") == {"/data": 7}
    assert "50 writes of 400000 bytes" in run(folder / "counters", preload=False, log="").stdout


@pytest.mark.parametrize("lib", ["lib", "lib/x86_64-linux-gnu"])
def test_pkg_config_links_it_whether_or_not_it_is_called(run, prefix, lib, tmp_path):
    variables = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/{lib}/pkgconfig"}
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", f"h5tame = {VERSION}", "hdf5", env=variables))
    for source in WRITER, EXAMPLE:
        output("gcc", "-Wl,--as-needed", source, *flags, f"-Wl,-rpath,{prefix}/{lib}", "-o", tmp_path / source.stem)
    check_consumers(run, tmp_path)


BY_PKG_CONFIG = CMAKE_PROJECT.replace("h5tame::h5tame", "PkgConfig::TAME").replace(
    f"find_package(h5tame {VERSION} REQUIRED)",
    "find_package(PkgConfig REQUIRED)\npkg_check_modules(TAME REQUIRED IMPORTED_TARGET h5tame)",
)


@pytest.mark.parametrize(
    ("lib", "project"),
    [("lib", CMAKE_PROJECT), ("lib/x86_64-linux-gnu", CMAKE_PROJECT), ("lib", BY_PKG_CONFIG)],
    ids=["lib", "multiarch", "pkg_check_modules"],
)
def test_cmake_links_it_first_whether_or_not_it_is_called(run, prefix, project, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(project)
    output("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path / "build")
    check_consumers(run, tmp_path / "build")
