//! Tells a signal that was sent to the whole process group from one that was sent to the command alone.
//!
//! The program shares our group, so it has had the first kind already: a terminal's Ctrl-C, Jupyter's interrupt, a
//! shell's `kill %1`. Nothing in a signal says which kind it is. So a third member of the group blocks every signal,
//! and is asked whether it got the same one. Linux signals a group's newest members first, so it has by then.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use libc::pid_t;

use super::inherited;
use super::signals::{self, Arrival};

/// Unlike the command's, so that a signal sent by name is not taken for one sent to the group.
const NAME: &str = "signal-witness";
/// The question that is no signal's number.
const FORGET_ALL: u8 = 0;
const NOBODY: pid_t = -1;
/// An answer takes microseconds. After this long the witness must have been stopped, and the signal waits no more.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Witness {
    process: Child,
    line: Line,
}

/// The socket on which the witness is asked.
pub struct Line(UnixStream);

impl Line {
    /// A line that has failed stays dead, since a late answer would be taken for that of the next question.
    fn ask(&self, question: u8) -> io::Result<pid_t> {
        let (mut socket, mut answer) = (&self.0, [0; size_of::<pid_t>()]);
        let exchange = socket.write_all(&[question]).and_then(|()| socket.read_exact(&mut answer));
        if let Err(error) = exchange {
            // A socket that cannot be shut down is dead already.
            socket.shutdown(std::net::Shutdown::Both).ok();
            return Err(error);
        }
        Ok(pid_t::from_ne_bytes(answer))
    }

    /// For the program between `fork` and `exec`: what the group got before it joined still has to be passed on.
    pub fn forget_all(&self) {
        // After a failure no later question is answered, so nothing stale is.
        self.ask(FORGET_ALL).ok();
    }
}

impl Witness {
    /// It inherits the caller's mask, which must block every signal.
    pub fn start() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(LONGEST_WAIT))?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let witness = Self { process: command.spawn()?, line: Line(ours) };
        // Its start is then no part of the program's time.
        witness.line.forget_all();
        Ok(witness)
    }

    pub fn second_line(&self) -> io::Result<Line> {
        self.line.0.try_clone().map(Line)
    }

    /// If the witness is gone, only the terminal is taken to signal the group.
    pub fn also_got(&self, arrival: Arrival) -> bool {
        self.line.ask(arrival.signal as u8).unwrap_or(0) == arrival.sender
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            // These fail only if it has ended meanwhile.
            self.process.kill().ok();
            self.process.wait().ok();
        }
    }
}

pub fn is_this_process() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

/// Answers each signal's number with its sender, until the command is gone.
pub fn serve() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    inherited::release_descriptors()?;
    let mut question = [0];
    while socket.read(&mut question)? == 1 {
        let arrival = match question {
            [FORGET_ALL] => std::iter::from_fn(signals::take_any).last(),
            [signal] => signals::take(signal.into()),
        };
        socket.write_all(&arrival.map_or(NOBODY, |arrival| arrival.sender).to_ne_bytes())?;
    }
    Ok(())
}
