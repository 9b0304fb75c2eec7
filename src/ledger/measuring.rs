//! Measures the process's memory, for the log's samples and for the finding about growth.

use std::time::SystemTime;

use super::findings::Level;
use super::records::{Record, Sample};
use super::samples::Worth;
use super::{AccountId, Ledger, tracks_allocations};
use crate::chunks::budget;
use crate::system::resources;

/// A sample of memory names this many files.
const LARGEST_FILES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Orderly,
    /// By `_exit`, which leaves no moment to ask HDF5 what is open.
    Abrupt,
}

impl Ledger {
    pub(super) fn sample(&self, status: &resources::Status, ending: Option<Ending>) -> Sample {
        let (mut hdf5_bytes, mut files) = (0, Vec::new());
        for accounts in self.books.iter().map(|book| book.accounts()) {
            hdf5_bytes += accounts.hdf5_bytes(AccountId::LIBRARY);
            files.extend(accounts.largest_files(LARGEST_FILES));
        }
        files.sort_by_key(|file| std::cmp::Reverse(file.hdf5_bytes));
        files.truncate(LARGEST_FILES);
        let (rss_bytes, peak_rss_bytes) = (status.resident, status.peak_resident);
        let (time, held_bytes, budget_bytes) = (SystemTime::now(), budget::used(), budget::limit());
        let (last, leaks_uncounted) = (ending.is_some(), ending == Some(Ending::Abrupt));
        Sample { time, rss_bytes, peak_rss_bytes, hdf5_bytes, held_bytes, budget_bytes, files, last, leaks_uncounted }
    }

    pub(super) fn measure(&mut self, status: &resources::Status) -> Worth {
        if tracks_allocations() {
            let &resources::Status { anonymous, data, code, .. } = status;
            let mut level = Level { age: self.age(), anonymous, data, code, ..Level::default() };
            for mut accounts in self.books.iter().map(|book| book.settled()) {
                let total = *accounts.total(AccountId::LIBRARY);
                level.live += total.live_bytes + accounts.unseen_bytes();
                level.known += total.peak_bytes + accounts.unseen_bytes();
                level.activity += total.hdf5_ns + total.reads + total.writes;
                level.bytes_read += total.bytes_read;
                level.fresh_bytes += accounts.watching.fresh_bytes;
            }
            self.run.growth.measured(level);
        }
        let worth = self.run.schedule.measured(self.age(), status.resident);
        if worth != Worth::Nothing {
            self.run.samples.push(Record::Memory(self.sample(status, None)));
        }
        worth
    }
}
