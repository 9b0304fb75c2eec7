//! Measures the process's memory, for the log's samples and for the finding about growth.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use super::findings::Level;
use super::records::{LogRecord, Sample};
use super::samples::Worth;
use super::{AccountId, Ledger, makes_findings, tracks_allocations, with_ledger};
use crate::policy::budget;
use crate::sys::process::contain;
use crate::sys::resources;

/// A sample of memory names this many files.
const LARGEST_FILES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum ExitKind {
    Orderly,
    /// By `_exit`, which leaves no moment to ask HDF5 what is open.
    Abrupt,
}

/// Calls until another try, if the process's status cannot be read, as when it is out of descriptors.
const RETRY: u32 = 4096;
/// Calls until memory is next measured for growth. Threads may lose one another's counts, which only lengthens a gap.
static CALLS_LEFT: AtomicU32 = AtomicU32::new(0);

/// After a call of the program's on a file or an object, while no book is locked.
#[inline]
pub(super) fn after_call() {
    if makes_findings() && tracks_allocations() {
        match CALLS_LEFT.load(Relaxed).checked_sub(1) {
            Some(left) => CALLS_LEFT.store(left, Relaxed),
            None => CALLS_LEFT.store(contain(measure_growth).flatten().unwrap_or(RETRY), Relaxed),
        }
    }
}

/// In a forked child.
pub(super) fn restart() {
    CALLS_LEFT.store(0, Relaxed);
}

#[cold]
fn measure_growth() -> Option<u32> {
    let status = resources::status()?;
    Some(with_ledger(|ledger| {
        let level = ledger.level(&status);
        ledger.run.growth.measured(level)
    }))
}

impl Ledger {
    pub(super) fn sample(&self, status: &resources::Status, ending: Option<ExitKind>) -> Sample {
        let (mut hdf5_bytes, mut files) = (0, Vec::new());
        for accounts in self.libraries.iter().map(|library| library.accounts()) {
            hdf5_bytes += accounts.hdf5_bytes(AccountId::LIBRARY);
            files.extend(accounts.largest_files(LARGEST_FILES));
        }
        files.sort_by_key(|file| std::cmp::Reverse(file.hdf5_bytes));
        files.truncate(LARGEST_FILES);
        let (rss_bytes, peak_rss_bytes) = (status.resident, status.peak_resident);
        let (time, held_bytes, budget_bytes) = (SystemTime::now(), budget::used(), budget::limit());
        let (last, leaks_uncounted) = (ending.is_some(), ending == Some(ExitKind::Abrupt));
        Sample { time, rss_bytes, peak_rss_bytes, hdf5_bytes, held_bytes, budget_bytes, files, last, leaks_uncounted }
    }

    fn level(&self, status: &resources::Status) -> Level {
        let &resources::Status { anonymous, data, code, .. } = status;
        let mut level = Level { age: self.age(), anonymous, data, code, ..Level::default() };
        for mut accounts in self.libraries.iter().map(|library| library.accounts()) {
            let total = *accounts.total(AccountId::LIBRARY);
            level.live += total.live_bytes + accounts.unseen_bytes();
            level.known += total.peak_bytes + accounts.unseen_bytes();
            level.bytes_read += total.bytes_read;
            level.fresh_bytes += accounts.watching.fresh_bytes;
        }
        level
    }

    pub(super) fn measure(&mut self, status: &resources::Status) -> Worth {
        let worth = self.run.schedule.measured(self.age(), status.resident);
        if worth != Worth::Nothing {
            self.run.samples.push(LogRecord::Memory(self.sample(status, None)));
        }
        worth
    }
}
