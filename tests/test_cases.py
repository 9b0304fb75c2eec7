"""Ordinary programs at the edge of what h5tame may assume. Each prints the right values, with it as without."""

import sys

import h5py
import pytest

from builds import DEBIAN, conda
from conftest import HOSTS

COUNTING = "1.0\n2.0\n3.0\n4.0\n"
WITH_AND_WITHOUT = [{"preload": False}, {}, {"log": ""}]


@pytest.mark.parametrize(
    ("case", "build", "expected"),
    [
        ("checksum_off_write", DEBIAN, "write -1\nwrite -1\nwrite 0\n1 2 3 4\n"),
        ("chunk_past_end", DEBIAN, "1 2 3 4 5 99 7 8\n"),
        ("shared_messages", DEBIAN, "600 right\n" * 2),
        ("sparse_no_fill", DEBIAN, "0 MiB\n"),
        pytest.param("modify_write_buf", conda("2.2.0"), "1 2 3 4\n", marks=pytest.mark.conda),
        pytest.param("internal_threads", conda("2.3.0"), "4096 right\n" * 4, marks=pytest.mark.thorough),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_c_program_prints_the_right_values(run, host, case, build, expected):
    for settings in WITH_AND_WITHOUT:
        assert run(host(f"cases/{case}.c", build), **settings).stdout == expected, settings


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("copied_over.py", COUNTING),
        ("polling_reader.py", COUNTING),
        ("two_libraries.py", COUNTING),
        ("forked_reader.py", "Counter({'right': 200})\n"),
        ("unlocked_reader.py index", "200 right\n"),
        ("unlocked_reader.py tail", "200 right\n"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_reader_whose_file_changes_sees_what_it_sees_in_stock(run, case, expected):
    script, *arguments = case.split()
    for settings in ({"preload": False}, {"log": ""}):
        assert run(sys.executable, HOSTS / "cases" / script, *arguments, **settings).stdout == expected, settings


@pytest.mark.parametrize(("cache", "expected"), [("0", "7 0 7\n"), ("400", "0 0 7\n")])
def test_a_repeated_read_is_stale_only_while_stocks_cache_holds_its_chunk(run, host, cache, expected):
    assert run(host("cases/polling_rows.c"), cache, preload=False).stdout == expected
    assert run(host("cases/polling_rows.c"), cache, log="").stdout in (expected, "7 0 7\n")


@pytest.mark.parametrize("ending", ["_exit", "kill"])
@pytest.mark.parametrize("groups", [231, 234])
def test_a_paged_file_keeps_its_flushed_groups_when_its_writer_dies(run, host, build, groups, ending):
    run(host("cases/paged_file_kill.c", build), str(groups), ending)
    with h5py.File("a.h5") as f:
        assert [name for name in f if "old" in name] == [f"old_channel_{n:06}" for n in range(groups)]
        assert len(f["log"]) >= 1024 and f["log"][:].all()
