//! The size of one file's metadata cache, and the HDF5 configurations that bring it about.
//!
//! A cache is *lean* while an eviction can hurt nobody. Once a flushed file has dirty metadata, an eviction writes
//! part of it and tears what was flushed, so the cache is *roomy*: no smaller than it would be without us.

use std::time::{Duration, Instant};

use crate::hdf5::CacheConfig;
use crate::{KIB, MIB};

/// Holds the paths through a few indexes. Below this, ordinary calls begin to evict their own entries.
const START: u64 = 256 * KIB;
/// A busy dataset keeps its header and a path through its chunk index in use.
const PER_DATASET: u64 = 8 * KIB;
/// HDF5 refuses more.
const LARGEST: u64 = 128 * MIB;
/// A grown cache is cut after this long, to see whether it is still needed: the time for a program to change phase,
/// plus about thirty times what refilling would take. Each cut that proves wrong doubles the wait.
const PATIENCE: Duration = Duration::from_millis(250);
const PATIENCE_NS_PER_BYTE: u64 = 15;

pub struct MetadataCache {
    /// What the program would read back.
    pub asked: Box<CacheConfig>,
    /// The size that we want.
    pub size: u64,
    is_fixed: bool,
    step: u64,
    changed: Instant,
    was_cut: bool,
    wrong_cuts: u32,
    /// The most that HDF5's own control has given the cache.
    room_seen: u64,
    has_converted: bool,
}

impl MetadataCache {
    pub fn new(asked: Box<CacheConfig>, fixed: Option<u64>, now: Instant) -> Self {
        let (size, is_fixed) = (fixed.unwrap_or(START), fixed.is_some());
        Self {
            asked,
            size,
            is_fixed,
            step: START,
            changed: now,
            was_cut: false,
            wrong_cuts: 0,
            room_seen: 0,
            has_converted: false,
        }
    }

    fn least(datasets: usize) -> u64 {
        (START + PER_DATASET * datasets as u64).min(LARGEST)
    }

    /// Grows from `limit` to span the distance between reloads, and to what the open datasets need. Says whether the
    /// size changed.
    ///
    /// The need is somewhere between the larger of the two and their sum. Room to spare would fill with entries that
    /// take eight times their size, so it is approached in steps that double.
    pub fn grow(&mut self, limit: u64, distance: u64, datasets: usize, now: Instant) -> bool {
        if distance >= limit {
            self.step = START;
        }
        let wanted = if distance > 0 { limit.max(distance) + self.step.min(distance) } else { 0 };
        let size = wanted.clamp(Self::least(datasets), LARGEST);
        if self.is_fixed || size <= self.size {
            return false;
        }
        self.step = (2 * self.step).min(LARGEST);
        self.wrong_cuts += u32::from(std::mem::take(&mut self.was_cut));
        (self.size, self.changed) = (size, now);
        true
    }

    /// Cuts the size if it is time to try. Says whether it changed.
    pub fn shrink(&mut self, datasets: usize, now: Instant) -> bool {
        let patience = PATIENCE + Duration::from_nanos(self.size * PATIENCE_NS_PER_BYTE);
        let size = (self.size / 4).max(Self::least(datasets));
        if self.is_fixed || size >= self.size || now < self.changed + patience * (1 << self.wrong_cuts.min(7)) {
            return false;
        }
        if self.was_cut {
            self.wrong_cuts = 0;
        }
        (self.size, self.step, self.changed, self.was_cut) = (size, START, now, true);
        true
    }

    /// A group's heap of names is gone, and with it the reason for a large cache. Without us, the cache would have
    /// room for that heap, which now goes to dirty entries.
    pub fn converted(&mut self, names: u64) {
        self.has_converted = true;
        self.saw_room((self.asked.initial_size as u64 + 2 * names).min(self.asked.max_size as u64));
        if !self.is_fixed {
            (self.size, self.step) = (START, START);
        }
    }

    /// Whether a clean cache that holds this much is worth emptying.
    pub fn is_bloated(&self, held: u64) -> bool {
        held > 2 * self.size
    }

    pub fn saw_room(&mut self, limit: u64) {
        self.room_seen = self.room_seen.max(limit);
    }

