//! What is being measured, as flags that every call can read without a lock.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::settings::{LogTarget, Settings};

static COUNTS_CALLS: AtomicBool = AtomicBool::new(false);
static MAKES_FINDINGS: AtomicBool = AtomicBool::new(false);
static TRACKS_ALLOCATIONS: AtomicBool = AtomicBool::new(false);
/// Whether there is a log, and no thread to keep it going.
pub(super) static NEEDS_TIMER: AtomicBool = AtomicBool::new(false);

pub(super) fn configure(settings: &Settings) {
    COUNTS_CALLS.store(settings.counts_calls(), Relaxed);
    TRACKS_ALLOCATIONS.store(settings.tracks_allocations(), Relaxed);
    MAKES_FINDINGS.store(settings.counts_calls() && settings.log != LogTarget::None, Relaxed);
    NEEDS_TIMER.store(makes_findings(), Relaxed);
}

#[inline]
pub fn counts_calls() -> bool {
    COUNTS_CALLS.load(Relaxed)
}

/// Whether there is a log for findings.
#[inline]
pub fn makes_findings() -> bool {
    MAKES_FINDINGS.load(Relaxed)
}

#[inline]
pub fn tracks_allocations() -> bool {
    TRACKS_ALLOCATIONS.load(Relaxed)
}

/// The process is exiting. HDF5 is about to free everything, which must not hide what the program left open.
pub fn freeze_allocations() {
    TRACKS_ALLOCATIONS.store(false, Relaxed);
}
