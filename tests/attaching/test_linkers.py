"""Objects that other linkers have laid out, or that tools have rewritten, are attached to like any other."""

import shutil
import subprocess

import pytest

from builds import DEBIAN, conda

# The dynamic linker must put such an object lower than it was linked for, so that its base is negative.
TOO_HIGH = "0x7ffffff00000000"
LAYOUTS = [
    "-fuse-ld=gold",
    "-fuse-ld=lld",
    "-fuse-ld=mold",
    "-Wl,--hash-style=sysv",
    "-Wl,-z,pack-relative-relocs",
    "-Wl,-z,noseparate-code,-z,norelro",
    "-Wl,-z,max-page-size=0x200000,-z,common-page-size=0x10000",
    "-fuse-ld=lld -Wl,-z,rodynamic",
    "-fuse-ld=lld -Wl,--image-base=0x30000000",
    f"-fuse-ld=lld -Wl,--image-base={TOO_HIGH}",
    f"-fuse-ld=lld -Wl,--image-base={TOO_HIGH},-z,rodynamic",
]
CALLERS = [*LAYOUTS, "-fuse-ld=mold -fno-plt -Wl,-z,now", "-mcmodel=large -fno-pic -Wl,-z,notext"]


def without_section_headers(path):
    with open(path, "r+b") as file:
        for offset, size in ((0x28, 8), (0x3C, 4)):
            file.seek(offset)
            file.write(bytes(size))


def with_longer_names(path):
    """As auditwheel does, which moves the tables to a new segment."""
    subprocess.run(["patchelf", "--set-soname", f"libhdf5-{'0' * 200}.so", path], check=True)
    subprocess.run(["patchelf", "--add-needed", "libm.so.6", "--set-rpath", "/none" * 1000, path], check=True)


@pytest.mark.parametrize("layout", CALLERS)
def test_every_call_from_a_library_is_seen(run, host, tmp_path, layout):
    plugin = host("bound_addresses.c", DEBIAN, "-DPLUGIN", "-shared", "-fPIC", *layout.split())
    shutil.copy(plugin, "libplugin.so")
    loader = host("plugin_loader.c", link=False)
    assert run("env", f"LD_LIBRARY_PATH={tmp_path}", loader).log.per("path", "writes") == {"/data": 7}


@pytest.mark.parametrize("kind", ["-pie", "-no-pie -fno-pie"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_every_call_from_a_program_is_seen(run, host, linker, kind):
    program = shutil.copy(host("bound_addresses.c", DEBIAN, f"-fuse-ld={linker}", *kind.split()), ".")
    without_section_headers(program)
    assert run(program).log.per("path", "writes") == {"/data": 7}


def is_attached(run, host, how, library):
    log = run(host("copies.c", link=False), how, library).log
    return log.per("file", "writes") == {"file0": 1} and log.of("totals").total("allocs") > 0


@pytest.mark.parametrize("how", ["lazy", "dlmopen"])
@pytest.mark.parametrize("rewrite", [without_section_headers, with_longer_names])
def test_a_rewritten_libhdf5_is_attached_to(run, host, rewrite, how):
    rewrite(shutil.copy(DEBIAN.library, "libhdf5.so"))
    assert is_attached(run, host, how, "./libhdf5.so")


@pytest.mark.conda
@pytest.mark.parametrize("layout", [*LAYOUTS, "-Wl,-Bsymbolic"])
def test_libhdf5_is_attached_to_however_it_was_linked(run, host, layout):
    # Only this build has an archive from which a shared library can be made.
    archive = "-Wl,--whole-archive", conda("1.10.1").lib / "libhdf5.a", "-Wl,--no-whole-archive"
    command = "gcc", "-shared", "-o", "libhdf5.so", "-Wl,-soname,libhdf5.so", *layout.split(), *archive, "-lz", "-lm"
    subprocess.run(command, check=True)
    assert is_attached(run, host, "lazy", "./libhdf5.so")
    assert is_attached(run, host, "dlmopen", "./libhdf5.so")
