//! Which clean chunks are worth their memory.
//!
//! A chunk is first held on *trial*, in little room. It is *kept* once returns to chunks outweigh first visits, and
//! each chunk that is kept for a return adds its size to the room. While kept chunks prove useful, new ones take the
//! place of the oldest at once. Room is lost by chunks that leave unused, or that stay idle for twice as long as any
//! that was wanted again.

use rustc_hash::FxHashMap;
use slab::Slab;

use super::ghosts::{Ghosts, Moment};
use crate::selection::ChunkKey;
use crate::{KIB, MIB};

/// The room for chunks on trial, which is HDF5 1.x's for one dataset. The newest is held whatever its size.
pub const TRIAL: u64 = MIB;
/// A visit to a chunk takes about as long as delivering this many bytes.
const VISIT: u64 = 4 * KIB;
/// No chunk expires sooner than this, on the clock of work.
const LEAST_PATIENCE: u64 = 16 * MIB;
/// Merit may exceed the number of kept chunks by this, which is more than any return needs.
const SPARE_MERIT: u64 = 16;
const NONE: usize = usize::MAX;
/// The two lists.
const ON_TRIAL: usize = 0;
const KEPT: usize = 1;

/// Tells a dataset from all others that the process has had.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Serial(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Trial,
    /// On the strength of the dataset's other chunks.
    Expected,
    Returned,
}

impl Admission {
    fn list(self) -> usize {
        if self == Self::Trial { ON_TRIAL } else { KEPT }
    }
}

/// A chunk that is about to be loaded.
#[derive(Clone, Copy, Default)]
pub struct Miss {
    pub bytes: usize,
    /// How many of them the program reads.
    pub wanted: usize,
    /// How many returns make it worth room of its own.
    pub returns: u32,
    /// Whether the program reads here and there, in a dataset that is small enough to hold whole. One return then
    /// speaks for all its chunks.
    pub is_scattered: bool,
}

struct Entry<T> {
    chunk: T,
    name: (Serial, ChunkKey),
    bytes: u64,
    admission: Admission,
    last_used: Moment,
    was_hit: bool,
    /// Its dataset's count when it was last used.
    reopenings: u64,
    older: usize,
    newer: usize,
}

struct List {
    oldest: usize,
    newest: usize,
    bytes: u64,
}

#[derive(Default)]
struct DatasetChunks {
    chunks: FxHashMap<ChunkKey, usize>,
    /// Returns and useful chunks, less first visits.
    merit: u64,
    has_scattered_return: bool,
    /// How often its file has been opened again.
    reopenings: u64,
}

/// The longest wait for a chunk that was wanted again, of late.
#[derive(Default)]
struct Waits {
    longest: u64,
    confirmed_at: u64,
    longest_since: u64,
}

impl Waits {
    #[inline]
    fn saw(&mut self, wait: u64, now: u64) {
        if wait >= self.longest / 2 {
            *self = Self { longest: self.longest.max(wait), confirmed_at: now, longest_since: 0 };
        } else {
            self.longest_since = self.longest_since.max(wait);
        }
    }

    #[inline]
    fn patience(&mut self, now: u64) -> u64 {
        if now - self.confirmed_at > 2 * self.longest {
            *self = Self { longest: self.longest_since, confirmed_at: now, longest_since: 0 };
        }
        2 * self.longest
    }
}

/// What is told of a chunk that had to go.
pub trait Evictable {
    fn evicted(&self) {}
}

pub struct Replacement<T> {
    entries: Slab<Entry<T>>,
    datasets: FxHashMap<Serial, DatasetChunks>,
    lists: [List; 2],
    room: u64,
    merit: u64,
    now: Moment,
    waits: Waits,
    ghosts: Ghosts,
}

impl<T> Default for Replacement<T> {
    fn default() -> Self {
        let lists = [(); 2].map(|()| List { oldest: NONE, newest: NONE, bytes: 0 });
        let (datasets, room, merit, now, waits, ghosts) = Default::default();
        Self { entries: Slab::new(), datasets, lists, room, merit, now, waits, ghosts }
    }
}

impl<T: Evictable> Replacement<T> {
    pub fn bytes(&self) -> u64 {
        self.lists[ON_TRIAL].bytes + self.lists[KEPT].bytes
    }

    pub fn work(&self) -> u64 {
        self.now.work
    }

    fn unlink(&mut self, slot: usize) {
        let Entry { older, newer, admission, bytes, .. } = self.entries[slot];
        let list = &mut self.lists[admission.list()];
        list.bytes -= bytes;
        *self.entries.get_mut(older).map_or(&mut list.oldest, |entry| &mut entry.newer) = newer;
        *self.entries.get_mut(newer).map_or(&mut list.newest, |entry| &mut entry.older) = older;
    }

