//! What we know of each file descriptor that libhdf5 has open.
//!
//! system_calls.rs and driver.rs keep it up to date from inside HDF5's calls, where HDF5 itself cannot be asked
//! anything. What needs HDF5 is left as *news*, which the next call attends to.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::refusals::Refusal;
use crate::chunks::FileBytes;
use crate::chunks::budget::Charge;
use crate::ledger::AccountId;
use crate::limits::reloads::{History, Reloads};
use crate::settings::Policy;
use crate::storage::format::device::Device;
use crate::storage::{Content, JournaledFile, KeptBlocks, Overlay, Snapshot, Stamp, Watch};
use crate::system::descriptor::BorrowedFile;
use crate::system::lock::{Guard, Lock, RawLock};

/// One read in this many is timed.
const TIMED_READS: u32 = 8;

pub struct Descriptor {
    pub file: BorrowedFile,
    pub name: Vec<u8>,
    /// Tells it from earlier files with the same number.
    pub serial: u64,
    pub account: Option<AccountId>,
    /// Whether a file that we know uses it.
    pub is_claimed: bool,
    pub is_writable: bool,
    /// Whether HDF5 holds a lock on it, which it does not if locking is off.
    pub is_locked: bool,
    /// Whether it existed before, or has been flushed: a kill could then cost something.
    pub has_flushed_data: bool,
    pub has_been_written: bool,
    /// Whether the disk has refused a write.
    pub has_refused: bool,
    /// Whether it was open in the parent when this process was forked.
    pub is_inherited: bool,

    pub reloads: Reloads,
    /// What has passed so far: the largest heap of a group's names, any global heap, and any node of the
    /// old chunk index.
    pub largest_name_heap: u64,
    pub has_global_heap: bool,
    pub has_chunk_nodes: bool,
    /// HDF5 reads a large global heap in two steps. This is where the second will begin.
    pub rest_of_heap: Option<u64>,
    /// What stock's metadata cache would hold. `kept` serves loads once our cache `is_smaller`.
    pub kept: Option<KeptBlocks>,
    pub snapshot: Option<Snapshot>,
    pub is_smaller: bool,

    pub journal: Option<JournaledFile<BorrowedFile>>,
    /// For what the journal holds in memory.
    pub charge: Charge,
    /// Whether it gets a journal if the default driver turns out to use it.
    pub awaits_journal: bool,
    /// What the driver is writing, and whether it has been told to truncate, which only a flush of the whole file does.
    pub content: Content,
    pub is_flushing: bool,
    pub new_storage: NewStorage,
    /// Whether an object may have been deleted, or a dataset shrunk, since the last commit.
    pub has_deletions: bool,
    /// Whether a commit has been so large that it is worth asking HDF5 which space is free.
    pub has_held_much: bool,
    /// Bytes that this process must see in place of the disk's, and that it will never store. Later ones lie on top.
    pub views: Vec<Overlay>,
    /// Whether the last view is to be stored after all, at the next flush or close: see forks.rs.
    pub owes_view: bool,
    /// If the view is of a torn commit: the file's stamp while that lasts.
    pub torn_stamp: Option<Stamp>,
    /// During a fork: the view that both processes are to have, in place of that from the fork before.
    pub frozen_chunks: Option<Overlay>,

    pub watch: Arc<Watch>,
    /// Whether this process has changed the file since its watch was last given a stamp.
    pub has_own_changes: bool,
}

/// The datasets that may have been given space since the last commit, which may have been another object's then.
#[derive(Default)]
pub struct NewStorage {
    /// By the address of their header.
    pub datasets: FxHashSet<u64>,
    pub may_be_any: bool,
}

/// A large heap of names that has just been loaded.
pub struct LargeHeap {
    pub bytes: u64,
    pub file: AccountId,
    /// The account of the call that loaded it, and the heaps that were loaded after it on the way down a path.
    pub call: AccountId,
    pub later_heaps: usize,
}

#[derive(Default)]
pub struct Descriptors {
    pub open: FxHashMap<RawFd, Box<Descriptor>>,
    pub opened: u64,
    pub policy: Policy,
    /// Set during an `H5Fopen` or `H5Fcreate` whose file is to have a journal from its first write on.
    pub opens_with_journal: bool,
    /// Whether a file has been written through a driver that may be made of several of the default one's.
    pub has_other_driver: bool,

    pub history: History,
    /// Whether a global heap has been read from any file.
    pub any_global_heap: bool,
    pub large_heap: Option<LargeHeap>,

    /// The news: claimed descriptors that have closed, and those that need a look.
    pub closed: Vec<RawFd>,
    pub busy: Vec<RawFd>,
    /// For the end of the present call.
    pub refusals: Vec<Refusal>,
    pub with_own_changes: Vec<RawFd>,
    /// The file of a write under way, if all the raw data that it reads is its own dataset's unfiltered chunks.
    pub loads_own_chunks: Option<RawFd>,
    /// The file of an `H5Dwrite_chunk` under way that replaces no chunk, and so can fail without harm.
    pub adds_chunk: Option<RawFd>,
}

#[derive(Default)]
pub struct Disk {
    descriptors: Arc<Lock<Descriptors>>,
    has_news: AtomicBool,
    /// Whether there is anything to do at the end of the present call.
    pub has_loose_ends: AtomicBool,
    /// Whether any file has had a journal or a view, and whether any has had committed data to protect.
    pub may_patch_reads: AtomicBool,
    pub protects_data: AtomicBool,
    /// Whether any journal may be letting data be overwritten in place.
    pub allows_overwriting: AtomicBool,
    /// Whether any has had data refused that may yet be dropped.
    pub has_refused_data: AtomicBool,
    reads: AtomicU32,
}

