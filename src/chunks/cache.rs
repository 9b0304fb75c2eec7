//! The clean chunks of the whole process, behind one lock that is never held while data is copied.

use std::sync::Arc;

use super::held::Held;
use super::replacement::{Admission, Evictable, Miss, Replacement, Serial};
use crate::MIB;
use crate::filters::codec;
use crate::policy::budget;
use crate::selection::ChunkKey;
use crate::stats::Meter;
use crate::sys::leases::Leases;
use crate::sys::lock::{Lock, LockHandle};
use crate::sys::lock_order::Rank;

/// How much older chunks get in a round in which the program used HDF5, but read none of them.
const IDLE_ROUND: u64 = 8 * MIB;

#[derive(Default)]
struct Cache {
    chunks: Replacement<Arc<Held>>,
    work_at_round: u64,
    /// They are here because whoever finds the budget full chooses between leasing more and evicting.
    leases: Leases,
}

static CACHE: Lock<Option<Cache>> = Lock::new(Rank::ChunkCache, None);

impl Evictable for Arc<Held> {
    fn evicted(&self) {
        if let Some(meter) = self.meter() {
            meter.add(|total| total.cache_evictions += 1);
        }
    }
}

#[inline]
fn with<T>(work: impl FnOnce(&mut Replacement<Arc<Held>>) -> T) -> T {
    work(&mut CACHE.lock().get_or_insert_default().chunks)
}

/// An empty chunk stands for one that does not exist.
#[inline]
pub fn hit(dataset: Serial, key: ChunkKey, wanted: usize) -> Option<Arc<Held>> {
    with(|chunks| chunks.hit(dataset, key, wanted as u64).cloned())
}

/// Says how a chunk is to be held, if at all. One that is held must then be inserted.
pub fn miss(name: (Serial, ChunkKey), miss: Miss, suits_trial: bool) -> Option<Admission> {
    let miss = Miss { bytes: miss.bytes + budget::OVERHEAD, ..miss };
    let (bytes, limit) = (miss.bytes as u64, budget::within_reach());
    with(|chunks| {
        let admission = chunks.miss(name, miss, limit, limit.saturating_sub(budget::used()));
        if bytes > limit || admission == Admission::Trial && !suits_trial {
            chunks.pass(name);
            return None;
        }
        chunks.make_room(bytes, admission);
        Some(admission)
    })
}

pub fn insert(name: (Serial, ChunkKey), chunk: Held, admission: Admission) {
    let bytes = chunk.charged() as u64;
    with(|chunks| chunks.insert(name, Arc::new(chunk), bytes, admission));
}

pub fn remove(dataset: Serial, key: ChunkKey) -> Option<Arc<Held>> {
    with(|chunks| chunks.remove(dataset, key))
}

pub fn holds_any_of(dataset: Serial) -> bool {
    with(|chunks| chunks.holds_any_of(dataset))
}

pub fn forget(dataset: Serial) {
    with(|chunks| chunks.forget(dataset));
}

/// Takes so many bytes from the budget, for which clean chunks give way if need be. False if there is no room.
pub fn take(bytes: u64) -> bool {
    budget::try_take(bytes) || shed(bytes) && budget::try_take(bytes)
}

/// An empty buffer with room for a chunk of this size. `None` if the budget has none.
pub fn allocate(chunk_bytes: usize, meter: Option<Arc<Meter>>) -> Option<Held> {
    let mut chunk = Held::new(meter);
    chunk.grow(chunk_bytes + budget::OVERHEAD, chunk_bytes, take).ok()?;
    Some(chunk)
}

/// Makes this much of the budget free, by leasing or else by evicting, unless all clean chunks would not be enough.
pub fn shed(bytes: u64) -> bool {
    let mut cache = CACHE.lock();
    let Cache { chunks, leases, .. } = cache.get_or_insert_default();
    let granted = budget::lease_for(budget::used() + bytes, leases);
    let has_room = |freed| budget::used().saturating_sub(freed) + bytes <= granted;
    while !has_room(0) && (bytes == 0 || has_room(chunks.bytes())) && chunks.evict_oldest() {}
    has_room(0)
}

/// `None` stands for `auto`.
pub fn set_budget(bytes: Option<u64>) {
    budget::set_limit(bytes);
    return_leases();
    shed(0);
}

/// Leaves what this process does not hold of the budget to the others of its job.
pub fn return_leases() {
    budget::return_leases(&mut CACHE.lock().get_or_insert_default().leases);
}

/// In a forked child. Its chunks are still the parent's pages, so it leases only when it comes to hold more.
pub fn forked() {
    if let Some(cache) = &mut *CACHE.lock() {
        cache.leases.forked();
        budget::return_leases(&mut cache.leases);
    }
}

/// Drops every clean chunk, and the scratch space.
pub fn empty() {
    with(|chunks| while chunks.evict_oldest() {});
    budget::gave_back(codec::drop_spare());
    return_leases();
}

/// Lets go of what the program has stopped reading. Call it some ten times a second while HDF5 is in use.
pub fn make_round() {
    if let Some(cache) = &mut *CACHE.lock() {
        if cache.chunks.work() == cache.work_at_round {
            cache.chunks.age(IDLE_ROUND);
        }
        cache.work_at_round = cache.chunks.work();
        budget::return_leases(&mut cache.leases);
    }
}

pub fn lock() -> &'static LockHandle {
    CACHE.handle()
}
