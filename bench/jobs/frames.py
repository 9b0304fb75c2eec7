"""Writes frames, or reads them at once or one by one. Arguments: write FILTER OUTPUT, or whole|each FILTER"""

import sys

import h5py
import hdf5plugin  # noqa: F401 (it registers the filters)
import numpy as np

import inputs


def add_up(frames: h5py.Dataset) -> None:
    total, hot_pixels = np.zeros(frames.shape[1:], "f4"), 0
    for number in range(len(frames)):
        frame = frames[number]
        total += frame
        hot_pixels += int((frame > 30).sum())
    print(total.sum(dtype="f8"), hot_pixels)


action, filter_ = sys.argv[1:3]
if action == "write":
    inputs.write_frames(sys.argv[3], filter_, inputs.STACK_FRAMES[filter_] // 4)
else:
    stack = h5py.File(f"stack_{filter_}.h5")[inputs.FRAMES_PATH]
    if action == "whole":
        print(int(stack[:][:, ::50].sum()))
    else:
        add_up(stack)
