//! With `H5TAME_CHECKPOINT`, a thread of ours flushes the files of a program that does not.
//!
//! It is the only thread of ours that ever calls HDF5, and does so holding the turn, with all passes taken back.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::turn::Standing;
use super::{Library, Work};
use crate::hdf5::FileNumber;
use crate::settings::{self, Policy};
use crate::system::process::{contain, spawn_quiet, warn};
use crate::system::resources;

/// The last part of each interval, one in this many, is for waiting for a pause in the program's calls. A checkpoint in
/// a pause is likely to be a state that makes sense to the program too.
const WAITING_SHARE: u32 = 4;
/// So long without a call is a pause.
const PAUSE: Duration = Duration::from_millis(5);
/// The thread looks this often whether it is still needed.
const LONGEST_NAP: Duration = Duration::from_millis(250);

static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// For when a file may have been opened for writing.
pub fn start_if_wanted(policy: Policy) {
    if policy.checkpoint.is_some()
        && !IS_RUNNING.swap(true, SeqCst)
        && let Err(error) = spawn_quiet("h5tame-flush", run)
    {
        IS_RUNNING.store(false, SeqCst);
        warn(&format!("no checkpoints are taken, since no thread could be started: {error}"));
    }
}

/// In a forked child, which has no such thread.
pub fn forked() {
    IS_RUNNING.store(false, SeqCst);
}

fn run() {
    let mut last = Instant::now();
    // A process lives for as long as any of its threads, so this one ends when the program's have.
    while let Some(interval) = settings::policy().checkpoint.filter(|_| !resources::is_orphaned()) {
        let leeway = interval / WAITING_SHARE;
        let left = (interval - leeway).saturating_sub(last.elapsed());
        if !left.is_zero() {
            std::thread::sleep(left.min(LONGEST_NAP));
            continue;
        }
        let deadline = Instant::now() + leeway / 2;
        contain(|| {
            for library in crate::attach::libraries().into_iter().filter(|library| library.has_writable_files()) {
                library.wait_for_pause(deadline);
                library.take_checkpoint();
            }
        });
        last = Instant::now();
    }
    IS_RUNNING.store(false, SeqCst);
}

impl Library {
    fn wait_for_pause(&self, deadline: Instant) {
        let calls = || self.open(Standing::Guest).map(|open| open.calls);
        while Instant::now() + PAUSE < deadline {
            let before = calls();
            std::thread::sleep(PAUSE);
            if before.is_some() && calls() == before {
                return;
            }
        }
    }

    /// It waits for as long as a call lasts, but lets others go on if the turn's holder is stuck.
    fn take_checkpoint(&self) {
        let standing = self.turn.enter_between_calls();
        // Once HDF5 has shut down, any call would start it again.
        if standing == Standing::Outermost && !self.is_exiting.load(Relaxed) && self.has_writable_files() {
            contain(|| self.between_calls(standing, |work| work.checkpoint()));
            contain(|| self.end_own_calls());
        }
        self.turn.end(standing);
    }
}

impl Work<'_> {
    fn checkpoint(&mut self) {
        self.forget_closed_files();
        if self.open.is_inherited {
            self.inherit();
        }
        let numbers: Vec<FileNumber> = self.open.file_numbers();
        for number in numbers {
            self.examine(number, None);
            let Some(file) = self.open.files.get(&number).filter(|file| file.is_writable) else { continue };
            if self.library.disk.with(file.descriptor, |seen| !seen.is_inherited) == Some(true) {
                self.flush_for_commit(number);
                self.pass_through_if_unprotected(number);
            }
        }
        self.flush_sources();
    }
}