    fn link(&mut self, slot: usize) {
        let entry = &mut self.entries[slot];
        let list = &mut self.lists[entry.admission.list()];
        list.bytes += entry.bytes;
        let older = std::mem::replace(&mut list.newest, slot);
        (entry.older, entry.newer) = (older, NONE);
        *self.entries.get_mut(older).map_or(&mut list.oldest, |entry| &mut entry.newer) = slot;
    }

    fn evict(&mut self, slot: usize) -> Entry<T> {
        self.unlink(slot);
        let entry = self.entries.remove(slot);
        if let Some(own) = self.datasets.get_mut(&entry.name.0) {
            own.chunks.remove(&entry.name.1);
        }
        self.ghosts.add(entry.name, entry.last_used);
        entry.chunk.evicted();
        entry
    }

    /// Evicts the oldest chunk of a list if it has been idle for longer than this.
    #[inline]
    fn evict_idle(&mut self, list: usize, longer_than: u64) -> bool {
        let oldest = self.lists[list].oldest;
        let is_idle = self.entries.get(oldest).is_some_and(|entry| self.now.work - entry.last_used.work > longer_than);
        if is_idle {
            self.evict(oldest);
        }
        is_idle
    }

    /// False if nothing is left to evict.
    pub fn evict_oldest(&mut self) -> bool {
        let oldest = self.lists.iter().map(|list| list.oldest).find(|&slot| slot != NONE);
        oldest.map(|slot| self.evict(slot)).is_some()
    }

    /// Moves the clock of work on.
    #[inline]
    pub fn age(&mut self, work: u64) {
        self.now.work += work;
        let patience = self.waits.patience(self.now.work).max(LEAST_PATIENCE);
        while self.evict_idle(ON_TRIAL, patience) {}
        while self.evict_idle(KEPT, patience) {
            self.room = self.lists[KEPT].bytes;
        }
    }

    fn credit(&mut self, dataset: Serial, change: i64) -> u64 {
        let most = self.entries.len() as u64 + SPARE_MERIT;
        let own = self.datasets.entry(dataset).or_insert(DatasetChunks { merit: self.merit, ..Default::default() });
        for merit in [&mut own.merit, &mut self.merit] {
            *merit = merit.saturating_add_signed(change).min(most);
        }
        own.merit
    }

    /// `wanted` is how many of the chunk's bytes the program reads.
    #[inline]
    pub fn hit(&mut self, dataset: Serial, key: ChunkKey, wanted: u64) -> Option<&T> {
        let own = self.datasets.get(&dataset)?;
        let slot = *own.chunks.get(&key)?;
        if self.entries[slot].reopenings != own.reopenings {
            return None;
        }
        self.unlink(slot);
        self.link(slot);
        let entry = &mut self.entries[slot];
        self.waits.saw(self.now.work - entry.last_used.work, self.now.work);
        entry.last_used = Moment { work: self.now.work + VISIT + wanted, ..self.now };
        if !std::mem::replace(&mut entry.was_hit, true) && entry.admission != Admission::Trial {
            self.credit(dataset, 2);
        }
        self.age(VISIT + wanted);
        Some(&self.entries[slot].chunk)
    }

    /// From now on, each of the dataset's chunks is a hit only once it has been taken up.
    pub fn reopen(&mut self, dataset: Serial) {
        if let Some(own) = self.datasets.get_mut(&dataset) {
            own.reopenings += 1;
        }
    }

    pub fn take_up(&mut self, dataset: Serial, key: ChunkKey, wanted: u64) -> Option<&T> {
        let own = self.datasets.get(&dataset)?;
        self.entries[*own.chunks.get(&key)?].reopenings = own.reopenings;
        self.hit(dataset, key, wanted)
    }

    /// Says how a chunk should be held. `free` is what the budget has left.
    pub fn miss(&mut self, name: (Serial, ChunkKey), miss: Miss, budget: u64, free: u64) -> Admission {
        let (bytes, wanted) = (miss.bytes as u64, miss.wanted as u64);
        // Up to twice the budget, holding a fixed part of a loop still ends half its misses.
        let visit = self.ghosts.revisit(name, self.now, budget.saturating_mul(2));
        let wait = visit.filter(|visit| visit.returns >= miss.returns).map(|visit| visit.wait);
        let merit = self.credit(name.0, if wait.is_some() { 1 } else { -1 });
        let is_all_wanted = miss.is_scattered && self.note_scattered_miss(name.0, wait);
        let admission = match wait {
            _ if is_all_wanted && free >= 2 * bytes + TRIAL => {
                self.waits.saw(wait.map_or(0, |wait| wait.work), self.now.work);
                Admission::Returned
            }
            None if merit > 0 && self.room >= bytes => Admission::Expected,
            // Returns by chance must not add up, so a long wait needs more evidence. It can also better afford that.
            Some(wait) if merit.max(self.merit) >= u64::from((wait.misses + 1).ilog2()) => {
                self.waits.saw(wait.work, self.now.work);
                let patience = self.waits.patience(self.now.work);
                self.evict_idle(KEPT, patience);
                // Without room of their own, chunks on trial would displace kept ones.
                let has_room = free + self.lists[ON_TRIAL].bytes >= bytes + TRIAL.max(bytes).min(budget / 8)
                    || self.evict_idle(KEPT, wait.work + KIB);
                if has_room { Admission::Returned } else { Admission::Trial }
            }
            _ => Admission::Trial,
        };
        self.age(VISIT + wanted);
        (self.now.misses, self.now.loaded) = (self.now.misses + 1, self.now.loaded + bytes);
        admission
    }

