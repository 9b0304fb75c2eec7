//! What each thread knows of a library, so that it can append or read without the turn.
//!
//! A lane's lock is taken by another thread only while that holds the turn, to look for an id. Several are taken in
//! their order, and before the quarantine's.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use once_cell::race::OnceBox;

use super::Work;
use super::arguments::Arguments;
use super::creators::Site;
use super::pool::{Pool, Quarantine, Revealed, Shadow};
use super::sight::Spaces;
use crate::chunks::{Selection, Served};
use crate::hdf5::{Dims, Id, IdKind, IdMap, IdSet, ObjectKey, Picked, Session, Space};
use crate::ledger::{self, Meter};
use crate::settings;
use crate::system::lock::{Guard, Lock, RawLock};
use crate::system::process::{contain, thread_id};

/// More threads than this take over one another's lanes.
const LANES: usize = 64;
/// A lane knows this many handles, besides two for each open dataset. A program with more leaves most of them unused.
const HANDLES: usize = 1024;

#[derive(Default)]
pub struct Lane {
    pub pool: Pool,
    pub datasets: IdMap<(Arc<Served>, Option<Arc<Meter>>)>,
    /// A thread, and the library's count of errors when that thread's stack was last known to be empty.
    cleared: (usize, u64),
    pub revision: u32,
}

impl Lane {
    fn admit(&mut self, id: Id, served: Arc<Served>, meter: Option<Arc<Meter>>, open_datasets: usize) {
        if self.datasets.len() >= HANDLES + 2 * open_datasets {
            self.datasets.clear();
        }
        self.datasets.insert(id, (served, meter));
    }
}

/// No two lanes share a cache line.
#[repr(align(128))]
#[derive(Default)]
struct Apart(Lock<Lane>);

pub struct Lanes {
    threads: [AtomicUsize; LANES],
    lanes: [OnceBox<Apart>; LANES],
    /// How many have been given to a thread, counting those that were taken over.
    given: AtomicUsize,
    /// Whether calls may be answered from them.
    is_open: AtomicBool,
    pub quarantine: Lock<Quarantine>,
    /// The ids in their pools and in the quarantine, and how many those are. Only the holder of the turn changes them.
    members: Lock<IdSet>,
    pooled: AtomicUsize,
    /// Goes up whenever HDF5 puts anything on any thread's error stack.
    pub errors: AtomicU64,
    /// Set if we could not know a dataspace or an error stack for sure.
    pub is_forbidden: AtomicBool,
}

impl Default for Lanes {
    fn default() -> Self {
        let (given, is_open, quarantine, members, pooled, errors, is_forbidden) = Default::default();
        Self {
            threads: [const { AtomicUsize::new(0) }; LANES],
            lanes: [const { OnceBox::new() }; LANES],
            given,
            is_open,
            quarantine,
            members,
            pooled,
            errors,
            is_forbidden,
        }
    }
}

impl Lanes {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Their dataspaces can still be revealed.
    pub fn shut(&self) {
        self.is_open.store(false, Relaxed);
    }

    #[inline]
    pub fn have_spaces(&self) -> bool {
        self.pooled.load(Relaxed) > 0
    }

    fn adopt(&self, lane: &mut Lane, id: Id, shadow: Shadow) {
        let mut members = self.members.lock();
        members.insert(id);
        self.pooled.store(members.len(), Relaxed);
        lane.pool.adopt(id, shadow);
    }

    /// Spares looking through every lane for an id that is HDF5's own.
    fn is_member(&self, id: Id) -> bool {
        self.have_spaces() && self.members.lock().contains(&id)
    }

    #[inline(always)]
    fn own_number(&self) -> Option<usize> {
        self.threads[..self.given.load(Acquire).min(LANES)]
            .iter()
            .position(|thread| thread.load(Relaxed) == thread_id())
    }

