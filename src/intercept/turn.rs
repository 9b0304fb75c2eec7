//! A library's turn: the re-entrant lock that a thread holds while it is inside HDF5.
//!
//! In a thread-safe build it only moves the waiting in front of HDF5's own lock, so that a call and our calls around
//! it are one step. In other builds nobody waits, just as without us: the holder may be paused in a callback.

use std::sync::atomic::Ordering::Relaxed;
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
    has_changed_hands: AtomicBool,
}

impl Turn {
    pub fn new(is_thread_safe: bool) -> Self {
        let (lock, entry, last_thread, has_changed_hands) = Default::default();
        Self { lock, waits: is_thread_safe.into(), entry, last_thread, has_changed_hands }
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
        if !self.was_last_mine() && self.last_thread.swap(thread_id(), Relaxed) != 0 {
            self.has_changed_hands.store(true, Relaxed);
        }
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
        self.has_changed_hands.load(Relaxed) && self.waits()
    }

    pub fn waits(&self) -> bool {
        self.waits.load(Relaxed)
    }

    /// HDF5 is about to shut down under its own lock, without the turn, and may call the program back.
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
