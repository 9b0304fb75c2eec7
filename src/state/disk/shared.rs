//! The lock around a library's [`DiskState`], and what can be asked of that without taking it.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::descriptor::Descriptor;
use super::table::{DiskState, Summary};
use crate::chunks::FileBytes;
use crate::metadata::Blocks;
use crate::storage::format::device::Device;
use crate::storage::{JournaledFile, Stamp, StampWatch};
use crate::sys::descriptor::BorrowedFile;
use crate::sys::lock::{Guard, Lock, LockHandle};
use crate::sys::lock_order::Rank;

/// One read in this many is timed, since reading the clock takes a tenth of a small read's time.
const TIMED_READS: u32 = 8;

pub struct Disk {
    state: Arc<Lock<DiskState>>,
    /// The state's [`Summary`] as of the last time that it was unlocked.
    summary: AtomicU32,
    reads: AtomicU32,
}

impl Default for Disk {
    fn default() -> Self {
        Self { state: Arc::new(Lock::new(Rank::Disk, DiskState::default())), summary: 0.into(), reads: 0.into() }
    }
}

impl Disk {
    #[inline]
    #[cfg_attr(any(debug_assertions, feature = "inject-panics"), track_caller)]
    pub fn lock(&self) -> DiskGuard<'_> {
        DiskGuard { state: self.state.lock(), summary: &self.summary }
    }

    pub fn lock_handle(&self) -> &LockHandle {
        self.state.handle()
    }

    #[inline]
    pub fn summary(&self) -> Summary {
        Summary::from_bits(self.summary.load(Relaxed))
    }

    /// `None` for a descriptor that we did not see opened.
    #[inline]
    pub fn with<T>(&self, fd: RawFd, work: impl FnOnce(&mut Descriptor) -> T) -> Option<T> {
        self.state.lock().get_mut(fd).map(work)
    }

    /// False for a descriptor that we did not see opened.
    #[inline]
    pub fn is(&self, fd: RawFd, question: impl FnOnce(&Descriptor) -> bool) -> bool {
        self.state.lock().get(fd).is_some_and(question)
    }

    /// False for a descriptor without a journal.
    pub fn journal_is(&self, fd: RawFd, question: impl FnOnce(&JournaledFile<BorrowedFile>) -> bool) -> bool {
        self.is(fd, |descriptor| descriptor.journal.get().is_some_and(question))
    }

    /// Does nothing for a descriptor without a journal.
    pub fn with_journal(&self, fd: RawFd, work: impl FnOnce(&mut JournaledFile<BorrowedFile>)) {
        if let Some(journal) = self.state.lock().get_mut(fd).and_then(|descriptor| descriptor.journal.get_mut()) {
            work(journal);
        }
    }

    /// The start of a read, if this one is to be timed.
    #[inline]
    pub fn begin_read(&self) -> Option<Instant> {
        let reads = self.reads.load(Relaxed);
        self.reads.store(reads.wrapping_add(1), Relaxed);
        reads.is_multiple_of(TIMED_READS).then(Instant::now)
    }

    /// A file as any thread may read it, for as long as it is open.
    pub fn bytes_of(&self, fd: RawFd) -> Option<Box<dyn FileBytes>> {
        let state = self.state.lock();
        let descriptor = state.get(fd)?;
        let may_need_patching = descriptor.is_writable() || !descriptor.views.is_empty();
        Some(Box::new(SharedFile {
            fd,
            file: descriptor.file().clone(),
            watch: descriptor.watch().clone(),
            state: self.state.clone(),
            may_need_patching,
        }))
    }
}

/// Brings the summary up to date as it unlocks, so that the two never differ.
pub struct DiskGuard<'a> {
    state: Guard<'a, DiskState>,
    summary: &'a AtomicU32,
}

impl Deref for DiskGuard<'_> {
    type Target = DiskState;

    #[inline]
    fn deref(&self) -> &DiskState {
        &self.state
    }
}

impl DerefMut for DiskGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut DiskState {
        &mut self.state
    }
}

impl Drop for DiskGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.summary.store(self.state.summary().bits(), Relaxed);
    }
}

struct SharedFile {
    fd: RawFd,
    file: BorrowedFile,
    watch: Arc<StampWatch>,
    state: Arc<Lock<DiskState>>,
    may_need_patching: bool,
}

impl Blocks for SharedFile {
    fn length(&self) -> io::Result<u64> {
        self.file.length()
    }

    fn read_block(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read(offset, into)
    }

    fn read_node(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.state.lock().get_mut(self.fd).ok_or(io::ErrorKind::NotFound)?.read_metadata(offset, into)
    }
}

impl FileBytes for SharedFile {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.file.read(offset, into)?;
        if !self.may_need_patching {
            return Ok(());
        }
        self.state.lock().get_mut(self.fd).ok_or(io::ErrorKind::NotFound)?.patch(offset, into)
    }

    fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|file| self.watch.is_unchanged(Stamp::of(&file)))
    }
}
