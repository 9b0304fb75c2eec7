//! Everything that we keep for one loaded libhdf5.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU64};

use super::disk::Disk;
use super::lanes::Lanes;
use super::memory::Memory;
use super::open::Open;
use super::turn::{Standing, Turn};
use crate::hdf5::driver::Driver;
use crate::hdf5::{Api, Id};
use crate::ledger::{AccountId, Book, Counters};
use crate::queue::WriteQueue;
use crate::system::c_heap::CHeap;
use crate::system::lock::{Guard, Lock, RawLock};

pub struct Library {
    pub(super) api: Api,
    pub book: &'static Book,
    pub turn: Turn,
    pub disk: Disk,
    pub memory: Memory,
    /// The innermost call in progress, as an `Activity`.
    activity: AtomicU64,
    /// The clock when the last counted call ended.
    pub(super) last_call: AtomicU64,
    pub lanes: Lanes,
    pub(super) queue: WriteQueue,
    /// Goes up when a type changes or closes that a dataset has taken to be the same as its own.
    pub(super) type_changes: AtomicU64,
    /// The id of a transfer list that is open and changes nothing, or 0. The C++ API passes one to every call.
    pub(super) plain_list: AtomicI64,
    /// Whether any dataset has ever been served, any write ever been gathered, and any may be held back now.
    pub(super) has_served: AtomicBool,
    pub(super) has_gathered: AtomicBool,
    pub(super) holds_writes: AtomicBool,
    /// Whether a file's id has ever stayed open after a close, so that dropping a reference may close it.
    pub(super) has_lingering_files: AtomicBool,
    /// Set while we look at the source of a virtual dataset.
    pub(super) is_sampling: AtomicBool,
    /// Whether ids have been noted for the count of leaks since HDF5 started.
    pub(super) has_noted_ids: AtomicBool,
    /// The descriptor and `errno` of a write that failed in a call of ours, until its handler ends. Otherwise 0.
    pub(super) failed_write: [AtomicI32; 2],
    pub(super) holds_turn_for_fork: AtomicBool,
    pub(super) is_exiting: AtomicBool,
    /// Whether all passes must be taken back after the present call.
    recalls_passes: AtomicBool,
    open: Lock<Open>,
    /// Set in a child that was forked while another thread was in a handler.
    pub(super) is_abandoned: AtomicBool,
    /// Set once all that we held has been handed to HDF5 after a fault of ours.
    pub(super) is_handed_back: AtomicBool,
}

/// What the handlers of libhdf5's own imports need to know about the call that they serve.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub owner: AccountId,
    pub moves_data: bool,
    pub iterates: bool,
    pub is_delicate: bool,
}

impl Activity {
    #[inline]
    fn bits(self) -> u64 {
        let flags = [self.moves_data, self.iterates, self.is_delicate, false].map(u8::from);
        u64::from(self.owner.0) | u64::from(u32::from_le_bytes(flags)) << 32
    }

    #[inline]
    fn from_bits(bits: u64) -> Self {
        let [moves_data, iterates, is_delicate, _] = ((bits >> 32) as u32).to_le_bytes().map(|flag| flag != 0);
        Self { owner: AccountId(bits as u32), moves_data, iterates, is_delicate }
    }
}

impl Library {
    pub fn new(api: Api, book: &'static Book, is_thread_safe: bool, heap: Option<CHeap>) -> Self {
        Self {
            api,
            book,
            turn: Turn::new(is_thread_safe, book),
            memory: Memory::new(heap),
            disk: Disk::default(),
            activity: 0.into(),
            last_call: 0.into(),
            lanes: Lanes::default(),
            queue: WriteQueue::default(),
            type_changes: 0.into(),
            plain_list: 0.into(),
            has_served: false.into(),
            has_gathered: false.into(),
            holds_writes: false.into(),
            has_lingering_files: false.into(),
            is_sampling: false.into(),
            has_noted_ids: false.into(),
            failed_write: Default::default(),
            holds_turn_for_fork: false.into(),
            is_exiting: false.into(),
            recalls_passes: false.into(),
            open: Lock::default(),
            is_abandoned: false.into(),
            is_handed_back: false.into(),
        }
    }

    #[inline]
    pub(super) fn activity(&self) -> Activity {
        Activity::from_bits(self.activity.load(Relaxed))
    }

    #[inline]
    pub(super) fn set_activity(&self, activity: Activity) {
        self.activity.store(activity.bits(), Relaxed);
    }

    /// `None` in a callback from one of our own calls, or in a signal handler that has interrupted us. The call then
    /// passes through. A guest never waits.
    #[inline]
    pub(super) fn open(&self, standing: Standing) -> Option<Guard<'_, Open>> {
        (!self.is_abandoned.load(Relaxed) && !self.lanes.is_interrupted()).then_some(())?;
        self.open.try_lock().or_else(|| (!standing.is_guest() && !self.open.raw().is_mine()).then(|| self.open.lock()))
    }

    pub fn handlers_lock(&self) -> &RawLock {
        self.open.raw()
    }

    pub(super) fn is_in_use_elsewhere(&self) -> bool {
        !self.open.raw().is_mine() && !self.open.raw().is_free()
    }

    /// Takes note of a read into `DISCARD`.
    #[inline]
    pub fn on_discarded_read(&self, fd: i32, offset: i64, size: usize) {
        self.api.discarded.note(fd, offset, size);
    }

    pub fn driver(&self) -> &Driver {
        &self.api.driver
    }

    pub(super) fn recall_passes(&self) {
        self.recalls_passes.store(true, Relaxed);
    }

    /// Only for the holder of the turn.
    #[inline]
    pub(super) fn take_recall(&self) -> bool {
        self.recalls_passes.load(Relaxed) && self.recalls_passes.swap(false, Relaxed)
    }

    /// The counters of an open dataset, and when this library was last used, if this thread did that.
    pub fn dataset_counters(&self, dataset: Id) -> Option<(Counters, Option<u64>)> {
        let open = self.open(Standing::Nested)?;
        let account = open.handles.get(&dataset).filter(|handle| handle.dataset.is_some())?.account;
        let counters = if account == AccountId::LIBRARY { Counters::default() } else { self.book.counters(account) };
        Some((counters, self.turn.was_last_mine().then(|| self.last_call.load(Relaxed))))
    }

    /// The library's code is about to go.
    pub fn unloaded(&self) {
        self.lanes.forget_all();
        if let Some(mut open) = self.open(Standing::Guest) {
            *open = Open::default();
        }
        *self.disk.descriptors() = Default::default();
    }

    /// The locks that are only ever held briefly, outermost first.
    pub fn brief_locks(&self) -> [&RawLock; 2] {
        [self.disk.lock(), self.book.lock()]
    }
}
