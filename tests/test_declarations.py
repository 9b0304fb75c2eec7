"""What the gate and src/hdf5/ffi.rs assume, against each build's own headers."""

import re
import subprocess

import pytest

from builds import ROOT

WORDS = {"hid_t", "hsize_t", "hssize_t", "haddr_t", "size_t", "ssize_t", "H5E_auto1_t", "H5E_auto2_t", "H5E_walk2_t"}
RUST_WORDS = {"Id", "u64", "i64", "usize", "isize"}


def kind(declared):
    name = declared.replace("const ", "").strip()
    if "*" in name:
        return "pointer"
    if name in WORDS | RUST_WORDS:
        return "word"
    return {"double": "double", "f64": "double", "bool": "bool", "_Bool": "bool", "hbool_t": "bool"}.get(name, "int")


@pytest.fixture
def prototypes(build, tmp_path):
    """For each function, its arguments' types and then its result's."""
    listing = tmp_path / "prototypes"
    command = ["gcc", "-fsyntax-only", "-aux-info", listing, f"-I{build.include}", "-x", "c", build.include / "hdf5.h"]
    subprocess.run(command, check=True)
    found = re.findall(r"extern (.*?)(H5\w+) \((.*)\);", listing.read_text())
    return {name: [*(a for a in arguments.split(", ") if a != "void"), result] for result, name, arguments in found}


def test_our_declarations_match_the_headers(prototypes):
    ours = re.findall(r"^ +(H5\w+)\((.*)\) -> (\w+);", (ROOT / "src/hdf5/ffi.rs").read_text(), re.MULTILINE)
    present = [
        (name, [*filter(None, arguments.split(", ")), result]) for name, arguments, result in ours if name in prototypes
    ]
    assert len(present) > 55
    assert [name for name, types in present if list(map(kind, types)) != list(map(kind, prototypes[name]))] == []


def test_every_function_fits_through_the_gate(prototypes):
    assert max(map(len, prototypes.values())) <= 12 + 1
    assert [name for name, types in prototypes.items() if "..." in types] == ["H5Epush2"]


def test_the_number_of_the_single_chunk_index_matches_the_headers(build):
    [ours] = re.findall(r"H5D_CHUNK_IDX_SINGLE: c_int = (\d+)", (ROOT / "src/hdf5/ffi.rs").read_text())
    assert re.search(rf"H5D_CHUNK_IDX_SINGLE\s*=\s*{ours},", (build.include / "H5Dpublic.h").read_text())
