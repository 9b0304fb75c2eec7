//! A memory of the chunks that were read and are not held, which tells a return from a first visit.

use std::hash::{BuildHasher, Hash};

/// A chunk is remembered for this many misses. A longer loop is not seen as one.
const REMEMBERED: u32 = 1 << 15;
/// With twice as many slots as chunks, in sets of four, about one in twenty is forgotten early.
const WAYS: usize = 4;
const SETS: usize = 2 * REMEMBERED as usize / WAYS;
/// The table starts at this many sets, and grows with the misses.
const FIRST_SETS: usize = 64;
/// So many take 80 KiB, which a program that has no file open does not miss.
const FEW_SETS: usize = 1024;

/// The cache's three clocks.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub misses: u64,
    /// The bytes of the chunks that were missed.
    pub loaded: u64,
    /// Stands for time, and runs alike whether reads hit or miss.
    pub work: u64,
}

pub struct Return {
    /// How long ago the chunk was last used.
    pub wait: Moment,
    /// How often it has been missed since its first visit.
    pub returns: u32,
}

#[derive(Clone, Copy, Default)]
struct Ghost {
    /// 0 in a free slot.
    hash: u32,
    /// With bytes in KiB. All wrap around.
    clocks: [u32; 3],
    returns: u32,
}

#[derive(Default)]
pub struct Ghosts {
    sets: Vec<[Ghost; WAYS]>,
    added: usize,
}

fn ghost(chunk: impl Hash, at: Moment) -> Ghost {
    let hash = rustc_hash::FxBuildHasher.hash_one(chunk).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let clocks = [at.misses as u32, (at.loaded >> 10) as u32, (at.work >> 10) as u32];
    Ghost { hash: ((hash >> 32) as u32).max(1), clocks, returns: 0 }
}

impl Ghosts {
    pub fn are_few(&self) -> bool {
        self.sets.len() <= FEW_SETS
    }

    fn set_of(&mut self, ghost: &Ghost) -> Option<&mut [Ghost; WAYS]> {
        let index = (u64::from(ghost.hash) * self.sets.len() as u64) >> 32;
        self.sets.get_mut(index as usize)
    }

    fn find(&mut self, ghost: &Ghost) -> Option<&mut Ghost> {
        self.set_of(ghost)?.iter_mut().find(|old| old.hash == ghost.hash)
    }

    fn put(&mut self, new: Ghost) {
        let age = |old: &&mut Ghost| match old.hash {
            0 => i32::MAX,
            _ => new.clocks[0].wrapping_sub(old.clocks[0]) as i32,
        };
        if let Some(oldest) = self.set_of(&new).and_then(|set| set.iter_mut().max_by_key(age)) {
            *oldest = new;
        }
    }

    pub fn add(&mut self, chunk: impl Hash, last_used: Moment) {
        let new = ghost(chunk, last_used);
        if let Some(old) = self.find(&new) {
            old.clocks = new.clocks;
            return;
        }
        self.added += 1;
        if self.added > self.sets.len() && self.sets.len() < SETS {
            let sets = vec![[Ghost::default(); WAYS]; FIRST_SETS.max(self.sets.len() * 4)];
            std::mem::replace(&mut self.sets, sets)
                .into_iter()
                .flatten()
                .filter(|old| old.hash != 0)
                .for_each(|old| self.put(old));
        }
        self.put(new);
    }

    /// Counts a return to a chunk, unless more than `reach` bytes have been loaded since its last use.
    pub fn revisit(&mut self, chunk: impl Hash, now: Moment, reach: u64) -> Option<Return> {
        let new = ghost(chunk, now);
        let old = self.find(&new)?;
        let [misses, loaded, work] =
            [0, 1, 2].map(|clock| u64::from(new.clocks[clock].wrapping_sub(old.clocks[clock])));
        if misses > REMEMBERED.into() || loaded << 10 > reach {
            *old = Ghost::default();
            return None;
        }
        *old = Ghost { returns: old.returns.saturating_add(1), ..new };
        Some(Return { wait: Moment { misses, loaded: loaded << 10, work: work << 10 }, returns: old.returns })
    }
}
