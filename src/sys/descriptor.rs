//! A file that libhdf5 has open, and that we use through its descriptor.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{FromRawFd, RawFd};

/// Dropping it closes nothing.
pub struct BorrowedFile(ManuallyDrop<File>);

impl BorrowedFile {
    /// # Safety
    /// The descriptor must be open whenever this or a clone of it is used.
    pub unsafe fn new(fd: RawFd) -> Self {
        // SAFETY: the caller's promise, and it is never closed here.
        Self(ManuallyDrop::new(unsafe { File::from_raw_fd(fd) }))
    }
}

impl Clone for BorrowedFile {
    fn clone(&self) -> Self {
        // SAFETY: the promise covers clones.
        unsafe { Self::new(std::os::fd::AsRawFd::as_raw_fd(&**self)) }
    }
}

impl Deref for BorrowedFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}
