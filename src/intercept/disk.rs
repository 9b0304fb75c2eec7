//! Handlers for libhdf5's own file I/O: they count it, and tell when metadata is read again.

use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::Library;
use super::library::Activity;
use crate::KIB;
use crate::ledger::{self, AccountId};
use crate::limits::blocks::{self, Metadata};
use crate::limits::groups::SMALLEST;
use crate::limits::reloads::{History, Reloads};
use crate::system::lock::{Guard, Lock, RawLock};

/// A file's cache is looked at whenever this much more has been loaded into it.
const LOOK_BYTES: u64 = 256 * KIB;
/// One read in this many is timed.
const TIMED_READS: u32 = 8;
/// The time of a larger read tells of copying, not of the storage.
const SMALL_READ: u64 = 16 * KIB;

#[derive(Default)]
pub struct Descriptor {
    name: Vec<u8>,
    /// Tells it from earlier files with the same number.
    serial: u64,
    account: Option<AccountId>,
    pub reloads: Reloads,
    /// What has passed so far: the largest heap of a group's names, and any global heap.
    pub largest_name_heap: u64,
    pub has_global_heap: bool,
    /// Whether HDF5 has written since the last flush. If that was a filtered chunk, it has freed the old one.
    pub may_have_moved_chunk: bool,
    /// The same, for its writes during a transfer.
    pub transfer_may_have_moved_chunk: bool,
    /// Whether a file that we know uses it.
    pub is_claimed: bool,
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
    pub history: History,
    /// Whether a global heap has been read from any file.
    pub any_global_heap: bool,
    pub large_heap: Option<LargeHeap>,
    opened: u64,
    /// For the next call to attend to: claimed descriptors that have closed, and those whose loads deserve a look.
    closed: Vec<RawFd>,
    busy: Vec<RawFd>,
}

#[derive(Default)]
pub struct Disk {
    descriptors: Lock<Descriptors>,
    has_news: AtomicBool,
    reads: AtomicU32,
}

impl Descriptors {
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

    pub fn lock(&self) -> &RawLock {
        self.descriptors.raw()
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_news.load(Relaxed)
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
}

impl Library {
    pub fn on_open(&self, fd: RawFd, name: &[u8]) {
        let mut descriptors = self.disk.descriptors();
        descriptors.opened += 1;
        let descriptor = Descriptor { name: name.into(), serial: descriptors.opened, ..Descriptor::default() };
        descriptors.open.insert(fd, Box::new(descriptor));
        ledger::watches().then(|| self.watch_open());
    }

    pub fn on_close(&self, fd: RawFd) {
        let mut descriptors = self.disk.descriptors();
        let Some(descriptor) = descriptors.open.remove(&fd) else { return };
        if descriptor.is_claimed {
            descriptors.closed.push(fd);
            self.disk.has_news.store(true, Relaxed);
        }
        if let Some(account) = descriptor.account {
            self.book.accounts().close(account);
        }
    }

    #[inline]
    pub fn on_read(&self, fd: RawFd, block: &[u8], began: Option<Instant>, offset: impl FnOnce() -> i64) {
        let (mut is_overdue, metadata) = (false, blocks::classify(block, self.activity().moves_data));
        if let Some(metadata) = metadata {
            let took = began.filter(|_| metadata.bytes <= SMALL_READ).map(|began| began.elapsed());
            let Descriptors { open, history, busy, any_global_heap, .. } = &mut *self.disk.descriptors();
            if let Some(seen) = open.get_mut(&fd) {
                seen.largest_name_heap = seen.largest_name_heap.max(metadata.name_heap);
                seen.has_global_heap |= blocks::is_global_heap(block);
                *any_global_heap |= seen.has_global_heap;
                let Descriptor { reloads, serial, .. } = &mut **seen;
                took.inspect(|took| reloads.timed(took.as_nanos() as f64));
                let looks = reloads.loaded_bytes / LOOK_BYTES;
                let is_due = reloads.loaded(history, (*serial, offset()), metadata);
                is_overdue = reloads.is_overdue();
                if (is_due || reloads.loaded_bytes / LOOK_BYTES > looks) && !busy.contains(&fd) {
                    busy.push(fd);
                    self.disk.has_news.store(true, Relaxed);
                }
            }
        }
        if ledger::counts_calls() {
            self.count_traffic(fd, block, Some(metadata));
        }
        if is_overdue {
            self.interject(|work| work.grow_within_call(fd));
        }
    }

    #[inline]
    pub fn on_write(&self, fd: RawFd, block: &[u8]) {
        if let Some(seen) = self.disk.descriptors().open.get_mut(&fd) {
            seen.has_global_heap |= blocks::is_global_heap(block);
            let Activity { frees_nothing, moves_data, .. } = self.activity();
            seen.may_have_moved_chunk |= !frees_nothing;
            seen.transfer_may_have_moved_chunk |= !frees_nothing && moves_data;
        }
        if ledger::counts_calls() {
            self.count_traffic(fd, block, None);
        }
    }

    /// `read` is `None` for a write, and holds `None` for a read of raw data.
    #[inline(never)]
    fn count_traffic(&self, fd: RawFd, block: &[u8], read: Option<Option<Metadata>>) -> Option<()> {
        let (Descriptors { open, large_heap, .. }, bytes) = (&mut *self.disk.descriptors(), block.len() as u64);
        let (mut accounts, activity) = (self.book.accounts(), self.activity());
        let file = open.get_mut(&fd).map_or(AccountId::LIBRARY, |descriptor| {
            *descriptor.account.get_or_insert_with(|| accounts.open_file(&descriptor.name))
        });
        accounts.add_disk_traffic(activity.owner, file, |total| match read {
            Some(_) => total.disk_bytes_read += bytes,
            None => total.disk_bytes_written += bytes,
        });
        ledger::watches().then_some(())?;
        if activity.moves_data {
            match read? {
                None => accounts.watch(activity.owner)?.raw_reads += 1,
                Some(node) if blocks::is_chunk_node(block) => {
                    accounts.watch(activity.owner)?.index_bytes += node.memory
                }
                Some(_) => {}
            }
            return Some(());
        }
        if let Some(heap) = blocks::name_heap(block) {
            if heap.bytes >= SMALLEST {
                accounts.file_watch(file)?.add_heap(heap.address, heap.bytes);
                *large_heap = read.map(|_| LargeHeap { bytes: heap.bytes, file, call: activity.owner, later_heaps: 0 });
            } else if let Some(large) = large_heap.as_mut().filter(|_| read.is_some()) {
                large.later_heaps += 1;
            }
        }
        (read.is_some() && bytes >= SMALLEST).then(|| accounts.file_watch(file).map(|watch| watch.loaded(bytes)))?
    }
}
