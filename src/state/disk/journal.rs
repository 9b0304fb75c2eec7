//! Whether a descriptor has a journal, what that costs, and what HDF5 has done to the file since its last commit.
//!
//! storage/ has the journal itself.

use std::io;
use std::ops::Range;
use std::os::fd::RawFd;

use rustc_hash::FxHashSet;

use crate::policy::budget::Charge;
use crate::storage::{ContentKind, JournaledFile, Overlay};
use crate::sys::descriptor::BorrowedFile;
use crate::sys::resources;

/// A journal may keep this much in memory even if the budget has no room.
const LEAST_IN_MEMORY: u64 = 128 << 10;
/// Its memory is charged in steps of this size, since a few small writes are not worth counting.
const CHARGE_STEP: u64 = 16 << 10;
/// Asking the disk for room adds little to holding a write of this size.
const WORTH_RESERVING: usize = 64 << 10;
/// Holding this much takes longer than asking HDF5 for its free space.
const MUCH_HELD: u64 = 128 << 10;

#[derive(Default)]
#[expect(clippy::large_enum_variant, reason = "its descriptor is boxed")]
enum Phase {
    #[default]
    Off,
    /// It starts if the default driver turns out to use the descriptor.
    Awaited,
    On(JournaledFile<BorrowedFile>),
}

#[derive(Default)]
struct SinceCommit {
    /// The datasets that may have been given space, which may have been another object's at the commit. By the address
    /// of their header.
    with_new_storage: FxHashSet<u64>,
    any_may_have_new_storage: bool,
    has_deletions: bool,
}

/// How a journal has ended.
pub enum Ending {
    /// With so many held bytes.
    Committed(u64),
    /// A forked child may not commit what it has inherited, once another process has written.
    Uncommitted(Overlay),
    Lost(io::Error),
}

pub struct Journal {
    phase: Phase,
    since_commit: SinceCommit,
    has_held_much: bool,
    /// For what it holds in memory.
    charge: Charge,
    /// What the driver is writing. The system call by which it does so cannot tell.
    content: ContentKind,
}

impl Default for Journal {
    fn default() -> Self {
        Self {
            phase: Phase::Off,
            since_commit: SinceCommit::default(),
            has_held_much: false,
            charge: Charge::default(),
            content: ContentKind::Metadata,
        }
    }
}

impl Journal {
    #[inline]
    pub fn get(&self) -> Option<&JournaledFile<BorrowedFile>> {
        if let Phase::On(journal) = &self.phase { Some(journal) } else { None }
    }

    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut JournaledFile<BorrowedFile>> {
        if let Phase::On(journal) = &mut self.phase { Some(journal) } else { None }
    }

    /// `None` also for one that a forked child has inherited.
    pub fn own(&self) -> Option<&JournaledFile<BorrowedFile>> {
        self.get().filter(|journal| !journal.is_inherited())
    }

    pub fn await_driver(&mut self) {
        debug_assert!(self.get().is_none());
        self.phase = Phase::Awaited;
    }

    #[inline]
    pub fn is_awaited(&self) -> bool {
        matches!(self.phase, Phase::Awaited)
    }

    pub(super) fn stop_awaiting(&mut self) {
        if self.is_awaited() {
            self.phase = Phase::Off;
        }
    }

    pub(super) fn start(&mut self, journal: JournaledFile<BorrowedFile>) {
        self.phase = Phase::On(journal);
    }

    /// As the driver begins a write.
    #[inline]
    pub fn begin_write(&mut self, content: ContentKind) {
        self.content = content;
    }

    /// Makes that write, keeping about `in_memory` bytes at most in memory. `None` if there is no journal.
    pub fn write(&mut self, fd: RawFd, offset: u64, bytes: &[u8], in_memory: u64) -> Option<io::Result<()>> {
        let Phase::On(journal) = &mut self.phase else { return None };
        journal.set_memory_limit(in_memory.min(self.charge.affordable()).max(LEAST_IN_MEMORY));
        let outcome = journal.write(offset, bytes, self.content);
        let range = offset..offset + bytes.len() as u64;
        // It may lie in a hole. If the disk has no room for it, stock's write fails now.
        if self.content == ContentKind::RawData
            && bytes.len() >= WORTH_RESERVING
            && journal.held().overlaps(range.clone())
            && let Err(error) = resources::reserve(fd, range.clone())
        {
            journal.note_refused(range, error);
        }
        self.update_charge();
        Some(outcome)
    }

    /// If the disk has refused that write, and it was of raw data: forgets it, and says why.
    pub fn take_back_refused_data(&mut self, range: Range<u64>) -> Option<io::Error> {
        if self.content != ContentKind::RawData {
            return None;
        }
        let journal = self.get_mut()?;
        let error = journal.take_refusal()?;
        journal.drop_write(range);
        self.update_charge();
        Some(error)
    }

    /// Says how many bytes were held. `None` without a journal of this process's own.
    pub fn commit(&mut self) -> Option<io::Result<u64>> {
        let journal = self.get_mut().filter(|journal| !journal.is_inherited())?;
        let held = journal.held().bytes();
        if let Err(error) = journal.commit() {
            return Some(Err(error));
        }
        self.since_commit = SinceCommit::default();
        self.has_held_much |= held >= MUCH_HELD;
        self.update_charge();
        Some(Ok(held))
    }

    /// Commits what is held, and leaves the file to HDF5. `None` if there was no journal.
    pub fn end(&mut self) -> Option<Ending> {
        self.stop_awaiting();
        // It stays in its place until it is done, so that a second try after a panic finds it.
        let journal = self.get_mut()?;
        let held = journal.held().bytes();
        let outcome = journal.finish();
        self.phase = Phase::Off;
        self.update_charge();
        Some(match outcome {
            Ok(None) => Ending::Committed(held),
            Ok(Some(inherited)) => Ending::Uncommitted(inherited),
            Err(error) => Ending::Lost(error),
        })
    }

    #[inline]
    fn update_charge(&mut self) {
        let in_memory = self.get().map_or(0, |journal| journal.held().bytes_in_memory());
        self.charge.set(in_memory / CHARGE_STEP * CHARGE_STEP);
    }

    /// Whether a commit has been so large that it is worth asking HDF5 which space is free.
    pub fn has_held_much(&self) -> bool {
        self.has_held_much
    }

    /// Whether an object may have been deleted, or a dataset shrunk, since the last commit.
    pub fn has_deletions(&self) -> bool {
        self.since_commit.has_deletions
    }

    pub fn note_deletion(&mut self) {
        self.since_commit.has_deletions = true;
    }

    /// Whether the header at this address lies past the committed length, so that its object is newer than the commit.
    pub fn is_new_object(&self, address: u64) -> bool {
        self.get().is_some_and(|journal| address >= journal.committed_length())
    }

    /// Whether all the space that a dataset has now was its own at the last commit.
    pub fn has_only_committed_storage(&self, dataset: u64) -> bool {
        !self.is_new_object(dataset)
            && !self.since_commit.any_may_have_new_storage
            && !self.since_commit.with_new_storage.contains(&dataset)
    }

    pub fn any_may_have_new_storage(&self) -> bool {
        self.since_commit.any_may_have_new_storage || !self.since_commit.with_new_storage.is_empty()
    }

    /// For a dataset that may be given space without writing all of it.
    pub fn note_new_storage(&mut self, dataset: u64) {
        if self.get().is_some() && !self.is_new_object(dataset) {
            self.since_commit.with_new_storage.insert(dataset);
        }
    }

    pub fn note_new_storage_anywhere(&mut self) {
        self.since_commit.any_may_have_new_storage = true;
    }
}
