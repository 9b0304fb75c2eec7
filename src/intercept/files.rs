//! Handlers that decide what we may do with a file, and follow its flushes.

use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Recall;
use super::Work;
use super::disk::Descriptor;
use super::open::Naming;
use crate::hdf5::{FileNumber, Id, Intent};
use crate::ledger;
use crate::limits::appends::Flushes;
use crate::limits::metadata_cache::MetadataCache;
use crate::settings::Limit;

/// A cache cannot have grown much in less time, and a look would add a twentieth to a quick flush.
const FLUSH_LOOKS: Duration = Duration::from_millis(1);

/// How a file came to be open, if this call opened it.
#[derive(Clone, Copy)]
pub struct Opening {
    pub access: Id,
    pub creates: bool,
    pub only_reads: bool,
}

impl Work<'_> {
    pub fn after_open_file(&mut self, id: Id, opening: Option<Opening>) -> Option<()> {
        if self.open.handles.contains_key(&id) {
            return None;
        }
        if let Some(Opening { access, .. }) =
            opening.filter(|opening| opening.access != Id::DEFAULT || !self.open.default_is_native)
        {
            match self.hdf5.is_native(id) {
                true => self.open.default_is_native |= access == Id::DEFAULT,
                false => self.become_passive("a VOL connector is in use"),
            }
        }
        let number = self.register(id, Naming::Known)?.file;
        // Examining adds a twentieth to an open, and most files that are only read close before it matters.
        let can_wait = opening.is_none_or(|opening| opening.only_reads) && !ledger::counts_calls();
        let is_fixed = matches!(self.open.policy?.metadata_cache, Limit::Bytes(_));
        if can_wait && !is_fixed && !self.library.api.is_parallel { None } else { self.examine(number, opening) }
    }

    /// Runs calls that need a file's id. Without one of the program's, we borrow one from an object, which may be
    /// the present call's first argument.
    pub fn with_file_id<T>(&mut self, number: FileNumber, calls: impl FnOnce(&mut Self, Id) -> Option<T>) -> Option<T> {
        let (hdf5, file) = (self.hdf5, self.open.files.get_mut(&number)?);
        if let Some(&id) = file.file_ids.first() {
            return calls(self, id);
        }
        let is_in_file = |&id: &Id| hdf5.identify(id).is_some_and(|key| key.file == number);
        let object = file.object_ids.iter().next().copied().or_else(|| Some(self.subject).filter(is_in_file))?;
        // Closing an id of a file that is open twice flushes it.
        file.flushes.begun += u64::from(file.ids_seen > 1);
        calls(self, hdf5.file_of(object)?.id)
    }

    /// Finds out how a file is open, and takes charge of its metadata cache if we may.
    pub fn examine(&mut self, number: FileNumber, opening: Option<Opening>) -> Option<()> {
        if self.open.files.get(&number)?.is_examined {
            return Some(());
        }
        self.with_file_id(number, |work, id| work.examine_through(number, id, opening))
    }

    fn examine_through(&mut self, number: FileNumber, id: Id, opening: Option<Opening>) -> Option<()> {
        let (hdf5, policy) = (self.hdf5, self.open.policy?);
        let file = self.open.files.get_mut(&number)?;
        file.is_examined = true;
        if let Some(reason) = self.open.passive {
            return self.pass_through(number, reason);
        }
        let intent = hdf5.intent(id)?;
        if intent == Intent::Swmr {
            return self.pass_through(number, "SWMR");
        }
        // The call's access list tells the driver, unless the file was open already.
        let is_newest = |fd: &_| self.library.disk.descriptors().is_newest(*fd);
        let told = opening.map(|opening| hdf5.plain_descriptor(id, opening.access));
        let just_opened = told.flatten().filter(is_newest);
        self.open.may_hide_mpi |= self.library.api.is_parallel && told == Some(None);
        let may_ask = told.flatten().is_some() || !self.open.may_hide_mpi;
        let descriptor =
            just_opened.or_else(|| may_ask.then(|| hdf5.plain_descriptor(id, hdf5.file_access(id)?.id)).flatten());
        // Without its reads we would be blind, as in a copy of libhdf5 that runs on another copy's insides.
        let claim =
            |seen: &mut Descriptor| (seen.is_claimed, seen.may_have_moved_chunk) = (true, just_opened.is_none());
        file.descriptor = self.library.disk.with(descriptor, claim).and(descriptor);
        self.open.by_descriptor.extend(file.descriptor.map(|fd| (fd, number)));

        file.is_writable = intent == Intent::Write;
        if !opening.is_some_and(|opening| opening.creates) {
            file.flushes = Flushes { begun: 1, completed: 1, space_freed: false };
            file.changes_at_flush = just_opened.map(|_| self.open.changes);
            file.is_writable.then(|| self.library.recall_passes(Recall::Changes));
            self.open.has_flushed |= file.is_writable;
        }
        file.frees_at_flush = if just_opened.is_some() { self.open.frees } else { 0 };

        let fixed = match policy.metadata_cache {
            Limit::Bytes(bytes) if file.descriptor.is_some() || !self.library.api.is_parallel => Some(bytes),
            _ if file.descriptor.is_none() => {
                return self.pass_through(number, "its driver or page buffer hides its reads");
            }
            Limit::Keep => return Some(()),
            _ => None,
        };
        self.library.may_have_new_file.fetch_or(file.is_writable && !file.is_durable(), Relaxed);
        file.cache = Some(MetadataCache::new(hdf5.cache_config(id)?, fixed, Instant::now()));
        self.configure_cache(number, id)
    }

    /// Leaves a file to HDF5 from now on, and says so in the log.
    pub fn pass_through(&mut self, number: FileNumber, reason: &'static str) -> Option<()> {
        self.stop_serving(number);
        self.release_cache(number);
        let file = self.open.files.get_mut(&number)?;
        file.is_examined = true;
        file.notes.passed_through = Some(reason);
        self.publish_notes(number)
    }

    pub fn publish_notes(&mut self, number: FileNumber) -> Option<()> {
        let file = self.open.files.get_mut(&number)?;
        file.notes.metadata_cache_bytes = file.cache.as_ref().map(|cache| cache.size);
        self.library.book.accounts().note(file.account?, file.notes);
        Some(())
    }

    pub fn become_passive(&mut self, reason: &'static str) {
        self.open.passive = Some(reason);
        self.open.file_numbers().into_iter().for_each(|number| _ = self.pass_through(number, reason));
    }

    /// The descriptor of a file that we may act on.
    pub fn tamed_descriptor(&mut self, number: FileNumber) -> Option<RawFd> {
        self.examine(number, None);
        self.open.files.get(&number).filter(|file| file.notes.passed_through.is_none())?.descriptor
    }

    /// The file that the present call's first argument is in.
    pub fn subject_file(&self) -> Option<FileNumber> {
        let known = self.open.handles.get(&self.subject).map(|handle| handle.file);
        known.or_else(|| Some(self.hdf5.identify(self.subject)?.file))
    }

    /// Before a call that may make any part of a file durable.
    pub fn may_flush(&mut self, number: FileNumber) -> Option<()> {
        let file = self.open.files.get_mut(&number).filter(|file| file.is_writable)?;
        file.flushes.begun += 1;
        self.open.has_flushed = true;
        self.give_room(number)
    }

    /// Everything in the file's cache is clean now, so this is when it can be emptied.
    pub fn flushed(&mut self, number: FileNumber) -> Option<()> {
        let file = self.open.files.get_mut(&number).filter(|file| file.is_writable)?;
        file.flushes.completed = file.flushes.begun;
        (file.changes_at_flush, file.frees_at_flush) = (Some(self.open.changes), self.open.frees);
        self.library.recall_passes(Recall::Changes);
        self.library.disk.with(file.descriptor, |seen| {
            (seen.may_have_moved_chunk, seen.transfer_may_have_moved_chunk) = (false, false)
        });
        let now = Instant::now();
        file.looked_after_flush
            .is_none_or(|then| now - then > FLUSH_LOOKS)
            .then(|| file.looked_after_flush = Some(now))?;
        self.tend_cache(number, None)
    }
}
