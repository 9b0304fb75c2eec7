"""A kill costs no flushed data that stock HDF5 would have kept."""

import signal

import pytest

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
