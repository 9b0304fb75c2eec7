//! The size of one file's metadata cache, and the HDF5 configurations that bring it about.
//!
//! HDF5 charges a node of a chunk index 2 to 3 kB, but it takes about 20, so a large cache costs far more than it says.
//! Yet a cache that cannot hold an old-style group's names reloads them at every call. HDF5's hit rate shows neither,
//! so the size goes by what reloads.rs measures.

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
const SHRINK_DELAY: Duration = Duration::from_millis(250);
const SHRINK_DELAY_NS_PER_BYTE: u64 = 15;

pub struct MetadataCache {
    asked: Box<CacheConfig>,
    size: u64,
    is_fixed: bool,
    step: u64,
    changed: Instant,
    was_cut: bool,
    wrong_cuts: u32,
}

impl MetadataCache {
    pub fn new(asked: Box<CacheConfig>, fixed: Option<u64>, now: Instant) -> Self {
        let (size, is_fixed) = (fixed.unwrap_or(START), fixed.is_some());
        Self { asked, size, is_fixed, step: START, changed: now, was_cut: false, wrong_cuts: 0 }
    }

    /// The configuration that the program would read back.
    pub fn asked(&self) -> &CacheConfig {
        &self.asked
    }

    pub fn set_asked(&mut self, asked: Box<CacheConfig>) {
        self.asked = asked;
    }

    /// The size that we want.
    pub fn size(&self) -> u64 {
        self.size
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
        let delay = SHRINK_DELAY + Duration::from_nanos(self.size * SHRINK_DELAY_NS_PER_BYTE);
        let size = (self.size / 4).max(Self::least(datasets));
        if self.is_fixed || size >= self.size || now < self.changed + delay * (1 << self.wrong_cuts.min(7)) {
            return false;
        }
        if self.was_cut {
            self.wrong_cuts = 0;
        }
        (self.size, self.step, self.changed, self.was_cut) = (size, START, now, true);
        true
    }

    /// A group's heap of names is gone, and with it the reason for a large cache.
    pub fn converted(&mut self) {
        if !self.is_fixed {
            (self.size, self.step) = (START, START);
        }
    }

    pub fn config(&self) -> CacheConfig {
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

    /// The most that the program's own cache could have grown to after so many misses. It grows by one step for an
    /// epoch with enough of them.
    pub fn stock_size(&self, misses: u64) -> u64 {
        let asked = &*self.asked;
        let (mut size, most) = (asked.initial_size as u64, asked.max_size as u64);
        if asked.incr_mode != CacheConfig::OFF {
            let misses_per_step = (asked.epoch_length as f64 * (1.0 - asked.lower_hr_threshold)).max(1.0);
            let longest_step = if asked.apply_max_increment { asked.max_increment as u64 } else { most };
            for _ in 0..((misses as f64 / misses_per_step) as u64).min(LARGEST / KIB) {
                size = ((size as f64 * asked.increment) as u64).min(size + longest_step);
                if size >= most {
                    break;
                }
            }
        }
        size.min(most)
    }

    /// For the time of a group's conversion, which inserts `names` at random places into a new index.
    pub fn config_for_conversion(&self, names: u64) -> CacheConfig {
        let size = (START + 4 * names).min(LARGEST) as usize;
        CacheConfig { initial_size: size, min_size: size, max_size: size, ..self.config() }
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
    fn stocks_size_covers_every_step_that_hdf5_could_have_taken() {
        let cache = MetadataCache::new(default_config(), None, Instant::now());
        let room = |loads| cache.stock_size(loads) >> 20;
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
    fn a_fixed_size_stays() {
        let mut cache = MetadataCache::new(default_config(), Some(64 * KIB), Instant::now());
        assert!(!cache.grow(0, MIB, 0, Instant::now()));
        assert_eq!(cache.config().max_size, 64 << 10);
    }
}
