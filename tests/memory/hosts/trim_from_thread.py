"""One thread calls a libhdf5 that is not thread-safe, as a C program would. Another only calls h5tame_trim()."""

import ctypes
import threading

import h5py

TRIMS, POINTS = 600, 5000

with open("/proc/self/maps") as maps:
    hdf5 = ctypes.CDLL(next(line.split()[-1] for line in maps if "/libhdf5-" in line))
hdf5.H5Scopy.restype = hdf5.H5Sget_select_npoints.restype = ctypes.c_int64
hdf5.H5Scopy.argtypes = hdf5.H5Sclose.argtypes = hdf5.H5Sget_select_npoints.argtypes = [ctypes.c_int64]
trim = ctypes.CDLL(None).h5tame_trim
has_copied = threading.Event()


def keep_trimming() -> None:
    for _ in range(TRIMS):
        has_copied.wait()
        has_copied.clear()
        trim()


file = h5py.File("t.h5", "w")
space = h5py.h5s.create_simple((20 * POINTS,))
space.select_elements([[20 * n] for n in range(POINTS)])
thread = threading.Thread(target=keep_trimming)
thread.start()
outcomes = set()
while thread.is_alive():
    copy = hdf5.H5Scopy(space.id)
    outcomes.add((hdf5.H5Sget_select_npoints(copy), hdf5.H5Sclose(copy)))
    has_copied.set()
print(outcomes)
