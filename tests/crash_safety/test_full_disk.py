"""A real disk fills up: a small tmpfs, in a mount namespace of the test's own."""

import sys
from pathlib import Path

import pytest

HOSTS = Path(__file__).parent / "hosts"
FILLS_AND_IGNORES_CLOSE = """
import h5py, numpy as np
f = h5py.File("a.h5", "w")
series = f.create_dataset("x", (1 << 22,), "i8", chunks=(1 << 12,), compression=COMPRESSION)
for start in range(0, len(series), 1 << 12):
    series[start : start + (1 << 12)] = np.random.default_rng(start).integers(0, 1 << 62, 1 << 12)
"""


@pytest.fixture
def on_small_disk(run, tmp_path):
    def on_small_disk(size, *command, **options):
        (tmp_path / "small").mkdir(exist_ok=True)
        mounted = f'mount -t tmpfs -o size={size} none small && cd small && exec "$@"'
        return run("unshare", "-rm", "sh", "-c", mounted, "sh", *command, noisy=True, **options)

    return on_small_disk


@pytest.mark.parametrize("size", ["300k", "600k", "1111k", pytest.param("20m", marks=pytest.mark.thorough)])
def test_every_closed_batch_stays_readable_and_right(on_small_disk, size):
    result = on_small_disk(size, sys.executable, HOSTS / "full_disk.py", log="")
    assert result.stdout == "closed batches: 0 wrong, 0 unreadable\n"


@pytest.mark.parametrize("how", ["contiguous", "large chunks", "direct chunks", "reused holes"])
def test_a_recorder_that_stops_at_the_first_error_keeps_all_earlier_frames(on_small_disk, how):
    for preload in (False, True):
        result = on_small_disk(
            "4m", sys.executable, HOSTS / "between_flushes.py", "record_until_full", how, preload=preload, log=""
        )
        assert result.stdout == "full\nTrue\n", preload


@pytest.mark.parametrize("temporary", ["..", "."], ids=["another disk", "the same disk"])
def test_what_is_held_does_not_take_the_room_that_the_program_needs(on_small_disk, monkeypatch, temporary):
    monkeypatch.setenv("TMPDIR", f"../small/{temporary}")
    result = on_small_disk("14m", sys.executable, HOSTS / "between_flushes.py", "replace_with_little_room", "8", log="")
    assert result.stdout == "True 131072\n"


@pytest.mark.parametrize("size", ["2m", "13m"])
@pytest.mark.parametrize("compression", ["None", "1"])
def test_a_program_whose_write_fails_in_stock_does_not_end_as_a_success(on_small_disk, size, compression):
    program = FILLS_AND_IGNORES_CLOSE.replace("COMPRESSION", compression)
    for preload in (False, True):
        result = on_small_disk(size, sys.executable, "-c", program, status=None, preload=preload, log="")
        assert result.returncode != 0 and "No space left" in result.stderr, preload
