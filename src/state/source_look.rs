//! Whether we are looking at the sources of a virtual dataset, during which libhdf5's `open` and `flock` must have no
//! effect that anyone can see.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct SourceLook(AtomicBool);

/// Ends the look when it is dropped, as it is by a panic too.
pub struct Looking<'a>(&'a SourceLook);

impl SourceLook {
    pub fn begin(&self) -> Looking<'_> {
        self.0.store(true, Relaxed);
        Looking(self)
    }

    #[inline]
    pub fn is_under_way(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Drop for Looking<'_> {
    fn drop(&mut self) {
        self.0.0.store(false, Relaxed);
    }
}
