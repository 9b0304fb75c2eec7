//! Locks that know their holder.
//!
//! The standard library's cannot say "this thread already holds me", which re-entry and signal handlers need, nor
//! be held across `fork` and released on both sides.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize, compiler_fence};
use std::time::Duration;

use super::process::{is_single_threaded, keeping_errno, thread_id};

/// A release is a plain store, so it can miss a thread that is just going to sleep. That thread then looks again
/// after this long. An atomic exchange would close the gap, and add a twentieth to the time of a small append.
pub const NAP: Duration = Duration::from_millis(1);

/// A lock without data. Taking and releasing it are separate calls, so they may be in different stack frames.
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
            self.take_unless(|| false);
        }
    }

    /// Asks after each nap whether to give up. Leaves `sleepers` set, so that this thread's release wakes the next one.
    #[cold]
    pub fn take_unless(&self, mut gives_up: impl FnMut() -> bool) -> bool {
        loop {
            self.sleepers.store(1, SeqCst);
            if self.try_take() {
                return true;
            }
            if gives_up() {
                return false;
            }
            self.futex(libc::FUTEX_WAIT);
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
            self.futex(libc::FUTEX_WAKE);
        }
    }

    /// Waits while the word is 1, or wakes 1 thread.
    #[cold]
    fn futex(&self, operation: i32) {
        let nap = libc::timespec { tv_sec: 0, tv_nsec: NAP.subsec_nanos().into() };
        // SAFETY: the word and the timeout outlive the call.
        keeping_errno(|| unsafe {
            libc::syscall(libc::SYS_futex, self.sleepers.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, 1, &nap)
        });
    }
}

/// Data behind a [`RawLock`]. A panic releases it and does not poison it.
#[derive(Default)]
pub struct Lock<T> {
    raw: RawLock,
    data: UnsafeCell<T>,
}

// SAFETY: the data is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(data: T) -> Self {
        Self { raw: RawLock::new(), data: UnsafeCell::new(data) }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.raw.take();
        Guard(self)
    }

    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.raw.try_take().then(|| Guard(self))
    }

    /// For the code around `fork` and `_exit`, which holds or asks about locks without touching their data.
    pub fn raw(&self) -> &RawLock {
        &self.raw
    }
}

pub struct Guard<'a, T>(&'a Lock<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.data.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.0.data.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.raw.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contending_threads_lose_no_update() {
        let count = Lock::new(0u64);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..200_000).for_each(|_| *count.lock() += 1));
            }
        });
        assert_eq!(*count.lock(), 800_000);
    }

    #[test]
    fn only_the_holder_calls_it_mine() {
        let lock = Lock::new(());
        let guard = lock.lock();
        assert!(lock.raw().is_mine() && lock.try_lock().is_none());
        assert!(!std::thread::scope(|scope| scope.spawn(|| lock.raw().is_mine()).join().unwrap()));
        drop(guard);
        assert!(!lock.raw().is_mine());
    }
}
