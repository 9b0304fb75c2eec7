"""between_flushes.py SCENARIO [ARGUMENT...]: writes a.h5 in one of the ways that a commit must cope with."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import zlib

import h5py
import numpy as np

ROWS = np.arange(1, 5001)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def new_series(f, name="x", **options):
    return f.create_dataset(name, data=ROWS, chunks=(2048,), maxshape=(None,), **options)


def add_groups(f):
    """More than h5tame's metadata cache holds, so that HDF5 writes over what it has flushed."""
    for n in range(3000):
        f.create_group(f"group{n}")


def flush_and_go_on(libver, user_block):
    f = h5py.File("a.h5", "w", libver=libver, userblock_size=int(user_block))
    series = new_series(f, compression=1)
    f.flush()
    series[:] = 0
    del series
    add_groups(f)
    die()


def open_from_outside(locking):
    with h5py.File("a.h5", "w", libver="latest", locking=locking == "locked") as f:
        f.flush()
        other = subprocess.run([sys.executable, "-c", "import h5py; h5py.File('a.h5', 'r+')"], capture_output=True)
        print("refused" if other.returncode else "opened")


def flush_dataset():
    f = h5py.File("a.h5", "w")
    series = new_series(f, compression=1)
    f.flush()
    series.resize((10_000,))
    series[5000:] = ROWS
    series.flush()
    die()


def close_second_id():
    f, second = h5py.File("a.h5", "w"), h5py.File("a.h5", "r+")
    f.flush()
    f["x"] = ROWS
    second.close()
    die()


def write_through_virtual(ending="flush"):
    # Without a flush, stock stores only what is too large for its cache.
    options = {"chunks": (2048,)} if ending == "flush" else {}
    with h5py.File("a.h5", "w") as source, h5py.File("virtual.h5", "w") as f:
        layout = h5py.VirtualLayout(ROWS.shape, ROWS.dtype)
        layout[:] = h5py.VirtualSource(source.create_dataset("x", data=0 * ROWS, **options))
        f.create_virtual_dataset("x", layout)
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(1024)
    f = h5py.File(h5py.h5f.open(b"virtual.h5", h5py.h5f.ACC_RDWR, access))
    virtual = f["x"]
    virtual[:] = ROWS
    if ending == "_exit":
        os._exit(0)
    f.flush()
    die()


def flush_across_mount():
    outer, inner = h5py.File("outer.h5", "w"), h5py.File("a.h5", "w")
    inner.flush()
    inner["x"] = ROWS
    outer.create_group("inner")
    h5py.h5f.mount(outer.id, b"inner", inner.id)
    h5py.h5f.flush(outer.id, h5py.h5f.SCOPE_GLOBAL)
    die()


def overwrite_and_end(layout, ending):
    options = {"contiguous": {}, "chunked": {"chunks": (2048,)}, "checksums": {"chunks": (2048,), "fletcher32": True}}
    with h5py.File("a.h5", "w") as f:
        f.create_dataset("x", data=0 * ROWS, **options[layout])
    f = h5py.File("a.h5", "r+")
    f["x"][:] = ROWS
    if ending == "exec":
        os.execvp("true", ["true"])
    os._exit(0)


def let_child_exit_late():
    f = h5py.File("a.h5", "w")
    new_series(f, compression=1)
    f.flush()
    f["x"][:] = 0
    add_groups(f)
    waits, wakes = os.pipe()
    if not os.fork():
        os.read(waits, 1)
        os._exit(0)
    f["x"][:] = ROWS
    f.close()
    os.write(wakes, b".")
    assert os.wait()[1] == 0


def replace_dataset(values):
    """Gives a file in which the new dataset has taken the flushed one's space."""
    with h5py.File("a.h5", "w") as f:
        f["x"], f["last"] = np.full(values.shape, 7.0), ROWS
    f = h5py.File("a.h5", "r+")
    del f["x"]
    f["x"] = values
    return f


def let_children_write():
    with replace_dataset(np.zeros((3, 20_000))) as f:
        table = f["x"]
        for row in range(3):
            if not os.fork():
                table[row] = row + 1
                os._exit(0)
            os.wait()


def mean_of_shared(_):
    return float(shared[:].mean())


def let_pool_read():
    global shared
    with replace_dataset(np.zeros(100_000)) as f:
        shared = f["x"]
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for step in range(1, 4):
                shared[:] = step
                f.flush()
                print(*pool.map(mean_of_shared, [0]))


