"""What a file may hold after a kill, and whether stock HDF5 finds that in it.

Contents are a dictionary from a path, or `PATH@ATTRIBUTE`, to an array. That of a group is empty.
"""

import os
import signal
from dataclasses import dataclass

import h5py
import netCDF4
import numpy as np
from steps import LOGGED_AT_ONCE, make_values, text_of

VALUES = make_values()
NOTHING = np.zeros(0, "i4")
# A torn file can send HDF5 round in circles.
PATIENCE_SECONDS = 120


def written_by(step):
    values = VALUES[step.c : step.c + (step.b or 1)]
    return np.array([*map(text_of, values)], object) if "string" in step.verb else values


def after(contents, step):
    """Changes the dictionary, but none of its arrays."""
    match step.verb:
        case "group" | "chunked" | "gzip" | "strings":
            contents[step.name] = NOTHING
        case "contiguous":
            contents[step.name] = np.zeros(step.a, "i4")
        case "write" | "write_strings":
            old = contents[step.name]
            contents[step.name] = np.concatenate([old[: step.a], written_by(step), old[step.a + step.b :]])
        case "attribute" | "string_attribute":
            contents[f"{step.name}@a{step.a}"] = written_by(step)
        case "delete_attribute":
            del contents[f"{step.name}@a{step.a}"]
        case "delete":
            del contents[step.name]


@dataclass
class State:
    contents: dict
    # The later writes that may have overwritten unfiltered data in place, as they do in stock.
    overwrites: list

    def are_old_or_new(self, name, found):
        """Byte by byte, since a kill can split an element that lies in two pages."""
        found, old = (array.astype("i4").view("u1") for array in (found, self.contents[name]))
        is_right = found == old
        for step in self.overwrites:
            if step.name == name:
                place = slice(4 * step.a, 4 * (step.a + step.b))
                is_right[place] |= found[place] == written_by(step).view("u1")[: len(found[place])]
        return is_right.reshape(-1, 4).all(axis=1)

    def difference(self, found):
        if found.keys() != self.contents.keys():
            missing, extra = sorted(self.contents.keys() - found.keys()), sorted(found.keys() - self.contents.keys())
            return f"it lacks {missing[:3]}, and has {extra[:3]} too"
        for name, expected in self.contents.items():
            if len(found[name]) != len(expected):
                return f"{name} has {len(found[name])} elements, not {len(expected)}"
            if expected.dtype == object or np.array_equal(found[name], expected):
                is_right = found[name] == expected
            else:
                is_right = self.are_old_or_new(name, found[name])
            if not is_right.all():
                return f"{name} has {(~is_right).sum()} wrong elements, from {is_right.argmin()} on"
        return None


class Model:
    """`states[n]` are those that a file may be in once flush n has returned, and before the next has: as of either, or
    as of a fork in between, at which h5tame or the child may flush it.
    """

    def __init__(self, steps):
        self.states, contents, unfiltered = [[]], {}, set()
        for step in steps:
            after(contents, step)
            if step.verb in ("contiguous", "chunked"):
                unfiltered.add(step.name)
            elif step.verb == "write" and step.name in unfiltered:
                for state in self.states[-1]:
                    state.overwrites.append(step)
            elif step.flushes or step.verb == "fork":
                self.states[-1].append(State(contents.copy(), []))
            if step.flushes:
                self.states.append([State(contents.copy(), [])])


def read_hdf5(path):
    contents = {}

    def visit(name, item):
        if isinstance(item, h5py.Group):
            contents[name] = NOTHING
            return
        contents[name] = (item.asstr() if item.dtype == object else item)[:]
        contents.update((f"{name}@{key}", np.atleast_1d(value)) for key, value in item.attrs.items())

    with h5py.File(path) as file:
        file.visititems(visit)
    return contents


def read_netcdf(path):
    contents = {}
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        contents.update(dict.fromkeys(file.groups, NOTHING))
        for prefix, group in [("", file), *((f"{name}/", group) for name, group in file.groups.items())]:
            for name, variable in group.variables.items():
                contents[prefix + name] = variable[:]
                for key in set(variable.ncattrs()) - {"_FillValue"}:
                    contents[f"{prefix}{name}@{key}"] = np.atleast_1d(variable.getncattr(key))
    return contents


def add_dataset(path, is_netcdf):
    if is_netcdf:
        with netCDF4.Dataset(path, "r+") as file:
            file.createDimension("added_length", 5000)
            file.createVariable("added", "i4", "added_length", zlib=True)[:] = VALUES[:5000]
    else:
        with h5py.File(path, "r+") as file:
            file.create_dataset("added", data=VALUES[:5000], chunks=(500,))


def logger_fault(name, found, flushed):
    """A flush may have come between the last extension and its write."""
    whole = max(flushed, len(found) - LOGGED_AT_ONCE)
    is_written = found == VALUES[: len(found)]
    if len(found) < flushed or not is_written[:whole].all() or not (is_written | (found == 0)).all():
        return f"{name} has {is_written.sum()} right elements of {len(found)}, and {flushed} were flushed"
    return None


def fault_in(path, states, logged=(), is_netcdf=False, adds=False):
    """`None` if the file is in one of these states. With `adds`, it must first take a new dataset."""
    if adds:
        add_dataset(path, is_netcdf)
    found = (read_netcdf if is_netcdf else read_hdf5)(path)
    if adds and not np.array_equal(found.pop("added"), VALUES[:5000]):
        return "a dataset that was added afterwards is wrong"
    for n, flushed in enumerate(logged):
        if fault := logger_fault(f"log{n}", found.pop(f"log{n}"), flushed):
            return fault
    differences = [state.difference(found) for state in states]
    return f"as of its last flush, {differences[0]}; as of the next, {differences[-1]}" if all(differences) else None


def isolated(inspect):
    """Calls it in a child, since HDF5 may crash on a torn file."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(PATIENCE_SECONDS)
            os.write(writer, (inspect() or "").encode())
        except Exception as error:
            os.write(writer, f"stock HDF5 fails with {error!r}".encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as answer:
        fault = answer.read()
    status = os.waitpid(child, 0)[1]
    return f"stock HDF5 dies of signal {os.WTERMSIG(status)}" if status else fault or None
