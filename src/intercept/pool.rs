//! One thread's dataspaces, which we change, close and hand out again without telling HDF5.
//!
//! Every id here is a real one that HDF5 has open, with one reference. The pool fills with the ids that the program
//! has used for a transfer that we served.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::hdf5::{Id, Space};

/// A closed id is not handed out again until the thread has closed this many more.
const QUARANTINE: usize = 1024;
const SPARE: usize = 64;
/// Beyond this many open ones, the program is leaking them.
const MOST_OPEN: usize = 1 << 15;
/// Handing out an id pays if it is used for a transfer, and costs about as much if HDF5 has to be told of it. An
/// adoption counts for a little, so that a pool that has stopped paying is tried again.
const USED: i32 = 16;
const REVEALED: i32 = -16;
const ADOPTED: i32 = 1;
const MOST_CREDIT: i32 = 64 * USED;

/// A dataspace as the program knows it.
#[derive(Clone)]
pub struct Shadow {
    pub space: Space,
    pub references: u32,
    /// Whether the real one has another extent, or anything else that differs.
    pub has_new_extent: bool,
    pub is_changed: bool,
    /// Whether another thread's pool has it too, so that neither may change it.
    pub is_shared: bool,
}

#[derive(Default)]
pub struct Pool {
    open: FxHashMap<Id, Box<Shadow>>,
    /// In the order of closing. An id that has left the set is skipped.
    closed: VecDeque<Id>,
    closed_set: FxHashSet<Id>,
    #[expect(clippy::vec_box, reason = "they move to and from the map")]
    unused: Vec<Box<Shadow>>,
    credit: i32,
}

/// What HDF5 has to be told of an id that leaves the pool.
pub enum Revealed {
    Open(Box<Shadow>),
    Closed,
}

impl Pool {
    #[inline]
    pub fn get(&self, id: Id) -> Option<&Shadow> {
        self.open.get(&id).map(Box::as_ref)
    }

    #[inline]
    pub fn change(&mut self, id: Id) -> Option<&mut Shadow> {
        let shadow = self.open.get_mut(&id).filter(|shadow| !shadow.is_shared)?;
        shadow.is_changed = true;
        Some(shadow)
    }

    pub fn share(&mut self, id: Id) -> Option<Shadow> {
        let shadow = self.open.get_mut(&id)?;
        shadow.is_shared = true;
        Some((**shadow).clone())
    }

    pub fn has_closed(&self, id: Id) -> bool {
        self.closed_set.contains(&id)
    }

    #[inline]
    fn earn(&mut self, credit: i32) {
        self.credit = (self.credit + credit).clamp(-MOST_CREDIT, MOST_CREDIT);
    }

    #[inline]
    pub fn was_used(&mut self) {
        self.earn(USED);
    }

    pub fn has_room(&self) -> bool {
        self.open.len() < MOST_OPEN
    }

    pub fn adopt(&mut self, id: Id, shadow: Shadow) {
        self.earn(ADOPTED);
        self.open.insert(id, Box::new(shadow));
    }

    /// Gives an id to a dataspace that `fill` describes.
    #[inline]
    pub fn hand_out(&mut self, fill: impl FnOnce(&mut Space)) -> Option<Id> {
        (self.credit > 0 && self.has_room()).then_some(())?;
        let id = loop {
            (self.closed.len() > QUARANTINE).then_some(())?;
            if let Some(id) = self.closed.pop_front().filter(|id| self.closed_set.remove(id)) {
                break id;
            }
        };
        let new = || Shadow {
            space: Space::default(),
            references: 1,
            has_new_extent: true,
            is_changed: true,
            is_shared: false,
        };
        let mut shadow = self.unused.pop().unwrap_or_else(|| Box::new(new()));
        (shadow.references, shadow.has_new_extent) = (1, true);
        fill(&mut shadow.space);
        self.open.insert(id, shadow);
        Some(id)
    }

    /// Drops a reference, and says how many are left.
    #[inline]
    pub fn close(&mut self, id: Id) -> Option<u32> {
        let is_full = self.closed.len() >= QUARANTINE + SPARE;
        let shadow = self.change(id).filter(|shadow| shadow.references > 1 || !is_full)?;
        shadow.references -= 1;
        let left = shadow.references;
        if left == 0 {
            let shadow = self.open.remove(&id).filter(|_| self.unused.len() < SPARE);
            self.unused.extend(shadow);
            self.closed.push_back(id);
            self.closed_set.insert(id);
        }
        Some(left)
    }

    pub fn reveal(&mut self, id: Id) -> Option<Revealed> {
        let Some(shadow) = self.open.remove(&id) else {
            return self.closed_set.remove(&id).then_some(Revealed::Closed);
        };
        self.earn(if shadow.has_new_extent { REVEALED } else { 0 });
        Some(Revealed::Open(shadow))
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.open.keys().chain(&self.closed_set).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_id_returns_only_after_the_quarantine() {
        let (mut pool, mut last_closed, mut next_real) = (Pool::default(), FxHashMap::default(), 0);
        for closes in 0..10_000 {
            let id = pool.hand_out(|_| {}).unwrap_or_else(|| {
                next_real += 1;
                let space = Space::default();
                pool.adopt(
                    Id(next_real),
                    Shadow { space, references: 1, has_new_extent: false, is_changed: false, is_shared: false },
                );
                Id(next_real)
            });
            assert!(last_closed.insert(id, closes).is_none_or(|then| closes - then > QUARANTINE));
            assert_eq!((pool.close(id), pool.close(id)), (Some(0), None));
        }
        assert_eq!(next_real as usize, QUARANTINE + 1);
    }
}
