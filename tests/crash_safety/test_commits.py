"""What is on disk between flushes. tests/kills has the kills within a commit."""

import os
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

HOSTS = Path(__file__).parent / "hosts"
ROWS = np.arange(1, 5001)
KILLED = -signal.SIGKILL


@pytest.fixture
def scenario(run):
    return lambda *arguments, **options: run(sys.executable, HOSTS / "between_flushes.py", *arguments, **options)


def stored(name="x"):
    with h5py.File("a.h5") as f:
        return f[name][:]


def commits(log):
    return log.of("file").total("commits")


@pytest.mark.parametrize("user_block", ["0", "1024"])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_stock_opens_a_killed_writers_file_as_of_its_last_flush(scenario, libver, user_block):
    scenario("flush_and_go_on", libver, user_block, status=KILLED)
    with h5py.File("a.h5", "r+") as f:
        assert list(f) == ["x"] and np.array_equal(f["x"], ROWS)


@pytest.mark.parametrize("settings", [{"preload": False}, {"journal": "off"}], ids=str)
def test_without_the_journal_that_file_is_refused(scenario, settings):
    scenario("flush_and_go_on", "latest", "0", status=KILLED, **settings)
    with pytest.raises(OSError, match="already open for write"):
        h5py.File("a.h5")


@pytest.mark.parametrize("locking", ["locked", "unlocked"])
def test_a_second_writer_is_still_kept_out(scenario, locking):
    assert scenario("open_from_outside", locking).stdout == "refused\n"


def test_a_flush_of_one_dataset_commits_its_file(scenario):
    scenario("flush_dataset", status=KILLED)
    assert np.array_equal(stored(), np.tile(ROWS, 2))


@pytest.mark.parametrize("route", ["close_second_id", "write_through_virtual", "flush_across_mount"])
def test_a_flush_that_hdf5_makes_by_itself_is_committed(scenario, route):
    for preload in (False, True):
        scenario(route, status=KILLED, preload=preload)
        assert np.array_equal(stored(), ROWS), preload


@pytest.mark.parametrize("ending", ["_exit", "exec"])
@pytest.mark.parametrize("layout", ["contiguous", "chunked", "checksums"])
def test_a_write_in_place_outlasts_an_end_without_a_close(scenario, layout, ending):
    for preload in (False, True):
        scenario("overwrite_and_end", layout, ending, preload=preload)
        assert np.array_equal(stored(), ROWS), preload


def test_an_end_without_a_close_commits_no_deletion(scenario):
    for preload in (False, True):
        scenario("delete_and_give_up", preload=preload)
        assert np.array_equal(stored(), ROWS), preload


def test_a_forked_child_puts_no_stale_bytes_over_its_parents(scenario):
    scenario("let_child_exit_late")
    with h5py.File("a.h5") as f:
        assert len(list(f.values())) == 3001 and np.array_equal(f["x"], ROWS)


def test_a_parent_keeps_what_its_forked_children_have_written_into_reused_space(scenario):
    for preload in (False, True):
        scenario("let_children_write", preload=preload)
        assert list(stored().mean(1)) == [1, 2, 3], preload


def test_a_pool_reads_what_its_parent_has_flushed_since_the_fork(scenario):
    for preload in (False, True):
        assert scenario("let_pool_read", preload=preload).stdout == "1.0\n2.0\n3.0\n", preload


def test_a_daemon_finishes_the_file_that_its_parent_has_closed_in_ending(scenario):
    for preload in (False, True):
        scenario("go_into_background", preload=preload, log="")
        assert (stored()[:1090] == ROWS[:1000]).all() and np.array_equal(stored("small")[:2].flat, ROWS[:2000]), preload


def test_a_write_through_a_virtual_dataset_outlasts_an_end_without_a_close(scenario):
    for preload in (False, True):
        scenario("write_through_virtual", "_exit", preload=preload)
        assert np.array_equal(stored(), ROWS), preload


def test_a_file_that_is_rewritten_with_the_same_bytes_gets_a_new_time(scenario):
    assert scenario("rewrite_the_same").stdout == "True\n" * 3


