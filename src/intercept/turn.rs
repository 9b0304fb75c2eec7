//! A library's turn: the re-entrant lock that a thread holds while it is inside HDF5.
//!
//! In a thread-safe build it only moves the waiting in front of HDF5's own lock, so that a call and our calls around
//! it are one step. In other builds it is what makes threads safe. Those builds let a callback wait for another thread
//! that calls HDF5, so there a waiter gives up Python's lock, and in the end goes ahead as it would without us.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crate::ledger::Book;
use crate::queue::workers;
use crate::system::lock::{LONG_SLEEP, NAP, RawLock};
use crate::system::process::{thread_id, undisturbed};
use crate::system::waiting::{ThreadClock, without_python_lock};

/// A longer wait is worth letting go of Python's lock.
const BRIEF: Duration = Duration::from_millis(2);
/// A call on a pass that has not returned after this many naps has been left by an exception or a `longjmp`.
const EXHAUSTED: usize = 10_000;
/// A holder that has not run for this long, and waits for neither a disk nor a worker, is
/// taken to be waiting for the waiter.
const STALL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The call took the turn.
    Outermost,
    /// It comes from a callback of one that did.
    Nested,
    /// Another thread has the turn, and this one no longer waits.
    Guest,
    /// The same, and the call took the guests' own turn.
    FirstGuest,
}

impl Standing {
    pub fn is_guest(self) -> bool {
        matches!(self, Self::Guest | Self::FirstGuest)
    }
}

/// The gate's passes, on which calls enter HDF5 without the turn.
pub trait Passes: Send + Sync {
    fn take_back(&self);
    /// Whether a call is under way on one.
    fn are_in_use(&self) -> bool;
}

#[derive(Default)]
pub struct Turn {
    passes: OnceLock<Box<dyn Passes>>,
    lock: RawLock,
    /// Guests wait for one another.
    guests: RawLock,
    is_thread_safe: bool,
    /// Where waits are counted.
    book: Option<&'static Book>,
    has_stopped_waiting: AtomicBool,
    /// Where on its stack the holder entered.
    entry: AtomicUsize,
    last_thread: AtomicUsize,
    last_clock: AtomicI32,
    /// The processor time, plus one, at which a holder was found to have stalled.
    stalled_at: AtomicU64,
    /// Threads that go first, since their wait is bounded.
    urgent: AtomicU32,
    first_thread: AtomicUsize,
    has_second_thread: AtomicBool,
    is_settled: AtomicBool,
}

impl Turn {
    pub fn new(is_thread_safe: bool, book: &'static Book) -> Self {
        Self { is_thread_safe, book: Some(book), ..Self::default() }
    }

    /// Before any pass is given.
    pub fn learn_of(&self, passes: impl Passes + 'static) {
        self.passes.get_or_init(|| Box::new(passes));
    }

    /// `frame` is an address in the stack frame of this call's gate.
    #[inline]
    pub fn enter(&self, frame: usize) -> Standing {
        if self.lock.is_mine() {
            // No deeper than the holder's entry: an exception or a `longjmp` has left that call.
            if frame < self.entry.load(Relaxed) {
                return Standing::Nested;
            }
        } else if !(self.urgent.load(Relaxed) == 0 && self.lock.try_take() || self.wait_timed()) {
            return self.enter_as_guest();
        }
        self.took(frame)
    }

    #[cold]
    fn enter_as_guest(&self) -> Standing {
        let is_first = !self.is_thread_safe
            && !self.guests.is_mine()
            && (self.guests.try_take() || without_python_lock(|| self.guests.take_within(STALL * 5)));
        if is_first { Standing::FirstGuest } else { Standing::Guest }
    }

    /// Ends a call.
    #[inline]
    pub fn end(&self, standing: Standing) {
        match standing {
            Standing::Outermost => self.leave(),
            Standing::FirstGuest => self.guests.release(),
            Standing::Nested | Standing::Guest => {}
        }
    }

    #[inline]
    fn took(&self, frame: usize) -> Standing {
        self.entry.store(frame, Relaxed);
        if !self.was_last_mine() {
            self.last_thread.store(thread_id(), Relaxed);
            self.last_clock.store(ThreadClock::own().0, Relaxed);
        }
        Standing::Outermost
    }

    #[cold]
    fn wait_timed(&self) -> bool {
        undisturbed(|| self.book.map_or_else(|| self.wait(), |book| book.time_wait(|| self.wait())))
    }

    fn wait(&self) -> bool {
        while self.urgent.load(Relaxed) > 0 {
            std::thread::sleep(NAP);
        }
        let has_stopped = || self.has_stopped_waiting.load(Relaxed);
        if self.is_thread_safe {
            return self.lock.take_unless(LONG_SLEEP, has_stopped);
        }
        let mut has_stalled = self.watch_holder();
        if self.guests.is_mine() || self.stalled_at.load(Relaxed) != 0 && !self.lock.is_free() && has_stalled() {
            return false;
        }
        self.lock.take_within(BRIEF)
            || without_python_lock(|| self.lock.take_unless(LONG_SLEEP, || has_stopped() || has_stalled()))
    }

