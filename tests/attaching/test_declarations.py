"""What the gate, the table of calls and src/hdf5/ffi.rs assume, against each build's own headers and exports."""

import json
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from builds import ROOT

pytestmark = pytest.mark.every_build


FFI = (ROOT / "src/hdf5/ffi.rs").read_text()
WORDS = {"hid_t", "hsize_t", "hssize_t", "haddr_t", "size_t", "ssize_t", "H5E_auto1_t", "H5E_auto2_t", "H5E_walk2_t"}
RUST_WORDS = {"Id", "u64", "i64", "usize", "isize"}
C_TYPES = {"Id": "int64_t", "u64": "uint64_t", "i64": "int64_t", "u32": "uint32_t", "usize": "size_t", "f64": "double"}
C_TYPES |= {"c_int": "int", "c_uint": "unsigned", "c_long": "long", "c_ulong": "unsigned long", "c_char": "char"}
C_TYPES |= {"bool": "_Bool"}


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


@pytest.fixture
def headers(build):
    """All of them, with macros expanded and their definitions kept."""
    command = ["gcc", "-E", "-P", "-dD", f"-I{build.include}", "-x", "c", build.include / "hdf5.h"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def parameters(headers):
    """For each function, its parameters as they are declared."""
    found = re.findall(r"^[ \w*]+?\b(H5[A-Z]*[a-z]\w*) *\(([^;()]*)\);", headers, re.MULTILINE)
    return {name: [" ".join(parameter.split()) for parameter in listed.split(",")] for name, listed in found}


@pytest.fixture
def holds(build):
    """Has the compiler check conditions on the headers, after some declarations."""

    def holds(conditions, declarations=""):
        asserts = [f'_Static_assert({condition}, "{condition}");' for condition in conditions]
        source = "\n".join(["#include <hdf5.h>", "#include <stddef.h>", declarations, *asserts])
        command = ["gcc", "-fsyntax-only", f"-I{build.include}", "-x", "c", "-"]
        return subprocess.run(command, input=source, text=True).returncode == 0

    return holds


def declared_in(prototypes):
    """Those of our declarations that a build has, in the form of its prototypes."""
    ours = re.findall(r"^ +(H5\w+)\((.*)\) -> (\w+);", FFI, re.MULTILINE)
    return {name: [*filter(None, types.split(", ")), result] for name, types, result in ours if name in prototypes}


def checked_functions():
    """For each, the positions of the dataspaces that are revealed to it, or None for all."""
    positions = {}
    for group in (ROOT / "tests/checked_functions.txt").read_text().split("\n\n")[1:]:
        heading, functions = group.split("\n", 1)
        spaces = heading.split(" | ")[-1]
        positions |= dict.fromkeys(functions.split(), json.loads(spaces) if spaces.startswith("[") else None)
    return positions


def unchecked_exports(library):
    symbols = subprocess.run(["nm", "-D", "--defined-only", library], check=True, capture_output=True, text=True).stdout
    public = set(re.findall(r" T (H5[A-Z]*[a-z]\w*)", symbols))
    assert len(public) > 500
    return public - checked_functions().keys()


def test_our_declarations_match_the_headers(prototypes):
    ours = declared_in(prototypes)
    assert len(ours) > 55
    assert [name for name, types in ours.items() if list(map(kind, types)) != list(map(kind, prototypes[name]))] == []


def test_our_pointers_are_to_numbers_of_the_size_that_hdf5_uses(prototypes, holds):
    declared = declared_in(prototypes)
    pairs = [pair for name, types in declared.items() for pair in zip(types, prototypes[name], strict=True)]
    sized = [(C_TYPES.get(ours.split()[-1]), theirs) for ours, theirs in pairs if ours.startswith("*")]
    conditions = {f"sizeof({ours}) == sizeof *({theirs})0" for ours, theirs in sized if ours and "void" not in theirs}
    assert len(conditions) > 10 and holds(conditions)


def test_our_constants_match_the_headers(headers, holds):
    constants = dict(re.findall(r"pub const (H\w+): \w+ = (\w+);", FFI))
    constants |= {f"H5I_{name.upper()}": value for name, value in re.findall(r"^    (\w+) = (\d),", FFI, re.MULTILINE)}
    # Older versions lack the first, and wrap the flags of files in a call.
    constants = {name: value for name, value in constants.items() if name != "H5O_INFO_BASIC" or name in headers}
    plain = "#undef H5CHECK\n#undef H5OPEN\n#define H5CHECK\n#define H5OPEN"
    assert len(constants) > 35 and holds([f"{name} == {value}" for name, value in constants.items()], plain)


def test_our_structs_match_the_headers(headers, holds):
    whole = {"CacheConfig": "H5AC_cache_config_t", "GroupInfo": "H5G_info_t", "ErrorRecord": "H5E_error2_t"}
    starts = {"ObjectInfo": "H5O_info1_t" if "H5O_info1_t" in headers else "H5O_info_t", "ObjectStat": "H5G_stat_t"}
    declarations, conditions = "", []
    for ours, theirs in (whole | starts).items():
        body = re.search(rf"pub struct {ours} {{(.*?)}}", FFI, re.DOTALL)[1]
        fields = re.findall(r"(\w+): (\*const |\[)?(\w+)(?:; (\d+)\])?,", body)
        members = [f"{C_TYPES[of]} {'*' * ('*' in form)}{name}[{count or 1}];" for name, form, of, count in fields]
        declarations += f"typedef struct {{ {' '.join(members)} }} {ours};"
        conditions.append(f"sizeof({ours}) {'==' if ours in whole else '>='} sizeof({theirs})")
        for name in [name for name, *_ in fields if name != "rest"]:
            conditions.append(f"offsetof({ours}, {name}) == offsetof({theirs}, {name})")
            conditions.append(f"sizeof(({ours} *)0)->{name} == sizeof(({theirs} *)0)->{name}")
    if "H5O_info2_t" in headers:
        conditions += ["sizeof(ObjectInfo) >= sizeof(H5O_info2_t)"]
        conditions += ["offsetof(ObjectInfo, addr) == offsetof(H5O_info2_t, token)"]
    assert len(conditions) > 90 and holds(conditions, declarations)


def test_the_positions_in_the_default_drivers_table_match_the_headers(build, holds):
    source = (ROOT / "src/hdf5/driver.rs").read_text()
    # Since 1.13, hdf5.h leaves these structs out.
    has_own_header = (build.include / "H5FDdevelop.h").exists()
    layout = re.search(rf"const {'SINCE_1_14' if has_own_header else 'BEFORE_1_13'}: .*", source)[0]
    conditions = [f"offsetof(H5FD_class_t, {name}) == 8 * {at}" for name, at in re.findall(r"(\w+): (\d+)", layout)]
    conditions += ["offsetof(H5FD_t, driver_id) == 0", "offsetof(H5FD_t, cls) == 8"]
    conditions += [f"sizeof(H5FD_t) == 8 * (2 + {re.search(r'rest: .u64; (.*).,', source)[1]})"]
    conditions += [f"H5FD_MEM_DRAW == {re.search('H5FD_MEM_DRAW: c_int = (.*);', source)[1]}"]
    assert len(conditions) == 10 and holds(conditions, "#include <H5FDdevelop.h>" * has_own_header)


def test_every_function_fits_through_the_gate(prototypes):
    assert max(map(len, prototypes.values())) <= 12 + 1
    assert [name for name, types in prototypes.items() if "..." in types] == ["H5Epush2"]


def test_every_exported_function_has_been_checked(build):
    assert unchecked_exports(build.library) == set()


def test_every_function_that_a_wheel_exports_has_been_checked():
    libraries = list(Path(sysconfig.get_path("platlib")).glob("*.libs/libhdf5-*"))
    assert libraries and set().union(*map(unchecked_exports, libraries)) == set()


def test_every_dataspace_that_a_function_takes_is_revealed_to_it(parameters):
    revealed, taken = checked_functions(), []
    for name in parameters.keys() & revealed.keys():
        own = parameters[name][3 if name.endswith("_async") else 0 :]
        taken += [(name, at) for at, parameter in enumerate(own) if re.fullmatch(r"hid_t \w*space\w*", parameter)]
    assert len(taken) > 40
    assert [(name, at) for name, at in taken if revealed[name] is not None and at not in revealed[name]] == []


def test_an_async_function_takes_its_callers_place_and_then_the_arguments_of_the_plain_one(prototypes):
    for name in [name for name in prototypes if name.endswith("_async")]:
        file, function, line, *own, events, _ = prototypes[name]
        plain = [prototypes.get(name.removesuffix("_async") + version, [None])[:-1] for version in ("", "2", "3")]
        assert [file, function, line, events] == ["const char *", "const char *", "unsigned int", "hid_t"]
        # The answer to a question comes through one more pointer.
        assert own in plain or "exists" in name and own[:-2] + own[-1:] in plain or own[:-1] in plain, name
