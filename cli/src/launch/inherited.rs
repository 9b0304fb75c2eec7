//! What the command inherited from its caller, so that the program can start with exactly that.
//!
//! Before `main`, Rust ignores `SIGPIPE` and opens /dev/null in place of a closed standard stream. So this is noted
//! by a constructor.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::sync::OnceLock;

use nix::sys::signal::SigSet;

use super::signals::{self, Signal};

#[derive(Clone)]
pub struct Inherited {
    ignored: Vec<Signal>,
    mask: SigSet,
    closed_streams: Vec<RawFd>,
}

static AT_START: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE: extern "C" fn() = note;

extern "C" fn note() {
    AT_START.get_or_init(|| Inherited {
        ignored: (1..=libc::SIGRTMAX()).filter(|&signal| signals::is_ignored(signal)).collect(),
        mask: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
        closed_streams: (0..=libc::STDERR_FILENO).filter(|&stream| flags(stream).is_none()).collect(),
    });
}

/// `None` if the descriptor is not open.
fn flags(descriptor: RawFd) -> Option<i32> {
    // SAFETY: this only asks.
    Some(unsafe { libc::fcntl(descriptor, libc::F_GETFD) }).filter(|&flags| flags >= 0)
}

impl Inherited {
    pub fn at_start() -> &'static Self {
        AT_START.get().expect("constructors run before main")
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.ignored.contains(&signal)
    }

    pub fn restore_mask(&self) -> io::Result<()> {
        Ok(self.mask.thread_set_mask()?)
    }

    /// For a child between `fork` and `exec`. It only makes system calls.
    pub fn restore(&self) -> io::Result<()> {
        self.ignored.iter().for_each(|&signal| signals::ignore(signal));
        for &stream in &self.closed_streams {
            // SAFETY: nothing in the child uses a standard stream again.
            unsafe { libc::close(stream) };
        }
        self.restore_mask()
    }
}

/// Lets go of every inherited descriptor but stderr, so that the other end of a pipe sees the program close it.
pub fn release_descriptors() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    let open = std::fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for descriptor in open.collect::<Vec<RawFd>>() {
        if descriptor > libc::STDERR_FILENO && flags(descriptor).is_some_and(|flags| flags & libc::FD_CLOEXEC == 0) {
            // SAFETY: all that this process opens is closed on `exec`, so nothing here owns this one.
            unsafe { libc::close(descriptor) };
        }
    }
    Ok(())
}