    /// `None` also if the lock is taken, as it is for a signal handler.
    #[inline(always)]
    pub fn own(&self) -> Option<Guard<'_, Lane>> {
        let lane = &self.lanes[self.own_number()?].get()?.0;
        (!lane.raw().is_mine()).then(|| lane.lock())
    }

    /// Whether this thread is in the middle of a call that its lane answers.
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.is_open()
            && self.own_number().and_then(|own| self.lanes[own].get()).is_some_and(|lane| lane.0.raw().is_mine())
    }

    fn all(&self) -> impl Iterator<Item = &Lock<Lane>> {
        self.lanes[..self.given.load(Acquire).min(LANES)].iter().filter_map(|lane| Some(&lane.get()?.0))
    }

    fn each(&self) -> impl Iterator<Item = Guard<'_, Lane>> {
        self.all().filter(|lane| !lane.raw().is_mine()).map(Lock::lock)
    }

    pub fn locks(&self) -> impl Iterator<Item = &RawLock> {
        self.all().map(Lock::raw).chain([self.quarantine.raw(), self.members.raw()])
    }

    pub fn forget_dataset(&self, id: Id) {
        self.each().for_each(|mut lane| _ = lane.datasets.remove(&id));
    }

    /// HDF5 has closed every id.
    pub fn forget_all(&self) {
        self.shut();
        self.each().for_each(|mut lane| *lane = Lane::default());
        self.quarantine.lock().ids = Default::default();
        *self.members.lock() = Default::default();
        self.pooled.store(0, Relaxed);
    }

    /// A dataspace as the program knows it. One that another thread knows is from now on known to both.
    pub fn space(&self, hdf5: &Session, id: Id) -> Option<Space> {
        if let Some(space) = self.own().and_then(|lane| Some(lane.pool.get(id)?.space.clone())) {
            return Some(space);
        }
        if !self.is_member(id) {
            return hdf5.space(id);
        }
        // If no pool has it open, the program has closed it.
        let shadow = self.each().find_map(|mut lane| lane.pool.share(id))?;
        let space = shadow.space.clone();
        if let Some(mut lane) = self.own() {
            self.adopt(&mut lane, id, shadow);
        }
        Some(space)
    }

    /// `None` unless a pool has it open.
    fn ask<T>(&self, id: Id, question: impl Fn(&Space) -> T) -> Option<T> {
        if !self.is_member(id) {
            return None;
        }
        self.each().find_map(|lane| Some(question(&lane.pool.get(id)?.space)))
    }

    /// How many elements it selects.
    pub fn selected(&self, hdf5: &Session, id: Id) -> Option<u64> {
        let known = self.ask(id, |space| Selection::of(space).map(|selection| selection.elements()));
        known.unwrap_or_else(|| hdf5.selected(id))
    }

    pub fn extent(&self, hdf5: &Session, id: Id) -> Option<Dims> {
        self.ask(id, |space| space.extent.clone()).or_else(|| Some(hdf5.space_extent(id)?.extent))
    }

    /// What HDF5 cannot tell of ids: see [`Pool::census`].
    pub fn census(&self) -> Vec<(Id, Option<Site>)> {
        let mut lanes: Vec<_> = self.each().collect();
        let mut all: Vec<_> = lanes.iter_mut().flat_map(|lane| lane.pool.census()).collect();
        all.extend(self.quarantine.lock().ids.iter().map(|&id| (id, None)));
        all
    }

    /// Tells HDF5 all about the dataspaces that a call may look at. They are then its own again.
    #[inline]
    pub fn reveal(&self, hdf5: &Session, spaces: Spaces, arguments: &Arguments) {
        match spaces {
            Spaces::At(positions) => {
                let ids = (0..8).filter(|at| positions >> at & 1 == 1).map(|at| arguments.id(at));
                ids.filter(|id| id.is(IdKind::Dataspace)).for_each(|id| self.reveal_one(hdf5, id));
            }
            Spaces::Any => self.empty(hdf5),
        }
    }

    pub fn empty(&self, hdf5: &Session) {
        self.empty_quarantine(hdf5);
        let ids: Vec<Id> = self.members.lock().iter().copied().collect();
        ids.into_iter().for_each(|id| self.reveal_one(hdf5, id));
    }

    /// After a transfer that is left to HDF5.
    pub fn empty_if_useless(&self, hdf5: &Session) {
        let Some(mut lane) = self.own() else { return };
        if !lane.pool.was_passed(self.pooled.load(Relaxed)) {
            return;
        }
        let ids: Vec<Id> = lane.pool.ids().collect();
        drop(lane);
        ids.into_iter().for_each(|id| self.reveal_one(hdf5, id));
        let are_all_pools_empty = self.quarantine.lock().ids.len() == self.pooled.load(Relaxed);
        if are_all_pools_empty {
            self.empty_quarantine(hdf5);
        }
    }

    fn empty_quarantine(&self, hdf5: &Session) {
        let ids = std::mem::take(&mut self.quarantine.lock().ids);
        for id in ids {
            hdf5.close(id);
            self.dismiss(id);
        }
    }

    fn dismiss(&self, id: Id) {
        let mut members = self.members.lock();
        members.remove(&id);
        self.pooled.store(members.len(), Relaxed);
    }

    /// Takes a member out of wherever it is.
    fn withdraw(&self, id: Id) -> Option<Revealed> {
        if let Some(mut lane) = self.own()
            && lane.pool.get(id).is_some_and(|shadow| !shadow.is_shared)
        {
            return lane.pool.reveal(id);
        }
        // While all lanes are locked, no id is on its way from one to another.
        let mut lanes: Vec<_> = self.each().collect();
        if let Some(revealed) = lanes.iter_mut().filter_map(|lane| lane.pool.reveal(id)).last() {
            return Some(revealed);
        }
        let mut quarantine = self.quarantine.lock();
        let place = quarantine.ids.iter().position(|&closed| closed == id)?;
        quarantine.ids.remove(place);
        Some(Revealed::Closed)
    }

    fn reveal_one(&self, hdf5: &Session, id: Id) {
        if !self.is_member(id) {
            return;
        }
        let Some(revealed) = self.withdraw(id) else { return };
        match revealed {
            Revealed::Closed => hdf5.close(id),
            Revealed::Open(Shadow { space, references, has_new_extent, is_changed: true, .. }) => {
                let impose = || contain(|| hdf5.impose(id, &space, has_new_extent, references));
                // Better an id that no longer works, than one that selects other elements.
                impose().or_else(impose).flatten().unwrap_or_else(|| hdf5.close(id));
            }
            _ => {}
        }
        self.dismiss(id);
    }

    /// Whether this thread's error stack is known to be empty.
    #[inline]
    pub fn is_cleared(&self, lane: &Lane) -> bool {
        lane.cleared == (thread_id(), self.errors.load(Relaxed))
    }

    pub fn must_clear_errors(&self) -> bool {
        self.own().is_some_and(|lane| !self.is_cleared(&lane))
    }

    /// What a call that succeeds does. The caller holds the turn.
    #[inline]
    pub fn clear_errors(&self, hdf5: &Session) {
        let (now, lane) = ((thread_id(), self.errors.load(Relaxed)), self.own());
        if lane.as_ref().is_none_or(|lane| lane.cleared != now) {
            hdf5.clear_errors();
        }
        lane.into_iter().for_each(|mut lane| lane.cleared = now);
    }
}