impl Descriptor {
    pub fn new(file: BorrowedFile, name: &[u8], serial: u64) -> Self {
        Self {
            file,
            name: name.into(),
            serial,
            account: None,
            is_claimed: false,
            is_writable: false,
            is_locked: false,
            has_flushed_data: false,
            has_been_written: false,
            has_refused: false,
            is_inherited: false,
            reloads: Reloads::default(),
            largest_name_heap: 0,
            has_global_heap: false,
            has_chunk_nodes: false,
            rest_of_heap: None,
            kept: None,
            snapshot: None,
            is_smaller: false,
            journal: None,
            charge: Charge::default(),
            awaits_journal: false,
            content: Content::Metadata,
            is_flushing: false,
            new_storage: NewStorage::default(),
            has_deletions: false,
            has_held_much: false,
            views: Vec::new(),
            owes_view: false,
            torn_stamp: None,
            frozen_chunks: None,
            watch: Arc::default(),
            has_own_changes: false,
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        Some(Stamp::of(&self.file.metadata().ok()?))
    }

    /// Makes bytes that have been read from the disk what HDF5 expects there.
    pub fn patch(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        // Another process has mended the file, or is completing its commit.
        if self.torn_stamp.is_some() && self.stamp() != self.torn_stamp {
            (self.views, self.torn_stamp) = (Vec::new(), None);
            self.file.read(offset, bytes)?;
        }
        for view in &self.views {
            view.patch(offset, bytes)?;
        }
        self.journal.as_ref().map_or(Ok(()), |journal| journal.patch(offset, bytes))
    }

    /// After anything that changes what the journal holds. A few small writes are not worth counting.
    #[inline]
    pub fn update_charge(&mut self) {
        const UNIT: u64 = 16 << 10;
        self.charge.set(self.journal.as_ref().map_or(0, |journal| journal.held().bytes_in_memory()) / UNIT * UNIT);
    }

    /// Whether a kill could cost flushed data unless HDF5 is left to store things when it would without us.
    pub fn is_unprotected(&self) -> bool {
        self.is_writable && self.has_flushed_data && self.journal.is_none()
    }
}

impl Descriptors {
    /// The files of which this process holds raw data that stock would have put on disk.
    pub fn holding_raw_data(&self) -> Vec<RawFd> {
        let holds = |journal: &JournaledFile<_>| journal.holds_raw_data() && !journal.is_inherited();
        let holders =
            self.open.iter().filter(|(_, seen)| seen.journal.as_ref().is_some_and(holds) && !seen.has_refused);
        holders.map(|(&fd, _)| fd).collect()
    }

    /// Whether the latest `open` gave this descriptor.
    pub fn is_newest(&self, fd: RawFd) -> bool {
        self.open.get(&fd).is_some_and(|descriptor| descriptor.serial == self.opened)
    }
}

impl Disk {
    pub fn descriptors(&self) -> Guard<'_, Descriptors> {
        self.descriptors.lock()
    }

    /// `None` for a descriptor that we did not see opened.
    #[inline]
    pub fn with<T>(&self, fd: Option<RawFd>, work: impl FnOnce(&mut Descriptor) -> T) -> Option<T> {
        self.descriptors().open.get_mut(&fd?).map(|seen| work(seen))
    }

    pub fn with_journal<T>(
        &self,
        fd: Option<RawFd>,
        work: impl FnOnce(&mut JournaledFile<BorrowedFile>) -> T,
    ) -> Option<T> {
        self.with(fd, |seen| seen.journal.as_mut().map(work))?
    }

    pub fn lock(&self) -> &RawLock {
        self.descriptors.raw()
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_news.load(Relaxed)
    }

    /// Adds a descriptor to a list of news.
    pub fn announce(&self, list: &mut Vec<RawFd>, fd: RawFd) {
        if !list.contains(&fd) {
            list.push(fd);
        }
        self.has_news.store(true, Relaxed);
    }

    pub fn take_closed(&self) -> Vec<RawFd> {
        std::mem::take(&mut self.descriptors().closed)
    }

    /// After [`take_closed`](Self::take_closed), this is the last of the news.
    pub fn take_busy(&self) -> Vec<RawFd> {
        self.has_news.store(false, Relaxed);
        std::mem::take(&mut self.descriptors().busy)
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
        let bytes = |seen: &mut Descriptor| {
            let descriptors = (seen.is_writable || !seen.views.is_empty()).then(|| self.descriptors.clone());
            Box::new(SharedFile { fd, file: seen.file.clone(), watch: seen.watch.clone(), descriptors }) as _
        };
        self.with(Some(fd), bytes)
    }
}

struct SharedFile {
    fd: RawFd,
    file: BorrowedFile,
    watch: Arc<Watch>,
    /// Set if its reads may need patching.
    descriptors: Option<Arc<Lock<Descriptors>>>,
}

impl FileBytes for SharedFile {
    fn read(&self, offset: u64, into: &mut [u8]) -> Option<()> {
        self.file.read(offset, into).ok()?;
        match &self.descriptors {
            Some(descriptors) => descriptors.lock().open.get_mut(&self.fd)?.patch(offset, into).ok(),
            None => Some(()),
        }
    }

    fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|file| self.watch.is_unchanged(Stamp::of(&file)))
    }
}
