//! The one order in which locks may be taken. Debug builds check it, and `fork` takes the locks in it.
//!
//! A library's API lock comes before all of these. It has no rank, since a callback may use another library.

/// A thread may wait for a lock only if it holds none that comes later. Trying one without waiting is always allowed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Rank {
    /// What the handlers know of a library.
    Tables,
    /// The pending writes of a dataset that we serve.
    Dataset,
    /// The list of attached libraries, and that of those which are being attached.
    Libraries,
    Attaching,
    /// One thread's dataspaces and datasets. Several are taken in the order of their table.
    ThreadState,
    Quarantine,
    PooledIds,
    /// Held by a worker while it has a task.
    Worker,
    /// A chunk that is read ahead, and the list of those.
    Guess,
    Guesses,
    /// A chunk in the write queue.
    QueuedChunk,
    RecentChunks,
    ChunkCache,
    SpareCodecs,
    Log,
    Settings,
    /// A library's file descriptors, with their journals.
    Disk,
    Accounts,
    OwnHeap,
    OwnHeapReserve,
}

impl Rank {
    pub const ALL: [Self; Self::OwnHeapReserve as usize + 1] = [
        Self::Tables,
        Self::Dataset,
        Self::Libraries,
        Self::Attaching,
        Self::ThreadState,
        Self::Quarantine,
        Self::PooledIds,
        Self::Worker,
        Self::Guess,
        Self::Guesses,
        Self::QueuedChunk,
        Self::RecentChunks,
        Self::ChunkCache,
        Self::SpareCodecs,
        Self::Log,
        Self::Settings,
        Self::Disk,
        Self::Accounts,
        Self::OwnHeap,
        Self::OwnHeapReserve,
    ];
}

thread_local! {
    /// How many locks of each rank this thread holds. Only debug builds count.
    static HELD: [std::cell::Cell<u32>; Rank::ALL.len()] = const { [const { std::cell::Cell::new(0) }; Rank::ALL.len()] };
}

/// Before a thread may have to wait for a lock.
#[inline]
#[track_caller]
pub fn check(rank: Rank) {
    if !cfg!(debug_assertions) {
        return;
    }
    let is_held = |other: &Rank| HELD.with(|held| held[*other as usize].get() > 0);
    if let Some(later) = Rank::ALL.into_iter().filter(|other| *other > rank).find(is_held) {
        // Handlers survive a panic in silence, so this is also printed.
        let message = format!("{} takes the lock {rank:?} while it holds {later:?}", std::panic::Location::caller());
        super::process::warn(&message);
        panic!("{message}");
    }
}

#[inline]
pub fn note_taken(rank: Rank) {
    if cfg!(debug_assertions) {
        HELD.with(|held| held[rank as usize].update(|count| count + 1));
    }
}

#[inline]
pub fn note_released(rank: Rank) {
    if cfg!(debug_assertions) {
        HELD.with(|held| held[rank as usize].update(|count| count - 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::lock::Lock;

    #[test]
    fn the_list_has_each_rank_in_its_place() {
        assert!(Rank::ALL.iter().enumerate().all(|(place, rank)| *rank as usize == place));
    }

    #[test]
    fn locks_may_be_taken_in_order_and_tried_in_any() {
        let (outer, inner) = (Lock::new(Rank::Dataset, ()), Lock::new(Rank::ThreadState, ()));
        drop((outer.lock(), inner.lock()));
        let _inner = inner.lock();
        assert!(outer.try_lock().is_some());
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic(expected = "takes the lock Dataset while it holds ThreadState")]
    fn waiting_for_a_lock_out_of_order_is_caught() {
        let (outer, inner) = (Lock::new(Rank::Dataset, ()), Lock::new(Rank::ThreadState, ()));
        drop((inner.lock(), outer.lock()));
    }
}
