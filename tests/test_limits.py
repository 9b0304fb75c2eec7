"""Each limit has its effect, shown by counters rather than by time. `observe` mode is the comparison."""

import shutil
import signal
import subprocess

import pytest

from builds import DEBIAN, conda

KIB, MIB = 1 << 10, 1 << 20


@pytest.mark.parametrize("how", ["read", "write", "link"])
def test_the_metadata_cache_starts_small_grows_and_shrinks(run, host, build, how):
    program = host("metadata_phases.c", build)
    run(program, "prepare", preload=False)
    log = run(program, how, chunk_cache="keep" if how == "link" else "0").log
    scanned, looked_up, idled, looped = (
        log.until(mark).of("file", file=name)[-1]
        for mark in ("scanned", "looked up", "idled", "looped")
        for name in {record["file"] for record in log.of("file") if record["file"].endswith("a.h5")}
    )
    assert scanned["metadata_cache_bytes"] < 512 * KIB
    assert scanned["disk_bytes_read"] > 5 * MIB and scanned["live_bytes"] < 8 * MIB
    # The names take 4 MiB, and are read a few times rather than 3,000.
    assert looked_up["metadata_cache_bytes"] > 3 * MIB and looked_up["disk_bytes_read"] < 40 * MIB
    assert idled["metadata_cache_bytes"] < 2 * MIB and idled["live_bytes"] < looked_up["live_bytes"] - 5 * MIB
    # 700 small groups take about 600 KiB, and are visited 100 times.
    assert looped["disk_bytes_read"] < 15 * MIB


@pytest.mark.parametrize("how", ["read", "write", "link"])
def test_the_metadata_cache_is_small_without_a_log_too_unless_kept(run, host, how):
    program = host("metadata_phases.c")
    run(program, "prepare", preload=False)
    tamed, kept = (int(run(program, how, "stop", log="", metadata_cache=size).stdout) for size in ("auto", "keep"))
    assert tamed < 512 * KIB and kept > MIB


def conversions(result):
    return [(finding["file"], finding["path"]) for finding in result.log.of("finding", code="group_converted")]


@pytest.mark.parametrize(("how", "path"), [("plain", "/group"), ("path", "/group"), ("root", "/")])
def test_a_group_near_the_cliff_is_converted_and_holds_the_same_links(run, host, build, how, path):
    program = host("big_group.c", build)
    stock = run(program, how, "0", "5000", preload=False).stdout
    shutil.move("a.h5", "stock.h5")
    result = run(program, how, "0", "5000")
    assert stock.startswith("old") and result.stdout == stock.replace("old", "new")
    assert conversions(result) == [("a.h5", path)]
    listings = [subprocess.check_output(["h5ls", "-r", name]) for name in ("stock.h5", "a.h5")]
    assert listings[0] == listings[1]


@pytest.mark.parametrize(
    ("how", "count", "settings"),
    [
        ("plain", 2000, {}),
        ("callback", 5000, {}),
        ("plain", 5000, {"groups": "keep"}),
        ("plain", 5000, {"mode": "observe"}),
    ],
)
def test_other_groups_keep_their_style(run, host, how, count, settings):
    result = run(host("big_group.c"), how, "0", str(count), **settings)
    assert result.stdout == f"old {count}\n" and not result.log.of("finding", code="group_converted")


def test_a_huge_group_that_existed_is_as_it_was_after_a_kill_that_follows_its_conversion(run, host, build):
    program = host("big_group.c", build)
    run(program, "plain", "0", "6000", preload=False)
    assert conversions(run(program, "kill", "6000", "100", status=-signal.SIGKILL)) == [("a.h5", "/group")]
    assert run(program, "plain", "1", "0", preload=False).stdout == "old 6000\n"
    assert run(program, "plain", "6000", "100").stdout == "new 6100\n"


def test_no_group_is_converted_without_room_on_the_disk(run, host):
    result = run("prlimit", "--fsize=50000000", host("big_group.c"), "plain", "0", "5000")
    assert result.stdout == "old 5000\n" and len(result.log.of("finding", code="group_not_converted")) == 1


@pytest.mark.parametrize("how", ["plain", "gzip", "flush", "gzip-flush", "reopen", "gzip-reopen", "preallocate"])
@pytest.mark.parametrize("writes", ["queue", "direct"])
def test_finished_chunks_do_not_pile_up(run, host, build, how, writes):
    program = host("many_appends.c", build)
    observed = run(program, how, mode="observe").log
    shutil.move("a.h5", "stock.h5")
    tamed = run(program, how, writes=writes).log
    before, after = (log.of("file", file="a.h5") for log in (observed, tamed))
    # Without the direct chunk calls, only unfiltered datasets that are created can be helped.
    if build.name != "1.10.1" or not ("gzip" in how or "reopen" in how):
        assert after.most("peak_bytes") < before.most("peak_bytes") / 3
    assert after.total("disk_bytes_written") < before.total("disk_bytes_written") * 1.02
    # The queue keeps nothing over a flush, so each of 40 unfinished chunks is read back after each of 32.
    read_back = 40 * 32 * 8 * KIB if writes == "queue" and "flush" in how else 0
    assert after.total("disk_bytes_read") < before.total("disk_bytes_read") + read_back + MIB
    subprocess.run(["h5diff", "stock.h5", "a.h5"], check=True)


def test_a_chunk_that_cannot_be_stored_fails_the_write_with_hdf5s_error(run, host, build):
    result = run(host("many_appends.c", build), "full", status=3, noisy=True, log="", writes="direct")
    assert "File too large" in result.stderr


@pytest.mark.conda
def test_slot_tables_take_little_memory(run, host):
    program = host("many_appends.c", conda("2.2.0"))
    stock, tamed = (int(run(program, "gzip", preload=preload, log="").stdout.split()[0]) for preload in (False, True))
    assert tamed < stock - 30 * 50


def test_memory_is_returned_after_closing(run, host, build):
    program = host("many_appends.c", build)
    kept, trimmed = (
        int(run(program, "plain", chunk_cache="keep", writes="direct", trim=trim, log="").stdout.split()[1])
        for trim in ("off", "on")
    )
    assert kept > 15_000 and trimmed < 4000


def test_glibc_stops_shrinking_and_regrowing_the_heap(run, host):
    stock, tamed = (int(run(host("heap.c"), "churn", preload=preload, log="").stdout) for preload in (False, True))
    assert tamed < stock / 10


@pytest.mark.parametrize(("limit", "least", "most"), [("auto", 0, 2000), ("4M", 2000, 12_000), ("keep", 15_000, 10**6)])
def test_free_lists_are_limited_even_if_the_program_lifts_the_limits(run, host, limit, least, most):
    assert least <= int(run(host("heap.c", DEBIAN), "lists", free_lists=limit, log="").stdout) < most
