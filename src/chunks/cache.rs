//! The clean chunks of the whole process, behind one lock that is never held while data is copied.

use std::sync::Arc;
use std::time::Instant;

use super::closed::{ClosedDatasets, DatasetVersion, LONGEST_WAIT, Opening, Reader};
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
    closed: ClosedDatasets,
    /// Whether a thread looks after the chunks of closed files.
    is_tended: bool,
}

impl Cache {
    /// Says how many closed datasets have lost their chunks.
    fn drop_idle(&mut self, now: Instant) -> usize {
        let idle = self.closed.take_idle(now);
        for &dataset in &idle {
            self.chunks.put_aside(dataset);
        }
        budget::return_leases(&mut self.leases);
        idle.len()
    }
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

/// The first hit on a chunk that was loaded before its file was last opened. Until then, [`hit`] does not find it.
pub fn take_up(dataset: Serial, key: ChunkKey, wanted: usize) -> Option<Arc<Held>> {
    with(|chunks| chunks.take_up(dataset, key, wanted as u64).cloned())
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

pub fn holds(dataset: Serial, key: ChunkKey) -> bool {
    with(|chunks| chunks.holds(dataset, key))
}

pub fn holds_any_of(dataset: Serial) -> bool {
    with(|chunks| chunks.holds_any_of(dataset))
}

pub fn forget(dataset: Serial) {
    with(|chunks| chunks.forget(dataset));
}

/// Gives the serial that the dataset had when its file was last open, if that is remembered.
pub(super) fn reopen(dataset: DatasetVersion) -> (Opening, Option<Serial>) {
    let mut cache = CACHE.lock();
    let Cache { chunks, closed, .. } = cache.get_or_insert_default();
    let (opening, serial) = closed.open(dataset, Instant::now());
    if let Some(serial) = serial {
        chunks.reopen(serial);
    }
    (opening, serial)
}

/// For a dataset whose file has closed. True if a thread has to be started, which calls [`drop_idle`].
pub(super) fn close(opening: Opening, dataset: Serial) -> bool {
    let mut cache = CACHE.lock();
    let Cache { chunks, closed, is_tended, .. } = cache.get_or_insert_default();
    if !closed.close(opening, dataset, chunks.has_anything_to_lose(dataset), Instant::now()) {
        chunks.put_aside(dataset);
        return false;
    }
    !std::mem::replace(is_tended, true)
}

/// Says how many closed datasets have waited in vain, and whether any others still wait. If not, the thread must end.
pub(super) fn drop_idle() -> (usize, bool) {
    let mut cache = CACHE.lock();
    let cache = cache.get_or_insert_default();
    let dropped = cache.drop_idle(Instant::now());
    cache.is_tended = cache.closed.any_wait();
    (dropped, cache.is_tended)
}

/// Drops the chunks of all closed files, since no thread is going to.
pub(super) fn give_up_waiting() {
    if let Some(cache) = &mut *CACHE.lock() {
        cache.drop_idle(Instant::now() + LONGEST_WAIT);
        cache.is_tended = false;
    }
}

pub(super) fn forget_closed(reader: Reader) {
    if let Some(cache) = &mut *CACHE.lock() {
        for dataset in cache.closed.forget(reader) {
            cache.chunks.forget(dataset);
        }
        budget::return_leases(&mut cache.leases);
    }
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
        cache.is_tended = false;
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
        // A forked child has its parent's chunks, but not the thread.
        if !cache.is_tended {
            cache.drop_idle(Instant::now());
        }
        budget::return_leases(&mut cache.leases);
    }
}

pub fn lock() -> &'static LockHandle {
    CACHE.handle()
}
