//! A file that is open for writing, and that shows its last commit on disk whatever has been written since.
//!
//! The file has a *committed length*. Nothing that was committed refers to what lies beyond it, so writes there go
//! straight to disk. Writes below it are held in an overlay until the next commit, and so is making the file shorter.

use std::io::{Error, Result};
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::commit::Commit;
use super::extents::{Extent, split_at_multiples};
use super::forks::Forks;
use super::format::device::Device;
use super::format::journal::PAGE;
use super::format::superblock::{self, Superblock};
use super::harmless::HarmlessRanges;
use super::overlay::Overlay;
use super::refused::RefusedBytes;
use super::spill::Spiller;

/// Large writes are held, and spilled, in parts of this size, which bounds the memory and dwarfs a system call.
const PART: u64 = 1 << 20;
/// Cutting a journal off adds a third to a small commit. When commits come faster than this, it is put off.
const FAST_COMMITS: Duration = Duration::from_millis(1);
/// A longer journal is not left in place, since the next would have to be padded to its length.
const LONGEST_LEFT_JOURNAL: u64 = 16 << 10;

/// What HDF5 says that the bytes of a read or a write are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContentKind {
    Metadata,
    RawData,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum FileState {
    Usual,
    /// A commit failed half way. Its journal must stay at the end of the file, so everything is held.
    Torn,
    /// This is a forked child, and the file is still its parent's. Everything is held.
    Inherited,
    /// HDF5 has been told that a write failed, with this `errno`, and may have left anything half done. Nothing
    /// more is committed.
    Failed(i32),
}

pub struct JournaledFile<F> {
    file: F,
    state: FileState,
    /// The file's length as HDF5 knows it, and as of the last commit.
    length: u64,
    committed: u64,
    /// The file's real length, if it has bytes past the committed one that mean nothing: a journal that has been
    /// applied, or what a killed writer left.
    leftovers_end: Option<u64>,
    /// Whether the file is really shorter than HDF5 has made it, since the disk refused.
    lacks_length: bool,

    held: Overlay,
    holds_raw_data: bool,
    spiller: Spiller,
    refused: RefusedBytes,
    harmless: HarmlessRanges,

    /// Whether HDF5's lock keeps other writers out, and whether the program may write to the file by itself.
    is_locked: bool,
    is_known_to_program: bool,
    has_been_written: bool,
    forks: Option<Forks>,
    last_commit: Option<Instant>,
}

impl<F: Deref<Target: Device + Sized>> JournaledFile<F> {
    /// All of the file's `length` counts as committed.
    pub fn new(file: F, length: u64, spill_folder: PathBuf) -> Self {
        Self {
            file,
            state: FileState::Usual,
            length,
            committed: length,
            leftovers_end: None,
            lacks_length: false,
            held: Overlay::default(),
            holds_raw_data: false,
            spiller: Spiller::new(spill_folder, PART),
            refused: RefusedBytes::default(),
            harmless: HarmlessRanges::default(),
            is_locked: false,
            is_known_to_program: false,
            has_been_written: false,
            forks: None,
            last_commit: None,
        }
    }

    pub fn committed_length(&self) -> u64 {
        self.committed
    }

    pub fn held(&self) -> &Overlay {
        &self.held
    }

    pub fn holds_raw_data(&self) -> bool {
        self.holds_raw_data
    }

    /// Writes that have overwritten data in place do not count.
    pub fn has_uncommitted_writes(&self) -> bool {
        !self.held.is_empty() || self.length != self.committed
    }

    pub fn is_inherited(&self) -> bool {
        self.state == FileState::Inherited
    }

    /// For an inherited file: whether [`finish`](Self::finish) would commit it now.
    pub fn is_untouched_since_fork(&self) -> bool {
        self.forks.as_ref().is_some_and(Forks::is_untouched)
    }

    /// The error of a write that the disk refused, and that is held instead. HDF5 has not seen it; the program must.
    pub fn take_refusal(&mut self) -> Option<Error> {
        self.refused.take_error()
    }

    /// For held raw data that the disk has no room for.
    pub fn note_refused(&mut self, range: Range<u64>, error: Error) {
        self.refused.allow_dropping(range);
        self.refused.set_error(error);
    }

    /// What has been refused so far must be stored before anything is committed.
    pub fn keep_refused(&mut self) {
        self.refused.keep_all();
    }

