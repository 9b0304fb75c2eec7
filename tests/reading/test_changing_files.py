"""A file changes under its reader, which sees what it would see in stock."""

import sys
from pathlib import Path

import pytest

HOSTS = Path(__file__).parent / "hosts"
COUNTING = "1.0\n2.0\n3.0\n4.0\n"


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
        assert run(sys.executable, HOSTS / script, *arguments, **settings).stdout == expected, settings


@pytest.mark.parametrize(("cache", "expected"), [("0", "7 0 7\n"), ("400", "0 0 7\n")])
def test_a_repeated_read_is_stale_only_while_stocks_cache_holds_its_chunk(run, host, cache, expected):
    assert run(host("polling_rows.c"), cache, preload=False).stdout == expected
    assert run(host("polling_rows.c"), cache, log="").stdout in (expected, "7 0 7\n")