@pytest.mark.parametrize("user_block", ["0", "65536"])
def test_only_space_that_was_free_at_the_last_commit_is_reused_without_holding(scenario, user_block):
    scenario("keep_a_window", user_block, "kill", status=KILLED)
    assert all(np.array_equal(stored(f"step{step}"), np.tile(ROWS, 10) + step) for step in (17, 18, 19))
    log = scenario("keep_a_window", user_block, "close").log
    assert 0 < log.of("file").total("committed_bytes") < 4 * np.tile(ROWS, 10).nbytes


def test_no_journal_passes_the_limit_on_a_files_size(scenario):
    assert scenario("replace_with_little_room", "4", "6").stdout == "True 131072\n"


def test_rows_that_are_flushed_in_place_survive_a_kill(scenario):
    scenario("log_rows", status=KILLED)
    assert np.array_equal(stored(), np.arange(400).repeat(8).reshape(400, 8))


@pytest.mark.parametrize("route", ["offset", "chunk", "descriptor"])
def test_a_program_that_reads_the_file_by_itself_finds_its_data(scenario, route):
    for preload in (False, True):
        assert scenario("read_by_itself", route, preload=preload).stdout == "True\n", preload


@pytest.mark.parametrize("locking", ["TRUE", "FALSE"])
def test_a_commit_keeps_what_something_else_has_written_beside_it(scenario, monkeypatch, locking):
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", locking)
    assert commits(scenario("write_by_itself").log) >= 4
    assert list(stored()) == [1, 2, 3, 4]


def test_a_large_write_does_not_go_over_a_dataset_whose_deletion_is_unflushed(scenario):
    scenario("reuse_deleted_space", status=KILLED)
    assert np.array_equal(stored(), np.tile(ROWS, 100))


def test_no_chunk_goes_over_one_that_was_changed_and_then_cut_off(scenario):
    scenario("change_points_and_replace", status=KILLED)
    assert np.array_equal(stored(), ROWS)


def test_what_a_killed_writer_left_past_the_end_shows_in_no_new_dataset(scenario):
    scenario("leave_data_past_the_end", status=KILLED)
    assert os.path.getsize("a.h5") > 1 << 20
    scenario("add_unfilled_dataset")
    assert not stored("unfilled").any()


def test_a_closed_file_has_nothing_left_over(scenario, tmp_path):
    scenario("flush_often", preload=False)
    stocks = os.path.getsize("a.h5")
    assert commits(scenario("flush_often").log) >= 300
    assert os.path.getsize("a.h5") == stocks and list(stored()[-300:]) == list(range(300))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.h5", "log.jsonl"]


def test_a_file_is_committed_and_left_to_hdf5_when_swmr_starts(scenario):
    assert scenario("start_swmr", log="").stdout == "[7 2]\n"


@pytest.mark.parametrize(("driver", "has_journal"), [("sec2", True), ("core", False), ("stdio", False)])
def test_only_the_default_driver_gets_a_journal(scenario, driver, has_journal):
    assert (commits(scenario("use_driver", driver).log) > 0) == has_journal
    assert np.array_equal(stored(), ROWS)


@pytest.mark.parametrize(("then", "value"), [("nothing", 1), ("call", 2)])
def test_a_rewrite_of_more_than_can_be_held_is_committed_whole_at_the_next_call(scenario, then, value):
    scenario("rewrite_much", then, status=KILLED, budget="16M")
    assert (stored() == value).all()


@pytest.mark.parametrize("cause", ["dataset", "address", "fork"])
def test_a_flush_of_h5tames_own_takes_the_pending_writes_with_it(scenario, cause):
    scenario("replace_and_cause_flush", cause, status=KILLED)
    assert (stored() == 2).all()


def test_what_the_program_writes_through_a_map_stays(scenario):
    for preload in (False, True):
        scenario("write_through_map", preload=preload)
        assert stored()[0] == 1 and (stored()[1:] == 5).all(), preload


def test_spills_leave_the_program_its_descriptors(scenario):
    assert scenario("update_many_files").stdout == "45\n"
