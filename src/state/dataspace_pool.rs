//! One thread's pool of dataspaces, which the fast path changes, closes and hands out again without telling HDF5.
//!
//! An append makes and closes two dataspaces, which takes HDF5 longer than the write. Every id here is a real one that
//! HDF5 has open, with one reference. The pool fills with the ids that the program has used for a transfer that we
//! served. A closed id goes through a quarantine, so that a program that uses it by mistake still gets an error, and
//! then to whichever pool needs one. All threads share the quarantine, since each id takes some of HDF5's memory.

use std::collections::VecDeque;

use crate::api::CallSite;
use crate::hdf5::{Id, IdMap, SelectionKind, Space};
use crate::stats;
use crate::sys::lock::Lock;
use crate::sys::sync::smaller_in_model;

/// A closed id is not handed out again until the program has closed this many more.
pub(super) const QUARANTINE: usize = smaller_in_model(1024, 0);
/// So many may wait that have served their time. HDF5 is left to close any more.
const SPARE: usize = smaller_in_model(64, 2);
/// Ids enter and leave the quarantine this many at a time, so that its lock is a small part of an append's cost.
pub(super) const BATCH: usize = smaller_in_model(16, 1);
/// An append has no more open at once.
const RECENT: usize = 4;
/// Beyond this many open ones, the program is leaking them.
const MOST_OPEN: usize = 1 << 15;
/// While a pool has any id, each call with a dataspace has to look there. So it is emptied after this many transfers in
/// a row that we did not serve, and one more for each pooled id.
const USELESS: usize = 64;
/// Handing out an id pays if it is used for a transfer, and costs about as much if HDF5 has to be told of it. An
/// adoption counts for a little, so that a pool that has stopped paying is tried again.
const USED: i32 = 16;
const HANDED_BACK: i32 = -16;
const ADOPTED: i32 = 1;
const MOST_CREDIT: i32 = 64 * USED;

/// What HDF5 would have to be told, for its dataspace to be the program's.
#[derive(Clone, Copy, Default, PartialEq)]
enum Difference {
    #[default]
    None,
    SelectionOrReferences,
    Everything,
}

/// A dataspace as the program knows it.
#[derive(Clone, Default)]
pub struct PooledSpace {
    space: Space,
    references: u32,
    difference: Difference,
    /// Whether another thread's pool has it too, so that neither may change it.
    is_shared: bool,
    /// The call that got it from the pool, if one did.
    made_by: Option<CallSite>,
}

impl PooledSpace {
    /// For a dataspace of one reference, in whose real self everything is selected.
    pub fn adopted(space: Space) -> Self {
        let is_whole = space.selection == SelectionKind::All;
        let difference = if is_whole { Difference::None } else { Difference::SelectionOrReferences };
        Self { space, references: 1, difference, is_shared: false, made_by: None }
    }

    #[inline(always)]
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// Only for one that has just been handed out.
    #[inline(always)]
    pub fn space_mut(&mut self) -> &mut Space {
        &mut self.space
    }

    #[inline(always)]
    pub fn selection_mut(&mut self) -> &mut SelectionKind {
        &mut self.space.selection
    }

    #[inline]
    pub fn references(&self) -> u32 {
        self.references
    }

    /// Says how many there are then.
    #[inline]
    pub fn add_reference(&mut self) -> u32 {
        self.references += 1;
        self.references
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn is_as_hdf5_knows_it(&self) -> bool {
        self.difference == Difference::None
    }

    pub fn has_new_extent(&self) -> bool {
        self.difference == Difference::Everything
    }
}

/// Closed ids, in the order of their arrival.
#[derive(Default)]
pub struct Quarantine {
    ids: VecDeque<Id>,
    /// How many pools there are.
    pools: usize,
}

impl Quarantine {
    pub fn set_pools(&mut self, pools: usize) {
        self.pools = pools;
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = Id> {
        self.ids.iter().copied()
    }

    pub fn take_all(&mut self) -> VecDeque<Id> {
        std::mem::take(&mut self.ids)
    }

    /// Says whether it was there.
    pub fn remove(&mut self, id: Id) -> bool {
        let place = self.ids.iter().position(|&closed| closed == id);
        place.and_then(|place| self.ids.remove(place)).is_some()
    }

    /// A batch from each other pool may have arrived after an id, and yet have been closed before it.
    fn length(&self) -> usize {
        QUARANTINE + self.pools.saturating_sub(1) * BATCH
    }
}

#[derive(Default)]
pub struct Pool {
    /// The open ones. A dataspace that lives for one append is found without a hash.
    recent_ids: [Option<Id>; RECENT],
    recent: [PooledSpace; RECENT],
    older: IdMap<PooledSpace>,
    /// Closed ones, on their way to the quarantine and back from it.
    closed: Vec<Id>,
    spare: Vec<Id>,
    /// Ids are handed out only while it is positive.
    credit: i32,
    /// Transfers that HDF5 has made since the last one that we served.
    idle: u32,
    /// Open ids that have left since the last census, and the calls that had got them from the pool.
    departed: Vec<(Id, CallSite)>,
}

/// What HDF5 has to be told of an id that leaves the pool.
#[expect(clippy::large_enum_variant, reason = "it is only ever returned, and a box would take a lock")]
pub enum Withdrawn {
    Open(PooledSpace),
    Closed,
}

impl Pool {
    #[inline(always)]
    fn recent_place(&self, id: Option<Id>) -> Option<usize> {
        self.recent_ids.iter().position(|&recent| recent == id)
    }