    /// Drops the raw data that has been refused since [`keep_refused`](Self::keep_refused).
    pub fn drop_refused(&mut self) {
        for extent in self.refused.take_droppable().all() {
            self.drop_write(extent.start..extent.end);
        }
    }

    /// Drops raw data whose write is reported as failed, so that all else can still be committed.
    pub fn drop_write(&mut self, range: Range<u64>) {
        self.refused.dropped(range.clone());
        self.held.remove(range);
    }

    pub fn set_memory_limit(&mut self, bytes: u64) {
        self.spiller.set_memory_limit(bytes);
    }

    pub fn set_locked(&mut self) {
        self.is_locked = true;
    }

    /// The program has learned where data lies in the file, and may write there itself.
    pub fn set_known_to_program(&mut self) {
        self.is_known_to_program = true;
    }

    /// Whether nothing else can be writing to the file.
    fn is_alone(&self) -> bool {
        self.is_locked && !self.is_known_to_program && self.forks.is_none()
    }

    /// For a file that has just been opened, and in which HDF5 uses nothing past `end`. What lies there is cut off
    /// before the file grows, or new datasets that are not filled would show it.
    pub fn ends_at(&mut self, end: u64) {
        if end < self.committed && self.length == self.committed && self.is_locked {
            self.leftovers_end = Some(self.committed);
            self.length = end;
            self.committed = end;
        }
    }

    /// Takes that back, for a program that wants what lies past the end.
    pub fn keep_leftovers(&mut self) {
        if let (Some(end), None) = (self.leftovers_end, self.last_commit) {
            self.length = end;
            self.committed = end;
            self.leftovers_end = None;
        }
    }

    /// Lets raw data go straight to a range that belongs to the dataset being written, and is not filtered.
    pub fn allow_overwriting(&mut self, range: Range<u64>) {
        self.harmless.add_overwritable(range, self.committed, &self.held);
    }

    /// For when any of those ranges may be freed.
    pub fn end_overwriting(&mut self) {
        self.harmless.forget_overwritable();
    }

    /// Straight after a commit: nothing in the file refers to this range.
    pub fn note_free(&mut self, range: Range<u64>) {
        self.harmless.add_free(range);
    }

