//! A memory of the chunks that were read and are not held, which tells a return from a first visit.

use std::hash::{BuildHasher, Hash};

/// A chunk is remembered for this many misses. A longer loop is not seen as one.
const REMEMBERED: u32 = 1 << 15;
/// With twice as many slots as chunks, in sets of four, about one in twenty is forgotten early.
const WAYS: usize = 4;
const SETS: usize = 2 * REMEMBERED as usize / WAYS;
/// The table starts at this many sets, and grows with the misses.
const FIRST_SETS: usize = 64;

/// The cache's three clocks.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub misses: u64,
    /// The bytes of the chunks that were missed.
    pub loaded: u64,
    /// Stands for time, and runs alike whether reads hit or miss.
    pub work: u64,
}

/// A hash, then the clocks, with bytes in KiB. All wrap around.
type Ghost = [u32; 4];

#[derive(Default)]
pub struct Ghosts {
    sets: Vec<[Ghost; WAYS]>,
    added: usize,
}

fn ghost(chunk: impl Hash, at: Moment) -> Ghost {
    let hash = rustc_hash::FxBuildHasher.hash_one(chunk).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    [((hash >> 32) as u32).max(1), at.misses as u32, (at.loaded >> 10) as u32, (at.work >> 10) as u32]
}

impl Ghosts {
    fn set_of(&mut self, ghost: &Ghost) -> Option<&mut [Ghost; WAYS]> {
        let index = (u64::from(ghost[0]) * self.sets.len() as u64) >> 32;
        self.sets.get_mut(index as usize)
    }

    fn put(&mut self, new: Ghost) {
        let age = |old: &&mut Ghost| if old[0] == 0 { i32::MAX } else { new[1].wrapping_sub(old[1]) as i32 };
        if let Some(oldest) = self.set_of(&new).and_then(|set| set.iter_mut().max_by_key(age)) {
            *oldest = new;
        }
    }

    pub fn add(&mut self, chunk: impl Hash, last_used: Moment) {
        self.added += 1;
        if self.added > self.sets.len() && self.sets.len() < SETS {
            let sets = vec![[[0; 4]; WAYS]; FIRST_SETS.max(self.sets.len() * 4)];
            std::mem::replace(&mut self.sets, sets)
                .into_iter()
                .flatten()
                .filter(|old| old[0] != 0)
                .for_each(|old| self.put(old));
        }
        self.put(ghost(chunk, last_used));
    }

    /// Forgets a chunk, and says how long ago it was last used.
    pub fn take(&mut self, chunk: impl Hash, now: Moment) -> Option<Moment> {
        let new = ghost(chunk, now);
        let old = std::mem::take(self.set_of(&new)?.iter_mut().find(|old| old[0] == new[0])?);
        let [misses, loaded, work] = [1, 2, 3].map(|clock| u64::from(new[clock].wrapping_sub(old[clock])));
        (misses <= REMEMBERED.into()).then_some(Moment { misses, loaded: loaded << 10, work: work << 10 })
    }
}
