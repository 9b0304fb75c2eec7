"""One handle was left open. The file is refreshed by a copy with the same layout, and opened anew."""

import shutil

import h5py
import numpy as np


def refresh(value):
    with h5py.File("new.h5", "w") as f:
        f.create_dataset("x", data=np.full((100, 100), float(value)), chunks=True)
    shutil.copyfile("new.h5", "current.h5")


refresh(0)
forgotten = h5py.File("current.h5", "r")
for value in range(1, 5):
    refresh(value)
    with h5py.File("current.h5", "r") as f:
        print(f["x"][:, 0].mean())