    /// Makes `bytes`, which have been read from the disk at `offset`, what HDF5 has written there.
    pub fn patch(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        if self.leftovers_end.is_some() || self.length < self.committed {
            let valid = self.length.saturating_sub(offset).min(bytes.len() as u64);
            bytes[valid as usize..].fill(0);
        }
        self.held.patch(offset, bytes)
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8], content: ContentKind) -> Result<()> {
        let outcome = self.try_write(offset, bytes, content);
        self.note_failure(outcome)
    }

    pub fn set_length(&mut self, length: u64) -> Result<()> {
        let outcome = self.try_set_length(length);
        self.note_failure(outcome)
    }

    fn note_failure(&mut self, outcome: Result<()>) -> Result<()> {
        if let (Err(error), FileState::Usual) = (&outcome, self.state) {
            self.state = FileState::Failed(error.raw_os_error().unwrap_or(libc::ENOMEM));
        }
        outcome
    }

    fn try_write(&mut self, offset: u64, bytes: &[u8], content: ContentKind) -> Result<()> {
        let is_first = !std::mem::replace(&mut self.has_been_written, true);
        if content == ContentKind::Metadata
            && superblock::may_lie_at(offset)
            && let Some(superblock) = Superblock::parse(bytes).filter(|superblock| superblock.base == offset)
            && let Some(cleared) = superblock.without_writers_flag()
        {
            // The lock keeps others out as well as the flag does, and ends with this process.
            if self.is_locked || !superblock.are_flags_heeded() {
                return self.try_write(offset, &[&cleared, &bytes[cleared.len()..]].concat(), content);
            }
            // Without it, the flag that HDF5 sets as it opens the file is all that does.
            if is_first && self.state == FileState::Usual {
                self.length = self.length.max(offset + bytes.len() as u64);
                return self.write_straight(offset, bytes, content);
            }
        }

        let range = offset..offset + bytes.len() as u64;
        self.catch_up_with_children()?;
        self.before_growth(range.end)?;
        let is_harmless = content == ContentKind::RawData && self.harmless.has_whole(range.clone());
        let held = match self.state {
            FileState::Torn | FileState::Inherited => bytes.len(),
            FileState::Usual if is_harmless => 0,
            FileState::Usual | FileState::Failed(_) => {
                self.committed.saturating_sub(offset).min(bytes.len() as u64) as usize
            }
        };
        self.length = self.length.max(range.end);
        self.holds_raw_data |= held > 0 && content == ContentKind::RawData;
        match self.hold(offset, &bytes[..held]) {
            Ok(()) => self.write_straight(offset + held as u64, &bytes[held..], content),
            // Stock needs no room for this write. The file is unprotected until the flush that follows this call.
            Err(_) if self.state == FileState::Usual && self.refused.is_empty() => {
                self.write_straight(offset, bytes, content)
            }
            Err(error) => Err(error),
        }
    }

    fn try_set_length(&mut self, length: u64) -> Result<()> {
        self.catch_up_with_children()?;
        self.before_growth(length)?;
        let changes_disk = length.max(self.length) > self.committed;
        self.held.remove(length..u64::MAX);
        self.length = length;
        if changes_disk {
            self.lacks_length = true;
            if matches!(self.state, FileState::Usual | FileState::Failed(_))
                && let Err(error) = self.give_length()
            {
                self.refused.set_error(error);
            }
        }
        Ok(())
    }

    fn give_length(&mut self) -> Result<()> {
        self.cut_leftovers()?;
        self.file.set_length(self.length.max(self.committed))?;
        self.lacks_length = false;
        Ok(())
    }

    /// What was cut off and comes back must read as zeros, though the disk still has it.
    fn before_growth(&mut self, new_length: u64) -> Result<()> {
        let regrown_end = new_length.min(self.committed);
        if self.length < regrown_end {
            // They may become a dataset that is not filled.
            self.holds_raw_data = true;
            let zeros = vec![0; (regrown_end - self.length).min(PART) as usize];
            for part in split_at_multiples(self.length..regrown_end, PART) {
                self.hold(part.start, &zeros[..(part.end - part.start) as usize])?;
            }
        }
        Ok(())
    }

    /// A forked child may have committed the file as it was at the fork, or added to it.
    fn catch_up_with_children(&mut self) -> Result<()> {
        if let Some(forks) = self.forks.as_ref().filter(|_| self.state != FileState::Inherited)
            && forks.parent_writes()
        {
            self.committed = self.file.length()?;
            self.length = self.length.max(self.committed);
        }
        Ok(())
    }

    fn hold(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let part_bytes = self.spiller.memory_limit().clamp(PAGE, PART);
        for (number, part) in bytes.chunks(part_bytes as usize).enumerate() {
            // A child shares its parent's spill file, and must not add to it.
            if self.state != FileState::Inherited {
                self.spiller.make_room(&mut self.held)?;
            }
            self.held.write(offset + number as u64 * part_bytes, part)?;
        }
        Ok(())
    }

    /// Writes to the disk. What that refuses is held, and the next commit tries again.
    fn write_straight(&mut self, offset: u64, bytes: &[u8], content: ContentKind) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        match self.cut_leftovers().and_then(|()| self.file.write(offset, bytes)) {
            Ok(()) => self.held.remove(offset..offset + bytes.len() as u64),
            Err(_) if self.spiller.leave_disk(&mut self.held) => return self.write_straight(offset, bytes, content),
            Err(error) => {
                self.refused.add_write(bytes.len() as u64, error)?;
                self.lacks_length = true;
                if content == ContentKind::RawData {
                    self.refused.allow_dropping(offset..offset + bytes.len() as u64);
                }
                self.hold(offset, bytes)?;
            }
        }
        Ok(())
    }

    /// Before anything is written straight. A journal that outlived a change could be taken for a torn commit's.
    fn cut_leftovers(&mut self) -> Result<()> {
        if self.leftovers_end.is_some() {
            self.file.set_length(self.committed)?;
            self.leftovers_end = None;
        }
        Ok(())
    }

    /// Makes the disk show all that has been written. After an error that is still held, and may be committed later.
    /// An inherited file is left alone.
    pub fn commit(&mut self) -> Result<()> {
        match self.state {
            FileState::Inherited => return Ok(()),
            FileState::Failed(errno) => return Err(Error::from_raw_os_error(errno)),
            FileState::Usual | FileState::Torn => {}
        }
        self.catch_up_with_children()?;
        if self.state == FileState::Usual {
            self.write_held_past_end()?;
        }
        let now = Instant::now();
        let is_fast = self.last_commit.replace(now).is_some_and(|last| now - last < FAST_COMMITS);
        if !self.held.is_empty() || self.length < self.committed {
            self.apply_held(is_fast && self.is_alone())?;
        }
        self.committed = self.length;
        self.state = FileState::Usual;
        self.held.clear();
        self.holds_raw_data = false;
        self.harmless.forget_free();
        self.spiller.committed();
        self.refused.committed();
        Ok(())
    }

    /// Past the committed length, held bytes need no journal.
    fn write_held_past_end(&mut self) -> Result<()> {
        let past_end: Vec<Extent> = self.held.extents().within(self.committed..u64::MAX).collect();
        for part in past_end.iter().flat_map(|extent| split_at_multiples(extent.start..extent.end, PART)) {
            let mut bytes = vec![0; (part.end - part.start) as usize];
            self.held.patch(part.start, &mut bytes)?;
            self.cut_leftovers()?;
            self.file.write(part.start, &bytes)?;
            self.held.remove(part);
        }
        if self.lacks_length { self.give_length() } else { Ok(()) }
    }

    fn apply_held(&mut self, may_leave_journal: bool) -> Result<()> {
        if self.leftovers_end.is_some_and(|end| end > self.committed + LONGEST_LEFT_JOURNAL) {
            self.cut_leftovers()?;
        }
        let own_end = self.length.max(self.committed);
        // Another process may have added to the file, and a torn one has a journal that is still needed.
        let is_own = self.leftovers_end.is_some() || self.is_alone() && self.state == FileState::Usual;
        let journal_start = if is_own { own_end } else { own_end.max(self.file.length()?) };
        let shrinks = self.length < self.committed || self.state == FileState::Torn;
        let new_length = if shrinks { self.length } else { journal_start };
        let file_end = self.leftovers_end.unwrap_or(journal_start);
        let commit = Commit {
            file: &*self.file,
            overlay: &self.held,
            new_length,
            journal_start,
            file_end,
            is_alone: self.is_alone(),
        };

        let plan = match commit.prepare() {
            Ok(plan) => plan,
            Err(error) => {
                // A part of a journal may have been written.
                self.leftovers_end = None;
                self.file.set_length(journal_start)?;
                return Err(error);
            }
        };
        if let Err(error) = commit.apply(&plan) {
            self.state = FileState::Torn;
            self.leftovers_end = None;
            return Err(error);
        }
        let end = plan.end_of_journal.unwrap_or(file_end);
        let leaves_journal = may_leave_journal && !shrinks && end <= new_length + LONGEST_LEFT_JOURNAL;
        if end > new_length && !leaves_journal {
            // The commit is complete, even if this fails.
            self.committed = new_length;
            self.leftovers_end = Some(end);
            self.held = Overlay::default();
            return self.cut_leftovers();
        }
        self.leftovers_end = (end > new_length).then_some(end);
        self.lacks_length = false;
        Ok(())
    }

    /// Commits for the last time. If that fails, the file is left as of the commit before.
    ///
    /// A forked child commits only if no process has written since the fork. Otherwise it gets back what it held,
    /// which it still needs in order to read the file.
    pub fn finish(&mut self) -> Result<Option<Overlay>> {
        if self.state == FileState::Inherited {
            let Some(forks) = self.forks.take() else { return Ok(Some(std::mem::take(&mut self.held))) };
            self.state = FileState::Usual;
            self.is_locked = false;
            return match forks.if_nobody_has_written(|| self.commit()) {
                Some(outcome) => outcome.map(|()| None),
                None => Ok(Some(std::mem::take(&mut self.held))),
            };
        }
        self.last_commit = None;
        if let Err(error) = self.commit() {
            // A file that was never committed keeps what it has, in case any of it can be rescued.
            if self.state != FileState::Torn && self.committed > 0 {
                self.file.set_length(self.committed)?;
            }
            return Err(error);
        }
        self.cut_leftovers()?;
        Ok(None)
    }

    /// Both processes must find the file without leftovers, since only one could cut them off safely.
    pub fn before_fork(&mut self) -> Result<()> {
        if self.state == FileState::Inherited {
            return Ok(());
        }
        let forks = match &mut self.forks {
            Some(forks) => forks,
            None => self.forks.insert(Forks::new()?),
        };
        forks.before_fork();
        // The child may commit something there.
        self.harmless.forget_free();
        self.cut_leftovers()
    }

    /// In the child of a fork.
    pub fn inherit(&mut self) {
        if !matches!(self.state, FileState::Usual | FileState::Inherited) {
            // What the parent cannot commit, the child must not.
            self.forks = None;
        }
        self.state = FileState::Inherited;
    }
}
