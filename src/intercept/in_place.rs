//! Flushes a few appended rows by writing them into their unfiltered chunk, where that lies in the file.
//!
//! HDF5 would write the whole chunk at each flush, and we would first have to load it. Its index does not change, and
//! its cache has not held the chunk since we began to gather for it, so HDF5 need not know. The dataset stays open to
//! shortcuts, so a logger that flushes all the time keeps their speed.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use crate::hdf5::{Errors, ObjectKey};
use crate::ledger;
use crate::storage::Content;

impl Work<'_> {
    /// For a flush after which the program may go on writing. False if the dataset is yet to be settled.
    pub fn flush_in_place(&mut self, key: ObjectKey) -> bool {
        let Some(served) = self.record(key).map(|record| record.served.clone()) else { return false };
        let (format, fd) = (&served.format, served.format.descriptor);
        if !format.is_unfiltered()
            || served.queued.load(Relaxed) > 0
            || self.has_failures()
            || self.library.disk.with_journal(Some(fd), |journal| !journal.is_inherited()) != Some(true)
        {
            return false;
        }
        let state = &mut *served.state.lock();
        if !state.pending.has_writes() || self.tell_extent(&served, &state.extent).is_none() {
            return false;
        }

        let _handling = served.handling();
        let mut written = 0;
        let outcome = state.pending.write_runs(format, |run| {
            let chunk = run.chunk_offset..run.chunk_offset + format.chunk_bytes as u64;
            self.allow_overwriting(key, fd, chunk, !format.allocates_early);
            written += run.bytes.len() as u64;
            self.write_raw_data(fd, run.chunk_offset + run.at as u64, run.bytes)
        });
        state.balance.forget_stock_chunks();
        if ledger::counts_calls()
            && let Some(id) = self.handle_of(key)
        {
            let (owner, file) = (self.account_of(id), self.library.account_of_descriptor(fd));
            self.library.book.accounts().add_disk_traffic(owner, file, |total| total.disk_bytes_written += written);
        }
        match outcome {
            Ok(gathered) => state.count(|total| total.gathered_writes += gathered),
            Err(error) => {
                let name = self.library.disk.with(Some(fd), |seen| ledger::text(&seen.name)).unwrap_or_default();
                self.failed(&served, Errors::of_disk(&name, &error));
            }
        }
        if state.pending.has_writes() {
            return false;
        }
        if let Some(record) = self.record(key) {
            record.rest.went_on();
        }
        true
    }

    /// As if HDF5's driver had written it.
    fn write_raw_data(&self, fd: RawFd, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.library.on_driver_write(fd, offset, bytes, Content::RawData);
        self.library.write_with_journal(fd, offset, bytes).expect("the file has a journal")
    }
}
