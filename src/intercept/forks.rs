//! What a `fork` does to the files that are open for writing.
//!
//! In stock, each process gets a copy of HDF5's caches, and sees the file as of the fork for as far as those reach.
//! Ours are smaller, so what stock's would hold is frozen first. A file is flushed only if raw data is held. The child
//! hands what it has inherited to its own HDF5, and leaves those files to that from then on.

use std::os::fd::RawFd;

use super::arguments::Arguments;
use super::disk::{Descriptor, Descriptors};
use super::files::INHERITED;
use super::table::{Call, Handler};
use super::{Library, Work};
use crate::chunks::{ChunkKey, Format, Selection, Served};
use crate::hdf5::{FileNumber, Location, Picked, Slab, Space};
use crate::ledger::text;
use crate::storage::format::device::Device;
use crate::storage::{JournaledFile, Overlay};
use crate::system::process::warn;

/// The chunks that an append along the first axis would finish.
fn last_layer(format: &Format, extent: &[u64]) -> Vec<ChunkKey> {
    let is_unfinished = !extent[0].is_multiple_of(format.grid.shape[0]) && extent[0] < format.grid.most[0];
    if !is_unfinished || extent.contains(&0) || !format.grid.has_keys_for(extent) {
        return Vec::new();
    }
    let mut slabs: Vec<Slab> = extent.iter().map(|&block| Slab { start: 0, stride: 1, count: 1, block }).collect();
    (slabs[0].start, slabs[0].block) = (extent[0] - 1, 1);
    let last_row = Space { extent: extent.into(), picked: Picked::Slabs(slabs.into()), ..Space::default() };
    Selection::of(&last_row).map_or_else(Vec::new, |row| format.grid.pieces(&row).map(|piece| piece.key).collect())
}

impl Descriptor {
    fn before_fork(&mut self) -> std::io::Result<()> {
        if let Some(journal) = &mut self.journal {
            journal.before_fork()?;
        }
        let Some(mut snapshot) = self.snapshot.take_if(|_| self.is_smaller) else { return Ok(()) };
        let outcome =
            snapshot.freeze(|offset, bytes| self.file.read(offset, bytes).and_then(|()| self.patch(offset, bytes)));
        self.snapshot = Some(snapshot);
        outcome
    }
}

impl Library {
    pub(super) fn has_writable_files(&self) -> bool {
        self.disk.descriptors().open.values().any(|seen| seen.is_writable)
    }

    /// It needs nothing of HDF5, so it can be done even if another thread is in there.
    pub(super) fn freeze_metadata(&self) {
        let descriptors = &mut *self.disk.descriptors();
        let writable: Vec<RawFd> =
            descriptors.open.iter().filter(|(_, seen)| seen.is_writable).map(|(&fd, _)| fd).collect();
        for fd in writable {
            self.before_own_change(descriptors, fd);
            let Some(seen) = descriptors.open.get_mut(&fd) else { continue };
            if let Err(error) = seen.before_fork() {
                warn(&format!("a forked child may not see the latest writes to {:?}: {error}", text(&seen.name)));
            }
        }
        descriptors.excuse_own_changes();
    }

    /// At a flush or the close of a file that a child has taken over.
    #[inline]
    pub(super) fn store_owed_view(&self, descriptors: &mut Descriptors, fd: RawFd) {
        let Some(seen) = descriptors.open.get_mut(&fd).filter(|seen| seen.owes_view) else { return };
        match seen.views.last().map_or(Ok(()), |view| view.write_to(&*seen.file)) {
            Ok(()) => {
                seen.views.pop();
                seen.owes_view = false;
            }
            Err(error) => self.note_refusal(descriptors, fd, error),
        }
    }

    /// In both processes, after the fork.
    pub(super) fn part_files(&self, is_child: bool) {
        let descriptors = &mut *self.disk.descriptors();
        for seen in descriptors.open.values_mut() {
            if let Some(frozen) = seen.frozen_chunks.take() {
                seen.views = if frozen.is_empty() { Vec::new() } else { vec![frozen] };
            }
            if is_child {
                (seen.is_inherited, seen.owes_view) = (true, false);
                seen.journal.iter_mut().for_each(|journal| journal.inherit());
            }
        }
        if is_child {
            descriptors.refusals.clear();
        }
    }
}

