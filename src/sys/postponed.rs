//! Signals whose handlers wait until their thread has released a lock of ours. signals.rs decides which.
//!
//! All of it may run in a signal handler. A place is claimed by one thread, and only that thread uses it.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64, AtomicUsize};

use super::process::{keeping_errno, thread_id};

/// With more waiting than this, a handler runs at once.
const PLACES: usize = 64;
/// It does so too once its thread has kept one waiting for this many seconds, so that a second Ctrl-C ends a call that
/// is stuck.
const LONGEST_WAIT: i64 = 2;

/// A `siginfo_t`.
pub type Info = [u64; 16];

struct Postponed {
    thread: AtomicUsize,
    /// Set last.
    lock: AtomicUsize,
    process: AtomicU32,
    signal: AtomicI32,
    since: AtomicI64,
    /// All zero for a handler that takes none.
    info: [AtomicU64; 16],
}

static COUNT: AtomicUsize = AtomicUsize::new(0);
static WAITING: [Postponed; PLACES] = [const {
    Postponed {
        thread: AtomicUsize::new(0),
        lock: AtomicUsize::new(0),
        process: AtomicU32::new(0),
        signal: AtomicI32::new(0),
        since: AtomicI64::new(0),
        info: [const { AtomicU64::new(0) }; 16],
    }
}; PLACES];

fn seconds() -> i64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec
}

/// Has a signal come again when this thread releases the lock at this address. False if it cannot wait.
pub fn postpone(signal: c_int, info: Info, lock: usize) -> bool {
    let (now, process) = (seconds(), std::process::id());
    let own = || {
        WAITING.iter().filter(|place| {
            place.thread.load(Relaxed) == thread_id()
                && place.lock.load(SeqCst) != 0
                && place.process.load(Relaxed) == process
        })
    };
    if own().any(|place| now - place.since.load(Relaxed) > LONGEST_WAIT) {
        return false;
    }
    // The kernel too keeps only one of each.
    if own().any(|place| place.signal.load(Relaxed) == signal) {
        return true;
    }
    let claim = |place: &&Postponed| place.thread.compare_exchange(0, thread_id(), SeqCst, Relaxed).is_ok();
    let Some(place) = WAITING.iter().find(claim) else { return false };
    place.process.store(process, Relaxed);
    place.signal.store(signal, Relaxed);
    place.since.store(now, Relaxed);
    place.info.iter().zip(info).for_each(|(word, value)| word.store(value, Relaxed));
    COUNT.fetch_add(1, SeqCst);
    place.lock.store(lock, SeqCst);
    true
}

/// After the release of the lock at this address.
#[inline(always)]
pub fn released(lock: usize) {
    if COUNT.load(Relaxed) != 0 {
        raise_again(lock);
    }
}

#[cold]
fn raise_again(lock: usize) {
    let process = std::process::id();
    for place in WAITING.iter().filter(|place| place.lock.load(SeqCst) != 0) {
        // A forked child drops its parent's.
        let is_parents = place.process.load(Relaxed) != process;
        let is_due = place.lock.load(Relaxed) == lock && place.thread.load(Relaxed) == thread_id();
        if (is_parents || is_due) && place.lock.swap(0, SeqCst) != 0 {
            let (signal, info) = (place.signal.load(Relaxed), place.info.each_ref().map(|word| word.load(Relaxed)));
            place.thread.store(0, SeqCst);
            COUNT.fetch_sub(1, SeqCst);
            if !is_parents {
                // SAFETY: the pointer is to a `siginfo_t`, which a thread may send itself whatever it holds.
                keeping_errno(|| unsafe {
                    let thread = libc::syscall(libc::SYS_gettid);
                    libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, &info)
                });
            }
        }
    }
}
