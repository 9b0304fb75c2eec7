//! How much time a larger metadata cache would save, from the blocks that libhdf5 reads a second time.
//!
//! If `d` bytes were loaded between two loads of one block, a cache larger by `d` would have kept it. A sample of
//! those distances, each weighted by what its reload cost, gives the saving for every size at once.

use std::hash::{BuildHasher, Hash};
use std::time::Instant;

use super::blocks::MetadataBlock;
use crate::{KIB, MIB};

/// One block is followed for each this many bytes, and every larger block.
const SAMPLE_BYTES: u64 = 4 * KIB;
/// A file that has loaded less cannot have filled its cache, and most never do.
const FIRST_BYTES: u64 = 64 * KIB;
/// Enough samples to span half the largest cache that HDF5 allows; larger blocks reach further.
const HISTORY_SLOTS: usize = 16384;
/// Beyond the system call, a load allocates, checks and decodes the block, and evicts another.
const LOAD_NS: f64 = 750.0;
const LOAD_NS_PER_BYTE: f64 = 0.25;
/// A verdict is due once reloads have cost this much: about a hundred small ones, or one of a megabyte.
const VERDICT_NS: f64 = 500_000.0;
/// Growth must speed the program up by this share for each MiB of real memory. It is cheaper when it would end most
/// loads: then the working set fits and growth is over, whereas a huge index offers a little more at every size.
const PRICE_PER_MIB: f64 = 0.06;
const PRICE_PER_MIB_TO_FIT: f64 = 0.02;
const MOST_LOADS: f64 = 0.7;
/// The first few MiB go for a quarter of the price, since a program would hardly notice them.
const CHEAP_MIB: f64 = 4.0;

/// When the sampled blocks of a library's files were last loaded.
#[derive(Default)]
pub struct LoadHistory {
    /// A block's hash, and its file's count of loaded bytes at the time. Empty until first used.
    slots: Vec<(u32, u32)>,
    /// In all files, which shares out the time among them.
    loads: u64,
}

#[derive(Clone, Copy, Default)]
struct Distances {
    cost_ns: f64,
    longest: u64,
}

/// The reloads of one file.
#[derive(Default)]
pub struct Reloads {
    /// Since the file was opened.
    loads: u64,
    loaded_bytes: u64,
    /// What a small read takes on this file's storage.
    latency_ns: f64,
    /// By the power of two of the distance, up to 128 MiB. Older evidence fades.
    by_distance: [Distances; 28],
    elapsed_ns: f64,
    all_loads_ns: f64,
    bytes: f64,
    memory: f64,
    /// Since the last verdict: the reloads' cost, when it was, and the loads until then here and in all files.
    new_cost_ns: f64,
    was_overdue: bool,
    since: Option<(Instant, u64, u64)>,
}

impl LoadHistory {
    /// Notes a load, and gives the file's byte count at the block's previous one.
    fn swap(&mut self, hash: u64, now: u32) -> Option<u32> {
        if self.slots.is_empty() {
            self.slots = vec![(0, 0); HISTORY_SLOTS];
        }
        let tag = (hash >> 32) as u32 | 1;
        let (found, then) = std::mem::replace(&mut self.slots[(hash >> 16) as usize % HISTORY_SLOTS], (tag, now));
        (found == tag).then_some(then)
    }
}

impl Reloads {
    pub fn loads(&self) -> u64 {
        self.loads
    }

    #[inline]
    pub fn loaded_bytes(&self) -> u64 {
        self.loaded_bytes
    }

    /// One slow read, such as when the process was descheduled, moves the estimate only a little.
    pub fn timed(&mut self, ns: f64) {
        self.latency_ns += (ns.min(4.0 * self.latency_ns.max(LOAD_NS)) - self.latency_ns) / 4.0;
    }

    /// `place` tells the block from all others in the library. Says whether a verdict is due.
    pub fn loaded(&mut self, history: &mut LoadHistory, place: impl Hash, block: MetadataBlock) -> bool {
        self.loads += 1;
        self.loaded_bytes += block.bytes;
        if self.loaded_bytes < FIRST_BYTES {
            return false;
        }
        self.since.get_or_insert_with(|| (Instant::now(), self.loads, history.loads));
        history.loads += 1;
        self.bytes += block.bytes as f64;
        self.memory += block.memory as f64;
        let load_ns = self.latency_ns + LOAD_NS + LOAD_NS_PER_BYTE * block.bytes as f64;
        self.all_loads_ns += load_ns;

        let hash = rustc_hash::FxBuildHasher.hash_one(rustc_hash::FxBuildHasher.hash_one(place));
        if hash % SAMPLE_BYTES >= block.bytes {
            return false;
        }
        // In units of 64 bytes, 32 bits wrap only after far more than any cache holds.
        let now = (self.loaded_bytes / 64) as u32;
        let Some(then) = history.swap(hash, now) else { return false };
        let distance = u64::from(now.wrapping_sub(then)) * 64;
        let Some(distances) = self.by_distance.get_mut(distance.max(1).ilog2() as usize) else { return false };
        let stands_for = (SAMPLE_BYTES as f64 / block.bytes as f64).max(1.0);
        let cost_ns = stands_for * load_ns;
        distances.cost_ns += cost_ns;
        distances.longest = distances.longest.max(distance);
        self.new_cost_ns += cost_ns;
        self.is_due()
    }

