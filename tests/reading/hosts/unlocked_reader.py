"""A reader with locking off reads flushed rows again, after another process has added to the file.

index: the chunk index has been rebuilt meanwhile. tail: the unfinished, compressed chunk has moved.
"""

import subprocess
import sys

import h5py
import numpy as np


def in_writer(statements):
    program = f"import h5py, numpy as np\nwith h5py.File('a.h5', 'r+', locking=False) as f: {statements}"
    subprocess.run([sys.executable, "-c", program], check=True)


def index():
    with h5py.File("a.h5", "w") as f:
        f.create_dataset("x", data=np.ones((200, 400), "f4"), chunks=(1, 10), maxshape=(200, None))
    with h5py.File("a.h5", "r", locking=False) as f:
        table = f["x"]
        assert (table[:] == 1).all()
        in_writer("f['x'].resize((200, 800)); f['x'][:, 400:] = 2")
        print(sum((table[station, :400] == 1).all() for station in range(200)), "right")


def tail():
    values = np.random.default_rng(1).integers(0, 1000, 1_503_000)
    with h5py.File("a.h5", "w") as f:
        f.create_dataset("x", data=values, chunks=(10_000,), maxshape=(None,), compression=1)
        f.create_dataset("y", data=[0], chunks=(10_000,), maxshape=(None,), compression=1)
    with h5py.File("a.h5", "r", locking=False) as f:
        series = f["x"]
        assert (series[:] == values).all()
        more = "np.random.default_rng(2).integers(0, 1000, 2000)"
        in_writer(
            f"x = f['x']; x.resize((1_505_000,)); x[-2000:] = {more}; x.flush(); "
            f"y = f['y']; y.resize((2000,)); y[:] = {more}"
        )
        print((series[-200:] == values[-200:]).sum(), "right")


{"index": index, "tail": tail}[sys.argv[1]]()