def replace_with_little_room(mib, limit=None):
    if limit:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit) << 20,) * 2)
    values = np.random.default_rng(0).random(int(mib) << 17)
    with replace_dataset(values) as f:
        f["log"] = np.arange(1 << 17)
    with h5py.File("a.h5") as f:
        print(np.array_equal(f["x"], values), len(f["log"]))


def record_until_full(how):
    def frame(n):
        return np.random.default_rng(n).random(50_000)

    options = {
        "large chunks": {"chunks": (1, 50_000), "rdcc_nbytes": 1000},
        "direct chunks": {"chunks": (1, 50_000), "compression": 1},
    }
    with h5py.File("a.h5", "w") as f:
        if how == "reused holes":
            f.create_dataset("frames", (100, 50_000), "f8")[0] = -1
            f["last"] = ROWS
            f.flush()
            del f["frames"]
        frames = f.create_dataset("frames", (100, 50_000), "f8", **options.get(how, {}))
        if how != "reused holes":
            f.flush()
        try:
            for count in range(100):
                if how == "direct chunks":
                    frames.id.write_direct_chunk((count, 0), zlib.compress(frame(count), 0))
                else:
                    frames[count] = frame(count)
        except OSError:
            print("full")
    with h5py.File("a.h5") as f:
        print(count > 0 and all(np.array_equal(f["frames"][n], frame(n)) for n in range(count)))


def delete_and_give_up():
    f = h5py.File("a.h5", "w")
    f["scratch"], f["x"], f["last"] = np.zeros(20_000), ROWS, ROWS
    f.flush()
    del f["scratch"]
    f["scratch"] = np.ones(20_000)
    del f["x"]
    os._exit(0)


def change_points_and_replace():
    """The chunks that HDF5 has loaded for the points are freed, and others take their places."""
    f = h5py.File("a.h5", "w")
    series, other = new_series(f), f.create_dataset("y", (0,), "i8", chunks=(2048,), maxshape=(None,))
    f["last"] = ROWS
    f.flush()
    series[ROWS % 1000 == 1] = ROWS[::1000]
    series.resize((0,))
    other.resize(ROWS.shape)
    other[:] = -1
    del other
    die()


def go_into_background():
    f = h5py.File("a.h5", "w")
    small = f.create_dataset("small", (10, 1000), "i8", chunks=(10, 1000), compression=1)
    large = f.create_dataset("x", (1100, 1000), "i8", chunks=(1100, 1000), compression=1)
    small[0] = ROWS[:1000]
    large[:1090] = np.tile(ROWS[:1000], (1090, 1))
    ends = os.pipe()
    if os.fork():
        sys.exit()
    os.close(ends[1])
    os.read(ends[0], 1)
    small[1] = ROWS[1000:2000]
    f.close()


def rewrite_the_same():
    for _ in range(3):
        with h5py.File("a.h5", "a") as f:
            f.pop("x", None)
            f["x"] = ROWS
        print(os.path.getmtime("a.h5") > 1e9)
        os.utime("a.h5", (1e9, 1e9))


def keep_a_window(user_block, ending):
    """Each snapshot takes the space of an earlier one. The last take that of some whose deletion is not flushed."""
    f = h5py.File("a.h5", "w", userblock_size=int(user_block))
    for step in range(20):
        f[f"step{step}"] = np.tile(ROWS, 10) + step
        f.pop(f"step{step - 3}", None)
        f.flush()
    if ending == "close":
        return f.close()
    del f["step17"], f["step18"]
    for step in range(20, 24):
        f[f"step{step}"] = np.zeros(10 * len(ROWS), ROWS.dtype)
    die()


def write_through_map():
    with h5py.File("a.h5", "w") as f:
        f["x"] = np.zeros(100_000)
    with h5py.File("a.h5", "r+") as f:
        series = f["x"]
        mapped = np.memmap("a.h5", "f8", "r+", series.id.get_offset(), series.shape)
        series[0] = f.attrs["first"] = 1
        # This read makes HDF5 store the write before it.
        assert series[-1] == 0 and mapped[0] == 1
        mapped[1:] = 5


