//! Threads make, use and close dataspaces, through a model of the fast path and the real pools.
//!
//! The quarantine is so short here that an id comes round again after two or three appends.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::api::CallSite;
use crate::dataspace_pool::{Pool, PooledSpace};
use crate::dataspaces::{Dataspaces, PooledIds};
use crate::hdf5::{Id, IdMap, IdSet, SelectionKind, Session, Space};
use crate::lock::Lock;
use crate::per_thread::PerThread;
use crate::sys::lock_order::Rank;
use crate::{check, join, may_switch, spawn};

/// Each of the program's calls tries the fast path, and otherwise goes the long way, as in src/dispatch.
struct Library {
    threads: PerThread,
    ids: PooledIds,
    /// Its lock stands for the turn.
    hdf5: Lock<Session>,
    /// The ids that the program has open. The checker does not see this lock, which is never held across a step.
    in_use: std::sync::Mutex<IdSet>,
}

impl Library {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            threads: PerThread::default(),
            ids: PooledIds::default(),
            hdf5: Lock::new(Rank::Tables, Session::default()),
            in_use: Default::default(),
        })
    }

    fn dataspaces(&self) -> Dataspaces<'_> {
        Dataspaces::new(&self.threads, &self.ids)
    }

    fn fast_path<T>(&self, answer: impl FnOnce(&mut Pool) -> Option<T>) -> Option<T> {
        answer(&mut self.threads.own()?.pool)
    }

    fn create(&self, extent: &[u64]) -> Id {
        let pooled = self.fast_path(|pool| pool.hand_out(extent, extent, CallSite, self.ids.quarantine()));
        let id = pooled.unwrap_or_else(|| self.hdf5.lock().create(extent));
        assert!(self.in_use.lock().unwrap().insert(id), "{id:?} was handed out while it was open");
        id
    }

    fn select(&self, id: Id, start: u64) {
        let selection = SelectionKind::Slabs(start);
        let earlier =
            self.fast_path(|pool| Some(std::mem::replace(pool.change(id)?.selection_mut(), selection.clone())));
        if earlier.is_none() {
            let hdf5 = self.hdf5.lock();
            self.dataspaces().hand_back(&hdf5, id);
            hdf5.select(id, selection);
        }
    }

    /// Gives the dataspace that the transfer has used.
    fn transfer(&self, id: Id) -> Space {
        let pooled = self.fast_path(|pool| {
            let space = pool.get(id)?.space().clone();
            pool.was_used();
            Some(space)
        });
        if let Some(space) = pooled {
            return space;
        }
        let hdf5 = self.hdf5.lock();
        let space = self.dataspaces().space(&hdf5, id).expect("an open dataspace was not found");
        self.dataspaces().add_this_thread();
        self.dataspaces().adopt(&hdf5, id, space.clone());
        space
    }

    fn close(&self, id: Id) {
        self.in_use.lock().unwrap().remove(&id);
        if self.fast_path(|pool| pool.close(id, self.ids.quarantine())).is_none() {
            let hdf5 = self.hdf5.lock();
            self.dataspaces().hand_back(&hdf5, id);
            hdf5.close(id).unwrap();
        }
    }

    /// Each append has a number that no other has, by which its dataspace is known.
    fn append(&self, numbers: std::ops::Range<u64>) {
        for number in numbers {
            let id = self.create(&[number]);
            self.select(id, number);
            assert_eq!(self.transfer(id), Space { extent: vec![number], selection: SelectionKind::Slabs(number) });
            self.close(id);
        }
    }

    /// Gives the pooled ids. Each must be open in HDF5, and in one place unless all its copies are shared and alike.
    fn audit(&self, hdf5: &Session) -> IdSet {
        let threads: Vec<_> = self.threads.each().collect();
        let mut places: IdMap<Vec<Option<&PooledSpace>>> = IdMap::new();
        for thread in &threads {
            for id in thread.pool.ids() {
                places.entry(id).or_default().push(thread.pool.get(id));
            }
        }
        for id in self.ids.quarantine().lock().ids() {
            places.entry(id).or_default().push(None);
        }
        for (id, copies) in &places {
            assert!(hdf5.open_ids().contains(id), "{id:?} is pooled, but HDF5 has closed it");
            if copies.len() == 1 {
                continue;
            }
            let are_shared = copies.iter().all(|copy| copy.is_some_and(PooledSpace::is_shared));
            assert!(are_shared, "{id:?} is in two places, and is not shared");
            let spaces: Vec<&Space> = copies.iter().flatten().map(|copy| copy.space()).collect();
            assert!(spaces.iter().all(|space| *space == spaces[0]), "{id:?} was changed while it was shared");
        }
        places.into_keys().collect()
    }

    /// For when the program has closed all its ids, and only one thread is left.
    fn finish(&self) {
        let hdf5 = self.hdf5.lock();
        self.audit(&hdf5);
        self.dataspaces().hand_back_all(&hdf5);
        assert_eq!(hdf5.open_ids(), []);
        assert!(self.audit(&hdf5).is_empty() && !self.ids.any());
    }
}

