"""Threads of the program share one HDF5, whether or not that is built for threads."""

import sysconfig
from pathlib import Path

import pytest

from builds import DEBIAN, conda
from support.python import python
from support.series import holds_series

WHEEL_LIBRARIES = Path(sysconfig.get_path("platlib")) / "h5py.libs"


@pytest.fixture
def on_wheel(host):
    """Links a host to the h5py wheel's libhdf5, which is built without thread safety."""
    flags = str(next(WHEEL_LIBRARIES.glob("libhdf5-*"))), f"-Wl,-rpath,{WHEEL_LIBRARIES}"
    return lambda source: host(source, conda("2.2.0"), *flags, link=False)


def each_thread_wrote(threads, appends):
    return holds_series(20050) and all(holds_series(10 * appends, f"g{n}/data") for n in range(threads))


@pytest.mark.conda
@pytest.mark.parametrize(
    "settings", [{}, {"log": ""}, {"budget": "16K"}, {"writes": "direct", "reads": "direct"}], ids=str
)
def test_threads_may_share_a_library_without_thread_safety(run, on_wheel, settings):
    for _ in range(3):
        run(on_wheel("unlocked_threads.c"), "4", "4000", **settings)
        assert each_thread_wrote(4, 4000)


@pytest.mark.conda
def test_those_threads_break_stock_hdf5(run, on_wheel):
    command = on_wheel("unlocked_threads.c"), "4", "4000"
    assert any(run(*command, preload=False, status=None, noisy=True).returncode for _ in range(5))


def test_callbacks_of_several_threads_see_and_extend_what_is_held(run, host, build):
    run(host("unlocked_threads.c", build), "4", "4000")
    assert each_thread_wrote(4, 4000)


@pytest.mark.conda
@pytest.mark.parametrize("threads", [1, 3])
def test_a_callback_may_wait_for_threads_that_call_hdf5(run, on_wheel, threads):
    run(on_wheel("unlocked_threads.c"), str(threads), "300", "callback")
    assert each_thread_wrote(threads, 300)


@pytest.mark.conda
@pytest.mark.parametrize(("how", "printed"), [("flush", "waited\n"), ("fork", "waited\n"), ("waits", "")])
def test_a_thread_that_never_calls_hdf5_settles_without_a_race_or_a_hang(run, on_wheel, how, printed):
    assert run(on_wheel("thread_outside_hdf5.c"), how, log="").stdout == printed and holds_series(20050)


@pytest.mark.conda
def test_a_child_sees_its_parents_writes_though_another_thread_sat_in_a_callback(run, on_wheel):
    for preload in (False, True):
        run(on_wheel("fork_past_callback.c"), preload=preload, log="")


@pytest.mark.parametrize("settings", [{}, {"log": ""}, {"budget": "64K"}], ids=str)
def test_threads_may_write_to_the_same_chunks_while_another_reads_and_flushes(run, host, settings):
    for _ in range(3):
        run(host("shared_dataset.c"), **settings)
        assert holds_series(300_000)


def test_separate_copies_do_not_wait_for_one_another(run, host):
    log = run(host("separate_copies.c"), host("unloaded.c", DEBIAN, "-DPLUGIN", "-shared", "-fPIC")).log
    assert len(log.per("library", "queued_chunks")) == 2
    assert holds_series(20050) and holds_series(20050, file="own.h5")


def test_file_objects_threads_and_garbage_collection_do_not_deadlock(run):
    code = """
        import concurrent.futures, faulthandler, gc, h5py, io, numpy as np, sys, time
        faulthandler.dump_traceback_later(60, exit=True)
        sys.setswitchinterval(1e-4)

        class Yielding(io.BytesIO):
            def write(self, data):
                time.sleep(0)
                gc.collect(0)
                return super().write(data)

        def work(n):
            with h5py.File(Yielding() if n % 2 else f"{n}.h5", "w") as f:
                data = f.create_dataset("data", (0,), "i4", maxshape=(None,), chunks=(500,), compression=1)
                for end in range(100, 20001, 100):
                    # Its ids are closed by whichever thread collects it, perhaps inside the driver.
                    cycle = [f["data"], data.id.get_space()]
                    cycle.append(cycle)
                    data.resize((end,))
                    data[-100:] = np.arange(end - 100, end)
                    if end % 2000 == 0:
                        f.flush()
                return (data[:] == np.arange(20000)).all()

        assert all(concurrent.futures.ThreadPoolExecutor(4).map(work, range(8)))
    """
    assert len(run(*python(code)).log.per("file", "queued_chunks")) == 4
