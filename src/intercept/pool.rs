//! One thread's dataspaces, which we change, close and hand out again without telling HDF5.
//!
//! Every id here is a real one that HDF5 has open, with one reference. The pool fills with the ids that the program
//! has used for a transfer that we served. A closed id goes through a quarantine that all threads share, since each
//! takes some of HDF5's memory, and then to whichever pool needs one.

use std::collections::VecDeque;

use super::creators::Site;
use crate::hdf5::{Id, IdMap, Space};
use crate::ledger;
use crate::system::lock::Lock;

/// A closed id is not handed out again until the program has closed this many more.
const QUARANTINE: usize = 1024;
/// So many may wait that have served their time. HDF5 is left to close any more.
const SPARE: usize = 64;
/// Ids enter and leave the quarantine this many at a time, so that its lock is a small part of an append's cost.
const BATCH: usize = 16;
const RECENT: usize = 4;
/// Beyond this many open ones, the program is leaking them.
const MOST_OPEN: usize = 1 << 15;
/// While a pool has any id, each call with a dataspace has to look there. So it is emptied after this many transfers in
/// a row that we did not serve, and one more for each pooled id.
const USELESS: usize = 64;
/// Handing out an id pays if it is used for a transfer, and costs about as much if HDF5 has to be told of it. An
/// adoption counts for a little, so that a pool that has stopped paying is tried again.
const USED: i32 = 16;
const REVEALED: i32 = -16;
const ADOPTED: i32 = 1;
const MOST_CREDIT: i32 = 64 * USED;

/// A dataspace as the program knows it.
#[derive(Clone, Default)]
pub struct Shadow {
    pub space: Space,
    pub references: u32,
    /// Whether the real one has another extent, or anything else that differs.
    pub has_new_extent: bool,
    pub is_changed: bool,
    /// Whether another thread's pool has it too, so that neither may change it.
    pub is_shared: bool,
    /// The call that got it from the pool, if one did.
    pub made_by: Option<Site>,
}

/// Closed ids, in the order of their arrival.
#[derive(Default)]
pub struct Quarantine {
    pub ids: VecDeque<Id>,
    /// How many pools there are.
    pub pools: usize,
}

impl Quarantine {
    /// A batch from each other pool may have arrived after an id, and yet have been closed before it.
    fn length(&self) -> usize {
        QUARANTINE + self.pools.saturating_sub(1) * BATCH
    }
}

#[derive(Default)]
pub struct Pool {
    /// The open ones. A dataspace that lives for one append is found without a hash.
    recent_ids: [Option<Id>; RECENT],
    recent: [Shadow; RECENT],
    older: IdMap<Shadow>,
    /// Closed ones, on their way to the quarantine and back from it.
    closed: Vec<Id>,
    spare: Vec<Id>,
    credit: i32,
    /// Transfers that HDF5 has made since the last one that we served.
    idle: u32,
    /// Open ids that have left since the last census, and the calls that had got them from the pool.
    departed: Vec<(Id, Site)>,
}

/// What HDF5 has to be told of an id that leaves the pool.
#[expect(clippy::large_enum_variant, reason = "it is only ever returned, and a box would take a lock")]
pub enum Revealed {
    Open(Shadow),
    Closed,
}

impl Pool {
    #[inline(always)]
    fn recent_place(&self, id: Option<Id>) -> Option<usize> {
        self.recent_ids.iter().position(|&recent| recent == id)
    }

    #[inline(always)]
    pub fn get(&self, id: Id) -> Option<&Shadow> {
        self.recent_place(Some(id)).map_or_else(|| self.older.get(&id), |place| self.recent.get(place))
    }

    #[inline(always)]
    fn get_mut(&mut self, id: Id) -> Option<&mut Shadow> {
        self.recent_place(Some(id)).map_or_else(|| self.older.get_mut(&id), |place| self.recent.get_mut(place))
    }

    #[inline(always)]
    pub fn change(&mut self, id: Id) -> Option<&mut Shadow> {
        let shadow = self.get_mut(id).filter(|shadow| !shadow.is_shared)?;
        shadow.is_changed = true;
        Some(shadow)
    }

    pub fn share(&mut self, id: Id) -> Option<Shadow> {
        let shadow = self.get_mut(id)?;
        shadow.is_shared = true;
        Some(shadow.clone())
    }

    #[inline]
    fn earn(&mut self, credit: i32) {
        self.credit = (self.credit + credit).clamp(-MOST_CREDIT, MOST_CREDIT);
    }

    #[inline]
    pub fn was_used(&mut self) {
        self.earn(USED);
        self.idle = 0;
    }

    /// Counts a transfer that HDF5 makes, and says whether the pool has been of no use for long.
    pub fn was_passed(&mut self, pooled: usize) -> bool {
        self.idle = self.idle.saturating_add(1);
        self.idle as usize >= USELESS + pooled
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.older.len() < MOST_OPEN
    }

    #[cold]
    fn make_place(&mut self) -> usize {
        let ids = std::mem::take(&mut self.recent_ids).into_iter().flatten();
        self.older.extend(ids.zip(std::mem::take(&mut self.recent)));
        0
    }