#[test]
fn an_id_that_goes_from_pool_to_pool_is_in_one_place_at_a_time() {
    check(100, || {
        let library = Library::new();
        let appenders = [10, 20].map(|first| spawn(&library, move |library| library.append(first..first + 5)));
        for _ in 0..4 {
            library.audit(&library.hdf5.lock());
        }
        join(appenders);
        library.finish();
    });
}

#[test]
fn an_id_is_handed_back_once_from_wherever_another_thread_has_just_moved_it() {
    check(200, || {
        let library = Library::new();
        // So that this thread goes on without the turn.
        library.append(10..13);
        let other = spawn(&library, |library| {
            library.append(20..21);
            let hdf5 = library.hdf5.lock();
            for id in library.audit(&hdf5) {
                let told_before = hdf5.times_told_of(id);
                library.dataspaces().hand_back(&hdf5, id);
                assert_eq!(hdf5.times_told_of(id), told_before + 1, "{id:?}");
                assert!(!library.audit(&hdf5).contains(&id), "{id:?} is still pooled");
            }
        });
        library.append(13..18);
        join([other]);
        library.finish();
    });
}

#[test]
fn handing_back_all_leaves_nothing_pooled_while_another_thread_appends() {
    check(150, || {
        let library = Library::new();
        library.append(10..13);
        let other = spawn(&library, |library| {
            let hdf5 = library.hdf5.lock();
            library.dataspaces().hand_back_all(&hdf5);
            assert_eq!(library.audit(&hdf5), IdSet::new());
        });
        library.append(13..16);
        join([other]);
        library.finish();
    });
}

#[test]
fn a_dataspace_that_two_threads_use_is_never_changed_in_one_pool_alone() {
    check(200, || {
        let library = Library::new();
        let id = library.create(&[9]);
        library.select(id, 0);
        library.transfer(id);
        let selected = Arc::new(std::sync::atomic::AtomicU64::new(0));
        let reader = spawn(&library, {
            let selected = selected.clone();
            move |library| {
                library.append(10..11);
                for _ in 0..3 {
                    let least = selected.load(SeqCst);
                    let seen = library.transfer(id).selection;
                    assert!(matches!(seen, SelectionKind::Slabs(start) if start >= least), "{seen:?} is stale");
                }
            }
        });
        for start in 1..4 {
            library.select(id, start);
            selected.store(start, SeqCst);
            assert_eq!(library.transfer(id).selection, SelectionKind::Slabs(start));
            library.audit(&library.hdf5.lock());
        }
        join([reader]);
        library.close(id);
        library.finish();
    });
}

/// There are two states here, so the third thread takes one over, perhaps while its owner is using it.
#[test]
fn threads_may_be_added_while_another_goes_through_all_states() {
    /// The revision serves as a count, which loses a step if two threads are in one state.
    fn count_in(revision: &mut u32) {
        let seen = *revision;
        may_switch();
        *revision = seen + 1;
    }
    check(300, || {
        let library = Library::new();
        let steps = Arc::new(std::sync::atomic::AtomicU32::new(0));
        let newcomers = [(); 3].map(|()| {
            let steps = steps.clone();
            spawn(&library, move |library| {
                let turn = library.hdf5.lock();
                assert!(library.threads.add_this_thread());
                assert!(library.threads.own().is_some());
                drop(turn);
                if let Some(mut own) = library.threads.own() {
                    count_in(&mut own.revision);
                    steps.fetch_add(1, SeqCst);
                }
            })
        });
        // Without the turn, as around a fork.
        for _ in 0..4 {
            let known = library.threads.count();
            let mut visited = 0;
            for mut thread in library.threads.each() {
                count_in(&mut thread.revision);
                visited += 1;
            }
            assert!(visited as usize >= known, "a thread was counted before it had a state");
            steps.fetch_add(visited, SeqCst);
        }
        join(newcomers);
        assert_eq!(library.threads.each().map(|thread| thread.revision).sum::<u32>(), steps.load(SeqCst));
    });
}
