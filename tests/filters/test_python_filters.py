"""The filters that h5py, hdf5plugin, PyTables and netCDF bring give what they give in stock, and are served."""

import shutil
import sys
from pathlib import Path

import pytest

from support.python import python

PLUGINS = sys.executable, Path(__file__).parent / "hosts/plugins.py"
FILTERS = 15


def reasons(log):
    """Those that name a filter."""
    every = {record["path"]: record.get("passed_through") or "" for record in log.of("dataset")}
    return {path: reason for path, reason in every.items() if "filter" in reason}


def test_each_plugin_is_written_and_read_as_in_stock(run):
    ours = run(*PLUGINS, "write", "ours.h5")
    assert ours.stdout == run(*PLUGINS, "write", "stock.h5", preload=False).stdout
    assert "1, 0, 1, 0" in ours.stdout, "no chunk was declined"
    assert (len(ours.log.per("path", "queued_chunks")), reasons(ours.log)) == (FILTERS, {})

    stock = run(*PLUGINS, "read", "stock.h5", preload=False).stdout
    assert run(*PLUGINS, "read", "ours.h5", preload=False).stdout == stock
    ours = run(*PLUGINS, "read", "stock.h5")
    assert ours.stdout == stock
    assert (len(ours.log.per("path", "cache_hits")), reasons(ours.log)) == (FILTERS, {})
    assert Path("ours.h5").stat().st_size < 1.03 * Path("stock.h5").stat().st_size


def test_a_damaged_chunk_fails_and_prints_as_in_stock(run):
    run(*PLUGINS, "write", "stock.h5", preload=False)
    shutil.copy("stock.h5", "ours.h5")
    ours = run(*PLUGINS, "damage", "ours.h5", noisy=True)
    stock = run(*PLUGINS, "damage", "stock.h5", noisy=True, preload=False)
    assert stock.stdout.count("failed:") == 6 * 3
    assert (ours.stdout, ours.stderr) == (stock.stdout, stock.stderr)


def test_pytables_reads_back_what_we_store_also_straight_from_the_file(run):
    write = python("""
        import numpy as np, tables
        with tables.open_file("data.h5", "w") as file:
            for name in ("blosc:zstd", "blosc2:lz4", "bzip2"):
                filters = tables.Filters(1, name)
                path = name.partition(":")[0]
                array = file.create_carray("/", path, tables.Int32Atom(), (90, 500), "", filters, (8, 300))
                for row in range(0, 90, 3):
                    array[row : row + 3] = np.arange(row * 500, (row + 3) * 500).reshape(3, 500)
                assert (array[5:70, 7:400] == np.arange(45000).reshape(90, 500)[5:70, 7:400]).all()
    """)
    read = python("""
        import numpy as np, tables
        with tables.open_file("data.h5") as file:
            print([(array[1:] == np.arange(500, 45000).reshape(89, 500)).all().item() for array in file.root])
    """)
    assert run(*write).log.per("path", "queued_chunks").keys() == {"/blosc", "/blosc2", "/bzip2"}
    assert run(*read).stdout == run(*read, preload=False).stdout == "[True, True, True]\n"


def test_netcdfs_plugins_are_served_but_its_blosc_is_only_read(run):
    write = python("""
        import netCDF4, numpy as np
        with netCDF4.Dataset("data.nc", "w") as file:
            file.createDimension("y", 64), file.createDimension("x", 1000)
            for name in ("zstd", "bzip2", "blosc_lz4", "szip"):
                variable = file.createVariable(name, "i4", ("y", "x"), compression=name, chunksizes=(16, 1000))
                for row in range(64):
                    variable[row] = np.arange(1000) + row
    """)
    read = python("""
        import netCDF4, numpy as np
        with netCDF4.Dataset("data.nc") as file:
            print([(v[:] == np.arange(1000) + np.arange(64)[:, None]).all().item() for v in file.variables.values()])
    """)
    log = run(*write).log
    assert log.per("path", "queued_chunks").keys() == {"/zstd", "/bzip2", "/szip"}
    assert reasons(log)["/blosc_lz4"].endswith("filter 32001 (blosc) fails for data that does not shrink")
    ours = run(*read)
    assert ours.stdout == run(*read, preload=False).stdout == "[True, True, True, True]\n"
    assert (len(ours.log.per("path", "cache_misses")), reasons(ours.log)) == (4, {})


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("dict(scaleoffset=1)", "filter 6 (scaleoffset) is lossy or unknown"),
        ("hdf5plugin.Zfp(accuracy=0.1)", "is lossy or unknown"),
        ("hdf5plugin.Blosc2(filters=hdf5plugin.Blosc2.DELTA)", "(blosc2) has parameters that may be lossy or invalid"),
    ],
)
def test_a_lossy_filter_in_a_writable_file_is_cached_until_the_first_write(run, how, reason):
    program = python(f"""
        import h5py, hdf5plugin, numpy as np, zlib
        data = np.random.default_rng(1).random((64, 4096))
        with h5py.File("data.h5", "w") as file:
            file.create_dataset("x", data=data, chunks=(16, 4096), **{how})
        with h5py.File("data.h5", "r+", rdcc_nbytes=600_000) as file:
            x = file["x"]
            print([zlib.crc32(x[row]) for row in list(range(0, 64, 9)) * 4])
            for row in (1, 17, 2):
                x[row] = data[row + 5]
                print([zlib.crc32(x[again]) for again in (row, 0, row, 60, row)])
    """)
    ours = run(*program)
    assert ours.stdout == run(*program, preload=False).stdout
    assert ours.log.per("path", "cache_hits")["/x"] >= 16
    assert reasons(ours.log)["/x"].endswith(reason)


