//! A number that a process shares with the children that it forks.

use std::io::{Error, Result};
use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;

/// It starts at zero.
pub struct SharedWord(*mut libc::c_void);

// SAFETY: it owns its mapping, and gives access only to an atomic.
unsafe impl Send for SharedWord {}

impl SharedWord {
    pub fn new() -> Result<Self> {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing.
        let page = unsafe { libc::mmap(null_mut(), size_of::<AtomicU64>(), access, kind, -1, 0) };
        if page == libc::MAP_FAILED { Err(Error::last_os_error()) } else { Ok(Self(page)) }
    }
}

impl Deref for SharedWord {
    type Target = AtomicU64;

    fn deref(&self) -> &AtomicU64 {
        // SAFETY: the mapping is aligned, starts as zeros, and lasts as long as `self`.
        unsafe { &*self.0.cast() }
    }
}

impl Drop for SharedWord {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no reference to it is left.
        unsafe { libc::munmap(self.0, size_of::<AtomicU64>()) };
    }
}
