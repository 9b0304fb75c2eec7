"""h5tame's own chunk index: it finds what HDF5 would in each kind of index, and leaves a damaged one to HDF5."""

import json

import h5py
import numpy as np
import pytest

from support.python import python

SHAPE = (3, 130, 900)
CHUNK = (1, 1, 2)
# With the last, an extensible array has paged data blocks.
KINDS = {
    "old tree": {"libver": "earliest"},
    "old tree behind a user block": {"libver": "earliest", "userblock_size": 1024},
    "fixed array": {"maxshape": (4, 140, 1000)},
    "new tree": {"maxshape": (None, None, 900)},
    "extensible array along a later axis": {"maxshape": (3, None, 901), "userblock_size": 512},
    "extensible array": {"maxshape": (None, 130, 900)},
}
# Prints a sum of elements at random places, and how many entries that has added to HDF5's cache.
READ = """
    import h5py, json, numpy as np, sys
    file = h5py.File("data.h5")
    data, random = file["data"], np.random.default_rng(1)
    data[0, 0, :40]
    entries, total, failures = file.id.get_mdc_size()[3], 0, []
    for place in random.integers(data.shape, size=(3000, 3)).tolist():
        try:
            total = (total * 31 + int(data[tuple(place)])) % 2**61
        except OSError as error:
            failures.append(str(error))
    print(json.dumps([total, failures, file.id.get_mdc_size()[3] - entries]))
"""


def write(path, libver="latest", userblock_size=0, maxshape=None, **options):
    """Chunks are missing here and there, and in one long stretch."""
    values = np.arange(np.prod(SHAPE), dtype="i4").reshape(SHAPE)
    with h5py.File(path, "w", libver=libver, userblock_size=userblock_size) as file:
        data = file.create_dataset("data", SHAPE, "i4", chunks=CHUNK, maxshape=maxshape, fillvalue=-1, **options)
        for part in np.s_[0, :, :60], np.s_[0, 5:100:9, 100:], np.s_[2, 20:128:4, 4:]:
            data[part] = values[part]


def read(run, **options):
    return json.loads(run(*python(READ), **options).stdout)


@pytest.mark.parametrize("options", [{}, {"fletcher32": True}], ids=["unfiltered", "filtered"])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_index_is_read_without_hdf5(run, tmp_path, kind, options):
    write(tmp_path / "data.h5", **KINDS[kind], **options)
    (*ours, loaded), (*stocks, loaded_by_stock) = read(run), read(run, preload=False)
    assert ours == stocks and loaded == 0 < loaded_by_stock


def test_an_index_too_large_for_the_budget_finds_the_same(run, tmp_path):
    write(tmp_path / "data.h5", libver="earliest", fletcher32=True)
    assert read(run, budget="100K")[:2] == read(run, budget="8K")[:2] == read(run, preload=False)[:2]


@pytest.mark.parametrize(
    ("kind", "signature", "offset"),
    [("old tree", b"TREE\1\0", 2), ("new tree", b"BTLF", 9), ("extensible array", b"EADB", 30)],
)
def test_a_damaged_node_fails_the_reads_that_it_fails_in_stock(run, tmp_path, kind, signature, offset):
    path = tmp_path / "data.h5"
    write(path, **KINDS[kind], fletcher32=True)
    content = bytearray(path.read_bytes())
    for start in range(len(content) // 2, len(content), len(content) // 20):
        if (node := content.find(signature, start)) > 0:
            content[node + offset] = 0xEE
    path.write_bytes(content)
    total, failures, _ = read(run)
    assert failures and [total, failures] == read(run, preload=False)[:2]


@pytest.mark.parametrize("options", [{}, {"compression": 1}], ids=["unfiltered", "gzip"])
def test_adjacent_chunks_are_fetched_together(run, tmp_path, options):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.create_dataset("data", data=np.arange(4096 * 256.0), chunks=(256,), **options)
    code = """
        import h5py, numpy as np, re
        reads = lambda: int(re.search(r"syscr: (\\d+)", open("/proc/self/io").read())[1])
        data, before = h5py.File("data.h5")["data"], reads()
        assert (data[:] == np.arange(4096 * 256)).all()
        print(reads() - before)
    """
    assert int(run(*python(code), threads=1).stdout) < 400


def test_a_huge_sparse_array_takes_memory_only_for_what_is_read(run, tmp_path):
    with h5py.File(tmp_path / "data.h5", "w", libver="latest") as file:
        file.create_dataset("data", (1 << 21, 1 << 20), "u1", chunks=(64, 64), compression=1)[-256:, -256:] = 1
    code = """
        import h5py, re
        total = h5py.File("data.h5")["data"][-512:, -512:].sum()
        print(total, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    total, peak = map(int, run(*python(code)).stdout.split())
    assert total == 256 * 256 and peak < int(run(*python(code), preload=False).stdout.split()[1]) + 8 * 1024
