"""Virtual datasets: their sources take bounded memory, and are left as stock leaves them."""

import pytest

from support.python import python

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


@pytest.mark.parametrize(
    ("case", "expected"),
    [("locks", "locks all\nlocks source1\n"), ("unflushed", "grew by 0\n"), ("extent", "40 40 40 80\n")],
    ids=["locks", "unflushed", "extent"],
)
def test_a_virtual_dataset_and_its_sources_are_left_as_stock_leaves_them(run, host, build, case, expected):
    program = host("virtual_sources.c", build, "-rdynamic")
    for settings in [{"preload": False}, {"log": ""}, {"mode": "observe"}, {}]:
        assert run(program, case, **settings).stdout == expected, settings
