//! What is held back must be settled at moments that are no call to HDF5: `fork`, exit, and our own C functions.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::library::Activity;
use super::open::File;
use super::settling::Occasion;
use super::storing::Haste;
use super::turn::Standing;
use super::{Library, Recall, Work};
use crate::hdf5::{Id, Session};
use crate::ledger::LeakMoment;
use crate::system::process::{contain, warn};

/// The turn's holder may be waiting for Python's lock, which the thread that forks or exits may have. A fork is
/// often only to start another program, whereas data is lost at exit.
const BRIEFLY: Duration = Duration::from_secs(1);
const EXIT_WAITS: Duration = Duration::from_secs(10);

impl Library {
    /// Runs a handler, and leaves the program's error stack as it is.
    fn between_calls<T>(&self, standing: Standing, handler: impl Fn(&mut Work) -> T) -> Option<T> {
        (!standing.is_guest()).then_some(())?;
        let run =
            |_: &Session| self.work_and_recover(standing, Activity::default(), Id(-1), |work| Some(handler(work)));
        Session::new(&self.api).keeping_errors(run)
    }

    fn with_turn<T>(&self, most: Duration, work: impl FnOnce(Standing) -> Option<T>) -> Option<T> {
        let standing = self.turn.enter_within(most);
        let result = contain(|| work(standing));
        self.turn.end(standing);
        result?
    }

    /// While HDF5 is still running.
    pub fn count_leaks_at_exit(&self) {
        if self.has_noted_ids.load(Relaxed) {
            self.with_turn(BRIEFLY, |standing| self.between_calls(standing, |work| work.count_leaks(LeakMoment::Exit)));
        }
    }

    /// HDF5 is about to close everything, under its own lock but without the turn. We can do nothing if a signal
    /// handler has `interrupted` us.
    pub fn shuts_down(&self, interrupted: bool) {
        self.lanes.shut();
        if self.has_gathered.load(Relaxed) && !self.is_abandoned.load(Relaxed) {
            let close = |standing| self.between_calls(standing, |work| work.before_close_library());
            if (interrupted || self.with_turn(EXIT_WAITS, close).is_none()) && self.holds_writes.load(Relaxed) {
                warn("could not store the latest writes: the program is exiting in the middle of a call to HDF5");
            }
        }
        (!interrupted).then(|| self.count_leaks_at_exit());
        self.is_exiting.store(true, Relaxed);
        self.turn.stop_waiting();
        self.set_activity(Activity { is_delicate: true, ..Activity::default() });
    }

    /// After a write without the turn that has filled the queue. No later call may come.
    #[cold]
    pub(super) fn store_excess(&self) {
        let standing = self.turn.enter(&raw const self as usize);
        self.between_calls(standing, |work| {
            work.is_calm.then(|| work.store(Haste::BeforeReturning));
            work.flush_if_torn();
        });
        self.turn.end(standing);
    }

    /// Hands HDF5 every write that we hold. False if any store has failed that the program has not been told of.
    pub fn flush(&self) -> bool {
        let settle = |work: &mut Work| {
            work.settle_all(Occasion::Look);
            !work.has_failures()
        };
        let has_failures = || self.open(Standing::Guest).is_some_and(|open| !open.serving.file_failures.is_empty());
        if !self.holds_writes.load(Relaxed) {
            return !has_failures();
        }
        let standing = self.turn.enter_between_calls();
        let is_stored = contain(|| self.between_calls(standing, settle));
        self.turn.end(standing);
        is_stored == Some(Some(true))
    }

    /// Empties HDF5's free lists, and trims the heap.
    pub fn trim(&self) {
        self.with_turn(BRIEFLY, |standing| {
            if standing == Standing::Outermost && self.open(standing).is_some_and(|open| open.policy.is_some()) {
                Session::new(&self.api).collect_garbage();
            }
            Some(())
        });
        self.book.accounts().compact();
        self.memory.trim();
    }

    /// With nothing held back, the child starts from what stock's would. The turn is kept until the fork is done.
    pub fn before_fork(&self) {
        if (self.holds_writes.load(Relaxed) || self.may_have_new_file.load(Relaxed)) && !self.is_abandoned.load(Relaxed)
        {
            let standing = self.turn.enter_within(BRIEFLY);
            self.between_calls(standing, |work| work.before_fork());
            self.holds_turn_for_fork.store(standing == Standing::Outermost, Relaxed);
        }
    }

    pub fn after_fork(&self) {
        if self.turn.is_mine() && self.holds_turn_for_fork.swap(false, Relaxed) {
            self.turn.leave();
        }
    }

    /// In the child. If another thread was in the middle of something, the library is left to itself.
    pub fn forked(&self) {
        self.after_fork();
        self.turn.reclaim();
        self.lanes.locks().filter(|lock| !lock.is_mine()).for_each(|lock| lock.release());
        if self.is_in_use_elsewhere() {
            self.is_abandoned.store(true, Relaxed);
            self.lanes.shut();
            self.holds_writes
                .load(Relaxed)
                .then(|| warn("a forked child lacks the latest writes: another thread was in the middle of them"));
        } else if let Some(mut open) = self.open(Standing::Guest) {
            open.is_inherited = true;
            self.lanes.shut();
            self.recall_passes(Recall::All);
        }
    }
}

impl Work<'_> {
    /// Either process may exit, and so write what is dirty in its copy of a file's caches. A stock cache in the other
    /// would still hold its own version of that, but a lean one would load the first's. After a flush nothing is dirty.
    /// The program has not asked for this one, so a kill may still tear the file.
    fn before_fork(&mut self) {
        self.settle_all(Occasion::Look);
        let is_new = |file: &File| file.is_writable && file.is_lean && !file.is_durable();
        let new: Vec<_> = self.open.files.iter().filter(|(_, file)| is_new(file)).map(|(&number, _)| number).collect();
        self.library.may_have_new_file.store(!new.is_empty(), Relaxed);
        if self.is_outermost && self.open.changes_at_fork.replace(self.open.changes) != Some(self.open.changes) {
            new.into_iter().for_each(|number| _ = self.with_file_id(number, |work, id| work.flush_unasked(number, id)));
        }
    }

    /// At a child's first call. The parent goes on writing to the files, so the child must store nothing sooner than
    /// stock's would, as if each had been flushed and had space freed.
    #[cold]
    pub fn inherit(&mut self) {
        self.open.is_inherited = false;
        (self.open.changes, self.open.frees) = (self.open.changes + 1, self.open.frees + 1);
        self.open.files.values_mut().for_each(|file| file.is_parents = true);
        self.open.leaks = Default::default();
        self.open.file_numbers().into_iter().for_each(|number| _ = self.may_flush(number));
    }

    /// Callbacks may still write while HDF5 shuts down, and nothing would store that.
    pub fn before_close_library(&mut self) {
        self.library.lanes.shut();
        self.open.serving.is_closing = true;
        self.settle_all(Occasion::Flush);
    }
}
