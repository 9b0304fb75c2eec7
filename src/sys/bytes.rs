//! Our buffers for the data of chunks and files.

use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::sanitizers::not_a_leak;

/// An encoder may use little of its room. From this size on, which is several pages, zeroing it all would waste memory.
const LARGE_SCRATCH: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutOfMemory;

impl From<OutOfMemory> for io::Error {
    fn from(_: OutOfMemory) -> Self {
        io::ErrorKind::OutOfMemory.into()
    }
}

/// Bytes on the C heap, where they take the place of HDF5's: it has an arena for each thread, and is trimmed anyway.
/// Growing can fail. Room that is only reserved is not touched, and so takes no memory.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    /// So many bytes have been written at some time. That is at least `len`.
    initialised: usize,
    capacity: usize,
}

// SAFETY: it owns its block, like a `Vec<u8>`.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Default for Buffer {
    fn default() -> Self {
        Self { start: NonNull::dangling(), len: 0, initialised: 0, capacity: 0 }
    }
}

impl Buffer {
    pub fn zeroed(len: usize) -> Result<Self, OutOfMemory> {
        let mut buffer = Self::default();
        buffer.resize(len)?;
        Ok(buffer)
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self, OutOfMemory> {
        let mut buffer = Self::default();
        buffer.extend(bytes)?;
        Ok(buffer)
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    fn block(&self) -> *mut libc::c_void {
        if self.capacity == 0 { std::ptr::null_mut() } else { self.start.as_ptr().cast() }
    }

    #[inline]
    pub fn reserve(&mut self, capacity: usize) -> Result<(), OutOfMemory> {
        if capacity > self.capacity { self.grow(capacity) } else { Ok(()) }
    }

    fn grow(&mut self, capacity: usize) -> Result<(), OutOfMemory> {
        super::injection::point();
        // SAFETY: the block is null or ours.
        let block = not_a_leak(|| unsafe { libc::realloc(self.block(), capacity) });
        let Some(start) = NonNull::new(block.cast()) else {
            super::faults::note();
            super::own_heap::share_reserve();
            return Err(OutOfMemory);
        };
        self.start = start;
        self.capacity = capacity;
        Ok(())
    }

    /// The bytes that this adds are zeros, or what the buffer has held there before.
    #[inline]
    pub fn resize(&mut self, len: usize) -> Result<(), OutOfMemory> {
        if len > self.initialised {
            self.reserve(len)?;
            // SAFETY: the block holds at least `len` bytes.
            unsafe { self.start.add(self.initialised).write_bytes(0, len - self.initialised) };
            self.initialised = len;
        }
        self.len = len;
        Ok(())
    }

    pub fn extend(&mut self, bytes: &[u8]) -> Result<(), OutOfMemory> {
        self.reserve(self.len + bytes.len())?;
        // SAFETY: the copy writes all those bytes, and `bytes` cannot borrow from this buffer.
        unsafe { self.extend_with(bytes.len(), |end| end.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())) };
        Ok(())
    }

    /// Adds bytes in room that has been reserved, without zeroing it first.
    ///
    /// # Safety
    /// `write` must write all `more` bytes from the address that it is given.
    #[inline]
    pub unsafe fn extend_with(&mut self, more: usize, write: impl FnOnce(*mut u8)) {
        assert!(more <= self.capacity - self.len);
        write(self.start.as_ptr().wrapping_add(self.len));
        self.len += more;
        self.initialised = self.initialised.max(self.len);
    }

    /// It keeps its block.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// For scratch space, whose content need not survive.
    pub fn renew(&mut self, len: usize) -> Result<&mut [u8], OutOfMemory> {
        if len > self.capacity {
            *self = Self::default();
            self.reserve(len + len / 16)?;
            if len >= LARGE_SCRATCH {
                self.initialise_untouched();
            }
        }
        self.resize(len)?;
        Ok(self)
    }

    /// Has the kernel supply a large block's zeros, so that a page takes memory only once it is used.
    fn initialise_untouched(&mut self) {
        let page = super::processor::page_size();
        let head = self.start.align_offset(page);
        let pages = (self.capacity - head) / page * page;
        // SAFETY: those whole pages lie within our block, and nothing has been written to it yet.
        unsafe {
            if libc::madvise(self.start.add(head).as_ptr().cast(), pages, libc::MADV_DONTNEED) == 0 {
                self.start.write_bytes(0, head);
                self.initialised = head + pages;
            }
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the block holds at least `len` bytes, which are initialised.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and it is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the block is null or ours.
        unsafe { libc::free(self.block()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_shows_nothing_that_an_earlier_block_held() {
        drop(Buffer::copy_of(&[7; 500]));
        let mut buffer = Buffer::copy_of(&[1; 100]).unwrap();
        buffer.truncate(10);
        buffer.resize(500).unwrap();
        assert_eq!((&buffer[..100], &buffer[100..]), (&[1; 100][..], &[0; 400][..]));
    }
}
