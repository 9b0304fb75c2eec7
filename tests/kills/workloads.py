"""The workloads. Each is a generator that adds steps to a script, and yields wherever its program would flush."""

import itertools
import random

from steps import VALUE_COUNT, Step

DEFINITIONS = {"group", "contiguous", "chunked", "gzip", "strings", "attribute", "string_attribute", "delete_attribute"}
COMPANIES = ["alone", "threads", "forks"]


class Script:
    def __init__(self, seed, is_netcdf):
        self.random, self.is_netcdf = random.Random(seed), is_netcdf
        self.steps, self.lengths, self.numbers, self.is_defining = [Step("create")], {}, itertools.count(), False

    def add(self, verb, *more):
        # netCDF flushes by itself when it leaves define mode.
        if verb.startswith("write"):
            self.leave_define_mode()
        self.steps.append(Step(verb, *more))
        self.is_defining = verb in DEFINITIONS or self.is_defining and not self.steps[-1].flushes

    def leave_define_mode(self):
        if self.is_netcdf and self.is_defining:
            self.add("flush")

    def fork(self):
        # netCDF's close flushes, so a child that closes while its parent goes on would be a second writer.
        children = [(0, 0), (1, 0)] if self.is_netcdf else [(0, 0), (1, 0), (1, 1), (1, 2000)]
        # Until then HDF5 knows nothing of netCDF's new definitions, and a child that stores them has no journal.
        self.leave_define_mode()
        self.add("fork", "-", *self.random.choice(children))

    def source(self, count):
        return self.random.randrange(VALUE_COUNT - count)

    def new(self, kind, size, group=""):
        name = f"{group}d{next(self.numbers)}"
        self.add(kind, name, size)
        self.lengths[name] = 0
        return name

    def write(self, name, start, count, verb="write"):
        self.add(verb, name, start, count, self.source(count))
        self.lengths[name] = max(self.lengths[name], start + count)

    def append(self, name, count, verb="write"):
        self.write(name, self.lengths[name], count, verb)

    def rewrite(self, name, most, verb="write"):
        start = self.random.randrange(self.lengths[name])
        self.write(name, start, self.random.randint(1, min(most, self.lengths[name] - start)), verb)

    def filled(self, kinds, length, chunk, group=""):
        """New datasets, all made before any is written."""
        names = [self.new(kind, length if kind == "contiguous" else chunk, group) for kind in kinds]
        for name in names:
            self.append(name, length)
        return names


def logger(script):
    series = [script.new(kind, chunk) for kind in ("chunked", "gzip") for chunk in (64, 256, 1024, 4096)]
    while True:
        for name in series * script.random.choice([1, 8, 20]):
            script.append(name, script.random.randint(1, 64))
        yield


def objects(script):
    while True:
        script.add("group", group := f"g{next(script.numbers)}")
        kinds = script.random.choices(["contiguous", "chunked", "gzip"], k=script.random.randint(1, 20))
        for name in script.filled(kinds, script.random.randint(1, 600), 256, f"{group}/"):
            script.add("release", name)
        yield


def gzip(script):
    packed = script.filled(["gzip"] * 3, 30_000, 2048)
    while True:
        yield
        for name in script.random.choices(packed, k=script.random.randint(1, 6)):
            script.rewrite(name, 6000)
            if script.random.random() < 0.5:
                script.add("release", name)


def overwrites(script):
    """Chunks that fit HDF5's cache, and one that does not."""
    plain = script.filled(["contiguous", "chunked"], 40_000, 2048) + script.filled(["chunked"], 1000, 300_000)
    while True:
        yield
        for name in script.random.choices(plain, k=script.random.randint(1, 6)):
            script.rewrite(name, script.random.choice([100, 40_000]))
            if script.random.random() < 0.5:
                script.add("release", name)


def deletes(script):
    """New datasets take the space of deleted ones, and are then overwritten in place."""
    living = []
    while True:
        for _ in range(script.random.randint(1, 4)):
            if len(living) > 5:
                script.add("delete", living.pop(script.random.randrange(len(living))))
            kind = script.random.choice(["contiguous", "chunked", "gzip"])
            living += script.filled([kind], script.random.choice([100, 3000, 20_000]), 2048)
            script.rewrite(script.random.choice(living[-2:]), 20_000)
            script.add("release", script.random.choice(living))
        yield


def attributes(script):
    owners, present = script.filled(["contiguous"] * 4, 10, 0), set()
    while True:
        yield
        for _ in range(script.random.randint(1, 30)):
            place = script.random.choice(owners), script.random.randrange(20)
            if place in present and script.random.random() < 0.3:
                # netCDF leaves an attribute in the file if it has been replaced since the last flush.
                script.leave_define_mode()
                script.add("delete_attribute", *place)
                present.remove(place)
                continue
            count = script.random.choice([0, 2, 30, 1500])
            script.add("attribute" if count else "string_attribute", *place, count, script.source(count + 1))
            present.add(place)


def strings(script):
    columns = [script.new("strings", chunk) for chunk in (16, 128)]
    while True:
        for name in columns * script.random.randint(1, 4):
            script.append(name, script.random.randint(1, 40), "write_strings")
            script.rewrite(name, 40, "write_strings")
        yield


SINGLE = [logger, objects, gzip, overwrites, deletes, attributes, strings]


def mixed(script):
    """Two at a time, which take the space that each other frees."""
    running = [workload(script) for workload in SINGLE if not (script.is_netcdf and workload is deletes)]
    while True:
        for workload in script.random.sample(running, 2):
            next(workload)
        yield


WORKLOADS = {workload.__name__: workload for workload in [*SINGLE, mixed]}


def generate(workload, company, seed, flushes, is_netcdf):
    script = Script(seed, is_netcdf)
    if company == "threads":
        script.add("threads")
    for _ in itertools.islice(WORKLOADS[workload](script), flushes - 1):
        if company == "forks":
            script.fork()
        if company == "alone" and script.random.random() < 0.15:
            script.add("close")
            script.add("open")
        else:
            script.add("flush")
    script.add("close")
    return script.steps
