"""`h5tame run` passes on signals, descriptors and the exit status, as if it were not there."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import time
from pathlib import Path
from signal import SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGRTMAX, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1
from subprocess import PIPE

import pytest

from builds import COMMAND
from support.commands import PYTHON, TIMEOUT, h5tame, surroundings

pytestmark = pytest.mark.usefixtures("run")


@pytest.fixture
def echo(host):
    return host("signal_echo.c", link=False)


def state_and_parent(pid):
    """A process that is gone is like a zombie."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].decode().split()
        return state, int(parent)
    return "Z", 0


def state(pid):
    return state_and_parent(pid)[0]


def children_of(pid):
    return {int(name) for name in os.listdir("/proc") if name.isdigit() and state_and_parent(name)[1] == pid}


def await_state(pid, wanted):
    deadline = time.monotonic() + TIMEOUT
    while state(pid) != wanted:
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Conversation:
    """The command, and what its program prints."""

    def __init__(self, pid, output):
        self.pid, self.output, self.unread = pid, output, ""

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread, re.DOTALL)):
            assert select.select([self.output], [], [], TIMEOUT)[0] and (text := os.read(self.output, 4096)), (
                self.unread
            )
            self.unread += text.decode()
        self.unread = self.unread[found.end() :]
        return found

    def number_after(self, word):
        return int(self.expect(rf"{word} (\d+)\s")[1])

    def signals_since(self):
        """What else the program has got. The highest signal is delivered last, so it marks the end."""
        os.kill(self.pid, SIGRTMAX)
        return [int(number) for number in re.findall(r"got (\d+)", self.expect(rf"(.*?)got {SIGRTMAX}\s")[1])]

    def gets_once(self, number, send):
        """The command is stopped meanwhile, or the kernel could merge a second delivery with the first."""
        os.kill(self.pid, SIGSTOP)
        await_state(self.pid, "T")
        send()
        assert self.number_after("got") == number
        os.kill(self.pid, SIGCONT)
        return number not in self.signals_since()


@pytest.fixture
def started():
    """Starts the command in a process group of its own, as a shell does, and waits for the program."""
    with contextlib.ExitStack() as stack:

        def start(*program, **options):
            options = {"stdout": PIPE, "stderr": PIPE, "env": surroundings(), "process_group": 0} | options
            process = stack.enter_context(subprocess.Popen([COMMAND, "run", "--", *program], **options))
            stack.callback(process.kill)
            talk = Conversation(process.pid, process.stdout.fileno())
            talk.process, talk.program = process, talk.number_after("ready")
            return talk

        yield start


@pytest.fixture
def terminal():
    """Starts a command as the leader of a session with a terminal."""
    master, slave = pty.openpty()
    with contextlib.ExitStack() as stack, open(master, "wb", buffering=0) as keys:

        def start(*command):
            streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
            env = surroundings(TERM="dumb", HISTFILE="", LC_ALL="C")
            process = stack.enter_context(subprocess.Popen(["setsid", "--ctty", *command], env=env, **streams))
            stack.callback(process.kill)
            os.close(slave)
            talk = Conversation(process.pid, master)
            talk.process, talk.keys = process, keys
            return talk

        yield start


@pytest.mark.parametrize("status", [0, 1, 77, 255])
def test_the_exit_status_is_the_programs(status):
    result = h5tame("run", "sh", "-c", f"exit {status}", status=status)
    assert (f"sh exited with status {status}" in result.stderr) == bool(status)


@pytest.mark.parametrize("number", [SIGINT, signal.SIGSEGV, signal.SIGPIPE, SIGKILL, SIGRTMAX])
def test_the_command_dies_of_the_signal_that_killed_the_program(number):
    assert "sh was killed by " in h5tame("run", "sh", "-c", f"ulimit -c 0; kill -{number} $$", status=-number).stderr


def test_every_signal_sent_to_the_command_reaches_the_program_once(started, echo):
    talk = started(echo)
    for number in sorted(signal.valid_signals() - {SIGKILL, SIGSTOP, SIGTSTP, signal.SIGCHLD}):
        os.kill(talk.pid, number)
        assert talk.number_after("got") == number
    assert talk.signals_since() == []


@pytest.mark.parametrize("number", [SIGINT, SIGTERM, signal.SIGRTMIN])
def test_a_signal_sent_to_the_whole_group_reaches_the_program_once(started, echo, number):
    talk = started(echo)
    assert talk.gets_once(number, lambda: os.killpg(talk.pid, number))
    os.kill(talk.pid, number)
    assert talk.signals_since() == [number]


def test_a_group_signal_follows_a_program_that_has_left_the_group(started, echo):
    talk = started("setsid", echo)
    os.killpg(talk.pid, SIGINT)
    assert talk.signals_since() == [SIGINT]


def test_signals_are_passed_on_even_if_the_witness_is_killed(started, echo):
    talk = started(echo)
    [witness] = children_of(talk.pid) - {talk.program}
    os.kill(witness, SIGKILL)
    os.kill(talk.pid, SIGTERM)
    assert talk.signals_since() == [SIGTERM]