    /// Gives a function that says whether the thread that was last inside HDF5 has stalled.
    fn watch_holder(&self) -> impl FnMut() -> bool {
        let mut seen = (0, Instant::now());
        move || {
            let clock = ThreadClock(self.last_clock.load(Relaxed));
            let time = clock.time().as_nanos() as u64 + 1;
            if time != seen.0 || seen.1.elapsed() > STALL && (clock.is_at_work() || workers::are_busy()) {
                seen = (time, Instant::now());
            } else if seen.1.elapsed() > STALL {
                self.stalled_at.store(time, Relaxed);
            }
            self.stalled_at.load(Relaxed) == time
        }
    }

    /// For a moment that is no call to HDF5. It waits as a call does, since a wait without a bound must not keep other
    /// threads out.
    pub fn enter_between_calls(&self) -> Standing {
        if self.lock.is_mine() {
            return Standing::Nested;
        }
        self.admit_between_calls();
        self.enter(usize::MAX)
    }

    /// The same with a bound, and ahead of other threads.
    pub fn enter_within(&self, most: Duration) -> Standing {
        if self.lock.is_mine() {
            return Standing::Nested;
        }
        self.admit_between_calls();
        self.urgent.fetch_add(1, SeqCst);
        let is_taken = self.lock.take_within(most);
        self.urgent.fetch_sub(1, SeqCst);
        if is_taken { self.took(usize::MAX) } else { Standing::Guest }
    }

    /// Also follows the program in giving up HDF5's lock.
    #[inline]
    pub fn leave(&self) {
        if self.lock.is_mine() {
            self.lock.release();
        }
    }

    /// Follows the program in trying to take HDF5's lock, which it then holds across calls.
    pub fn try_hold(&self) -> bool {
        self.lock.try_take().then(|| self.took(usize::MAX)).is_some()
    }

    pub fn is_mine(&self) -> bool {
        self.lock.is_mine()
    }

    pub fn is_free(&self) -> bool {
        self.lock.is_free()
    }

    #[inline]
    pub fn was_last_mine(&self) -> bool {
        self.last_thread.load(Relaxed) == thread_id()
    }

    /// Whether one thread may have to wait for another.
    #[inline]
    pub fn is_contested(&self) -> bool {
        self.has_second_thread.load(SeqCst)
    }

    /// Before a thread takes the turn for a call. A call on a pass is inside HDF5 without the turn, so when a second
    /// thread comes, passes end, and such calls finish.
    #[inline]
    pub fn admit(&self) {
        if self.is_newcomer() {
            self.end_passes();
        }
    }

    /// A thread-safe HDF5 itself keeps our calls apart from one that is on a pass.
    fn admit_between_calls(&self) {
        if !self.is_thread_safe {
            self.admit();
        }
    }

    /// Whether this thread is another than the first to use the library, and may be the first such to wait for it.
    #[inline]
    fn is_newcomer(&self) -> bool {
        let me = thread_id();
        if self.first_thread.load(Relaxed) == me || self.is_settled.load(Relaxed) {
            return false;
        }
        let is_newcomer = self.first_thread.compare_exchange(0, me, Relaxed, Relaxed).is_err();
        self.has_second_thread.fetch_or(is_newcomer, SeqCst);
        is_newcomer
    }

    /// Waits until no call is under way without the turn. The first nap lets the first thread's stores be seen.
    #[cold]
    fn end_passes(&self) {
        let Some(passes) = self.passes.get() else { return };
        passes.take_back();
        undisturbed(|| {
            std::thread::sleep(NAP);
            let began = Instant::now();
            let waits = || {
                passes.are_in_use()
                    && (began.elapsed() < STALL || ThreadClock(self.last_clock.load(Relaxed)).is_at_work())
            };
            if waits() {
                without_python_lock(|| {
                    std::iter::repeat_n(NAP, EXHAUSTED).take_while(|_| waits()).for_each(std::thread::sleep)
                });
            }
        });
        self.is_settled.store(true, Relaxed);
    }

    /// For when HDF5 may call the program back under its own lock, but without the turn.
    pub fn stop_waiting(&self) {
        self.has_stopped_waiting.store(self.is_thread_safe, Relaxed);
    }

    /// In a forked child, where no other thread is left to give it back, and this one has a new clock.
    pub fn reclaim(&self) {
        if !self.lock.is_mine() {
            self.lock.release();
        }
        self.urgent.store(0, Relaxed);
        self.guests.release();
        self.last_thread.store(thread_id(), Relaxed);
        self.last_clock.store(ThreadClock::own().0, Relaxed);
    }
}
