//! Everything that we keep for one loaded libhdf5.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::disk::Disk;
use super::memory::Memory;
use super::open::Open;
use super::turn::{Standing, Turn};
use crate::hdf5::{Api, Id, Session};
use crate::ledger::{AccountId, Book, Counters};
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
    /// Set when a file has become clean, so that the next change must not go unseen.
    pub(super) needs_next_change: AtomicBool,
    open: Lock<Open>,
    /// Set in a child that was forked while another thread was in a handler.
    is_abandoned: AtomicBool,
}

/// What the handlers of libhdf5's own imports need to know about the call that they serve.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub owner: AccountId,
    pub moves_data: bool,
    pub iterates: bool,
    pub is_delicate: bool,
    /// Whatever it writes to disk replaces nothing that was flushed.
    pub frees_nothing: bool,
}

impl Activity {
    #[inline]
    fn bits(self) -> u64 {
        let flags = [self.moves_data, self.iterates, self.is_delicate, self.frees_nothing].map(u8::from);
        u64::from(self.owner.0) | u64::from(u32::from_le_bytes(flags)) << 32
    }

    #[inline]
    fn from_bits(bits: u64) -> Self {
        let [moves_data, iterates, is_delicate, frees_nothing] =
            ((bits >> 32) as u32).to_le_bytes().map(|flag| flag != 0);
        Self { owner: AccountId(bits as u32), moves_data, iterates, is_delicate, frees_nothing }
    }
}

impl Library {
    pub fn new(api: Api, book: &'static Book, is_thread_safe: bool, heap: Option<CHeap>) -> Self {
        let (turn, memory) = (Turn::new(is_thread_safe), Memory::new(heap));
        let (disk, activity, last_call, needs_next_change, open, is_abandoned) = Default::default();
        Self { api, book, turn, disk, memory, activity, last_call, needs_next_change, open, is_abandoned }
    }

    #[inline]
    pub(super) fn activity(&self) -> Activity {
        Activity::from_bits(self.activity.load(Relaxed))
    }

    #[inline]
    pub(super) fn set_activity(&self, activity: Activity) {
        self.activity.store(activity.bits(), Relaxed);
    }

    /// HDF5 is about to close everything, under its own lock but without the turn.
    pub fn shuts_down(&self) {
        self.turn.stop_waiting();
        self.set_activity(Activity { is_delicate: true, ..Activity::default() });
    }

    /// `None` in a callback from one of our own calls, which then passes through. A guest never waits.
    #[inline]
    pub(super) fn open(&self, standing: Standing) -> Option<Guard<'_, Open>> {
        self.open.try_lock().or_else(|| {
            let waits = standing != Standing::Guest && !self.open.raw().is_mine() && !self.is_abandoned.load(Relaxed);
            waits.then(|| self.open.lock())
        })
    }

    /// Whether all passes must be taken back now.
    #[inline]
    pub fn recalls_passes(&self) -> bool {
        self.needs_next_change.load(Relaxed) && self.needs_next_change.swap(false, Relaxed)
    }

    /// The counters of an open dataset, and when this library was last used, if this thread did that.
    pub fn dataset_counters(&self, dataset: Id) -> Option<(Counters, Option<u64>)> {
        let open = self.open(Standing::Nested)?;
        let account = open.handles.get(&dataset).filter(|handle| handle.dataset.is_some())?.account;
        let counters = if account == AccountId::LIBRARY { Counters::default() } else { self.book.counters(account) };
        Some((counters, self.turn.was_last_mine().then(|| self.last_call.load(Relaxed))))
    }

    /// Empties HDF5's free lists if this thread may call it, and trims the heap.
    pub fn trim(&self) {
        if self.turn.waits() || self.turn.was_last_mine() {
            let standing = self.turn.enter(&raw const self as usize);
            if standing == Standing::Outermost {
                if self.open(standing).is_some_and(|open| open.policy.is_some()) {
                    Session::new(&self.api).collect_garbage();
                }
                self.turn.leave();
            }
        }
        self.book.accounts().compact();
        self.memory.trim();
    }

    /// The library's code is about to go.
    pub fn unloaded(&self) {
        if let Some(mut open) = self.open(Standing::Guest) {
            *open = Open::default();
        }
        *self.disk.descriptors() = Default::default();
    }

    /// The locks that are only ever held briefly, outermost first.
    pub fn brief_locks(&self) -> [&RawLock; 2] {
        [self.disk.lock(), self.book.lock()]
    }

    pub fn forked(&self) {
        self.turn.reclaim();
        self.is_abandoned.store(!self.open.raw().is_mine() && self.open.try_lock().is_none(), Relaxed);
    }
}
