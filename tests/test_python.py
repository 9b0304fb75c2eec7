"""Python's clients of HDF5."""

import os
import sys
import textwrap

import pytest

from builds import DEBIAN, ROOT


def python(code, interpreter=sys.executable):
    return interpreter, "-c", textwrap.dedent(code)


@pytest.mark.parametrize("interpreter", [sys.executable, "/usr/bin/python3"], ids=["wheel", "debian"])
def test_h5py_is_counted(run, interpreter):
    code = """
        import h5py
        with h5py.File("a.h5", "w") as f:
            f.create_dataset("group/data", (4, 100), "f8", chunks=(1, 100))
            for row in range(4):
                f["group/data"][row] = range(100)
            f[f["group/data"].ref][0]
    """
    [record] = run(*python(code, interpreter)).log.of("dataset")
    assert [record[key] for key in ("path", "writes", "bytes_written", "reads")] == ["/group/data", 4, 3200, 1]


def test_ctypes_is_counted(run):
    code = f"""
        from ctypes import *
        h5, hid = CDLL("{DEBIAN.library}"), c_int64
        h5.H5open()
        h5.H5Fcreate.restype = h5.H5Screate.restype = h5.H5Dcreate2.restype = hid
        integer, default = hid.in_dll(h5, "H5T_NATIVE_INT_g"), hid(0)
        file, space = hid(h5.H5Fcreate(b"a.h5", 2, default, default)), hid(h5.H5Screate(0))
        data = hid(h5.H5Dcreate2(file, b"data", integer, space, default, default, default))
        for n in range(9):
            assert h5.H5Dwrite(data, integer, default, default, default, byref(c_int(n))) == 0
    """
    assert run(*python(code)).log.per("path", "writes") == {"/data": 9}


def test_filter_plugins_trade_buffers_with_hdf5(run):
    code = """
        import h5py, hdf5plugin as plugin, numpy as np
        filters = [plugin.Blosc(), plugin.Blosc2(), plugin.LZ4(), plugin.Zstd(), plugin.Bitshuffle()]
        with h5py.File("a.h5", "w") as f:
            series = [f.create_dataset(f"d{n}", (0,), "i8", maxshape=(None,), chunks=(1000,), **options)
                      for n, options in enumerate(filters)]
            for end in range(500, 50001, 500):
                for dataset in series:
                    dataset.resize((end,))
                    dataset[-500:] = np.arange(end - 500, end)
        with h5py.File("a.h5") as f:
            assert all((dataset[:] == np.arange(50000)).all() for dataset in f.values())
    """
    log = run(*python(code)).log
    assert log.per("path", "writes") == {f"/d{n}": 100 for n in range(5)}
    assert log.of("dataset").most("live_bytes") < 200_000


def test_workers_that_leave_by_exit_have_logs_of_their_own(run, tmp_path):
    code = """
        import h5py, multiprocessing
        def work(n):
            h5py.File(f"{n}.h5", "w")["data"] = [n]
        workers = [multiprocessing.get_context("fork").Process(target=work, args=(n,)) for n in range(3)]
        [worker.start() for worker in workers], [worker.join() for worker in workers]
    """
    run(*python(code), log="log-%p.jsonl")
    assert sorted(log.read_text().count('"path":"/data"') for log in tmp_path.glob("log-*")) == [0, 1, 1, 1]


def test_file_objects_and_python_threads_do_not_deadlock(run):
    code = """
        import concurrent.futures, h5py, io
        def work(n):
            with h5py.File(io.BytesIO(), "w") as f:
                for d in range(50):
                    f[f"d{d}"] = [d] * 1000
                return sum(int(dataset[0]) for dataset in f.values())
        assert list(concurrent.futures.ThreadPoolExecutor(4).map(work, range(8))) == [1225] * 8
    """
    log = run(*python(code)).log
    assert log.of("dataset").total("writes") == 400
    assert all("driver" in record["passed_through"] for record in log.of("file"))


VIRTUAL = """
    import h5py, numpy as np, sys, zlib
    layout = h5py.VirtualLayout((40 * 16, 256, 256), "i4")
    for s in range(40):
        with h5py.File(f"{s}.h5", "w") as f:
            # The second source, which is not sampled, has larger chunks than the rest.
            chunks = (4, 256, 256) if s == 1 else (2, 128, 128)
            f.create_dataset("d", data=np.full((16, 256, 256), s, "i4"), chunks=chunks, compression=1)
        layout[s * 16 : (s + 1) * 16] = h5py.VirtualSource(f"{s}.h5", "d", (16, 256, 256))
    with h5py.File("all.h5", "w") as f:
        f.create_virtual_dataset("all", layout)
    with h5py.File("all.h5") as f:
        frames = f["all"]
        print(sum(zlib.crc32(frame) for frame in frames), frames.id.get_access_plist().get_chunk_cache())
        print(h5py.File("3.h5")["d"].id.get_access_plist().get_chunk_cache(), h5py.h5f.get_obj_count())
"""


def test_a_virtual_datasets_sources_are_bounded_and_nothing_is_read_twice(run):
    observed, tamed = (run(*python(VIRTUAL), mode=mode) for mode in ("observe", "tame"))
    assert tamed.stdout == observed.stdout == run(*python(VIRTUAL), preload=False).stdout
    before, after = (result.log.of("dataset", path="/all") for result in (observed, tamed))
    assert after.most("peak_bytes") < before.most("peak_bytes") / 2.5
    assert after.total("disk_bytes_read") < before.total("disk_bytes_read") * 1.05


@pytest.mark.parametrize(("order", "is_evicted"), [("range(6000)", True), ("list(range(2000)) * 10", False)])
def test_small_chunks_are_held_only_if_they_are_read_again(run, order, is_evicted):
    code = f"""
        import h5py, numpy as np, os
        with h5py.File("a.h5", "w") as f:
            f.create_dataset("d", data=np.arange(6000 * 200).reshape(6000, 200), dtype="i4", chunks=(1, 200))
        rows = h5py.File("./a.h5")["d"]
        assert all(rows[row][0] == row * 200 for row in {order})
        os._exit(0)
    """
    records = run(*python(code)).log.of("dataset", file="./a.h5")
    assert (records[-1]["held_bytes"] < 100_000) == is_evicted and records[-1]["live_bytes"] < 4_000_000
    assert 2000 * 800 < records.total("disk_bytes_read") < (6000 if is_evicted else 4400) * 900


def test_the_example_prints_its_counters(run):
    assert run(sys.executable, ROOT / "examples/counters.py", log="").stdout.startswith("50 writes of 400000 bytes")


def test_the_metadata_cache_grows_within_one_long_call(run):
    code = """
        import h5py
        with h5py.File("a.h5", "w") as f:
            table = f.create_dataset("table", (5000, 20), h5py.string_dtype())
            for column in range(20):
                table[:, column] = [f"{column} {row:030}" for row in range(5000)]
        assert h5py.File("./a.h5")["table"][:][7, 3] == b"3 %030d" % 7
    """
    records = run(*python(code)).log.of("dataset", file="./a.h5")
    assert records.total("disk_bytes_read") < 10 * os.path.getsize("a.h5")
