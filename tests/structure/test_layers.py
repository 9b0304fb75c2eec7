"""The layers that src/lib.rs lists use one another in one direction, and files do not use one another in a circle."""

import shutil

import pytest

from builds import ROOT
from structure.imports import Sources

# In attach/, the assembly names the hooks and the hooks name the stubs.
MAY_HAVE_CIRCLES = {"attach"}


def test_each_layer_uses_only_those_above_it():
    assert Sources(ROOT / "src").upward_uses() == []


def test_no_files_use_one_another_in_a_circle():
    circles = Sources(ROOT / "src").circles()
    assert [circle for circle in circles if circle[0].split("/")[0] not in MAY_HAVE_CIRCLES] == []


def with_line(tmp_path, file, line):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    path = tmp_path / "src" / file
    path.write_text(f"{line}\n{path.read_text()}")
    return Sources(tmp_path / "src")


@pytest.mark.parametrize(
    "line",
    [
        "use crate::state::Library; fn f(_: Library) {}",
        "use crate::{sys::clock, state::{self, Tables}}; fn f(_: state::Library) {}",
        "fn f(_: crate::state::Library) {}",
        "fn f(_: super::super::state::Library) {}",
    ],
)
def test_a_use_of_a_later_layer_is_found(tmp_path, line):
    assert (("policy", "pace"), ("state", "library")) in with_line(tmp_path, "policy/pace.rs", line).upward_uses()


def test_a_circle_is_found(tmp_path):
    circles = with_line(tmp_path, "state/passes.rs", "fn f(_: super::Library) {}").circles()
    assert any({"state/passes", "state/api_lock", "state/library"} <= set(circle) for circle in circles)