def test_a_lossy_source_that_was_written_through_a_virtual_dataset_is_not_stored_early(run):
    program = python("""
        import h5py, numpy as np
        with h5py.File("data.h5", "w") as file:
            source = file.create_dataset("x", (64, 4096), "f8", chunks=(16, 4096), scaleoffset=1)
            layout = h5py.VirtualLayout(source.shape, "f8")
            layout[:] = h5py.VirtualSource(".", "x", source.shape)
            file.create_virtual_dataset("view", layout)[0] = np.linspace(0.123, 9, 4096)
            print([source[0, 5].item() for _ in range(4)])
    """)
    assert run(*program).stdout == run(*program, preload=False).stdout


def test_blosc_obeys_its_environment_variables(run, monkeypatch):
    monkeypatch.setenv("BLOSC_CLEVEL", "0")
    program = python("""
        import h5py, hdf5plugin, numpy as np
        with h5py.File("data.h5", "w") as file:
            x = file.create_dataset("x", data=np.arange(1 << 18), chunks=(1 << 14,), **hdf5plugin.Blosc())
            print(x.id.get_storage_size())
    """)
    assert run(*program).stdout == run(*program, preload=False).stdout == f"{8 << 18}\n"


def test_a_forked_child_and_a_second_copy_of_hdf5_have_their_own_codecs(run):
    program = python("""
        import h5py, hdf5plugin, multiprocessing, numpy as np, tables
        data = np.arange(1 << 19).reshape(32, -1)

        def round_trip(name):
            with h5py.File(name, "w") as file:
                file.create_dataset("x", data=data, chunks=(2, 1 << 14), **hdf5plugin.Blosc("zstd", 1))
            with tables.open_file(name) as file:
                return (file.root.x[:] == data).all().item()

        first = round_trip("parent.h5")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(first, pool.map(round_trip, ["a.h5", "b.h5"]), round_trip("parent.h5"))
    """)
    result = run(*program)
    assert result.stdout == "True [True, True] True\n"
    assert result.log.per("path", "queued_chunks") == result.log.per("path", "cache_misses") == {"/x": 4 * 16}


def test_lzf_works_on_a_thread_with_a_small_stack(run):
    code = """
        import h5py, numpy as np, threading
        def on_small_stack(work):
            threading.stack_size(256 << 10)
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        file = h5py.File("lzf.h5", "a")
        on_small_stack(lambda: print(file["old"][:].sum() if "old" in file else 0))
        data = file.create_dataset("new" if "old" in file else "old", (4, 50_000), "f8", compression="lzf")
        data[:, ::2] = 1
        on_small_stack(lambda: "new" in file and print(data[:].sum()))
        file.close()
    """
    run(*python(code), preload=False)
    result = run(*python(code), threads=0)
    assert result.stdout.split() == ["100000.0"] * 2 and "larger stack" in reasons(result.log)["/old"]


def test_netcdfs_blosc_fails_on_noise_as_in_stock(run):
    code = """
        import netCDF4, numpy as np
        counts = np.random.default_rng(0).poisson(3, (9, 60, 70)).astype("i2")
        try:
            with netCDF4.Dataset("counts.nc", "w") as file:
                axes = [file.createDimension(name, size) for name, size in zip("tyx", (None, 60, 70))]
                options = dict(compression="blosc_lz", complevel=1, shuffle=False, blosc_shuffle=0)
                data = file.createVariable("counts", "i2", axes, chunksizes=(2, 60, 35), **options)
                for step in range(9):
                    data[step] = counts[step]
                print("written")
        except RuntimeError as error:
            print(error)
    """
    stock = run(*python(code), preload=False, noisy=True)
    assert "HDF error" in stock.stdout and run(*python(code), noisy=True).stdout == stock.stdout


def test_chunks_are_not_stored_early_under_a_filter_that_fails_on_noise(run):
    code = """
        import h5py, numpy as np
        file, creation = h5py.File("masks.h5", "w"), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_chunk((2, 1000))
        creation.set_filter(32000, h5py.h5z.FLAG_MANDATORY)
        masks = [file.create_dataset(str(n), (10, 1000), "u1", dcpl=creation) for n in range(12)]
        for row in range(10):
            for mask in masks:
                mask[row] = np.random.default_rng(row).integers(0, 256, 1000)
        for mask in masks:
            mask[:] = mask[:] > 250
        file.close()
        print(h5py.File("masks.h5")["0"][:].sum())
    """
    assert run(*python(code)).stdout == run(*python(code), preload=False).stdout


def test_registering_the_same_filter_again_stores_no_chunk(run):
    code = """
        import h5py, hdf5plugin, ctypes, numpy as np
        plugin = ctypes.CDLL(f"{hdf5plugin.PLUGIN_PATH}/libh5zstd.so")
        plugin.H5PLget_plugin_info.restype = ctypes.c_void_p
        with h5py.File("log.h5", "w") as file:
            data = file.create_dataset("log", (200, 256), "i4", chunks=(100, 256), **hdf5plugin.Zstd())
            for row in range(200):
                h5py.h5z.register_filter(plugin.H5PLget_plugin_info())
                data[row] = np.full(256, row, "i4")
    """
    assert run(*python(code)).log.per("path", "queued_chunks") == {"/log": 2}
