"""`h5tame recover`, and recovery by an open under h5tame. tests/parsers/journals.rs damages journals at random."""

import fcntl
import os
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from writers import compile_killer

from builds import COMMAND, environment
from support.commands import h5tame
from support.paths import FIXTURES

pytestmark = pytest.mark.usefixtures("run")

# Journal format 1. h5py flushed `constants` and 100 rows of `log`. It then added 500 rows and `done`, and was killed
# after the first write of that flush's commit.
SAMPLE = (FIXTURES / "killed-journal-1.h5").read_bytes()
JOURNAL_START, JOURNAL_SIZE, NEW_LENGTH = struct.unpack("<3Q", SAMPLE[-48:-24])
CHECK = """if True:
    import h5py, sys
    with h5py.File("a.h5", sys.argv[1]) as f:
        assert f["constants"][:].tolist() == [*range(1000)] and f["log"][:].tolist() == [*range(600)]
        assert f["log"].attrs["rows"] == 600 and f["done"][()] == 1
"""
WRITER = "import h5py, os; f = h5py.File('a.h5', 'w', libver='{}'); f['x'] = range(100)\n"
# Without these, root may change any file.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


def saved(content=SAMPLE, name="a.h5"):
    Path(name).write_bytes(content)
    return Path(name)


def changed(position, new):
    return SAMPLE[:position] + new + SAMPLE[position:][len(new) :]


def left_alone(*options, status, name="a.h5"):
    """What the command says of a file that it must not change, with `--check` and without."""
    before = Path(name).read_bytes()
    checked, result = (h5tame("recover", *more, *options, name, status=status) for more in (["--check"], []))
    assert Path(name).read_bytes() == before and (checked.stdout, checked.stderr) == (result.stdout, result.stderr)
    return result.stdout + result.stderr


def kill(run, libver, then="f.flush()", **options):
    run(sys.executable, "-c", f"{WRITER.format(libver)}{then}\nos.kill(os.getpid(), 9)", status=-9, log="", **options)


def follow_advice(said, option):
    [command] = (line.partition("run: ")[2] for line in said.splitlines() if option in line)
    subprocess.run(command, shell=True, check=True)


def test_the_command_mends_the_stored_sample(run):
    file = saved()
    assert "Error" in run(sys.executable, "-c", CHECK, "r", preload=False, status=1, noisy=True).stderr
    assert h5tame("recover", "--check", "a.h5", status=3).stdout.startswith("a.h5: needs recovery")
    assert file.read_bytes() == SAMPLE
    assert h5tame("recover", "a.h5").stdout.startswith("a.h5: recovered")
    run(sys.executable, "-c", CHECK, "r", preload=False)
    assert file.stat().st_size == NEW_LENGTH and left_alone(status=0) == "a.h5: needs no recovery\n"


def test_a_reader_sees_the_sample_mended_and_a_writer_mends_it(run):
    file = saved()
    assert run(sys.executable, "-c", CHECK, "r").log.of("file").total("recoveries") == 1
    assert file.read_bytes() == SAMPLE
    assert run(sys.executable, "-c", CHECK, "r+").log.of("file").total("recoveries") == 1
    assert run(sys.executable, "-c", CHECK, "r+").log.of("file").total("recoveries") == 0
    run(sys.executable, "-c", CHECK, "r", preload=False)
    assert file.stat().st_size == NEW_LENGTH


def test_a_kill_at_any_write_of_the_command_is_recovered_too(tmp_path):
    saved(name="whole.h5")
    h5tame("recover", "whole.h5")
    killer, statuses = compile_killer(tmp_path), []
    while 0 not in statuses:
        file, variables = saved(), {"LD_PRELOAD": str(killer), "KILL_AT": str(len(statuses) + 1)}
        statuses.append(subprocess.run([COMMAND, "recover", file], env=environment(False) | variables).returncode)
        assert statuses[-1] in (0, -signal.SIGKILL)
        h5tame("recover", file)
        assert file.read_bytes() == Path("whole.h5").read_bytes()
    assert len(statuses) > 3


