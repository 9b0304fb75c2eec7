"""A kill costs no flushed data, on routes that the campaign in tests/kills does not take."""

import signal
import sys
from pathlib import Path

import h5py
import pytest

HOSTS = Path(__file__).parent / "hosts"
ROUTES = ["create", "reopen", "read", "reopen-read", "group-only", "reopen-read-group-only", "link", "daemon"]


@pytest.fixture
def kept(run, host, build):
    """How many of 200 flushed datasets survive a scenario."""
    program = host("killed.c", build)

    def kept(scenario, more, **options):
        run(program, scenario, str(more), status=-signal.SIGKILL, log="", **options)
        return int(run(program, "check", preload=False).stdout)

    return kept


@pytest.mark.parametrize("route", ROUTES)
def test_flushed_datasets_survive_later_creates_however_the_file_was_opened(kept, route):
    assert kept(route, 1500) == 200


def test_under_stock_they_do_not(kept):
    assert kept("create", 1500, preload=False) < 200


@pytest.mark.parametrize("scenario, more", [("attribute", 100), ("append", 20), ("append-delete", 20)])
@pytest.mark.parametrize("settings", [{}, {"chunk_cache": "2K", "metadata_cache": "64K"}], ids=["auto", "small"])
def test_they_survive_large_attributes_and_the_completion_of_their_gzip_chunks(kept, scenario, more, settings):
    assert kept(scenario, more, **settings) == 200


@pytest.mark.parametrize("way", ["close", "direct", "strings", "attribute", "delete"])
def test_no_chunk_is_stored_over_flushed_space_that_has_been_freed(run, way):
    run(sys.executable, HOSTS / "freed_space.py", way, status=-signal.SIGKILL, log="")
    run(sys.executable, HOSTS / "freed_space.py", preload=False)


def test_flushed_links_survive_many_more_in_a_converted_group(run):
    start = "import h5py, os; name = lambda n: b'%063d' % n\n"
    write = """if True:
        f = h5py.File("a.h5", "w")
        f["data"], group = 1, f.create_group("g")
        for n in range(130_000):
            group.id.links.create_hard(name(n), f.id, b"data")
            if n == 70_000:
                f.flush()
        os.kill(os.getpid(), 9)
    """
    assert run(sys.executable, "-c", start + write, status=-signal.SIGKILL, counters="off").log.of("finding")
    check = "g = h5py.File('a.h5')['g']; print(len(g), sum(g.id.links.exists(name(n)) for n in range(70_001)))"
    assert run(sys.executable, "-c", start + check, preload=False).stdout == "70001 70001\n"


@pytest.mark.parametrize("ending", ["_exit", "kill"])
@pytest.mark.parametrize("groups", [231, 234])
@pytest.mark.every_build
def test_a_paged_file_keeps_its_flushed_groups_when_its_writer_dies(run, host, build, groups, ending):
    run(host("paged_file_kill.c", build), str(groups), ending)
    with h5py.File("a.h5") as f:
        assert [name for name in f if "old" in name] == [f"old_channel_{n:06}" for n in range(groups)]
        assert len(f["log"]) >= 1024 and f["log"][:].all()
