//! Flushes a few appended rows by writing them into their unfiltered chunk, where that lies in the file.
//!
//! HDF5 would write the whole chunk at each flush, and we would first have to load it. Its index does not change, and
//! its cache has not held the chunk since we began to gather for it, so HDF5 need not know. The dataset stays open to
//! the fast path, so a logger that flushes all the time keeps that speed.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use super::write_back;
use crate::handlers::diagnostics::accounts;
use crate::handlers::io::{driver, journal, system_calls, traffic};
use crate::handlers::{Context, failures};
use crate::hdf5::{Errors, ObjectKey};
use crate::state::Library;
use crate::stats;
use crate::storage::ContentKind;

/// For a flush after which the program may go on writing. False if the dataset is yet to be drained.
pub fn try_flush(cx: &mut Context, key: ObjectKey) -> bool {
    let Some(served) = cx.tables.serving.datasets.served(key) else { return false };
    let library = cx.library;
    let format = &served.format;
    let fd = format.descriptor;
    if !format.is_unfiltered()
        || served.queued.load(Relaxed) > 0
        || cx.tables.serving.failures.any()
        || !library.disk.journal_is(fd, |journal| !journal.is_inherited())
    {
        return false;
    }
    let state = &mut *served.state.lock();
    if !state.pending.has_writes() || !write_back::tell_extent(cx, &served, &state.extent) {
        return false;
    }

    let _guard = served.doubtful_on_panic();
    let mut written = 0;
    let outcome = state.pending.write_runs(format, |run| {
        journal::allow_overwriting_chunk(
            library,
            &served,
            run.chunk_address..run.chunk_address + format.chunk_bytes as u64,
        );
        written += run.bytes.len() as u64;
        write_raw_data(library, fd, run.chunk_address + run.at as u64, run.bytes)
    });
    state.balance.forget_stock_chunks();
    if stats::counts_calls()
        && let Some(id) = cx.tables.objects.id_of(key)
    {
        traffic::count_for(library, accounts::account_of(cx, id), fd, |total| total.disk_bytes_written += written);
    }
    match outcome {
        Ok(gathered) => state.count(|total| total.gathered_writes += gathered),
        Err(error) => {
            let name = library.disk.with(fd, |descriptor| stats::text(descriptor.name())).unwrap_or_default();
            failures::note_lost_data(cx, &served, Errors::of_disk(&name, &error));
        }
    }
    if state.pending.has_writes() {
        return false;
    }
    if let Some(record) = cx.record(key) {
        record.backoff.interrupted_at_no_cost();
    }
    true
}

/// As if HDF5's driver had written it.
fn write_raw_data(library: &Library, fd: RawFd, address: u64, bytes: &[u8]) -> io::Result<()> {
    driver::before_write(library, fd, address, bytes, ContentKind::RawData);
    system_calls::write(library, fd, address, bytes).expect("the file has a journal")
}