impl Work<'_> {
    pub fn before_fork(&mut self) {
        // Stock has that data on disk, where either process may change it for the other to see.
        let holders = self.library.disk.descriptors().holding_raw_data();
        holders.into_iter().for_each(|fd| self.flush_descriptor(fd));
        let writable =
            self.open.files.iter().filter(|(_, file)| file.is_writable && file.notes.passed_through.is_none());
        let numbers: Vec<FileNumber> = writable.map(|(&number, _)| number).collect();
        for number in numbers {
            let fd = self.open.files[&number].descriptor;
            if self.library.disk.with_journal(fd, |_| ()).is_some() {
                self.freeze_chunks(number);
            } else if self.open.policy.is_some_and(|policy| policy.mode == crate::settings::Mode::Tame) {
                // A child that exits would write its copy of HDF5's caches over what we had stored early.
                self.pass_through(number, "it has no journal, and the process has forked");
            }
        }
    }

    /// Either process may rewrite an unfinished, filtered chunk somewhere else, and put other data in its place.
    fn freeze_chunks(&mut self, number: FileNumber) {
        let records = self.open.files[&number].records.values();
        let filtered: Vec<_> =
            records.map(|record| record.served.clone()).filter(|served| !served.format.is_unfiltered()).collect();
        let mut frozen = Overlay::default();
        for served in filtered {
            self.freeze_chunks_of(&served, &mut frozen);
        }
        let fd = self.open.files[&number].descriptor;
        self.library.disk.with(fd, |seen| seen.frozen_chunks = Some(frozen));
    }

    fn freeze_chunks_of(&mut self, served: &Served, frozen: &mut Overlay) -> Option<()> {
        let (format, id) = (&served.format, self.handle_of(served.key).filter(|_| self.is_calm)?);
        let stock_would_hold = (format.stock_cache / format.chunk_bytes as u64) as usize;
        let state = served.state.lock();
        let mut keys = state.pending.likely_to_be_rewritten(stock_would_hold);
        // A read that we serve takes out of HDF5's cache what HDF5 has appended.
        if state.has_clean {
            keys.extend(last_layer(format, &state.extent).into_iter().take(stock_would_hold));
        }
        drop(state);
        for key in keys {
            if let Some(Location::Stored(stored)) = self.hdf5.locate(id, &format.grid.corner(key), format.descriptor) {
                let mut bytes = vec![0; stored.bytes.min(2 * format.chunk_bytes as u64 + 1024) as usize];
                format.file.read(stored.offset, &mut bytes)?;
                frozen.write(stored.offset, &bytes).ok()?;
            }
        }
        Some(())
    }

    /// At a child's first call.
    #[cold]
    pub fn inherit(&mut self) {
        self.open.is_inherited = false;
        self.open.leaks = Default::default();
        self.open.has_inherited_files = self.library.has_writable_files();
        for number in self.open.file_numbers() {
            if self.open.files.get(&number).is_some_and(|file| file.is_writable) {
                self.pass_through(number, INHERITED);
            }
        }
    }

    /// A child that changes or flushes an inherited file means to write it. So its writes are no longer held.
    ///
    /// If another process has written since the fork, what was held is not committed now: this may be a worker that only
    /// fills in its rows. It stands for what is dirty in stock's caches, and is stored when those would be.
    #[cold]
    pub fn take_over_inherited_files(&mut self, call: &Call, arguments: &Arguments) {
        let flushes = matches!(call.handler, Handler::Flush { .. });
        if !call.changes_files() && !flushes {
            return;
        }
        let location = call.link.and_then(|(location, _)| self.hdf5.identify(arguments.id(location)));
        let first = match call.handler {
            Handler::TransferMany(_) => {
                arguments.array(1, 1).first().and_then(|&id| self.key_of(id)).map(|key| key.file)
            }
            _ => self.subject_file(),
        };
        for number in [first, location.map(|key| key.file)].into_iter().flatten() {
            self.take_over(number, flushes);
        }
    }

    fn take_over(&mut self, number: FileNumber, flushes: bool) {
        let Some(fd) = self.descriptor_of(number) else { return };
        if self.library.disk.with_journal(Some(fd), |journal| journal.is_inherited()) != Some(true) {
            return;
        }
        // Ending the journal commits what is held, which is a valid file only after a flush.
        let needs_flush = |journal: &mut JournaledFile<_>| {
            journal.is_untouched_since_fork() && (flushes || !journal.held().is_empty())
        };
        if self.library.disk.with_journal(Some(fd), needs_flush) == Some(true) {
            self.flush_for_commit(number);
        }
        let descriptors = &mut *self.library.disk.descriptors();
        let views = |descriptors: &Descriptors| descriptors.open.get(&fd).map(|seen| seen.views.len());
        let views_before = views(descriptors);
        self.library.end_journal(descriptors, fd);
        let is_uncommitted = views(descriptors) > views_before;
        descriptors.open.entry(fd).and_modify(|seen| seen.owes_view = is_uncommitted);
    }
}
