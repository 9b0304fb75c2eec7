//! How far h5tame has got involved with a library. That decides which calls handlers must see, so the way in reads it
//! without a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use super::passes::Passes;

/// Whether writes are held back.
const NEVER: u8 = 0;
const NOT_NOW: u8 = 1;
const MAYBE_NOW: u8 = 2;

/// Only handlers change it. A change that makes more calls matter takes the passes back.
#[derive(Default)]
pub struct Involvement {
    has_served: AtomicBool,
    holding: AtomicU8,
    has_lingering_files: AtomicBool,
    has_noted_ids: AtomicBool,
}

impl Involvement {
    /// Whether any dataset has ever been served.
    #[inline]
    pub fn has_served(&self) -> bool {
        self.has_served.load(Relaxed)
    }

    pub fn begin_serving(&self, passes: &Passes) {
        if !self.has_served.swap(true, Relaxed) {
            passes.take_back_soon();
        }
    }

    #[inline]
    pub fn may_hold_writes(&self) -> bool {
        self.holding.load(Relaxed) == MAYBE_NOW
    }

    #[inline]
    pub fn has_ever_held_writes(&self) -> bool {
        self.holding.load(Relaxed) != NEVER
    }

    #[inline]
    pub fn begin_holding_writes(&self, passes: &Passes) {
        if !self.may_hold_writes() {
            self.holding.store(MAYBE_NOW, Relaxed);
            passes.take_back_soon();
        }
    }

    #[inline]
    pub fn end_holding_writes(&self) {
        if self.may_hold_writes() {
            self.holding.store(NOT_NOW, Relaxed);
        }
    }

    /// Whether a file's id has ever stayed open after a close, so that dropping a reference may close it.
    #[inline]
    pub fn has_lingering_files(&self) -> bool {
        self.has_lingering_files.load(Relaxed)
    }

    pub fn note_lingering_file(&self, passes: &Passes) {
        if !self.has_lingering_files.swap(true, Relaxed) {
            passes.take_back_soon();
        }
    }

    /// Whether ids have been noted for the count of leaks since HDF5 started.
    pub fn has_noted_ids(&self) -> bool {
        self.has_noted_ids.load(Relaxed)
    }

    pub fn set_has_noted_ids(&self, has_noted: bool) {
        self.has_noted_ids.store(has_noted, Relaxed);
    }
}

/// The three ways in which our work on a library ends. Each is for good, and any may follow another.
#[derive(Default)]
pub struct Standing {
    is_exiting: AtomicBool,
    is_abandoned: AtomicBool,
    has_recovered: AtomicBool,
}

impl Standing {
    /// Whether HDF5 shuts down with the process, after which any call would start it again.
    #[inline]
    pub fn is_exiting(&self) -> bool {
        self.is_exiting.load(Relaxed)
    }

    pub fn begin_exit(&self) {
        self.is_exiting.store(true, Relaxed);
    }

    /// Whether this is a child that was forked while another thread was in a handler. Its tables may be half changed.
    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    /// Whether all that we held has been handed to HDF5 after a fault of ours.
    #[inline]
    pub fn has_recovered(&self) -> bool {
        self.has_recovered.load(Relaxed)
    }

    pub fn note_recovery(&self) {
        self.has_recovered.store(true, Relaxed);
    }
}