def replace_and_cause_flush(cause):
    f = h5py.File("a.h5", "w")
    f["scratch"], other = ROWS, new_series(f, "other")
    new_series(f, compression=1)[:] = 1
    f.flush()
    del f["x"], f["scratch"]
    f["scratch"] = -ROWS
    series = new_series(f, compression=1)
    series[:] = 2
    if cause == "dataset":
        other.flush()
    elif cause == "address":
        f["scratch"].id.get_offset()
    elif not os.fork():
        os._exit(0)
    die()


def update_many_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (70, 70))
    for n in range(45):
        with h5py.File(f"{n}.h5", "w") as f:
            f["x"], f["last"] = np.zeros(50_000), ROWS
    files = []
    for n in range(45):
        files.append(f := h5py.File(f"{n}.h5", "r+"))
        del f["x"]
        f["x"] = np.ones(50_000)
    print(sum(f["x"][:].all() for f in files))


def log_rows():
    """Rows of two chunks each, with a flush after most, and now and then a look or a change of mind."""
    f = h5py.File("a.h5", "w")
    table = f.create_dataset("x", (0, 8), "i8", maxshape=(None, 8), chunks=(64, 4))
    for row in range(400):
        table.resize(row + 1, 0)
        table[row] = -1 if row % 7 == 0 else row
        if row % 7 == 0:
            table[row] = row
        if row % 45 == 0:
            assert table[row, 0] == row and table.id.get_storage_size()
        if row % 5:
            (table if row % 2 else f).flush()
    table.resize(401, 0)
    table[400] = 400
    die()


def read_by_itself(route):
    with h5py.File("a.h5", "w") as f, open("a.h5", "rb") as own:
        f["deleted"], f["last"] = 0 * ROWS, 0 * ROWS
        place = f["deleted"].id.get_offset()
        f.flush()
        del f["deleted"]
        f.create_dataset("x", data=ROWS, chunks=ROWS.shape if route == "chunk" else None)
        descriptor = f.id.get_vfd_handle() if route == "descriptor" else own.fileno()
        if route != "descriptor":
            place = f["x"].id.get_offset() or f["x"].id.get_chunk_info(0).byte_offset
        print(os.pread(descriptor, ROWS.nbytes, place) == ROWS.tobytes())


def write_by_itself():
    """Between two headers that change, in one page of the file."""
    with h5py.File("a.h5", "w", meta_block_size=1) as f, open("a.h5", "r+b", buffering=0) as own:
        f["x"], f["y"] = np.zeros(4, "u1"), np.zeros(4, "u1")
        place = f["x"].id.get_offset()
        for n in range(4):
            f["x"].attrs["n"] = f["y"].attrs["n"] = n
            os.pwrite(own.fileno(), bytes([n + 1]), place + n)
            f.flush()


def reuse_deleted_space():
    f = h5py.File("a.h5", "w")
    f["x"], f["last"] = np.tile(ROWS, 100), ROWS
    f.flush()
    del f["x"]
    f["y"] = np.zeros(100 * len(ROWS), ROWS.dtype)
    die()


def add_unfilled_dataset():
    with h5py.File("a.h5", "r+") as f:
        f.create_dataset("unfilled", (100_000,), "i8")[-1] = 0


def leave_data_past_the_end():
    f = h5py.File("a.h5", "w")
    f.flush()
    f["lost"] = np.tile(ROWS, 100)
    die()


def flush_often():
    with h5py.File("a.h5", "w") as f:
        series = new_series(f)
        for n in range(300):
            series.resize((len(ROWS) + n + 1,))
            series[-1] = n
            f.flush()


def start_swmr():
    f = h5py.File("a.h5", "w", libver="latest")
    f.flush()
    series = new_series(f)
    f.swmr_mode = True
    series[0] = 7
    series.flush()
    read = "import h5py; print(h5py.File('a.h5', swmr=True)['x'][:2])"
    subprocess.run([sys.executable, "-c", read], check=True)


def use_driver(driver):
    with h5py.File("a.h5", "w", driver=driver) as f:
        f.flush()
        new_series(f)
        f.flush()


def rewrite_much(then):
    """Checksums keep these chunks from being overwritten in place, and take next to no time."""
    f = h5py.File("a.h5", "w")
    table = f.create_dataset("x", data=np.ones((100, 1 << 20), "u1"), chunks=(1, 1 << 18), fletcher32=True)
    f.flush()
    table[:] = np.full(table.shape, 2, "u1")
    if then == "call":
        assert "x" in f
    die()


globals()[sys.argv[1]](*sys.argv[2:])