    pub fn is_due(&self) -> bool {
        self.new_cost_ns >= VERDICT_NS
    }

    /// True once for each verdict that a long call keeps waiting.
    pub fn is_overdue(&mut self) -> bool {
        self.new_cost_ns >= 2.0 * VERDICT_NS && !std::mem::replace(&mut self.was_overdue, true)
    }

    /// The longest distance that a cache of `size` should grow to span, or 0. In a file that is being written, a
    /// reload also cost a write.
    pub fn decide_growth(&mut self, history: &LoadHistory, now: Instant, size: u64, is_written: bool) -> u64 {
        let Some((began, loads, all_loads)) = self.since.replace((now, self.loads, history.loads)) else { return 0 };
        let share = (self.loads - loads) as f64 / (history.loads - all_loads).max(1) as f64;
        self.elapsed_ns += share * now.saturating_duration_since(began).as_nanos() as f64;
        (self.new_cost_ns, self.was_overdue) = (0.0, false);

        let weighed_mib = |bytes: u64| {
            let mib = bytes as f64 * self.memory / self.bytes / MIB as f64;
            mib - 0.75 * mib.min(CHEAP_MIB)
        };
        let (mut reloads_ns, mut best) = (0.0, (0.0, 0));
        for distances in self.by_distance.iter().filter(|distances| distances.cost_ns > 0.0) {
            reloads_ns += distances.cost_ns;
            let saved_ns = reloads_ns * if is_written { 2.0 } else { 1.0 };
            // The costs are estimates, and may exceed the time that passed.
            let speedup = saved_ns / (self.elapsed_ns - saved_ns).max(self.elapsed_ns / 100.0);
            let price = if reloads_ns >= MOST_LOADS * self.all_loads_ns { PRICE_PER_MIB_TO_FIT } else { PRICE_PER_MIB };
            let profit = speedup - price * (weighed_mib(size + distances.longest) - weighed_mib(size));
            if profit > best.0 {
                best = (profit, distances.longest);
            }
        }
        self.fade(0.9);
        best.1
    }

    /// What was seen at one size says nothing about another.
    pub fn resized(&mut self, history: &LoadHistory, now: Instant) {
        self.fade(0.0);
        (self.new_cost_ns, self.was_overdue, self.since) = (0.0, false, Some((now, self.loads, history.loads)));
    }

    fn fade(&mut self, kept: f64) {
        for distances in &mut self.by_distance {
            *distances = if kept > 0.0 {
                Distances { cost_ns: distances.cost_ns * kept, ..*distances }
            } else {
                Distances::default()
            };
        }
        self.elapsed_ns *= kept;
        self.all_loads_ns *= kept;
        self.bytes *= kept;
        self.memory *= kept;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The first growth asked for, when each load of one of `blocks` comes with `ns_per_load` of time.
    fn first_growth(blocks: impl Iterator<Item = u64>, block: MetadataBlock, ns_per_load: u64) -> Option<u64> {
        let (mut history, mut reloads, start) = (LoadHistory::default(), Reloads::default(), Instant::now());
        blocks.zip(1..).find_map(|(number, loads)| {
            let now = start + Duration::from_nanos(loads * ns_per_load);
            let due = reloads.loaded(&mut history, number * block.bytes, block);
            due.then(|| reloads.decide_growth(&history, now, 256 * KIB, false)).filter(|&growth| growth > 0)
        })
    }

    const NODE: MetadataBlock = MetadataBlock { bytes: 3000, memory: 24_000, name_heap: 0 };

    #[test]
    fn a_loop_over_a_modest_working_set_gets_room_for_it() {
        let growth = first_growth((0..300).cycle().take(5000), NODE, 6000).unwrap();
        assert!(growth.abs_diff(300 * 3000) < 1000, "{growth}");
    }

    #[test]
    fn two_huge_heaps_get_room_after_a_few_reloads() {
        let heap = MetadataBlock { bytes: 23 * MIB, memory: 46 * MIB, name_heap: 0 };
        assert_eq!(first_growth([0, 1].into_iter().cycle().take(12), heap, 7_000_000), Some(46 * MIB));
    }

    #[test]
    fn nothing_grows_for_a_scan_a_random_walk_over_a_huge_index_or_an_idle_program() {
        let random = (0..200_000u64).map(|n| n.wrapping_mul(n).wrapping_mul(0x9e37_79b9_7f4a_7c15) % 17_509);
        assert_eq!(first_growth(random, NODE, 10_000), None);
        assert_eq!(first_growth(0..100_000, NODE, 4000), None);
        assert_eq!(first_growth((0..300).cycle().take(50_000), NODE, 1_000_000), None);
    }
}