impl Work<'_> {
    /// A further handle of a dataset that has had shortcuts gets them at once.
    pub fn extend_lane(&mut self, key: ObjectKey, id: Id) {
        let is_further = self.open.datasets.get(&key).is_some_and(|dataset| dataset.ids.len() > 1);
        // A handle that is counted needs a meter of its own, which its first transfer makes.
        if !is_further || ledger::counts_calls() {
            return;
        }
        let Some(record) = self.record(key).filter(|record| record.has_usual_space == Some(true)) else { return };
        let served = record.served.clone();
        if let Some(mut lane) = self.library.lanes.own() {
            lane.admit(id, served, None, self.open.datasets.len());
        }
    }

    /// After a transfer that we served: lets this thread make the next like it without the turn.
    pub fn open_lane(&mut self, served: &Arc<Served>, ids: [Id; 2], spaces: [Option<Space>; 2]) -> Option<()> {
        let lanes = &self.library.lanes;
        (!lanes.is_forbidden.load(Relaxed) && self.record(served.key)?.rest.is_steady()).then_some(())?;
        let (hdf5, dataset) = (self.hdf5, self.subject);
        let is_usual = &mut self.record(served.key)?.has_usual_space;
        is_usual.get_or_insert_with(|| hdf5.has_usual_space(dataset) == Some(true)).then_some(())?;
        if lanes.own_number().is_none() {
            let given = lanes.given.load(Relaxed);
            lanes.lanes[given % LANES].get_or_init(Box::default);
            lanes.threads[given % LANES].store(thread_id(), Relaxed);
            lanes.quarantine.lock().pools = LANES.min(given + 1);
            lanes.given.store(given + 1, Release);
        }
        if !lanes.is_open() {
            lanes.is_open.store(true, Relaxed);
            self.library.recall_passes();
        }
        let mut lane = lanes.own()?;
        lane.revision = self.open.revision.unwrap_or(settings::revision());
        if !lane.datasets.contains_key(&dataset) {
            let meter = if ledger::counts_calls() { self.meter_of(dataset) } else { None };
            lane.admit(dataset, served.clone(), meter, self.open.datasets.len());
        }
        for (id, space) in ids.into_iter().zip(spaces).filter_map(|(id, space)| Some((id, space?))) {
            if lane.pool.get(id).is_some() {
                lane.pool.was_used();
            } else if lane.pool.has_room() && !matches!(space.picked, Picked::Blocks(_)) && !space.extent.is_empty() {
                drop(lane);
                let is_free = !lanes.is_member(id) && self.hdf5.is_last_reference(id);
                lane = lanes.own()?;
                if is_free {
                    let is_changed = space.picked != Picked::All;
                    lanes.adopt(&mut lane, id, Shadow { space, references: 1, is_changed, ..Shadow::default() });
                    // HDF5's copy of a hyperslab takes 2 kB, five times as much as the rest of a dataspace.
                    drop(lane);
                    if is_changed {
                        hdf5.select_all(id);
                    }
                    lane = lanes.own()?;
                }
            }
        }
        Some(())
    }
}
