//! What handlers and hooks do with a file's journal: commit it, end it, and tell it which writes need no holding.
//!
//! When the disk refuses a write, HDF5 is as a rule not told, since it may be half way through a change. The journal
//! keeps the bytes, one of the program's calls fails instead, and the file can be committed only once they are stored.
//! But data that replaces nothing is dropped, as in stock, so that a recorder that stops at the first error can still
//! close its file.

use std::ops::Range;
use std::os::fd::RawFd;

use super::traffic;
use crate::chunks::ServedDataset;
use crate::hdf5::ObjectKey;
use crate::state::Library;
use crate::state::disk::{Descriptor, DiskState, Ending, Refusal};
use crate::stats::text;
use crate::storage::MOST_HELD;
use crate::sys::exit_status;
use crate::sys::process::warn;

/// A file is flushed and committed once it has [`MOST_HELD`], or spills when so many others do. Each spill takes one of
/// the program's descriptors.
const MOST_SPILLS: usize = 8;

/// Whether a file is due for a flush at the next call.
#[inline]
pub fn holds_too_much(disk: &DiskState, fd: RawFd) -> bool {
    let Some(held) = disk.get(fd).and_then(|descriptor| descriptor.journal.own()).map(|journal| journal.held()) else {
        return false;
    };
    let has_spilled =
        |descriptor: &&Descriptor| descriptor.journal.get().is_some_and(|journal| journal.held().has_spilled());
    held.bytes() >= MOST_HELD || held.has_spilled() && disk.all().filter(has_spilled).count() > MOST_SPILLS
}

/// Straight after HDF5 has flushed the whole file.
pub fn commit(library: &Library, disk: &mut DiskState, fd: RawFd) {
    let Some(descriptor) = disk.get_mut(fd) else { return };
    match descriptor.journal.commit() {
        None => {}
        Some(Ok(held)) => {
            count_commit(library, descriptor, held);
            disk.note_commit();
        }
        Some(Err(error)) => disk.note_refusal(fd, error),
    }
}

/// Commits what is held, and leaves the file to HDF5. Says whether that has become a view instead, as it may in a
/// forked child.
pub fn end(library: &Library, disk: &mut DiskState, fd: RawFd) -> bool {
    disk.before_own_change(fd);
    let Some(descriptor) = disk.get_mut(fd) else { return false };
    match descriptor.journal.end() {
        None => {}
        Some(Ending::Committed(held)) => count_commit(library, descriptor, held),
        Some(Ending::Uncommitted(view)) => {
            disk.push_view(fd, view);
            return true;
        }
        Some(Ending::Lost(error)) => {
            let name = descriptor.name().to_vec();
            warn(&format!("could not store data written to {:?} since its last flush: {error}", text(&name)));
            exit_status::note_untold_loss();
            disk.events.add_refusal(Refusal { name, error, is_final: true });
        }
    }
    false
}

fn count_commit(library: &Library, descriptor: &mut Descriptor, held: u64) {
    if descriptor.has_been_written() {
        traffic::count_for_file(library, descriptor, |total| {
            total.commits += 1;
            total.committed_bytes += held;
        });
    }
}

/// At a flush or the close of a file that a forked child has taken over: see file/fork.rs.
#[inline]
pub fn store_owed_view(disk: &mut DiskState, fd: RawFd) {
    let Some(descriptor) = disk.get_mut(fd).filter(|descriptor| descriptor.views.owes_last()) else { return };
    let file = descriptor.file().clone();
    if let Err(error) = descriptor.views.store_last(&*file) {
        disk.note_refusal(fd, error);
    }
}

/// For the place of one of a dataset's unfiltered chunks. dataset/overwrites.rs says why.
#[inline]
pub fn allow_overwriting_chunk(library: &Library, served: &ServedDataset, range: Range<u64>) {
    let fd = served.format.descriptor;
    if !library.disk.summary().protects_data() {
        return;
    }
    if served.format.allocates_early {
        allow_overwriting_committed(library, fd, served.key, range);
    } else {
        // A chunk that has got its place since the last commit has been written whole, and so shows as held.
        library.disk.lock().allow_overwriting(fd, range);
    }
}

/// The same for a place that may never have been written, and so counts only if it was the dataset's at the last commit.
pub fn allow_overwriting_committed(library: &Library, fd: RawFd, dataset: ObjectKey, range: Range<u64>) {
    let mut disk = library.disk.lock();
    if disk.get(fd).is_some_and(|descriptor| descriptor.journal.has_only_committed_storage(dataset.address)) {
        disk.allow_overwriting(fd, range);
    }
}

/// For a dataset that may be given space without writing all of it.
pub fn note_new_storage(library: &Library, fd: RawFd, dataset: ObjectKey) {
    if library.disk.summary().protects_data() {
        library.disk.with(fd, |descriptor| descriptor.journal.note_new_storage(dataset.address));
    }
}

/// For a call that may give any dataset space.
pub fn note_new_storage_anywhere(library: &Library) {
    if library.disk.summary().protects_data() {
        for descriptor in library.disk.lock().all_mut() {
            descriptor.journal.note_new_storage_anywhere();
        }
    }
}

/// For a call that may delete an object or shrink a dataset. A path may lead into any file.
pub fn note_deletion(library: &Library) {
    for descriptor in library.disk.lock().all_mut() {
        descriptor.journal.note_deletion();
    }
}

/// Just before HDF5 makes a write of the program's. What the disk has refused so far is not that write's data.
#[inline]
pub fn keep_refused_data(library: &Library) {
    if library.disk.summary().has_refused_data() {
        library.disk.lock().keep_refused_data();
    }
}