    pub fn lean(&self) -> CacheConfig {
        CacheConfig {
            set_initial_size: true,
            initial_size: self.size as usize,
            min_size: self.size as usize,
            max_size: if self.is_fixed { self.size } else { LARGEST } as usize,
            min_clean_fraction: 0.01,
            incr_mode: CacheConfig::OFF,
            decr_mode: CacheConfig::OFF,
            // HDF5 makes room at once for an entry that would swamp the cache, where we would wait for its reload.
            flash_incr_mode: CacheConfig::FLASH_ADD_SPACE,
            flash_multiple: 1.0,
            flash_threshold: 0.5,
            ..*self.asked
        }
    }

    /// The program's own configuration, from a size that its cache cannot have outgrown.
    ///
    /// That cache grows by one step for an epoch with enough misses, and each of its misses was one of our `loads`.
    /// It also grows for large entries, by less than twice their size, and ours holds those.
    pub fn roomy(&self, loads: u64, datasets: usize) -> CacheConfig {
        let asked = &*self.asked;
        let (mut room, most) = (asked.initial_size as u64, asked.max_size as u64);
        if asked.incr_mode != CacheConfig::OFF {
            let misses_per_step = (asked.epoch_length as f64 * (1.0 - asked.lower_hr_threshold)).max(1.0);
            let longest_step = if asked.apply_max_increment { asked.max_increment as u64 } else { most };
            for _ in 0..((loads as f64 / misses_per_step) as u64).min(LARGEST / KIB) {
                room = ((room as f64 * asked.increment) as u64).min(room + longest_step);
                if room >= most {
                    break;
                }
            }
        }
        if self.size > Self::least(datasets) {
            room += 2 * self.size;
        }
        // Finished chunks are stored sooner than without us, which dirties their indexes sooner.
        let room = room.min(most) + PER_DATASET * datasets as u64;
        let room = room.max(self.room_seen).max(self.size).min(LARGEST) as usize;
        CacheConfig {
            set_initial_size: true,
            initial_size: room,
            min_size: asked.min_size.max(self.size as usize),
            max_size: asked.max_size.max(room),
            // Ageing out would write a converted group's dirty nodes, which stay unused for long.
            decr_mode: if self.has_converted { CacheConfig::OFF } else { asked.decr_mode },
            // Our epochs begin at another moment than the program's would. Ten is HDF5's limit.
            epochs_before_eviction: (asked.epochs_before_eviction + 1).min(10),
            ..*asked
        }
    }

    /// For the time of a group's conversion, which inserts `names` at random places into a new index.
    pub fn spacious(&self, names: u64) -> CacheConfig {
        let size = (START + 4 * names).min(LARGEST) as usize;
        CacheConfig { initial_size: size, min_size: size, max_size: size, ..self.lean() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn default_config() -> Box<CacheConfig> {
        Box::new(CacheConfig {
            initial_size: 2 << 20,
            min_size: 1 << 20,
            max_size: 32 << 20,
            incr_mode: 1,
            epoch_length: 50_000,
            lower_hr_threshold: 0.9,
            increment: 2.0,
            apply_max_increment: true,
            max_increment: 4 << 20,
            ..CacheConfig::blank()
        })
    }

    #[test]
    fn the_room_covers_every_step_that_hdf5_could_have_taken() {
        let cache = MetadataCache::new(default_config(), None, Instant::now());
        let room = |loads| cache.roomy(loads, 0).initial_size >> 20;
        assert_eq!([0, 4000, 5001, 10_001, 15_001, 10_000_000].map(room), [2, 2, 4, 8, 12, 32]);
    }

    #[test]
    fn a_cut_that_proves_wrong_makes_the_next_wait_longer() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let mut cache = MetadataCache::new(default_config(), None, start);
        assert!(cache.grow(0, 4 * MIB - START, 0, at(0)));
        assert!(!cache.shrink(0, at(300)) && cache.shrink(0, at(400)) && cache.size == MIB);
        assert!(cache.grow(0, 4 * MIB - START, 0, at(400)));
        assert!(!cache.shrink(0, at(900)) && cache.shrink(0, at(1100)));
        assert!(cache.shrink(0, at(2000)) && cache.size == START && !cache.shrink(0, at(9000)));
    }

    #[test]
    fn a_fixed_size_stays_but_still_gives_dirty_metadata_its_room() {
        let mut cache = MetadataCache::new(default_config(), Some(64 * KIB), Instant::now());
        assert!(!cache.grow(0, MIB, 0, Instant::now()));
        assert_eq!((cache.lean().max_size, cache.roomy(0, 0).initial_size), (64 << 10, 2 << 20));
    }
}
