//! Divides something among the processes of a job, in slices that the kernel takes back however a process ends.
//!
//! A job is a process group, as for the shell, so it has forked and spawned workers alike. The ranks of an MPI job have
//! their parts already, so each counts as a job of its own.
//!
//! A lease is an advisory lock on one byte of `/dev/zero`, at an offset that names the job and the slice. That needs
//! no file to be made or removed, and no list of who is still alive. The lock belongs to an open file, which only a
//! mapping keeps open: so the program sees no descriptor, and neither `fork` nor `exec` hands the lease on.

use std::fs::File;
use std::os::fd::AsRawFd;

use super::node_share::local_rank;

/// Enough for a worker on each processor of a large node to have one, and few enough to be tried in turn.
pub const SLICES: usize = 256;

/// The address of the mapping.
struct Lease(usize);

impl Lease {
    /// `None` if it could not be mapped.
    fn keeping_open(file: &File) -> Option<Self> {
        let (anywhere, fd) = (std::ptr::null_mut(), file.as_raw_fd());
        // SAFETY: it maps a new page, which is never touched.
        let address = unsafe { libc::mmap(anywhere, 1, libc::PROT_NONE, libc::MAP_PRIVATE, fd, 0) };
        if address == libc::MAP_FAILED {
            return None;
        }
        let lease = Self(address as usize);
        // SAFETY: the page is the one just mapped.
        let is_private = unsafe { libc::madvise(address, 1, libc::MADV_DONTFORK) } == 0;
        is_private.then_some(lease)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: the page is ours, and nothing refers to it.
        unsafe { libc::munmap(self.0 as *mut _, 1) };
    }
}

/// False if another open file has the lock.
fn try_lock(file: &File, offset: i64) -> std::io::Result<bool> {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    let lock = libc::flock { l_type, l_whence, l_start: offset, l_len: 1, l_pid: 0 };
    // SAFETY: the pointer is to a local.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) } == 0 {
        return Ok(true);
    }
    match std::io::Error::last_os_error() {
        error if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        error => Err(error),
    }
}

/// Where the slices of this process's job begin.
fn first_offset() -> i64 {
    // SAFETY: no pointers.
    let group = unsafe { libc::getpgrp() };
    (i64::from(group) << u16::BITS | i64::from(local_rank().unwrap_or(0))) * SLICES as i64
}

#[derive(Default)]
pub struct Leases {
    held: Vec<Lease>,
    /// The slice after the last that was leased, which is the likeliest to be free.
    next: usize,
    has_failed: bool,
}

impl Leases {
    pub fn len(&self) -> usize {
        self.held.len()
    }

    /// False once the system has refused something, as a sandbox may. The process then cannot tell what the others have.
    pub fn are_possible(&self) -> bool {
        !self.has_failed
    }

    /// False if all slices are taken. No other thread may fork meanwhile.
    pub fn take_one(&mut self) -> bool {
        let outcome = self.lease_from(first_offset());
        self.has_failed = outcome.is_err();
        outcome.unwrap_or(false)
    }

    fn lease_from(&mut self, first_offset: i64) -> std::io::Result<bool> {
        let file = File::options().read(true).write(true).open("/dev/zero")?;
        for slice in (self.next..SLICES).chain(0..self.next) {
            if try_lock(&file, first_offset + slice as i64)? {
                self.held.push(Lease::keeping_open(&file).ok_or_else(std::io::Error::last_os_error)?);
                self.next = slice + 1;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives back all but so many.
    pub fn keep(&mut self, count: usize) {
        self.held.truncate(count);
    }

    /// In a forked child, which has none of the mappings.
    pub fn forked(&mut self) {
        self.held.drain(..).for_each(std::mem::forget);
    }
}