def test_a_journal_that_has_been_applied_is_only_removed():
    h5tame("recover", saved())
    mended = Path("a.h5").read_bytes()
    file = saved(mended + SAMPLE[NEW_LENGTH:])
    assert "left over" in h5tame("recover", "--check", file).stdout and file.stat().st_size == len(SAMPLE)
    assert "removed a journal" in h5tame("recover", file).stdout and file.read_bytes() == mended


@pytest.mark.parametrize(
    "content, cause",
    [
        (changed(struct.unpack_from("<Q", SAMPLE, JOURNAL_START)[0], b"other"), "its journal does not match"),
        (changed(JOURNAL_START + JOURNAL_SIZE - 5, b"other"), "its journal is damaged"),
        (changed(len(SAMPLE) - 40, b"\xff" * 8), "its journal is damaged"),
        (changed(len(SAMPLE) - 16, b"\x02"), "its journal has format 2"),
    ],
    ids=["changed-since", "flipped", "huge", "later-format"],
)
def test_neither_the_command_nor_the_library_uses_a_journal_that_does_not_fit(run, content, cause):
    file = saved(content)
    assert cause in left_alone(status=4)
    opening = "import h5py, os; f = h5py.File('a.h5', 'r+'); os._exit(0)"
    assert run(sys.executable, "-c", opening).log.of("file").total("recoveries") == 0
    assert file.read_bytes()[:NEW_LENGTH] == content[:NEW_LENGTH]


def test_a_journal_that_claims_a_sparse_terabyte_takes_no_memory():
    size, file = 1 << 40, saved(SAMPLE[:NEW_LENGTH])
    with file.open("r+b") as end:
        end.seek(size + 167 - 48)
        end.write(struct.pack("<5Q8s", NEW_LENGTH, size - NEW_LENGTH, NEW_LENGTH, 0, 1, b"h5tameJL"))
    result = h5tame("--as=200000000", COMMAND, "recover", file, command="prlimit", status=4)
    assert "its journal is damaged" in result.stdout and file.stat().st_size == size + 167


def test_a_file_that_is_locked_is_left_alone():
    with saved().open() as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert "a.h5: is in use" in left_alone(status=1)
        fcntl.flock(holder, fcntl.LOCK_SH)
        h5tame("recover", "--check", "a.h5", status=3)
        assert "is in use" in h5tame("recover", "a.h5", status=1).stderr and Path("a.h5").read_bytes() == SAMPLE


def test_a_writer_without_a_lock_is_noticed_too():
    with saved().open("r+"):
        assert f"process {os.getpid()} has it open for writing" in left_alone(status=1)
    with h5py.File("a.h5", "w", libver="latest") as file:
        file["x"], file.swmr_mode = 1, True
        said = left_alone(status=1)
        assert "is in use" in said and "h5clear" not in said


@pytest.mark.parametrize("libver", ["earliest", "v108", "latest"])
def test_a_kill_under_stock_is_told_from_one_under_h5tame(run, libver):
    kill(run, libver)
    assert left_alone(status=0) == "a.h5: needs no recovery\n"
    kill(run, libver, preload=False)
    said = left_alone(status=4)
    assert "was never closed" in said and ("h5clear" in said) == (libver == "latest")
    if libver == "latest":
        with pytest.raises(OSError, match="already open"):
            h5py.File("a.h5")
        follow_advice(said, "--status")
    with h5py.File("a.h5") as file:
        assert file["x"][99] == 99


def test_h5clear_helps_where_stock_has_stored_all_but_the_superblock(run):
    old_superblock = "fd = os.open('a.h5', os.O_RDWR); old = os.pread(fd, 96, 0)"
    steps = f"f.flush(); {old_superblock}; f['y'] = range(9000); f['z'] = 7; f.flush(); os.pwrite(fd, old, 0)"
    kill(run, "earliest", steps, preload=False)
    with pytest.raises((OSError, KeyError), match="addr overflow|beyond|corruption"), h5py.File("a.h5") as file:
        file["y"][:]
    follow_advice(left_alone(status=4), "--increment")
    with h5py.File("a.h5") as file:
        assert file["y"][:].tolist() == [*range(9000)]


