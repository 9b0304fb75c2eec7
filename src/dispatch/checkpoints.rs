//! With `H5TAME_CHECKPOINT`, a thread of ours flushes the files of a program that does not.
//!
//! It is the only thread of ours that ever calls HDF5, and does so holding the turn, with all passes taken back.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::lifecycle;
use crate::handlers::file::fork::has_writable_files;
use crate::settings;
use crate::state::Library;
use crate::sys::process::{contain, spawn_quiet, warn};
use crate::sys::resources;

/// The last part of each interval, one in this many, is for waiting for a pause in the program's calls. A checkpoint in
/// a pause is likely to be a state that makes sense to the program too.
const WAITING_SHARE: u32 = 4;
/// So long without a call is a pause.
const PAUSE: Duration = Duration::from_millis(5);
/// The thread looks this often whether it is still needed.
const LONGEST_NAP: Duration = Duration::from_millis(250);

static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// Lists the libraries that are loaded.
type Libraries = fn() -> Vec<&'static Library>;

/// For when the settings may have changed.
pub fn start_if_wanted(libraries: Libraries) {
    if settings::policy().checkpoint.is_some() && libraries().into_iter().any(has_writable_files) {
        start(libraries);
    }
}

/// Does nothing if the thread is running.
pub fn start(libraries: Libraries) {
    if !IS_RUNNING.swap(true, SeqCst)
        && let Err(error) = spawn_quiet("h5tame-flush", move || run(libraries))
    {
        IS_RUNNING.store(false, SeqCst);
        warn(&format!("no checkpoints are taken, since no thread could be started: {error}"));
    }
}

/// In a forked child, which has no such thread.
pub fn forked() {
    IS_RUNNING.store(false, SeqCst);
}

fn run(libraries: Libraries) {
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
            for library in libraries().into_iter().filter(|library| has_writable_files(library)) {
                wait_for_pause(library, deadline);
                lifecycle::take_checkpoint(library);
            }
        });
        last = Instant::now();
    }
    IS_RUNNING.store(false, SeqCst);
}

fn wait_for_pause(library: &Library, deadline: Instant) {
    let calls = || library.try_tables().map(|tables| tables.rounds.calls());
    while Instant::now() + PAUSE < deadline {
        let before = calls();
        std::thread::sleep(PAUSE);
        if before.is_some() && calls() == before {
            return;
        }
    }
}
