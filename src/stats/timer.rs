//! The thread that measures memory and catches the log up, even while the program is idle, stuck or outside HDF5.
//!
//! A process lives for as long as any of its threads, so this one ends when the program's have.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::samples::{self, Worth};
use super::{Ledger, with_ledger};
use crate::sys::{process, resources};

/// Samples and findings wait for the log until the run has grown by this share, or the interval is over.
const WAITS: u32 = 4;
/// Once the main thread has ended, the others may at any moment.
const WATCHFUL_NAP: Duration = Duration::from_millis(20);

/// Whether there is a log, and no thread to keep it going.
pub static IS_NEEDED: AtomicBool = AtomicBool::new(false);

struct Timer {
    /// A change of settings retires it.
    serial: u64,
    caught_up: Instant,
    /// The age of the run when samples and findings were last written.
    reported: Duration,
}

#[inline]
pub fn keep_going() {
    if IS_NEEDED.load(Relaxed) {
        process::contain(start);
    }
}

#[cold]
fn start() {
    if !IS_NEEDED.swap(false, Relaxed) {
        return;
    }
    crate::sys::signals::log_before_dying();
    let serial = with_ledger(|ledger| ledger.timer);
    let mut timer = Timer { serial, caught_up: Instant::now(), reported: Duration::ZERO };
    // If no thread can be started, the log is still written at exit.
    _ = process::spawn_quiet("h5tame-log", move || {
        while let Some(nap) = with_ledger(|ledger| timer.wake(ledger)) {
            std::thread::sleep(nap);
        }
    });
}

impl Timer {
    /// Says how long to sleep. `None` ends the thread.
    fn wake(&mut self, ledger: &mut Ledger) -> Option<Duration> {
        (ledger.timer == self.serial && ledger.log.is_written()).then_some(())?;
        let (status, age, interval) = (resources::status(), ledger.age(), ledger.log.interval());
        let worth = status.map(|status| ledger.measure(&status));
        let is_orphaned = status.is_none_or(|status| status.main_thread_has_ended);
        let mut ends = is_orphaned && resources::is_orphaned();
        if self.caught_up.elapsed() >= interval {
            // Threads that the C library does not count would not keep the process alive, so we cannot wait for all.
            ends |= !ledger.catch_up(false) && is_orphaned;
            (self.caught_up, self.reported) = (Instant::now(), age);
        } else if worth == Some(Worth::Urgent) || age > self.reported + self.reported / WAITS {
            ledger.write_news(false);
            self.reported = age;
        }
        if ends {
            // The next call starts another. One may have ended since the last catch-up.
            IS_NEEDED.store(true, Relaxed);
            ledger.catch_up(false);
            return None;
        }
        let nap = if is_orphaned { WATCHFUL_NAP } else { samples::nap(age) };
        Some(nap.min(interval.saturating_sub(self.caught_up.elapsed())))
    }
}
