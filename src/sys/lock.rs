//! Locks that know their holder.
//!
//! The standard library's cannot say "this thread already holds me", which re-entry and signal handlers need, nor
//! be held across `fork` and released on both sides.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;
use std::time::Duration;

use crate::sys::lock_order::{self, Rank};
use crate::sys::process::{is_single_threaded, thread_id};
use crate::sys::sync::{AtomicU32, AtomicUsize, Instant, sleep_while_one, wake_one};
use crate::sys::{injection, postponed};

/// A release is a plain store, so it can miss a thread that has only just asked to be woken. That thread then looks
/// again after this long. An atomic exchange would close the gap, and add a twentieth to the time of a small append.
pub const SHORT_SLEEP: Duration = Duration::from_millis(1);
/// Any later release is sure to wake a sleeper. It looks this often only to see whether it should give up.
pub const LONG_SLEEP: Duration = Duration::from_millis(200);

/// A lock that guards no data of ours. Taking and releasing it are separate calls, so they may be in different stack frames.
#[derive(Default)]
pub struct RawLock {
    /// A thread's id, or 0.
    holder: AtomicUsize,
    /// 1 if a thread may be asleep on this word.
    sleepers: AtomicU32,
}

impl RawLock {
    pub const fn new() -> Self {
        Self { holder: AtomicUsize::new(0), sleepers: AtomicU32::new(0) }
    }

    #[inline]
    pub fn is_mine(&self) -> bool {
        self.holder.load(Relaxed) == thread_id()
    }

    #[inline]
    pub fn try_take(&self) -> bool {
        if is_single_threaded() && self.holder.load(Relaxed) == 0 {
            self.holder.store(thread_id(), Relaxed);
            // For signal handlers.
            compiler_fence(SeqCst);
            return true;
        }
        self.holder.compare_exchange(0, thread_id(), Acquire, Relaxed).is_ok()
    }

    #[inline]
    pub fn take(&self) {
        if !self.try_take() {
            self.take_unless(LONG_SLEEP, || false);
        }
    }

    /// False if it is still held after this long.
    pub fn take_within(&self, most: Duration) -> bool {
        let began = Instant::now();
        self.take_unless(most.min(LONG_SLEEP), || began.elapsed() >= most)
    }

    /// Asks at least this often whether to give up. Leaves `sleepers` set, so that the next release wakes another.
    #[cold]
    pub fn take_unless(&self, interval: Duration, mut gives_up: impl FnMut() -> bool) -> bool {
        loop {
            // One thread that looks again soon is enough: if it finds the lock free, its own release wakes the next.
            let may_be_missed = self.sleepers.swap(1, SeqCst) == 0;
            if self.try_take() {
                return true;
            }
            if gives_up() {
                return false;
            }
            sleep_while_one(&self.sleepers, if may_be_missed { SHORT_SLEEP } else { interval });
        }
    }

    pub fn is_free(&self) -> bool {
        self.holder.load(Relaxed) == 0
    }

    /// Only for the holder, or for a forked child in which the holder no longer exists.
    #[inline]
    pub fn release(&self) {
        self.holder.store(0, Release);
        if self.sleepers.load(Relaxed) != 0 {
            self.sleepers.store(0, SeqCst);
            wake_one(&self.sleepers);
        }
        compiler_fence(SeqCst);
        postponed::released(self.address());
    }

    #[inline]
    pub fn address(&self) -> usize {
        &raw const *self as usize
    }
}

/// The part of a [`Lock`] that does not depend on its data. The code around `fork`, exit and signals uses it to ask
/// about locks, and to hold them without touching their data.
pub struct LockHandle {
    raw: RawLock,
    rank: Rank,
}

impl LockHandle {
    #[inline]
    pub fn is_mine(&self) -> bool {
        self.raw.is_mine()
    }

    #[inline]
    pub fn is_free(&self) -> bool {
        self.raw.is_free()
    }

    pub fn address(&self) -> usize {
        self.raw.address()
    }

    /// Takes the lock, and gives no guard that would release it.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn hold(&self) {
        lock_order::check(self.rank);
        self.raw.take();
        lock_order::note_taken(self.rank);
    }

    /// # Safety
    /// This thread must have taken the lock, and no guard of it may be used afterwards.
    #[inline]
    pub unsafe fn release(&self) {
        lock_order::note_released(self.rank);
        self.raw.release();
    }

    /// # Safety
    /// This must be a forked child in which the thread that held the lock does not exist.
    pub unsafe fn release_for_lost_thread(&self) {
        self.raw.release();
    }
}

/// Data behind a lock. A panic releases it and does not poison it.
pub struct Lock<T> {
    handle: LockHandle,
    data: UnsafeCell<T>,
}

// SAFETY: the data is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(rank: Rank, data: T) -> Self {
        Self { handle: LockHandle { raw: RawLock::new(), rank }, data: UnsafeCell::new(data) }
    }

    #[inline]
    #[cfg_attr(any(debug_assertions, feature = "inject-panics"), track_caller)]
    pub fn lock(&self) -> Guard<'_, T> {
        injection::point();
        self.handle.hold();
        Guard { lock: self, on_its_thread: PhantomData }
    }

    #[inline]
    #[cfg_attr(feature = "inject-panics", track_caller)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        injection::point();
        if !self.handle.raw.try_take() {
            return None;
        }
        lock_order::note_taken(self.handle.rank);
        Some(Guard { lock: self, on_its_thread: PhantomData })
    }

    #[inline]
    pub fn handle(&self) -> &LockHandle {
        &self.handle
    }
}

/// It is neither `Send` nor `Sync`: the lock names the thread that holds it, and `T` need not be `Sync`.
pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    on_its_thread: PhantomData<*mut T>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.lock.data.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.lock.data.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this thread took the lock, and this is the end of its only guard.
        unsafe { self.lock.handle.release() };
    }
}
