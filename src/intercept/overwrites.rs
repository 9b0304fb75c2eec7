//! Lets a write go straight to disk where it only overwrites its own dataset's unfiltered data.
//!
//! Holding such writes until the next commit would take three times as long, and gain little: a kill leaves each
//! element old or new, as it does in stock. The place must have been that dataset's at the last commit, though. Space
//! that it has got since may have been another object's.
//!
//! A place stays the dataset's until a call that may free something, so HDF5's caches may write back to it later.
//! Space that was free at the last commit needs no holding either.

use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use super::arguments::Arguments;
use super::disk::Descriptor;
use super::gathering::bypasses_cache;
use super::masks::{CORNER, MASK, SIZE};
use super::open::Place;
use super::requests::IN_FILE;
use super::table::Direction;
use crate::chunks::{ChunkKey, Selection, Served};
use crate::hdf5::{FileNumber, Id, Location, ObjectKey};

const WORTH_FINDING: u64 = 32 << 10;

impl Descriptor {
    fn has_new_storage(&self, dataset: ObjectKey) -> bool {
        self.new_storage.may_be_any || self.new_storage.datasets.contains(&dataset.address)
    }
}

impl Work<'_> {
    /// The descriptor of a dataset's file, if writes to that may be held.
    #[inline]
    pub fn protected_descriptor(&mut self, dataset: ObjectKey) -> Option<RawFd> {
        if !self.library.disk.protects_data.load(Relaxed) {
            return None;
        }
        self.descriptor_of(dataset.file)
    }

    /// For a dataset that may be given space without writing all of it.
    #[inline]
    pub fn note_new_storage(&mut self, dataset: ObjectKey) {
        let Some(fd) = self.protected_descriptor(dataset) else { return };
        self.library.disk.with(Some(fd), |seen| {
            // One whose header is past the committed length is known to be new by that.
            if seen.journal.as_ref().is_some_and(|journal| dataset.address < journal.committed_length()) {
                seen.new_storage.datasets.insert(dataset.address);
            }
        });
    }

    /// For a call that may give any dataset space.
    pub fn note_new_storage_anywhere(&mut self) {
        if self.library.disk.protects_data.load(Relaxed) {
            self.library.disk.descriptors().open.values_mut().for_each(|seen| seen.new_storage.may_be_any = true);
        }
    }

    /// `is_written_whole` says that any space that the dataset has got since the last commit has been written to, and so
    /// shows as held.
    pub fn allow_overwriting(&mut self, dataset: ObjectKey, fd: RawFd, place: Range<u64>, is_written_whole: bool) {
        let descriptors = &mut *self.library.disk.descriptors();
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        let is_new = seen.has_new_storage(dataset);
        if let Some(journal) = &mut seen.journal
            && (is_written_whole || !is_new && dataset.address < journal.committed_length())
        {
            journal.allow_overwriting(place);
            self.library.disk.allows_overwriting.store(true, Relaxed);
        }
    }

    /// Before HDF5 writes to an unfiltered chunk in place.
    fn allow_overwriting_chunk(&mut self, id: Id, served: &Served, chunk: ChunkKey) {
        if self.open.last_found_chunk != Some((served.key, chunk))
            && let Some(fd) = self.protected_descriptor(served.key)
        {
            self.open.last_found_chunk = Some((served.key, chunk));
            if let Some(Location::Stored(stored)) = self.hdf5.locate(id, &served.format.grid.corner(chunk), fd) {
                let place = stored.offset..stored.offset + stored.bytes;
                self.allow_overwriting(served.key, fd, place, !served.format.allocates_early);
            }
        }
    }

    /// Before the program's own `H5Dwrite_chunk`. It may overwrite a chunk in place, or add one.
    pub fn before_direct_write(&mut self, arguments: &Arguments) -> Option<()> {
        let key = self.key_of(self.subject).filter(|_| self.may_serve(Direction::Write))?;
        // Holding a small chunk costs less than finding it. masks.rs has looked for one with a mask.
        let size = arguments.word(SIZE);
        if size < WORTH_FINDING || arguments.word(MASK) as u32 != 0 || !self.hdf5.has_direct_chunks() {
            return None;
        }
        let fd = self.tamed_descriptor(key.file)?;
        self.library.disk.with_journal(Some(fd), |_| ())?;
        let served = self.served(key, Direction::Write, Id::DEFAULT);
        let corner = arguments.array(CORNER, self.open.datasets.get(&key)?.extent.as_ref()?.len());
        if corner.is_empty() {
            return None;
        }
        match self.hdf5.locate(self.subject, corner, fd)? {
            Location::Stored(stored) => {
                let format = &served.filter(|served| served.format.is_unfiltered() && stored.bytes == size)?.format;
                self.allow_overwriting(key, fd, stored.offset..stored.offset + size, !format.allocates_early);
            }
            _ => {
                self.library.disk.descriptors().adds_chunk = Some(fd);
                self.library.disk.has_loose_ends.store(true, Relaxed);
            }
        }
        Some(())
    }

    /// Before an `H5Dread` that is left to HDF5. The program may go on to change what that loads.
    #[inline]
    pub fn before_passed_read(&mut self, arguments: &Arguments) -> Option<()> {
        if !self.library.disk.protects_data.load(Relaxed) {
            return None;
        }
        let key = self.key_of(self.subject)?;
        let Some(served) = self.record(key).map(|record| record.served.clone()) else {
            return self.before_storing_contiguous(self.subject);
        };
        if served.format.is_writable && served.format.is_unfiltered() && self.has_plain_list(arguments) {
            self.watch_loaded_chunks(&served, served.format.descriptor);
        }
        Some(())
    }

    /// Before an `H5Dwrite` that is left to HDF5.
    #[inline]
    pub fn before_passed_write(&mut self, arguments: &Arguments) -> Option<()> {
        let key = self.key_of(self.subject)?;
        let fd = self.protected_descriptor(key)?;
        if let Some(served) = self.record(key).map(|record| record.served.clone()) {
            if bypasses_cache(&served.format) {
                self.allow_overwriting_selection(&served, arguments);
            } else if served.format.is_unfiltered() && self.has_plain_list(arguments) {
                self.watch_loaded_chunks(&served, fd);
            }
            return Some(());
        }
        let dataset = self.open.datasets.get(&key)?;
        if dataset.place == Place::Unknown {
            // One that has been created since the last commit has nothing to overwrite.
            let is_new =
                |seen: &mut Descriptor| seen.journal.as_ref().is_some_and(|it| key.address >= it.committed_length());
            if dataset.is_virtual == Some(false) && self.library.disk.with(Some(fd), is_new) == Some(true) {
                return Some(());
            }
            self.open.datasets.get_mut(&key)?.place = self.place_of_subject(key);
        }
        match self.open.datasets.get(&key)?.place.clone() {
            Place::Contiguous(place) => self.allow_overwriting(key, fd, place, false),
            Place::Unknown => self.note_new_storage(key),
            Place::Virtual => {
                self.open.has_written_virtual = true;
                self.note_new_storage_anywhere();
            }
            Place::Other => {}
        }
        Some(())
    }

    /// The chunks that HDF5 loads in this call are the dataset's own.
    fn watch_loaded_chunks(&mut self, served: &Served, fd: RawFd) {
        let descriptors = &mut *self.library.disk.descriptors();
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        let Some(journal) = &seen.journal else { return };
        let is_old = !seen.has_new_storage(served.key) && served.key.address < journal.committed_length();
        if (is_old || !served.format.allocates_early) && !self.open.callbacks.conversion_may_jump {
            descriptors.loads_own_chunks = Some(fd);
            self.library.disk.has_loose_ends.store(true, Relaxed);
        }
    }

    /// For a call that may free data, whose place could then become another object's.
    #[inline]
    pub fn end_overwriting(&mut self) {
        let disk = &self.library.disk;
        self.open.last_found_chunk = None;
        if disk.allows_overwriting.load(Relaxed) {
            disk.allows_overwriting.store(false, Relaxed);
            let mut descriptors = disk.descriptors();
            descriptors.open.values_mut().flat_map(|seen| &mut seen.journal).for_each(|it| it.end_overwriting());
        }
    }

    /// Straight after a flush of the whole file.
    pub fn note_free_space(&mut self, number: FileNumber, fd: RawFd) {
        // Whatever was found while it was held can now be overwritten.
        self.open.last_found_chunk = None;
        let is_worth_asking = |seen: &mut Descriptor| {
            seen.has_held_much && seen.journal.as_ref().is_some_and(|journal| !journal.has_uncommitted_writes())
        };
        if self.is_calm && self.library.disk.with(Some(fd), is_worth_asking) == Some(true) {
            let free = self.with_file_id(number, |work, id| work.hdf5.free_space_for_data(id)).unwrap_or_default();
            self.library.disk.with_journal(Some(fd), |journal| free.into_iter().for_each(|it| journal.note_free(it)));
        }
    }

    /// Reading, flushing or closing a contiguous dataset stores its last small writes.
    #[inline]
    pub fn before_storing_contiguous(&mut self, id: Id) -> Option<()> {
        if !self.library.disk.protects_data.load(Relaxed) {
            return None;
        }
        let key = self.key_of(id)?;
        let Place::Contiguous(place) = self.open.datasets.get(&key)?.place.clone() else { return None };
        let fd = self.protected_descriptor(key)?;
        self.allow_overwriting(key, fd, place, false);
        Some(())
    }

    /// `Unknown` if the write may give it a place.
    pub fn place_of_subject(&mut self, key: ObjectKey) -> Place {
        let (hdf5, id) = (self.hdf5, self.subject);
        let is_plain = || hdf5.type_of(id).is_some_and(|element| hdf5.is_plain(element.id, true) == Some(true));
        match hdf5.address(id) {
            // Elements that point into a heap must not reach the disk before that does.
            Some(address) if is_plain() => Place::Contiguous(address..address + hdf5.storage_size(id)),
            Some(_) => Place::Other,
            None if hdf5.is_chunked(id) => Place::Other,
            None if self.may_be_virtual(key, id) => Place::Virtual,
            None => Place::Unknown,
        }
    }

    fn allow_overwriting_selection(&mut self, served: &Served, arguments: &Arguments) -> Option<()> {
        let extent = served.state.lock().extent.clone();
        let selection = match arguments.id(IN_FILE) {
            Id::DEFAULT => Selection::all(&extent)?,
            space => Selection::of(&self.library.lanes.space(self.hdf5, space)?)?,
        };
        if !self.is_calm || !selection.lies_within(&extent) || !served.format.grid.has_keys_for(&extent) {
            return None;
        }
        for piece in served.format.grid.pieces(&selection) {
            self.allow_overwriting_chunk(self.subject, served, piece.key);
        }
        Some(())
    }
}
