//! Reads whose data nobody wants, by which we learn where in its file HDF5 would read.
//!
//! HDF5 is given [`buffer`] to read into. Our hooks on `read` and `pread` know that address, and only note the place.

use std::ffi::c_void;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

/// No program can have memory anywhere near this address, on x86-64 or on AArch64. So a read that got past the hooks
/// would fail or fault, whatever its size, and could overwrite nothing.
const DISCARD: usize = 0xc0c0 << 48;

pub(super) fn buffer() -> *mut u8 {
    std::ptr::without_provenance_mut(DISCARD)
}

#[inline]
pub fn is_discarded(buffer: *const c_void) -> bool {
    buffer.addr() == DISCARD
}

/// The last such read of one library.
#[derive(Default)]
pub struct DiscardedRead {
    fd: AtomicI32,
    offset: AtomicU64,
    size: AtomicU64,
}

impl DiscardedRead {
    #[inline]
    pub fn note(&self, fd: RawFd, offset: i64, size: usize) {
        self.fd.store(fd, Relaxed);
        self.offset.store(offset as u64, Relaxed);
        self.size.store(size as u64, Relaxed);
    }

    pub(super) fn forget(&self) {
        self.fd.store(-1, Relaxed);
    }

    /// Its offset and size, if it was a read of this file.
    pub(super) fn place_in(&self, fd: RawFd) -> Option<(u64, u64)> {
        if self.fd.load(Relaxed) != fd {
            return None;
        }
        Some((self.offset.load(Relaxed), self.size.load(Relaxed)))
    }
}
