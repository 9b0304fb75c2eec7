//! Every lock of the process, by its rank. `fork` holds the brief ones, so that the child finds nothing half changed, and a
//! signal handler asks whether it has interrupted the holder of one.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::slots;
use crate::chunks::{cache, guesses};
use crate::filters::{codec, workers};
use crate::sys::lock::LockHandle;
use crate::sys::lock_order::Rank;
use crate::sys::own_heap;
use crate::sys::process::thread_id;
use crate::{settings, stats};

/// The thread that holds the locks for a `fork`.
static FORKING: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// The lock of the rank `Libraries` must be held, or there must be no risk that a library is dropped meanwhile.
unsafe fn each_of_rank(rank: Rank, mut visit: impl FnMut(&LockHandle)) {
    // SAFETY: the caller's promise.
    let libraries = || unsafe { slots::all_while_locked() }.map(|attached| &attached.library);
    match rank {
        Rank::Tables => libraries().map(|library| library.tables_lock()).for_each(visit),
        // These are only ever taken under a lock of the rank `Tables`, `ThreadState` or `Worker`.
        Rank::Dataset | Rank::Guess | Rank::QueuedChunk | Rank::RecentChunks => {}
        Rank::Libraries => visit(slots::lock()),
        Rank::Attaching => visit(slots::CLAIMED.handle()),
        Rank::ThreadState => libraries().flat_map(|library| library.threads.locks()).for_each(visit),
        Rank::Quarantine => libraries().map(|library| library.pooled_ids.quarantine().handle()).for_each(visit),
        Rank::PooledIds => libraries().map(|library| library.pooled_ids.members_lock()).for_each(visit),
        Rank::Worker => workers::locks().for_each(visit),
        Rank::Guesses => visit(guesses::lock()),
        Rank::ChunkCache => visit(cache::lock()),
        Rank::SpareCodecs => visit(codec::lock()),
        Rank::Log => visit(stats::lock()),
        Rank::Settings => visit(settings::lock()),
        Rank::Disk => libraries().map(|library| library.disk.lock_handle()).for_each(visit),
        Rank::Accounts => libraries().map(|library| library.stats.lock()).for_each(visit),
        Rank::OwnHeap => visit(own_heap::lock()),
        Rank::OwnHeapReserve => visit(own_heap::reserve_lock()),
    }
}

/// The ranks of the locks that are only ever held briefly. A handler holds the tables while it calls HDF5.
fn brief_ranks() -> impl DoubleEndedIterator<Item = Rank> {
    Rank::ALL.into_iter().filter(|&rank| rank >= Rank::Libraries)
}

/// The address of the first lock among these ranks that this thread holds.
fn first_held(ranks: impl Iterator<Item = Rank>) -> Option<usize> {
    let mut held = None;
    for rank in ranks {
        // SAFETY: a library could be dropped meanwhile only by another thread's 64th load.
        unsafe {
            each_of_rank(rank, |lock| {
                if held.is_none() && lock.is_mine() {
                    held = Some(lock.address());
                }
            });
        }
    }
    held
}

/// Whether this is a signal handler that has interrupted our own code. Taking a lock could then wait for ever.
pub fn interrupts_us() -> bool {
    first_held(brief_ranks()).is_some()
}

/// The address of the outermost lock of ours that this thread holds, but for an API lock.
pub fn outermost_held() -> Option<usize> {
    first_held(Rank::ALL.into_iter())
}

/// This thread must hold none of them: see [`interrupts_us`].
pub fn hold_for_fork() {
    for rank in brief_ranks() {
        // SAFETY: the first of those ranks is `Libraries`.
        unsafe { each_of_rank(rank, LockHandle::hold) };
    }
    FORKING.store(thread_id(), Relaxed);
}

/// In both processes. Says whether this thread had taken them.
pub fn release_after_fork(is_child: bool) -> bool {
    if FORKING.compare_exchange(thread_id(), 0, Relaxed, Relaxed).is_err() {
        return false;
    }
    for rank in brief_ranks().rev() {
        // SAFETY: `Libraries` is released last. This thread took those that it holds without guards. It lacks only the
        // lock of a thread's state that has been added since, and in the child no other thread exists.
        unsafe {
            each_of_rank(rank, |lock| {
                if lock.is_mine() {
                    lock.release();
                } else if is_child {
                    lock.release_for_lost_thread();
                }
            });
        }
    }
    true
}