def test_a_signal_for_the_programs_parent_does_not_come_back(started, echo):
    talk = started("sh", "-c", f"kill -USR1 $PPID; exec {echo}")
    assert talk.signals_since() == []


def test_ctrl_c_and_its_kin_reach_the_program_once(terminal, echo):
    talk = terminal(COMMAND, "run", echo)
    talk.expect("ready")
    assert talk.gets_once(SIGINT, lambda: talk.keys.write(b"\x03"))
    assert talk.gets_once(signal.SIGQUIT, lambda: talk.keys.write(b"\x1c"))


def test_a_hangup_that_only_the_sessions_leader_gets_reaches_the_program(terminal):
    talk = terminal(COMMAND, "run", "sh", "-c", "echo ready; exec sleep 600")
    talk.expect("ready")
    talk.keys.close()
    assert talk.process.wait(TIMEOUT) == -SIGHUP


def test_a_shell_can_suspend_resume_and_interrupt_the_job(terminal):
    talk = terminal("bash", "--norc", "--noediting", "-bi")
    talk.keys.write(f"{COMMAND} run sed -u s/a/A/\na1\n".encode())
    talk.expect("A1")
    talk.keys.write(b"\x1a")
    talk.expect("Stopped")
    # In the background it stops again, for reading the terminal.
    talk.keys.write(b"bg\n")
    talk.expect("Stopped")
    talk.keys.write(b"fg\na2\n")
    talk.expect("A2")
    talk.keys.write(b"\x03")
    talk.expect("sed was killed by SIGINT")
    talk.keys.write(b"echo status $?; exit\n")
    assert talk.number_after("status") == 128 + SIGINT


def test_a_stop_and_a_continue_sent_to_the_command_apply_to_both(started, echo):
    talk = started(echo)
    os.kill(talk.pid, SIGTSTP)
    await_state(talk.pid, "T")
    assert os.waitid(os.P_PID, talk.pid, os.WSTOPPED).si_status == SIGTSTP and state(talk.program) == "T"
    os.kill(talk.pid, SIGCONT)
    assert talk.signals_since() == [SIGCONT]


def test_a_program_that_is_stopped_and_continued_alone_does_not_leave_the_command_stopped(started, echo):
    talk = started(echo)
    os.kill(talk.program, SIGSTOP)
    await_state(talk.program, "T")
    os.kill(talk.pid, SIGUSR1)
    while f"ShdPnd:\t{1 << SIGUSR1 - 1:016x}" not in Path(f"/proc/{talk.program}/status").read_text():
        assert state(talk.pid) != "T"
    os.kill(talk.program, SIGCONT)
    assert talk.signals_since() == [SIGUSR1, SIGCONT]


def test_killing_the_command_leaves_no_process(started, echo):
    talk = started(echo)
    children = children_of(talk.pid)
    talk.process.kill()
    assert talk.program in children
    for child in children:
        await_state(child, "Z")


@pytest.mark.parametrize("ignored", [[], [SIGHUP, SIGINT, signal.SIGPIPE, signal.SIGCHLD, SIGRTMAX]])
def test_ignored_and_blocked_signals_are_inherited_as_without_the_command(ignored):
    def prepare():
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [SIGUSR1, SIGTERM] if ignored else [])

    program = ["grep", "^Sig[BI]", "/proc/self/status"]
    alone = subprocess.run(program, preexec_fn=prepare, stdout=PIPE, text=True)
    assert h5tame("run", *program, preexec_fn=prepare).stdout == alone.stdout != ""


def test_standard_streams_are_the_programs():
    result = h5tame("run", "-q", "sh", "-c", "cat; echo err >&2", input="in\n")
    assert (result.stdout, result.stderr) == ("in\n", "err\n")


def test_the_program_has_the_callers_descriptors_and_no_others():
    listing = "sh -c 'for n in $(seq 0 20); do [ -e /proc/$$/fd/$n ] && echo $n >&7; done; :' 7>&1 5</dev/null <&- 2>&-"
    alone, under = (h5tame("-c", line, command="sh").stdout for line in (listing, f"{COMMAND} run {listing}"))
    assert under == alone == "1\n5\n7\n"


def test_a_pipe_that_the_program_closes_is_closed(started):
    reader, writer = os.pipe()
    closing = f"import os; print('ready 0', flush=True); os.close(1); os.close({writer}); input()"
    talk = started(*PYTHON, closing, pass_fds=[writer], stdin=PIPE)
    os.close(writer)
    with open(reader, "rb") as other:
        for pipe in other, talk.process.stdout:
            assert select.select([pipe], [], [], TIMEOUT)[0] and not pipe.read().strip()
    assert talk.process.poll() is None


def test_a_stderr_that_nobody_reads_does_not_change_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as stderr:
        assert subprocess.run([COMMAND, "run", "sh", "-c", "exit 3"], stderr=stderr, env=surroundings()).returncode == 3
