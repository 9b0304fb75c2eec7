"""Reads frames, or sinograms across them, through a detector's master file. Arguments: each|roi FILTER"""

import sys

import h5py
import hdf5plugin  # noqa: F401 (it registers the filters)

action, filter_ = sys.argv[1:]
frames = h5py.File(f"master_{filter_}.h5")["data"]
if action == "each":
    print(sum(int((frames[number] > 30).sum()) for number in range(100)))
else:
    print(sum(int(frames[:30, row, :].sum()) for row in range(500, 504)))
