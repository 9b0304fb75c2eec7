//! What each thread knows of a library, so that the fast path can answer its calls without the API lock.
//!
//! Another thread takes the lock of a thread's state only while it has the turn, to look for an id.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use once_cell::race::OnceBox;

use super::dataspace_pool::Pool;
use super::passes::Passes;
use crate::chunks::ServedDataset;
use crate::hdf5::{Id, IdMap, Session};
use crate::stats::Meter;
use crate::sys::lock::{Guard, Lock, LockHandle};
use crate::sys::lock_order::Rank;
use crate::sys::process::thread_id;
use crate::sys::sync::{AtomicBool, AtomicU64, AtomicUsize, smaller_in_model};

/// More threads than this take over one another's states.
const MOST_THREADS: usize = smaller_in_model(64, 2);
/// A thread knows this many ids, besides two for each open dataset. A program with more leaves most of them unused.
const MOST_IDS: usize = 1024;

/// A dataset, by one of its ids.
pub struct KnownDataset {
    pub served: Arc<ServedDataset>,
    /// While calls are counted.
    pub meter: Option<Arc<Meter>>,
}

#[derive(Default)]
pub struct KnownDatasets(IdMap<KnownDataset>);

impl KnownDatasets {
    #[inline(always)]
    pub fn get(&self, id: Id) -> Option<&KnownDataset> {
        self.0.get(&id)
    }

    pub fn add(&mut self, id: Id, dataset: KnownDataset, open_datasets: usize) {
        if self.0.len() >= MOST_IDS + 2 * open_datasets {
            self.0.clear();
        }
        self.0.insert(id, dataset);
    }
}

#[derive(Default)]
pub struct ThreadState {
    pub pool: Pool,
    pub datasets: KnownDatasets,
    /// The revision of the settings under which this was last filled.
    pub revision: u32,
    /// A thread, and the library's count of errors when that thread's error stack was last known to be empty.
    stack_was_empty: (usize, u64),
}

/// No two threads' states share a cache line.
#[repr(align(128))]
struct Apart(Lock<ThreadState>);

pub struct PerThread {
    owners: [AtomicUsize; MOST_THREADS],
    states: [OnceBox<Apart>; MOST_THREADS],
    /// How many have been given to a thread, counting those that were taken over.
    given: AtomicUsize,
    is_fast_path_open: AtomicBool,
    is_fast_path_forbidden: AtomicBool,
    /// Goes up whenever HDF5 puts anything on any thread's error stack.
    errors: AtomicU64,
}

impl Default for PerThread {
    fn default() -> Self {
        Self {
            owners: std::array::from_fn(|_| AtomicUsize::new(0)),
            states: std::array::from_fn(|_| OnceBox::new()),
            given: AtomicUsize::new(0),
            is_fast_path_open: AtomicBool::new(false),
            is_fast_path_forbidden: AtomicBool::new(false),
            errors: AtomicU64::new(0),
        }
    }
}

impl PerThread {
    #[inline]
    pub fn is_fast_path_open(&self) -> bool {
        self.is_fast_path_open.load(Relaxed)
    }

    pub fn open_fast_path(&self, passes: &Passes) {
        if !self.is_fast_path_open() {
            self.is_fast_path_open.store(true, Relaxed);
            passes.take_back_soon();
        }
    }

    /// Pooled dataspaces can still be handed back to HDF5.
    pub fn close_fast_path(&self) {
        self.is_fast_path_open.store(false, Relaxed);
    }

    #[inline]
    pub fn is_fast_path_forbidden(&self) -> bool {
        self.is_fast_path_forbidden.load(Relaxed)
    }

    /// For when we can no longer know a dataspace or an error stack for sure. No thread is told anything more.
    pub fn forbid_fast_path(&self) {
        self.is_fast_path_forbidden.store(true, Relaxed);
    }

    /// How many threads have a state.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.given.load(Acquire).min(MOST_THREADS)
    }

    #[inline(always)]
    fn own_lock(&self) -> Option<&Lock<ThreadState>> {
        let place = self.owners[..self.count()].iter().position(|owner| owner.load(Relaxed) == thread_id())?;
        Some(&self.states[place].get()?.0)
    }

    /// Gives this thread a state, unless it has one. Says whether it is new. Only for the thread that has the turn.
    pub fn add_this_thread(&self) -> bool {
        if self.own_lock().is_some() {
            return false;
        }
        let given = self.given.load(Relaxed);
        let place = given % MOST_THREADS;
        self.states[place].get_or_init(|| Box::new(Apart(Lock::new(Rank::ThreadState, ThreadState::default()))));
        self.owners[place].store(thread_id(), Relaxed);
        self.given.store(given + 1, Release);
        true
    }

    /// `None` also if this thread is using it, as it is for a signal handler.
    #[inline(always)]
    pub fn own(&self) -> Option<Guard<'_, ThreadState>> {
        let lock = self.own_lock()?;
        if lock.handle().is_mine() { None } else { Some(lock.lock()) }
    }

    /// Whether this thread is in the middle of the fast path.
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.is_fast_path_open() && self.own_lock().is_some_and(|lock| lock.handle().is_mine())
    }

    fn all(&self) -> impl Iterator<Item = &Lock<ThreadState>> {
        self.states[..self.count()].iter().filter_map(|state| Some(&state.get()?.0))
    }

    /// Locks each state as it comes, but for one that this thread is using.
    pub fn each(&self) -> impl Iterator<Item = Guard<'_, ThreadState>> {
        self.all().filter(|lock| !lock.handle().is_mine()).map(|lock| lock.lock())
    }

    pub fn locks(&self) -> impl Iterator<Item = &LockHandle> {
        self.all().map(Lock::handle)
    }

    pub fn forget_dataset(&self, id: Id) {
        for mut thread in self.each() {
            thread.datasets.0.remove(&id);
        }
    }

    /// HDF5 has closed every id.
    pub fn forget_all(&self) {
        self.close_fast_path();
        for mut thread in self.each() {
            *thread = ThreadState::default();
        }
    }

    /// For when anything may have been put on an error stack.
    #[inline]
    pub fn note_error(&self) {
        self.errors.fetch_add(1, Relaxed);
    }

    /// Whether this thread's error stack is known to be empty. `own` is its state.
    #[inline]
    pub fn has_no_errors(&self, own: &ThreadState) -> bool {
        own.stack_was_empty == (thread_id(), self.errors.load(Relaxed))
    }

    /// Clears this thread's error stack, as a call that succeeds does.
    #[inline]
    pub fn clear_errors(&self, hdf5: &Session) {
        let now = (thread_id(), self.errors.load(Relaxed));
        let Some(mut own) = self.own() else { return hdf5.clear_errors() };
        if own.stack_was_empty != now {
            hdf5.clear_errors();
            own.stack_was_empty = now;
        }
    }
}
