//! Handlers for libhdf5's own system calls on files: they put the journal underneath them, and count the traffic.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use super::Library;
use super::disk::{Descriptor, Descriptors, NewStorage};
use super::refusals::Refusal;
use crate::MIB;
use crate::ledger::{self, Counters, text};
use crate::settings::{Limit, Mode};
use crate::storage::format::recovery::Condition;
use crate::storage::{Content, JournaledFile, KeptBlocks, Overlay, Snapshot};
use crate::system::descriptor::BorrowedFile;
use crate::system::process::warn;
use crate::system::{exit_status, resources};

/// Once a file holds this much, it is flushed and committed without the program's asking. That bounds the room that
/// the spill file and the journal take.
const MOST_HELD: u64 = 64 * MIB;
/// The same for a file that spills when so many others do. Each spill takes one of the program's descriptors.
const MOST_SPILLS: usize = 8;
/// Between flushes, the open files share this much memory for it, and each gets the least even if the budget has no
/// room. A flush may keep it all there, since it frees as much and is about to commit it.
const HELD_IN_MEMORY: u64 = 2 * MIB;
const LEAST_HELD_IN_MEMORY: u64 = 128 << 10;
/// Asking the disk for room adds little to holding a write of this size.
const WORTH_RESERVING: usize = 64 << 10;
/// Holding this much takes longer than asking HDF5 for its free space.
const MUCH_HELD: u64 = 128 << 10;

impl Descriptors {
    /// Whether a file is due for a flush at the next call.
    pub fn holds_too_much(&self, fd: RawFd) -> bool {
        let Some(journal) = self.open.get(&fd).and_then(|seen| seen.journal.as_ref()) else { return false };
        let spills = || self.open.values().flat_map(|seen| &seen.journal).filter(|it| it.held().has_spilled()).count();
        let held = journal.held();
        !journal.is_inherited() && (held.bytes() >= MOST_HELD || held.has_spilled() && spills() > MOST_SPILLS)
    }
}

impl Library {
    pub fn on_open(&self, file: BorrowedFile, name: &[u8], flags: i32) {
        let (fd, mut descriptors) = (file.as_raw_fd(), self.disk.descriptors());
        descriptors.opened += 1;
        let (mut seen, policy) = (Descriptor::new(file, name, descriptors.opened), descriptors.policy);
        seen.is_writable = flags & libc::O_ACCMODE == libc::O_RDWR;
        seen.has_flushed_data = flags & (libc::O_TRUNC | libc::O_EXCL) == 0;
        if policy.mode == Mode::Tame {
            // Recovery takes a lock, which a look at a virtual dataset's source must not.
            if seen.has_flushed_data
                && !self.is_sampling()
                && let Err(error) = self.recover_torn_commit(&mut seen)
            {
                warn(&format!("could not look for a journal in {:?}, or apply it: {error}", text(name)));
            }
            if policy.metadata_cache != Limit::Keep {
                seen.kept = Some(KeptBlocks::default());
                seen.snapshot = seen.is_writable.then(Snapshot::default);
            }
            if seen.is_writable {
                super::checkpoints::start_if_wanted(policy);
            }
            seen.awaits_journal = policy.journal && seen.is_writable && !descriptors.has_other_driver;
            if descriptors.opens_with_journal && seen.is_writable {
                self.start_journal(&mut seen);
            }
        }
        descriptors.open.insert(fd, Box::new(seen));
        drop(descriptors);
        if ledger::watches() {
            self.watch_open();
        }
    }

    /// A writer completes a commit that a kill has torn. A reader changes nothing, and sees the file as if it had.
    fn recover_torn_commit(&self, seen: &mut Descriptor) -> io::Result<()> {
        let file: &File = &seen.file.clone();
        if let Condition::NoJournal(_) = Condition::of(file)? {
            return Ok(());
        }
        // A writer that is still alive holds the lock, and HDF5 has not asked for it yet.
        let locked = if seen.is_writable { file.try_lock() } else { file.try_lock_shared() };
        if let Err(TryLockError::WouldBlock) = locked {
            return Ok(());
        }
        let outcome = Condition::of(file).and_then(|condition| self.recover_from(&condition, seen));
        if locked.is_ok() {
            file.unlock()?;
        }
        outcome
    }

