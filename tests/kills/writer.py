"""writer.py FORMAT VALUES: carries out scripts with h5py, or with netCDF4 if that is the format.

steps.py describes them, and writers.py the dialogue.
"""

import ctypes
import os
import signal
import sys
import threading
import time
import traceback

import numpy as np
from steps import FILE, LOGGED_AT_ONCE, text_of

FORMAT, VALUES = sys.argv[1], np.fromfile(sys.argv[2], "i4")
if FORMAT == "netcdf":
    import netCDF4
else:
    import h5py


def say(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


class Writer:
    """Has a method for each verb."""

    def __init__(self):
        self.datasets, self.loggers, self.logged, self.is_logging = {}, [], [0, 0], True

    def dataset(self, name):
        if name not in self.datasets:
            self.datasets[name] = self.file[name]
        return self.datasets[name]

    def flush(self, *_):
        logged = self.logged.copy()
        self.flush_file()
        say("flushed", *logged)

    def close(self, *_):
        self.is_logging = False
        for logger in self.loggers:
            logger.join()
        self.file.close()
        say("flushed", *self.logged)
        self.datasets.clear()

    def write(self, name, start, count, source):
        self.store(self.dataset(name), start, VALUES[source : source + count])

    def write_strings(self, name, start, count, source):
        self.store(self.dataset(name), start, np.array([*map(text_of, VALUES[source : source + count])], object))

    def attribute(self, name, number, count, source):
        self.set_attribute(self.dataset(name), f"a{number}", VALUES[source : source + count])

    def string_attribute(self, name, number, _, source):
        self.set_attribute(self.dataset(name), f"a{number}", text_of(VALUES[source]))

    def release(self, name, *_):
        self.datasets.pop(name, None)

    def threads(self, *_):
        def keep_logging(n, dataset):
            while self.is_logging and self.logged[n] < len(VALUES):
                self.store(dataset, self.logged[n], VALUES[self.logged[n] :][:LOGGED_AT_ONCE])
                self.logged[n] += LOGGED_AT_ONCE
                time.sleep(0.001)

        for n, create in enumerate([self.chunked, self.gzip]):
            create(f"log{n}", 256)
            self.loggers.append(threading.Thread(target=keep_logging, args=(n, self.dataset(f"log{n}"))))
            self.loggers[n].start()

    def fork(self, _, closes, lingers, __):
        child = os.fork()
        if child == 0:
            time.sleep(lingers / 1e6)
            if closes:
                self.file.close()
            os._exit(0)
        assert lingers or os.waitpid(child, 0)[1] == 0

    def kill_at(self, _, moment, *__):
        ctypes.CDLL(None).kill_at(ctypes.c_long(moment))

    def die(self, *_):
        os.killpg(os.getpid(), signal.SIGKILL)


class H5py(Writer):
    def create(self, *_):
        self.file = h5py.File(FILE, "w", libver=FORMAT)

    def open(self, *_):
        self.file = h5py.File(FILE, "r+", libver=FORMAT)

    def flush_file(self):
        self.file.flush()

    def group(self, name, *_):
        self.file.create_group(name)

    def contiguous(self, name, length, *_):
        self.datasets[name] = self.file.create_dataset(name, (length,), "i4")

    def chunked(self, name, chunk, *_, dtype="i4", **more):
        self.datasets[name] = self.file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(chunk,), **more)

    def gzip(self, name, chunk, *_):
        self.chunked(name, chunk, compression=1)

    def strings(self, name, chunk, *_):
        self.chunked(name, chunk, dtype=h5py.string_dtype())

    def store(self, dataset, start, values):
        if len(dataset) < start + len(values):
            dataset.resize((start + len(values),))
        dataset[start : start + len(values)] = values

    def set_attribute(self, dataset, name, value):
        dataset.attrs[name] = value

    def delete_attribute(self, name, number, *_):
        del self.dataset(name).attrs[f"a{number}"]

    def delete(self, name, *_):
        self.release(name)
        del self.file[name]


class NetCdf(Writer):
    def create(self, *_):
        self.file = netCDF4.Dataset(FILE, "w")

    def open(self, *_):
        self.file = netCDF4.Dataset(FILE, "r+")

    def flush_file(self):
        self.file.sync()

    def group(self, name, *_):
        self.file.createGroup(name)

    def variable(self, path, length, dtype="i4", **more):
        parent, _, name = path.rpartition("/")
        group = self.file[parent] if parent else self.file
        group.createDimension(f"{name}_length", length)
        group.createVariable(name, dtype, f"{name}_length", fill_value=0 if dtype == "i4" else None, **more)

    def contiguous(self, name, length, *_):
        self.variable(name, length, contiguous=True)

    def chunked(self, name, chunk, *_):
        self.variable(name, None, chunksizes=(chunk,))

    def gzip(self, name, chunk, *_):
        self.variable(name, None, chunksizes=(chunk,), zlib=True, complevel=1)

    def strings(self, name, chunk, *_):
        self.variable(name, None, str, chunksizes=(chunk,))

    def store(self, variable, start, values):
        variable[start : start + len(values)] = values

    def set_attribute(self, variable, name, value):
        (variable.setncattr_string if isinstance(value, str) else variable.setncattr)(name, value)

    def delete_attribute(self, name, number, *_):
        self.dataset(name).delncattr(f"a{number}")


def follow_script():
    os.setpgid(0, 0)
    say("started", os.getpid())
    writer = NetCdf() if FORMAT == "netcdf" else H5py()
    with open("script.txt") as script:
        lines = script.readlines()
    for verb, name, *numbers in map(str.split, lines):
        getattr(writer, verb)(name, *map(int, numbers))


while os.read(0, 1):
    child = os.fork()
    if child == 0:
        try:
            follow_script()
        except Exception:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    ending = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    say("ended", ending.si_status if ending.si_code == os.CLD_EXITED else -ending.si_status)
    os.read(0, 1)
    os.waitpid(child, 0)