    pub fn adopt(&mut self, id: Id, shadow: Shadow) {
        self.earn(ADOPTED);
        self.idle = 0;
        self.older.insert(id, shadow);
    }

    /// Sends closed ids to the quarantine, and takes some that have served their time.
    #[inline(never)]
    fn exchange(&mut self, quarantine: &Lock<Quarantine>) {
        let mut quarantine = quarantine.lock();
        if quarantine.ids.len() < quarantine.length() + SPARE {
            quarantine.ids.extend(&self.closed);
            self.closed.clear();
        }
        let free = quarantine.ids.len().saturating_sub(quarantine.length());
        self.spare.extend(quarantine.ids.drain(..free.min(BATCH - self.spare.len())));
    }

    /// Gives an id to a new dataspace, in which everything is selected.
    #[inline(always)]
    pub fn hand_out(&mut self, extent: &[u64], most: &[u64], site: Site, quarantine: &Lock<Quarantine>) -> Option<Id> {
        if self.credit <= 0 || !self.has_room() {
            return None;
        }
        if self.spare.is_empty() {
            self.exchange(quarantine);
        }
        let id = *self.spare.last()?;
        let place = self.recent_place(None).unwrap_or_else(|| self.make_place());
        let shadow = &mut self.recent[place];
        (shadow.references, shadow.has_new_extent, shadow.is_changed, shadow.is_shared) = (1, true, true, false);
        shadow.space.reset(extent, most);
        shadow.made_by = Some(site);
        self.recent_ids[place] = self.spare.pop();
        Some(id)
    }

    /// Drops a reference, and says how many are left.
    #[inline(always)]
    pub fn close(&mut self, id: Id, quarantine: &Lock<Quarantine>) -> Option<u32> {
        if self.closed.len() == BATCH {
            self.exchange(quarantine);
        }
        let is_full = self.closed.len() == BATCH;
        let shadow = self.change(id).filter(|shadow| shadow.references > 1 || !is_full)?;
        shadow.references -= 1;
        let left = shadow.references;
        if left == 0 {
            match self.recent_place(Some(id)) {
                Some(place) => self.recent_ids[place] = None,
                None => self.forget_older(id),
            }
            self.closed.push(id);
        }
        Some(left)
    }

    #[cold]
    fn forget_older(&mut self, id: Id) {
        self.older.remove(&id);
    }

    fn forget_closed(&mut self, id: Id) -> bool {
        let before = self.closed.len() + self.spare.len();
        self.closed.retain(|&other| other != id);
        self.spare.retain(|&other| other != id);
        self.closed.len() + self.spare.len() < before
    }

    pub fn reveal(&mut self, id: Id) -> Option<Revealed> {
        let recent = self.recent_place(Some(id)).inspect(|&place| self.recent_ids[place] = None);
        let Some(shadow) =
            recent.map(|place| std::mem::take(&mut self.recent[place])).or_else(|| self.older.remove(&id))
        else {
            return self.forget_closed(id).then_some(Revealed::Closed);
        };
        self.earn(if shadow.has_new_extent { REVEALED } else { 0 });
        self.departed.extend(shadow.made_by.filter(|_| ledger::counts_calls()).map(|site| (id, site)));
        Some(Revealed::Open(shadow))
    }

    /// What HDF5 cannot tell of ids: who has got one from the pool, or `None` if the program has closed it. Later news
    /// of an id comes later.
    pub fn census(&mut self) -> impl Iterator<Item = (Id, Option<Site>)> {
        let departed = std::mem::take(&mut self.departed).into_iter().map(|(id, site)| (id, Some(site)));
        departed.chain(self.ids().filter_map(|id| match self.get(id) {
            None => Some((id, None)),
            Some(shadow) => Some((id, Some(shadow.made_by?))),
        }))
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.closed.iter().chain(&self.spare).chain(self.recent_ids.iter().flatten()).chain(self.older.keys()).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::intercept::creators::Creator;

    #[test]
    fn a_closed_id_returns_only_after_the_quarantine_and_more_pools_take_few_more_ids() {
        for pools in [1, 2, 64] {
            let quarantine = Lock::new(Quarantine { pools, ..Quarantine::default() });
            let mut all: Vec<Pool> = (0..pools).map(|_| Pool::default()).collect();
            let (mut last_closed, mut next_real) = (IdMap::default(), 0);
            for closes in 0..50_000_usize {
                // Some pools are busy, and others keep what they have closed for long.
                let pool = &mut all[if closes % 3 == 0 { closes / 3 % pools } else { 0 }];
                let site = Site { creator: Creator::SCALAR, caller: 0 };
                let id = pool.hand_out(&[1], &[1], site, &quarantine).unwrap_or_else(|| {
                    next_real += 1;
                    pool.adopt(Id(next_real), Shadow { references: 1, ..Shadow::default() });
                    Id(next_real)
                });
                assert!(last_closed.insert(id, closes).is_none_or(|then| closes - then > QUARANTINE));
                if pool.close(id, &quarantine).is_none() {
                    assert!(matches!(pool.reveal(id), Some(Revealed::Open(_))));
                }
                assert_eq!(pool.close(id, &quarantine), None);
            }
            assert!(next_real as usize <= QUARANTINE + 3 * pools * BATCH, "{next_real} for {pools}");
        }
    }
}
