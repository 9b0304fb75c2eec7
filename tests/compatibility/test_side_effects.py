"""Calls that do more than their names say, found in HDF5's source: each has the same outcome as in stock."""

import pytest

from support.python import DEBIAN_PYTHON, python

pytestmark = pytest.mark.every_build


@pytest.mark.parametrize("settings", [{"log": ""}, {}], ids=["without a log", "with a log"])
def test_side_effects_are_those_of_stock(build, host, run, settings):
    program = host("side_effects.c", build)
    cases = run(program, preload=False).stdout.split()

    def outcome(case, **options):
        result = run(program, case, status=None, noisy=True, **options)
        return result.returncode, result.stdout, result.stderr

    stock = {case: outcome(case, preload=False) for case in cases}
    assert len(stock) >= 10 and all(status == 0 and printed for status, printed, _ in stock.values())
    assert {case: outcome(case, **settings) for case in cases} == stock


@pytest.mark.parametrize("reopens", [False, True])
def test_a_chunk_that_replaces_one_of_ours_of_the_same_size_gets_its_mask(run, reopens):
    """Stock keeps the old mask if the size is that of its own encoding, which ours need not be."""
    script = f"""
        import h5py, zlib
        file = h5py.File("a.h5", "w")
        data = file.create_dataset("d", data=range(2000), dtype="i4", chunks=(1000,), compression=1, shuffle=True)
        if {reopens}:
            file.close()
            data = (file := h5py.File("a.h5", "a"))["d"]
        size = len(data.id.read_direct_chunk((0,))[1])
        data.id.write_direct_chunk((0,), zlib.compress(b"\\7\\0\\0\\0" * 1000).ljust(size), filter_mask=1)
        file.close()
        data = h5py.File("a.h5")["d"]
        print(data.id.read_direct_chunk((0,))[0], set(data[:1000].tolist()) == {{7}}, data[1999])
    """
    command = python(script, DEBIAN_PYTHON)
    assert run(*command).stdout == "1 True 1999\n" != run(*command, preload=False).stdout