    #[inline(always)]
    pub fn get(&self, id: Id) -> Option<&PooledSpace> {
        self.recent_place(Some(id)).map_or_else(|| self.older.get(&id), |place| self.recent.get(place))
    }

    #[inline(always)]
    fn get_mut(&mut self, id: Id) -> Option<&mut PooledSpace> {
        self.recent_place(Some(id)).map_or_else(|| self.older.get_mut(&id), |place| self.recent.get_mut(place))
    }

    /// For a change to its selection or its references. `None` also if another pool has it.
    #[inline(always)]
    pub fn change(&mut self, id: Id) -> Option<&mut PooledSpace> {
        let pooled = self.get_mut(id).filter(|pooled| !pooled.is_shared)?;
        if pooled.difference == Difference::None {
            pooled.difference = Difference::SelectionOrReferences;
        }
        Some(pooled)
    }

    pub fn share(&mut self, id: Id) -> Option<PooledSpace> {
        let pooled = self.get_mut(id)?;
        pooled.is_shared = true;
        Some(pooled.clone())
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

    /// Gives a free place among the recent ones.
    #[cold]
    fn make_place(&mut self) -> usize {
        let ids = std::mem::take(&mut self.recent_ids).into_iter().flatten();
        self.older.extend(ids.zip(std::mem::take(&mut self.recent)));
        0
    }

    pub fn adopt(&mut self, id: Id, pooled: PooledSpace) {
        self.earn(ADOPTED);
        self.idle = 0;
        self.older.insert(id, pooled);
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
    pub fn hand_out(
        &mut self,
        extent: &[u64],
        max_dims: &[u64],
        site: CallSite,
        quarantine: &Lock<Quarantine>,
    ) -> Option<Id> {
        if self.credit <= 0 || !self.has_room() {
            return None;
        }
        if self.spare.is_empty() {
            self.exchange(quarantine);
        }
        let id = *self.spare.last()?;
        let place = self.recent_place(None).unwrap_or_else(|| self.make_place());
        let pooled = &mut self.recent[place];
        pooled.references = 1;
        pooled.difference = Difference::Everything;
        pooled.is_shared = false;
        pooled.space.reset(extent, max_dims);
        pooled.made_by = Some(site);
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
        let pooled = self.change(id).filter(|pooled| pooled.references > 1 || !is_full)?;
        pooled.references -= 1;
        let left = pooled.references;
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

    pub fn withdraw(&mut self, id: Id) -> Option<Withdrawn> {
        let open = match self.recent_place(Some(id)) {
            Some(place) => {
                self.recent_ids[place] = None;
                Some(std::mem::take(&mut self.recent[place]))
            }
            None => self.older.remove(&id),
        };
        let Some(pooled) = open else {
            return if self.forget_closed(id) { Some(Withdrawn::Closed) } else { None };
        };
        if pooled.has_new_extent() {
            self.earn(HANDED_BACK);
        }
        if let Some(site) = pooled.made_by
            && stats::counts_calls()
        {
            self.departed.push((id, site));
        }
        Some(Withdrawn::Open(pooled))
    }

    /// What HDF5 cannot tell of ids: who has got one from the pool, or `None` if the program has closed it. Later news
    /// of an id comes later.
    pub fn census(&mut self) -> impl Iterator<Item = (Id, Option<CallSite>)> {
        let departed = std::mem::take(&mut self.departed).into_iter().map(|(id, site)| (id, Some(site)));
        departed.chain(self.ids().filter_map(|id| match self.get(id) {
            None => Some((id, None)),
            Some(pooled) => Some((id, Some(pooled.made_by?))),
        }))
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.closed.iter().chain(&self.spare).chain(self.recent_ids.iter().flatten()).chain(self.older.keys()).copied()
    }
}
