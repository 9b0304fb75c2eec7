//! Handlers that decide which files have a journal, and that flush a file where a commit is needed.
//!
//! A commit follows every flush of a whole file by itself: see driver.rs.

use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use super::disk::Descriptor;
use crate::hdf5::{FileNumber, Id};
use crate::settings::Mode;

impl Work<'_> {
    /// Before `H5Fopen` or `H5Fcreate`, which write before they return.
    pub fn before_open_file(&mut self, flags: u32, access: Id, creates: bool) {
        let wants_journal = self.open.policy.is_some_and(|policy| policy.journal);
        if !wants_journal || !creates && !crate::hdf5::opens_for_writing(flags) {
            return;
        }
        let is_plain = !crate::hdf5::opens_for_swmr(flags) && self.hdf5.uses_default_driver(access);
        let mut descriptors = self.library.disk.descriptors();
        descriptors.opens_with_journal = is_plain;
        descriptors.has_other_driver |= !is_plain;
        self.library.disk.has_loose_ends.store(true, Relaxed);
    }

    /// For a file that has just been opened, but whose flushes we would not see.
    pub fn end_newest_journal(&mut self) {
        let descriptors = &mut *self.library.disk.descriptors();
        if let Some(fd) = descriptors.open.keys().copied().find(|&fd| descriptors.is_newest(fd))
            && descriptors.opens_with_journal
        {
            self.library.end_journal(descriptors, fd);
        }
    }

    pub fn descriptor_of(&mut self, number: FileNumber) -> Option<RawFd> {
        self.examine(number, None);
        self.open.files.get(&number)?.descriptor
    }

    /// The descriptor of the present call's file, if that has a journal of this process's own.
    fn journaled_subject(&mut self) -> Option<(FileNumber, RawFd)> {
        if !self.library.disk.may_patch_reads.load(Relaxed) {
            return None;
        }
        let number = self.subject_file()?;
        let fd = self.descriptor_of(number)?;
        (!self.library.disk.with_journal(Some(fd), |journal| journal.is_inherited())?).then_some((number, fd))
    }

    /// Flushes a file that the program has not asked to be flushed. Our pending writes go with it, or a kill would
    /// leave a state that the program never had. So no dataset may be locked.
    pub fn flush_for_commit(&mut self, number: FileNumber) {
        if self.is_calm {
            self.settle_file_for_flush(number);
            self.with_file_id(number, |work, id| {
                // It stores the unfinished chunks in HDF5's caches.
                work.open.files.get_mut(&number)?.has_early_chunks = true;
                work.hdf5.flush(id)
            });
        }
    }

    /// The same for a file that the program may have no id of.
    pub fn flush_descriptor(&mut self, fd: RawFd) {
        if !self.open.by_descriptor.contains_key(&fd) {
            self.examine_all();
        }
        if let Some(&number) = self.open.by_descriptor.get(&fd) {
            self.flush_for_commit(number);
        }
    }

    /// Attends to a file that has been in the news.
    pub fn tend_journal(&mut self, number: FileNumber) {
        let Some(fd) = self.open.files.get(&number).and_then(|file| file.descriptor) else { return };
        if self.library.disk.with(Some(fd), |seen| seen.has_refused) == Some(true) {
            self.pass_through(number, "the disk has refused a write");
        } else {
            if self.library.disk.descriptors().holds_too_much(fd) {
                self.flush_for_commit(number);
            }
            self.pass_through_if_unprotected(number);
        }
    }

    /// Without a journal, flushed data survives a kill only because stock's large caches store little until the next
    /// flush. So a file that has any is left to those.
    pub fn pass_through_if_unprotected(&mut self, number: FileNumber) {
        let Some(file) = self.open.files.get(&number).filter(|file| file.notes.passed_through.is_none()) else {
            return;
        };
        let is_unprotected = match file.descriptor {
            Some(fd) => self.library.disk.with(Some(fd), |seen| seen.is_unprotected()) == Some(true),
            None => file.is_writable && file.has_flushed_data,
        };
        if is_unprotected && self.open.policy.is_some_and(|policy| policy.mode == Mode::Tame) {
            self.pass_through(number, "it has flushed data and no journal");
        }
    }

    /// A path may lead into any file.
    pub fn note_deletion(&mut self) {
        self.library.disk.descriptors().open.values_mut().for_each(|seen| seen.has_deletions = true);
    }

    /// Before a call that flushes any part of a file.
    pub fn before_flush(&mut self) {
        let Some(number) = self.subject_file() else { return };
        let Some(file) = self.open.files.get_mut(&number).filter(|file| !file.has_flushed_data) else { return };
        file.has_flushed_data = true;
        self.library.disk.with(file.descriptor, |seen| seen.has_flushed_data = true);
        self.pass_through_if_unprotected(number);
    }

    /// A flush of one object leaves a file in no state that could be committed, so the rest is flushed too.
    /// That is not needed if all that HDF5 has written since the last commit has overwritten data in place.
    pub fn after_flush(&mut self, is_of_whole_file: bool) {
        if let Some((number, fd)) = self.journaled_subject() {
            if is_of_whole_file {
                self.note_free_space(number, fd);
            } else if self.library.disk.with_journal(Some(fd), |journal| journal.has_uncommitted_writes()) == Some(true)
            {
                self.flush_for_commit(number);
            }
        }
        self.flush_sources();
    }

    /// Flushing a virtual dataset stores its sources' data, but does not flush their files.
    pub fn flush_sources(&mut self) {
        if !self.open.has_written_virtual || !self.is_calm {
            return;
        }
        let sources = self.library.disk.descriptors().holding_raw_data();
        for fd in sources {
            match self.open.by_descriptor.get(&fd).copied() {
                Some(number) => self.flush_for_commit(number),
                None => self.flush_source(fd),
            }
            // Stock would have stored that data, so it must reach the disk even if that takes the journal's place.
            let descriptors = &mut *self.library.disk.descriptors();
            if descriptors.holding_raw_data().contains(&fd) {
                self.library.end_journal(descriptors, fd);
            }
        }
    }

    /// HDF5 has opened it with the access list of a virtual dataset's file, so that of any writable one may do.
    fn flush_source(&mut self, fd: RawFd) {
        for number in self.open.file_numbers() {
            let is_writable = self.open.files.get(&number).is_some_and(|file| file.is_writable);
            if is_writable && self.with_file_id(number, |work, id| work.hdf5.flush_source(id, fd)).is_some() {
                return;
            }
        }
    }

    /// Around a call that tells where data lies in the file, which the program may then read or write by itself.
    /// If `has_settled`, the call has had HDF5 store the dataset's chunks already.
    pub fn expose_data(&mut self, has_settled: bool) {
        let Some((number, fd)) = self.journaled_subject() else { return };
        let may_be_held = |seen: &mut Descriptor| {
            let journal = seen.journal.as_mut()?;
            journal.set_known_to_program();
            let is_new = seen.new_storage.may_be_any || !seen.new_storage.datasets.is_empty();
            Some(journal.committed_length() > 0 && (!has_settled || journal.holds_raw_data() || is_new))
        };
        if self.library.disk.with(Some(fd), may_be_held) == Some(Some(true)) {
            self.flush_for_commit(number);
        }
    }

    /// Before a call after which HDF5's writes must reach the disk as it makes them.
    pub fn end_journal_of_subject(&mut self) {
        let Some((number, fd)) = self.journaled_subject() else { return };
        if self.library.disk.with_journal(Some(fd), |journal| !journal.held().is_empty()) == Some(true) {
            self.flush_for_commit(number);
        }
        self.library.end_journal(&mut self.library.disk.descriptors(), fd);
        self.pass_through_if_unprotected(number);
    }

    /// `H5Fincrement_filesize` is for rescuing what a killed writer left past the end.
    pub fn keep_leftovers_of_subject(&mut self) {
        if let Some((_, fd)) = self.journaled_subject() {
            self.library.disk.with_journal(Some(fd), |journal| journal.keep_leftovers());
        }
    }
}
