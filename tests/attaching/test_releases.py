"""Chunks are served only by releases of HDF5 whose direct chunk calls are known to work, or are seen to."""

import pytest

from builds import DEBIAN, conda

BROKEN, FIRST_SOUND = conda("1.10.5"), conda("1.10.6")


@pytest.fixture
def queued_chunks(run, host):
    return lambda build, gzip: run(host("flushing_logger.c", build), gzip).log.of("dataset").total("queued_chunks")


@pytest.fixture
def disguise(tmp_path, monkeypatch):
    """Has programs load a copy of a build that calls itself 1.10.7, a release that we have not tested."""

    def disguise(build, version):
        original = build.library.read_bytes()
        banner = f"HDF5 library version: {version}".encode()
        assert banner in original
        soname = build.library.name.rsplit(".", 2)[0]
        (tmp_path / soname).write_bytes(original.replace(banner, b"HDF5 library version: 1.10.7"))
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{build.lib}")
        monkeypatch.setenv("HDF5_DISABLE_VERSION_CHECK", "2")

    return disguise


@pytest.mark.conda
@pytest.mark.parametrize("gzip", ["0", "1"])
def test_a_flushing_logger_keeps_its_rows_on_either_side_of_the_first_sound_release(queued_chunks, gzip):
    assert queued_chunks(BROKEN, gzip) == 0 < queued_chunks(FIRST_SOUND, gzip)


def test_an_untested_release_is_served_once_it_passes_the_trial(run, host, disguise):
    disguise(DEBIAN, "1.10.8")
    log = run(host("flushing_logger.c"), "1").log
    assert log.of("library", version="1.10.7") and log.of("dataset").total("queued_chunks") > 0


@pytest.mark.conda
def test_an_untested_release_that_fails_the_trial_is_not_served(run, host, disguise):
    disguise(BROKEN, "1.10.5")
    log = run(host("flushing_logger.c", BROKEN), "1").log
    assert log.of("library", version="1.10.7") and log.of("dataset").total("queued_chunks") == 0
    assert all("failed a trial" in record["passed_through"] for record in log.of("dataset"))
