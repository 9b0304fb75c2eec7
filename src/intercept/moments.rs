//! What is held back must be settled at moments that are no call to HDF5: `fork`, exit, and our own C functions.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::library::Activity;
use super::settling::Occasion;
use super::storing::Haste;
use super::turn::Standing;
use super::{Library, Work};
use crate::hdf5::{Id, Session};
use crate::ledger::LeakMoment;
use crate::settings::Mode;
use crate::system::exit_status;
use crate::system::process::{contain, warn};

/// The turn's holder may be waiting for Python's lock, which the thread that forks or exits may have. A fork is
/// often only to start another program, whereas data is lost at exit.
const BRIEFLY: Duration = Duration::from_secs(1);
const EXIT_WAITS: Duration = Duration::from_secs(10);

impl Library {
    /// Runs a handler, and leaves the program's error stack as it is.
    pub(super) fn between_calls<T>(&self, standing: Standing, handler: impl Fn(&mut Work) -> T) -> Option<T> {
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
        // A thread-safe HDF5 2 has two exit handlers, and a call of ours between them would start it again.
        if self.is_exiting.load(Relaxed) {
            return;
        }
        self.lanes.shut();
        let may_be_flushed = !interrupted && self.disk.descriptors().policy.checkpoint.is_some();
        if (self.has_gathered.load(Relaxed) || may_be_flushed) && !self.is_abandoned.load(Relaxed) {
            let close = |standing| {
                // While the turn is held, so that no checkpoint follows.
                self.is_exiting.store(true, Relaxed);
                let has_files = self.open(standing).is_none_or(|open| !open.files.is_empty());
                if has_files { self.between_calls(standing, |work| work.before_exit()) } else { Some(()) }
            };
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
        self.between_calls(standing, |work| work.is_calm.then(|| work.store(Haste::BeforeReturning)));
        self.end_own_calls();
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
        let is_refused = contain(|| self.end_own_calls()) != Some(false);
        self.turn.end(standing);
        is_stored == Some(Some(true)) && !is_refused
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

    /// Says whether the disk has refused something that the program has yet to be told of.
    pub(super) fn end_own_calls(&self) -> bool {
        let descriptors = &mut *self.disk.descriptors();
        (descriptors.loads_own_chunks, descriptors.adds_chunk) = (None, None);
        descriptors.excuse_own_changes();
        !descriptors.refusals.is_empty()
    }

    /// Before `_exit` or `exec`. Stock would have put data that HDF5 has written in its place, where it can be read if
    /// it overwrote other data. We hold such data, and only a flush lets it be committed. But that
    /// must not commit a deletion, after which stock still has what was flushed.
    pub fn before_abrupt_end(&self) {
        let mut holders = self.disk.descriptors().holding_raw_data();
        holders.retain(|&fd| self.disk.with(Some(fd), |seen| seen.has_deletions) == Some(false));
        if holders.is_empty() || self.turn.is_mine() {
            return;
        }
        let flush = |work: &mut Work| {
            holders.iter().for_each(|&fd| work.flush_descriptor(fd));
            work.flush_sources();
        };
        self.with_turn(BRIEFLY, |standing| self.between_calls(standing, flush));
    }

    /// The turn is kept until the fork is done.
    pub fn before_fork(&self) {
        if !self.has_writable_files() || self.is_abandoned.load(Relaxed) {
            return;
        }
        if self.disk.descriptors().policy.mode == Mode::Tame {
            let standing = self.turn.enter_within(BRIEFLY);
            self.holds_turn_for_fork.store(standing == Standing::Outermost, Relaxed);
            self.between_calls(standing, |work| work.before_fork());
        }
        self.freeze_metadata();
    }

    pub fn after_fork(&self) {
        self.part_files(false);
        if self.turn.is_mine() && self.holds_turn_for_fork.swap(false, Relaxed) {
            self.turn.leave();
        }
    }

    /// In the child. If another thread was in the middle of something, the library is left to itself.
    pub fn forked(&self) {
        self.part_files(true);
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
            self.recall_passes();
        }
    }
}

impl Work<'_> {
    /// No call is left that could fail for data that is not stored.
    fn before_exit(&mut self) {
        if self.open.is_inherited {
            self.inherit();
        }
        self.before_close_library();
        if self.has_failures() {
            exit_status::note_untold_loss();
        }
    }

    /// Callbacks may still write while HDF5 shuts down, and nothing would store that.
    pub fn before_close_library(&mut self) {
        self.library.lanes.shut();
        self.open.serving.is_closing = true;
        self.settle_all(Occasion::Flush);
    }
}