    fn recover_from(&self, condition: &Condition, seen: &mut Descriptor) -> io::Result<()> {
        if seen.is_writable {
            condition.mend(&*seen.file)?;
        }
        let Condition::Torn(journal) = condition else { return Ok(()) };
        if !seen.is_writable {
            let mut view = Overlay::default();
            journal.for_each_entry(&*seen.file, |entry| view.write(entry.offset, entry.bytes))?;
            (seen.views, seen.torn_stamp) = (vec![view], seen.stamp());
            self.disk.may_patch_reads.store(true, Relaxed);
        }
        self.count_for_file(seen, |total| total.recoveries += 1);
        Ok(())
    }

    pub(super) fn start_journal(&self, seen: &mut Descriptor) {
        seen.awaits_journal = false;
        let Some(file) = seen.file.metadata().ok().filter(|file| file.is_file()) else { return };
        // The name may be relative to a folder that the program leaves later, which only sends the spill elsewhere.
        let name = PathBuf::from(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&seen.name));
        let journal = seen.journal.insert(JournaledFile::new(seen.file.clone(), file.len(), name.with_file_name(".")));
        if seen.is_locked {
            journal.set_locked();
        }
        self.disk.may_patch_reads.store(true, Relaxed);
        self.disk.protects_data.fetch_or(file.len() > 0, Relaxed);
    }

    /// After HDF5 has got a lock, or has given it up, as it does for SWMR.
    pub fn on_lock(&self, fd: RawFd, is_locked: bool) {
        let descriptors = &mut *self.disk.descriptors();
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        seen.is_locked = is_locked;
        match &mut seen.journal {
            Some(journal) if is_locked => journal.set_locked(),
            Some(_) => self.end_journal(descriptors, fd),
            None => {}
        }
    }

    /// Commits what is held, and leaves the file to HDF5.
    pub(super) fn end_journal(&self, descriptors: &mut Descriptors, fd: RawFd) {
        self.before_own_change(descriptors, fd);
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        seen.awaits_journal = false;
        let Some(journal) = &mut seen.journal else { return };
        // It stays in its place until it is done, so that a second try after a panic finds it.
        let (held, outcome) = (journal.held().bytes(), journal.finish());
        seen.journal = None;
        seen.update_charge();
        match outcome {
            Ok(None) => self.count_commit(seen, held),
            Ok(Some(inherited)) => seen.views.push(inherited),
            Err(error) => {
                warn(&format!("could not store data written to {:?} since its last flush: {error}", text(&seen.name)));
                exit_status::note_untold_loss();
                descriptors.refusals.push(Refusal { name: seen.name.clone(), error, is_final: true });
                self.disk.has_loose_ends.store(true, Relaxed);
            }
        }
    }

    pub(super) fn commit(&self, descriptors: &mut Descriptors, fd: RawFd) {
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        let Some(journal) = seen.journal.as_mut().filter(|journal| !journal.is_inherited()) else { return };
        let held = journal.held().bytes();
        match journal.commit() {
            Ok(()) => {
                (seen.new_storage, seen.has_deletions) = (NewStorage::default(), false);
                seen.has_held_much |= held >= MUCH_HELD;
                seen.update_charge();
                self.disk.protects_data.store(true, Relaxed);
                self.count_commit(seen, held);
            }
            Err(error) => self.note_refusal(descriptors, fd, error),
        }
    }

    fn count_commit(&self, seen: &mut Descriptor, held: u64) {
        if seen.has_been_written {
            self.count_for_file(seen, |total| {
                total.commits += 1;
                total.committed_bytes += held;
            });
        }
    }

    /// Before the descriptor closes.
    pub fn on_close(&self, fd: RawFd) {
        let descriptors = &mut *self.disk.descriptors();
        self.store_owed_view(descriptors, fd);
        self.end_journal(descriptors, fd);
        let Some(seen) = descriptors.open.remove(&fd) else { return };
        if seen.is_claimed {
            self.disk.announce(&mut descriptors.closed, fd);
        }
        if let Some(account) = seen.account {
            self.book.accounts().close(account);
        }
    }

    /// Whether reads and writes of a descriptor may not be plain ones.
    #[inline]
    pub fn is_patched(&self, fd: RawFd) -> bool {
        let is_patched = |seen: &mut Descriptor| seen.journal.is_some() || !seen.views.is_empty();
        self.disk.may_patch_reads.load(Relaxed) && self.disk.with(Some(fd), is_patched) == Some(true)
    }

    /// For bytes that have just been read from the disk.
    #[inline]
    pub fn patch_read(&self, fd: RawFd, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.disk.with(Some(fd), |seen| seen.patch(offset, bytes)).unwrap_or(Ok(()))
    }

    /// Makes a write in HDF5's stead, unless the file has no journal.
    pub fn write_with_journal(&self, fd: RawFd, offset: u64, bytes: &[u8]) -> Option<io::Result<()>> {
        if !self.disk.may_patch_reads.load(Relaxed) {
            return None;
        }
        let descriptors = &mut *self.disk.descriptors();
        let files = descriptors.open.len() as u64;
        let seen = descriptors.open.get_mut(&fd)?;
        for view in &mut seen.views {
            view.remove(offset..offset + bytes.len() as u64);
        }
        let journal = seen.journal.as_mut()?;
        let wanted = if self.activity().is_delicate { MOST_HELD } else { HELD_IN_MEMORY / files };
        journal.set_memory_limit(wanted.min(seen.charge.affordable()).max(LEAST_HELD_IN_MEMORY));
        let place = offset..offset + bytes.len() as u64;
        let outcome = journal.write(offset, bytes, seen.content);
        // It may lie in a hole. If the disk has no room for it, stock's write fails now.
        if seen.content == Content::RawData
            && bytes.len() >= WORTH_RESERVING
            && journal.held().overlaps(place.clone())
            && let Err(error) = resources::reserve(fd, place.clone())
        {
            journal.note_refused(place.clone(), error);
        }
        if seen.content == Content::RawData
            && descriptors.adds_chunk == Some(fd)
            && let Some(error) = journal.take_back_if_refused(place)
        {
            return Some(Err(error));
        }
        seen.update_charge();
        self.after_journaled_change(descriptors, fd);
        Some(outcome)
    }

    /// The same for `ftruncate`.
    pub fn set_length_with_journal(&self, fd: RawFd, length: u64) -> Option<io::Result<()>> {
        let descriptors = &mut *self.disk.descriptors();
        let outcome = descriptors.open.get_mut(&fd)?.journal.as_mut()?.set_length(length);
        self.after_journaled_change(descriptors, fd);
        Some(outcome)
    }

    fn after_journaled_change(&self, descriptors: &mut Descriptors, fd: RawFd) {
        let Some(journal) = descriptors.open.get_mut(&fd).and_then(|seen| seen.journal.as_mut()) else { return };
        if let Some(error) = journal.take_refusal() {
            self.disk.has_refused_data.store(true, Relaxed);
            self.note_refusal(descriptors, fd, error);
        } else if journal.held().bytes() >= LEAST_HELD_IN_MEMORY && descriptors.holds_too_much(fd) {
            self.disk.announce(&mut descriptors.busy, fd);
        }
    }

    /// Counts bytes that HDF5 has read or written, for their file and for the dataset that caused them.
    #[inline(never)]
    pub fn count_traffic(&self, fd: RawFd, change: impl Fn(&mut Counters)) {
        let file = self.account_of_descriptor(fd);
        self.book.accounts().add_disk_traffic(self.activity().owner, file, change);
    }

    pub(super) fn account_of_descriptor(&self, fd: RawFd) -> ledger::AccountId {
        self.disk.with(Some(fd), |seen| self.account_of_file(seen)).unwrap_or_default()
    }

    pub(super) fn account_of_file(&self, seen: &mut Descriptor) -> ledger::AccountId {
        *seen.account.get_or_insert_with(|| self.book.accounts().open_file(&seen.name))
    }

    fn count_for_file(&self, seen: &mut Descriptor, change: impl Fn(&mut Counters)) {
        if ledger::counts_calls() {
            let account = self.account_of_file(seen);
            self.book.accounts().add(account, change);
        }
    }
}