    /// Says whether the program has by now come back to a chunk of the dataset, other than the one that it just left.
    fn note_scattered_miss(&mut self, dataset: Serial, wait: Option<Moment>) -> bool {
        let Some(own) = self.datasets.get_mut(&dataset) else { return false };
        own.has_scattered_return |= wait.is_some_and(|wait| wait.misses > 1);
        own.has_scattered_return
    }

    /// For a chunk that was missed and is not going to be held.
    pub fn pass(&mut self, name: (Serial, ChunkKey)) {
        self.ghosts.add(name, self.now);
    }

    /// Evicts what a chunk of this size is going to displace.
    pub fn make_room(&mut self, bytes: u64, admission: Admission) {
        match admission {
            Admission::Trial => {
                while self.lists[ON_TRIAL].bytes > TRIAL.saturating_sub(bytes) {
                    self.evict(self.lists[ON_TRIAL].oldest);
                }
            }
            Admission::Expected => {
                let room = self.room.saturating_sub(bytes);
                while self.lists[KEPT].bytes > room {
                    let left = self.evict(self.lists[KEPT].oldest);
                    self.room = self.room.saturating_sub(if left.was_hit { 0 } else { left.bytes });
                }
            }
            Admission::Returned => {}
        }
    }

    pub fn insert(&mut self, name: (Serial, ChunkKey), chunk: T, bytes: u64, admission: Admission) {
        self.remove(name.0, name.1);
        self.make_room(bytes, admission);
        let Some(own) = self.datasets.get_mut(&name.0) else { return };
        let (last_used, reopenings) = (self.now, own.reopenings);
        let entry =
            Entry { chunk, name, bytes, admission, last_used, was_hit: false, reopenings, older: NONE, newer: NONE };
        let slot = self.entries.insert(entry);
        own.chunks.insert(name.1, slot);
        self.link(slot);
        if admission == Admission::Returned {
            self.room = self.room.max(self.lists[KEPT].bytes);
        }
    }

    pub fn remove(&mut self, dataset: Serial, key: ChunkKey) -> Option<T> {
        let slot = self.datasets.get_mut(&dataset)?.chunks.remove(&key)?;
        self.unlink(slot);
        Some(self.entries.remove(slot).chunk)
    }

    pub fn holds(&self, dataset: Serial, key: ChunkKey) -> bool {
        self.datasets.get(&dataset).is_some_and(|own| own.chunks.contains_key(&key))
    }

    pub fn holds_any_of(&self, dataset: Serial) -> bool {
        self.datasets.get(&dataset).is_some_and(|own| !own.chunks.is_empty())
    }

    /// Whether putting a dataset aside could cost any chunk, or the memory of one.
    pub fn has_anything_to_lose(&self, dataset: Serial) -> bool {
        self.holds_any_of(dataset) || !self.ghosts.are_few()
    }

    /// Drops the chunks of a dataset that the program may come back to.
    pub fn put_aside(&mut self, dataset: Serial) {
        for &slot in self.datasets.get(&dataset).into_iter().flat_map(|own| own.chunks.values()) {
            self.ghosts.add(self.entries[slot].name, self.entries[slot].last_used);
        }
        self.forget(dataset);
    }

