"""A monitor keeps a file open, with locking off, and polls a dataset that another process overwrites."""

import subprocess
import sys

import h5py
import numpy as np

WRITE = "import h5py, sys\nwith h5py.File('poll.h5', 'r+', locking=False) as f: f['x'][:] = int(sys.argv[1])"

with h5py.File("poll.h5", "w") as f:
    f.create_dataset("x", data=np.zeros((100, 100)), chunks=(10, 100))
with h5py.File("poll.h5", "r", locking=False) as f:
    for step in range(1, 5):
        subprocess.run([sys.executable, "-c", WRITE, str(step)], check=True)
        print(f["x"][:, 0].mean())
