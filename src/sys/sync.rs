//! The atomics, sleeps and clock of the code that threads share. tests/schedules puts a model checker's in their place.

pub use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
pub use std::sync::{Condvar, Mutex};
pub use std::thread::sleep;
use std::time::Duration;
pub use std::time::Instant;

use super::process::keeping_errno;

/// Gives `size`. The model checker takes the second number, so that a few steps fill what has this size.
pub const fn smaller_in_model(size: usize, _in_model: usize) -> usize {
    size
}

fn futex(word: &AtomicU32, operation: i32, most: Duration) {
    let most = libc::timespec { tv_sec: most.as_secs() as i64, tv_nsec: most.subsec_nanos().into() };
    // SAFETY: the word and the timeout outlive the call.
    keeping_errno(|| unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, 1, &most)
    });
}

#[cold]
pub fn sleep_while_one(word: &AtomicU32, most: Duration) {
    futex(word, libc::FUTEX_WAIT, most);
}

#[cold]
pub fn wake_one(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, Duration::ZERO);
}
