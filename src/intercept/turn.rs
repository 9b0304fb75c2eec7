//! A library's turn: the re-entrant lock that a thread holds while it is inside HDF5.
//!
//! In a thread-safe build it only moves the waiting in front of HDF5's own lock, so that a call and our calls around
//! it are one step. In other builds nobody waits, just as without us: the holder may be paused in a callback.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::system::lock::RawLock;
use crate::system::process::thread_id;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The call took the turn.
    Outermost,
    /// It comes from a callback of one that did.
    Nested,
    /// Another thread has the turn, and this one does not wait.
    Guest,
}

pub struct Turn {
    lock: RawLock,
    waits: AtomicBool,
    /// Where on its stack the holder entered.
    entry: AtomicUsize,
    last_thread: AtomicUsize,
    first_thread: AtomicUsize,
    has_second_thread: AtomicBool,
    is_settled: AtomicBool,
}

impl Turn {
    pub fn new(is_thread_safe: bool) -> Self {
        let (lock, entry, last_thread, first_thread, has_second_thread, is_settled) = Default::default();
        Self { lock, waits: is_thread_safe.into(), entry, last_thread, first_thread, has_second_thread, is_settled }
    }

    /// `frame` is an address in the stack frame of this call's gate.
    #[inline]
    pub fn enter(&self, frame: usize) -> Standing {
        if self.lock.is_mine() {
            // No deeper than the holder's entry: an exception or a `longjmp` has left that call.
            if frame < self.entry.load(Relaxed) {
                return Standing::Nested;
            }
        } else if self.waits.load(Relaxed) {
            self.lock.take();
        } else if !self.lock.try_take() {
            return Standing::Guest;
        }
        self.entry.store(frame, Relaxed);
        self.last_thread.store(thread_id(), Relaxed);
        Standing::Outermost
    }

    /// Ends an outermost call, or follows the program in giving up HDF5's lock.
    #[inline]
    pub fn leave(&self) {
        if self.lock.is_mine() {
            self.lock.release();
        }
    }

    /// Follows the program in trying to take HDF5's lock, which it then holds across calls.
    pub fn try_hold(&self) -> bool {
        let held = self.lock.try_take();
        if held {
            self.entry.store(usize::MAX, Relaxed);
        }
        held
    }

    pub fn is_mine(&self) -> bool {
        self.lock.is_mine()
    }

    pub fn was_last_mine(&self) -> bool {
        self.last_thread.load(Relaxed) == thread_id()
    }

    /// Whether one thread may have to wait for another.
    #[inline]
    pub fn is_contested(&self) -> bool {
        self.has_second_thread.load(SeqCst) && self.waits()
    }

    /// Whether this thread is another than the first to use the library, and may be the first such to wait for it.
    #[inline]
    pub fn is_newcomer(&self) -> bool {
        let me = thread_id();
        if self.first_thread.load(Relaxed) == me || self.is_settled.load(Relaxed) {
            return false;
        }
        let is_newcomer = self.first_thread.compare_exchange(0, me, Relaxed, Relaxed).is_err();
        self.has_second_thread.fetch_or(is_newcomer, SeqCst);
        is_newcomer
    }

    /// No call is under way without the turn any more.
    pub fn settle(&self) {
        self.is_settled.store(true, Relaxed);
    }

    pub fn waits(&self) -> bool {
        self.waits.load(Relaxed)
    }

    /// For when HDF5 may call the program back under its own lock, but without the turn.
    pub fn stop_waiting(&self) {
        self.waits.store(false, Relaxed);
    }

    /// In a forked child, where no other thread is left to give it back.
    pub fn reclaim(&self) {
        if !self.lock.is_mine() {
            self.lock.release();
        }
    }
}