@pytest.mark.parametrize("preload", [False, True])
def test_a_file_that_was_never_flushed_is_not_called_sound(run, preload):
    kill(run, "earliest", "f['y'] = range(90_000)", preload=preload)
    assert "before the first flush" in left_alone(status=4)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("user_block", [0, 2048])
def test_the_superblock_is_found_and_read_behind_a_user_block(libver, user_block):
    with h5py.File("a.h5", "w", libver=libver, userblock_size=user_block) as file:
        file["x"] = np.arange(1000)
    whole = Path("a.h5").read_bytes()
    left_alone(status=0)
    saved(whole[:-1])
    assert f"it has {len(whole) - 1} bytes, and its superblock says {len(whole)}" in left_alone(status=4)
    saved(whole[: user_block + 8] + b"\x09" + whole[user_block + 9 :])
    assert "its superblock is damaged" in left_alone(status=4)


def test_what_is_no_hdf5_file_gets_a_clear_error():
    saved(changed(0, b"text"), "journal.txt"), saved(b"", "empty"), saved(b"CDF\x01" + bytes(99), "classic.nc")
    os.mkdir("folder"), os.mkfifo("pipe"), os.symlink("absent", "link")
    causes = dict.fromkeys(["journal.txt", "classic.nc"], "is not an HDF5 or netCDF-4 file")
    causes |= dict.fromkeys(["absent", "link"], "cannot be read: No such file")
    causes |= {"empty": "is empty", "folder": "is a folder", "pipe": "is a pipe", "/dev/null": "or device"}
    result = h5tame("recover", *causes, status=1)
    for line, (name, cause) in zip(result.stderr.splitlines(), causes.items(), strict=True):
        assert line.startswith(f"h5tame: {name}: ") and cause in line
    assert not result.stdout and Path("journal.txt").read_bytes() == changed(0, b"text")
    assert "FILE" in h5tame("recover", status=2).stderr


def test_a_read_only_file_can_be_checked_but_not_mended():
    def recover(*arguments, status):
        first, *rest = *UNPRIVILEGED, COMMAND, "recover", *arguments
        return h5tame(*rest, command=first, status=status)

    h5tame("recover", saved(name="sound.h5"))
    saved().chmod(0o444), Path("sound.h5").chmod(0o444), saved(name="secret.h5").chmod(0)
    recover("sound.h5", status=0)
    recover("--check", "a.h5", status=3)
    assert "cannot be changed: Permission denied" in recover("a.h5", status=1).stderr
    assert "cannot be read: Permission denied" in recover("secret.h5", status=1).stderr
    assert Path("a.h5").read_bytes() == SAMPLE


def test_every_file_gets_its_turn_and_the_highest_status_wins():
    saved(), saved(changed(len(SAMPLE) - 16, b"\x02"), "later.h5")
    h5tame("recover", "--check", "a.h5", "absent", status=3)
    lines = h5tame("recover", "later.h5", "absent", "a.h5", "a.h5", status=4).stdout.splitlines()
    assert [line.split(": ")[1] for line in lines] == ["left alone", "recovered", "needs no recovery"]

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        subprocess.run([COMMAND, "recover", "a.h5", saved(name="b.h5")], stdout=closed, check=True)
    assert Path("b.h5").read_bytes() == Path("a.h5").read_bytes()


@pytest.mark.parametrize("name", ["\x1b[2J\n.h5", "\u202e5h.a", os.fsdecode(b"\xff.h5"), "-s $(touch x) é.h5"])
def test_a_name_stays_text_and_can_be_pasted(run, name):
    kill(run, "latest", preload=False)
    shutil.move("a.h5", name)
    said = left_alone("--", name=name, status=4)
    assert len(said.splitlines()) == 3 and all(line.isprintable() for line in said.splitlines())
    subprocess.run(["bash", "-c", said.rpartition("run: ")[2]], check=True)
    left_alone("--", name=name, status=0)
    assert not Path("x").exists()
