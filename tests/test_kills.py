"""A kill costs no flushed data that stock HDF5 would have kept."""

import signal
import sys

import pytest

from conftest import HOSTS

CREATES = ["create", "reopen", "read", "reopen-read", "group-only", "reopen-read-group-only", "link"]


@pytest.fixture
def kept(run, host, build):
    program = host("killed.c", build)

    def kept(scenario, more, **options):
        run(program, scenario, str(more), status=-signal.SIGKILL, log="", **options)
        return int(run(program, "check", preload=False).stdout)

    return kept


@pytest.mark.parametrize("scenario", CREATES)
def test_flushed_datasets_survive_later_creates(kept, scenario):
    stock = {more: kept(scenario, more, preload=False) for more in (150, 400, 600)}
    assert stock[150] == 200
    assert all(kept(scenario, more) >= stock[more] for more in stock)


def test_flushed_datasets_survive_new_attributes(kept):
    assert kept("attribute", 20) == kept("attribute", 20, preload=False) == 200


def test_a_fixed_small_cache_gives_way(kept):
    assert kept("create", 400, metadata_cache="64K") == kept("create", 400, preload=False) == 200


@pytest.mark.parametrize("settings", [{}, {"chunk_cache": "2K"}], ids=["auto", "small"])
@pytest.mark.parametrize("scenario", ["append", "append-delete"])
def test_half_full_gzip_chunks_survive_being_completed(kept, scenario, settings):
    assert kept(scenario, 20, **settings) == kept(scenario, 20, preload=False) == 200


@pytest.mark.parametrize("way", ["close", "direct", "strings", "attribute", "delete"])
def test_no_chunk_is_stored_over_flushed_space_that_has_been_freed(run, way):
    for preload in (False, True):
        run(sys.executable, HOSTS / "freed_space.py", way, preload=preload, status=-signal.SIGKILL, log="")
        run(sys.executable, HOSTS / "freed_space.py", preload=False)


@pytest.mark.parametrize("more", [10_000, 60_000])
def test_flushed_links_survive_many_more_in_a_converted_group(run, more):
    start = "import h5py, os; name = lambda n: b'%063d' % n\n"
    write = f"""if True:
        f = h5py.File("a.h5", "w")
        f["data"], group = 1, f.create_group("g")
        for n in range(70_000 + {more}):
            group.id.links.create_hard(name(n), f.id, b"data")
            if n == 70_000:
                f.flush()
        os.kill(os.getpid(), 9)
    """
    assert run(sys.executable, "-c", start + write, status=-signal.SIGKILL, counters="off").log.of("finding")
    check = "g = h5py.File('a.h5')['g']; print(sum(g.id.links.exists(name(n)) for n in range(70_000)))"
    assert run(sys.executable, "-c", start + check, preload=False).stdout == "70000\n"
