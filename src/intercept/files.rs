//! Handlers that decide what we may do with a file.

use std::os::fd::RawFd;
use std::time::Instant;

use super::Work;
use super::open::Naming;
use super::serving::Reason;
use crate::hdf5::{FileNumber, Id, Intent, PlainFile};
use crate::ledger;
use crate::limits::metadata_cache::MetadataCache;
use crate::settings::Limit;

const HIDDEN: Reason = "its driver or page buffer hides its reads";
pub const INHERITED: Reason = "it was open for writing when this process was forked";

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
                false => {
                    self.end_newest_journal();
                    self.library.disk.descriptors().has_other_driver = true;
                    self.become_passive("a VOL connector is in use");
                }
            }
        }
        let number = self.register(id, Naming::Known)?.file;
        // Examining adds a twentieth to an open, and most files that are only read close before it matters.
        let can_wait = opening.is_none_or(|opening| opening.only_reads) && !ledger::counts_calls();
        let is_fixed = matches!(self.open.policy?.metadata_cache, Limit::Bytes(_));
        if can_wait && !is_fixed && !self.library.api.is_parallel && self.library.driver().is_hooked() {
            return None;
        }
        self.examine(number, opening);
        if !self.library.driver().is_hooked() {
            self.end_newest_journal();
        }
        Some(())
    }

    /// Runs calls that need a file's id. Without one of the program's, we borrow one from an object, which may be
    /// the present call's first argument.
    pub fn with_file_id<T>(&mut self, number: FileNumber, calls: impl FnOnce(&mut Self, Id) -> Option<T>) -> Option<T> {
        let (hdf5, file) = (self.hdf5, self.open.files.get(&number)?);
        if let Some(&id) = file.file_ids.first() {
            return calls(self, id);
        }
        let is_in_file = |&id: &Id| hdf5.identify(id).is_some_and(|key| key.file == number);
        let object = file.object_ids.iter().next().copied().or_else(|| Some(self.subject).filter(is_in_file))?;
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
        self.open.files.get_mut(&number)?.is_examined = true;
        if self.open.passive.is_some() && !hdf5.is_native(id) {
            return self.pass_through(number, self.open.passive?);
        }
        let intent = hdf5.intent(id)?;
        let plain = self.claim_descriptor(id, opening);
        let file = self.open.files.get_mut(&number)?;
        file.descriptor = plain.map(|plain| plain.descriptor);
        self.open.by_descriptor.extend(file.descriptor.map(|fd| (fd, number)));
        file.is_writable = intent == Intent::Write;
        file.has_flushed_data |= !opening.is_some_and(|opening| opening.creates);

        let fixed = match policy.metadata_cache {
            Limit::Bytes(bytes) if plain.is_some() || !self.library.api.is_parallel => Some(bytes),
            _ => None,
        };
        let is_inherited = self.library.disk.with(file.descriptor, |seen| seen.is_inherited) == Some(true);
        let reason = match plain {
            _ if self.open.passive.is_some() => self.open.passive,
            _ if intent == Intent::Swmr => Some("SWMR"),
            _ if file.is_writable && is_inherited => Some(INHERITED),
            None if fixed.is_none() => Some(HIDDEN),
            Some(plain) if plain.has_page_buffer => Some(HIDDEN),
            // HDF5 can damage such a file, depending on the order in which its datasets grow.
            Some(_) if file.is_writable && hdf5.shares_messages(id) != Some(false) => Some("it has shared messages"),
            _ => None,
        };
        if let Some(reason) = reason {
            return self.pass_through(number, reason);
        }
        self.pass_through_if_unprotected(number);
        let file = self.open.files.get_mut(&number).filter(|file| file.notes.passed_through.is_none())?;
        if policy.metadata_cache == Limit::Keep {
            return Some(());
        }
        // A walk over a few thousand objects fits stock's cache, and would only be slower with ours.
        file.keeps_stock_cache = !file.is_writable && fixed.is_none();
        if file.keeps_stock_cache { Some(()) } else { self.take_charge_of_cache(number, id, fixed) }
    }

    fn take_charge_of_cache(&mut self, number: FileNumber, id: Id, fixed: Option<u64>) -> Option<()> {
        let file = self.open.files.get_mut(&number).filter(|file| file.notes.passed_through.is_none())?;
        file.cache = Some(MetadataCache::new(self.hdf5.cache_config(id)?, fixed, Instant::now()));
        self.configure_cache(number, id)
    }

    /// For a file whose chunk indexes are about to be read, or that has loaded much.
    pub fn stop_keeping_stock_cache(&mut self, number: FileNumber) {
        if self.open.files.get_mut(&number).is_some_and(|file| std::mem::take(&mut file.keeps_stock_cache)) {
            self.with_file_id(number, |work, id| work.take_charge_of_cache(number, id, None));
        }
    }

    /// `None` unless the file uses the default driver, and we see all that passes through that.
    fn claim_descriptor(&mut self, id: Id, opening: Option<Opening>) -> Option<PlainFile> {
        let (hdf5, disk) = (self.hdf5, &self.library.disk);
        // The call's access list tells the driver, unless the file was open already.
        let told = opening.map(|opening| hdf5.plain_file(id, opening.access));
        let just_opened = told.flatten().filter(|plain| disk.descriptors().is_newest(plain.descriptor));
        self.open.may_hide_mpi |= self.library.api.is_parallel && told == Some(None);
        let plain = match just_opened {
            Some(plain) => plain,
            None if told.flatten().is_none() && self.open.may_hide_mpi => return None,
            None => hdf5.plain_file(id, hdf5.file_access(id)?.id)?,
        };
        // We did not see it opened in a copy of libhdf5 that runs on another copy's insides.
        disk.with(Some(plain.descriptor), |seen| {
            seen.is_claimed = true;
            if let Some(journal) = seen.journal.as_mut().filter(|_| just_opened.is_some()) {
                journal.ends_at(plain.end);
            }
            plain
        })
    }

    /// Leaves a file to HDF5 from now on, and says so in the log.
    pub fn pass_through(&mut self, number: FileNumber, reason: &'static str) -> Option<()> {
        self.examine(number, None);
        self.stop_serving(number);
        self.release_cache(number);
        let file = self.open.files.get_mut(&number)?;
        file.notes.passed_through = Some(reason);
        // What stock's cache would hold matters only if ours has held less.
        self.library.disk.with(file.descriptor, |seen| {
            if !seen.is_smaller {
                (seen.kept, seen.snapshot) = (None, None);
            }
        });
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
}