    pub fn forget(&mut self, dataset: Serial) {
        for slot in self.datasets.remove(&dataset).into_iter().flat_map(|own| own.chunks.into_values()) {
            self.unlink(slot);
            self.entries.remove(slot);
        }
        // What was learned of the program stays, for its next file.
        if self.datasets.is_empty() {
            self.entries = Slab::new();
            if !self.ghosts.are_few() {
                self.ghosts = Ghosts::default();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::Grid;

    impl Evictable for () {}

    const CHUNK: u64 = 256 * KIB;

    struct Reader {
        cache: Replacement<()>,
        budget: u64,
        peak: u64,
        returns: u32,
        is_scattered: bool,
    }

    impl Reader {
        fn new(budget: u64) -> Self {
            Self { cache: Replacement::default(), budget, peak: 0, returns: 1, is_scattered: false }
        }

        /// Reads a sixteenth of each of these chunks, and counts the misses.
        fn misses(&mut self, reads: impl IntoIterator<Item = (u64, u64)>) -> usize {
            let grid = Grid::new(&[1], &[u64::MAX]);
            let missed = reads.into_iter().filter(|&(dataset, chunk)| {
                let name = (Serial(dataset), grid.last_key(&[chunk + 1]).unwrap());
                let is_miss = self.cache.hit(name.0, name.1, CHUNK / 16).is_none();
                if is_miss {
                    let miss = Miss {
                        bytes: CHUNK as usize,
                        wanted: CHUNK as usize / 16,
                        returns: self.returns,
                        is_scattered: self.is_scattered,
                    };
                    let admission = self.cache.miss(name, miss, self.budget, self.budget - self.cache.bytes());
                    while self.cache.bytes() + CHUNK > self.budget && self.cache.evict_oldest() {}
                    self.cache.insert(name, (), CHUNK, admission);
                    self.peak = self.peak.max(self.cache.bytes());
                }
                is_miss
            });
            missed.count()
        }
    }

    fn passes(dataset: u64, chunks: std::ops::Range<u64>, times: usize) -> impl Iterator<Item = (u64, u64)> {
        std::iter::repeat_n(chunks, times).flatten().map(move |chunk| (dataset, chunk))
    }

    fn random(dataset: u64, chunks: u64, reads: u64) -> impl Iterator<Item = (u64, u64)> {
        let mix = |n: u64| (n ^ n >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (0..reads).map(move |n| (dataset, (mix(mix(mix(n + dataset * reads))) >> 32) % chunks))
    }

    #[test]
    fn a_loop_is_held_from_its_third_pass_and_let_go_when_it_ends() {
        let mut reader = Reader::new(1024 * MIB);
        assert!(reader.misses(passes(0, 0..800, 1)) == 800 && reader.peak <= TRIAL);
        reader.misses(passes(0, 0..800, 2));
        assert_eq!(reader.misses(passes(0, 0..800, 5)), 0);
        reader.misses(passes(1, 0..4000, 1));
        assert!(reader.cache.bytes() <= TRIAL && reader.peak < 202 * MIB);
    }

    #[test]
    fn chunks_that_need_many_returns_are_held_in_a_long_loop_but_not_for_a_few_visits() {
        let mut reader = Reader { returns: 16, ..Reader::new(1024 * MIB) };
        reader.misses(random(0, 256, 1200));
        assert!(reader.peak <= TRIAL);
        reader.misses(passes(1, 0..100, 19));
        assert_eq!(reader.misses(passes(1, 0..100, 5)), 0);
    }

    #[test]
    fn most_chunks_of_a_small_dataset_that_is_read_at_random_are_loaded_once() {
        let mut reader = Reader { is_scattered: true, ..Reader::new(1024 * MIB) };
        assert!(reader.misses(random(0, 100, 3000)) < 140);
    }

    #[test]
    fn a_loop_beyond_the_budget_keeps_a_part_of_itself() {
        let mut reader = Reader::new(100 * MIB);
        reader.misses(passes(0, 0..600, 3));
        assert!(reader.misses(passes(0, 0..600, 1)) < 220);
    }

    #[test]
    fn random_reads_over_far_more_than_the_budget_take_little_room() {
        for budget in [4 * MIB, 16 * MIB, 256 * MIB] {
            let mut reader = Reader::new(budget);
            reader.misses(random(0, 10 * budget / CHUNK, 50_000));
            assert!(reader.peak <= 3 * MIB, "{} of {budget}", reader.peak);
        }
    }

    #[test]
    fn each_later_layer_or_dataset_is_loaded_once_in_the_room_of_the_first() {
        let mut reader = Reader::new(1024 * MIB);
        reader.misses(passes(0, 0..72, 32));
        assert!(reader.misses((1..10).flat_map(|layer| passes(0, layer * 72..layer * 72 + 72, 32))) < 9 * 74);
        assert!(reader.misses((1..50).flat_map(|dataset| random(dataset, 32, 200))) < 49 * 36);
        assert!(reader.peak <= 72 * CHUNK + TRIAL);
    }

    #[test]
    fn a_scan_does_not_displace_a_loop_beside_it() {
        let mut reader = Reader::new(1024 * MIB);
        let mixed = |from: u64| (from..from + 500).flat_map(|n| passes(1, 3 * n..3 * n + 3, 1).chain([(0, n % 48)]));
        reader.misses(mixed(0));
        assert!(reader.misses(mixed(500)) == 1500 && reader.peak < 16 * MIB);
    }
}
