"""Workers decode ahead of a steady walk, stop when their guesses go unused, and never show the program a wrong one."""

import h5py
import numpy as np
import pytest

from support.python import python
from support.sizes import MIB

FRAMES, SIDE = 96, 256
# A frame is a chunk of 512 KiB that holds its number. `check` pauses, as a program that computes does.
PRELUDE = """
        import h5py, numpy as np, os, time
        def check(data, frame, value=None):
            assert (data[frame] == (frame if value is None else value)).all(), frame
            time.sleep(0.004)
"""


@pytest.fixture(autouse=True)
def frames(tmp_path):
    values = np.arange(FRAMES, dtype="f8").repeat(SIDE * SIDE).reshape(FRAMES, SIDE, SIDE)
    with h5py.File(tmp_path / "frames.h5", "w") as file:
        file.create_dataset("a", data=values, chunks=(1, SIDE, SIDE), maxshape=(None, SIDE, SIDE), compression=1)
        file.copy("a", "b")
        file.create_dataset("tiles", data=values, chunks=(1, 64, 128), compression=1)


@pytest.fixture
def counters(run):
    """Runs Python code with one worker, and gives the log's records of its datasets."""
    return lambda code, **settings: run(*python(PRELUDE + code), **{"threads": 1} | settings).log.of("dataset")


@pytest.mark.parametrize(
    "walk",
    [
        "for n in range(96): check(file['a'], n)",
        "for n in range(95, 0, -3): check(file['a'], n)",
        "for n in range(96): check(file['a'], n), check(file['b'], n)",
        "for n in range(96): check(file['tiles'], np.s_[n, 70:140, 130:], n)",
    ],
    ids=["in order", "backwards by a stride", "two datasets in turn", "a region of each frame"],
)
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_steady_walk_is_decoded_ahead_in_little_memory(counters, walk, mode):
    log = counters(f"""
        file = h5py.File("frames.h5", "{mode}")
        held_open = list(file.values())
        {walk}
    """)
    assert log.total("read_ahead_chunks") > log.total("cache_misses") / 2
    assert log.total("unused_guesses") == 0 and log.most("peak_held_bytes") < 3 * MIB


def test_guessing_stops_when_guesses_go_unused(counters):
    log = counters("""
        data = h5py.File("frames.h5")["a"]
        for start in np.random.default_rng(0).permutation(16) * 6:
            for n in range(start, start + 4): check(data, n)
    """)
    assert 0 < log.total("unused_guesses") <= 6


def test_nothing_is_guessed_without_workers(counters):
    log = counters(
        "        for n in range(40): check(f['a'] if n else (f := h5py.File('frames.h5'))['a'], n)", threads=0
    )
    assert log.total("cache_misses") > 30 and log.total("read_ahead_chunks") + log.total("unused_guesses") == 0


@pytest.mark.parametrize(
    "change",
    [
        "data[11] = 0",
        "file['a'][11, ::2] = 0; data[11, 1::2] = 0",
        "data.id.write_direct_chunk((11, 0, 0), data.id.read_direct_chunk((0, 0, 0))[1])",
        "data.resize(11, 0); data.resize(96, 0)",
    ],
    ids=["write", "writes in parts", "direct write", "shrink"],
)
def test_a_change_cancels_the_guesses(counters, change):
    log = counters(f"""
        file = h5py.File("frames.h5", "r+")
        data = file["a"]
        for n in range(11): check(data, n)
        {change}
        check(data, 11, 0)
    """)
    assert log.total("unused_guesses") > 0


def test_a_walk_goes_on_in_both_processes_after_a_fork(counters):
    log = counters("""
        data = h5py.File("frames.h5")["a"]
        for n in range(11): check(data, n)
        child = os.fork()
        for n in range(11, 40): check(data, n)
        if not child: os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)
    assert log.total("read_ahead_chunks") > 0


def test_a_damaged_chunk_fails_only_a_read_of_it(run, tmp_path):
    with h5py.File(tmp_path / "frames.h5", "r+") as file:
        file["a"].id.write_direct_chunk((11, 0, 0), b"not deflate" * 30)
    code = """
        data = h5py.File("frames.h5")["a"]
        for n in range(20):
            try: check(data, n)
            except OSError as error: print(n, error)
    """
    result = run(*python(PRELUDE + code), threads=1)
    assert result.stdout.startswith("11 ") and result.stdout == run(*python(PRELUDE + code), preload=False).stdout
    assert result.log.of("dataset").total("read_ahead_chunks") > 0
