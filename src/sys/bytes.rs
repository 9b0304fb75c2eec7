//! Memory for the data of chunks: our buffers, the program's, and copying between them.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::sanitizers::not_a_leak;

/// Bytes on the C heap, where they take the place of HDF5's: it has an arena for each thread, and is trimmed anyway.
/// Growing can fail, and leaves the new bytes as they happen to be.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its block, like a `Vec<u8>`.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Default for Buffer {
    fn default() -> Self {
        Self { start: NonNull::dangling(), len: 0, capacity: 0 }
    }
}

impl Buffer {
    pub fn of(len: usize) -> Option<Self> {
        let mut buffer = Self::default();
        buffer.resize(len).map(|()| buffer)
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    fn block(&self) -> *mut libc::c_void {
        if self.capacity == 0 { std::ptr::null_mut() } else { self.start.as_ptr().cast() }
    }

    #[inline]
    pub fn reserve(&mut self, capacity: usize) -> Option<()> {
        if capacity > self.capacity {
            super::injection::point();
            // SAFETY: the block is null or ours. Hiding where it came from makes its bytes arbitrary, not undefined.
            let block = std::hint::black_box(not_a_leak(|| unsafe { libc::realloc(self.block(), capacity) }));
            block.is_null().then(super::faults::note).inspect(|()| super::own_heap::share_reserve());
            (self.start, self.capacity) = (NonNull::new(block.cast())?, capacity);
        }
        Some(())
    }

    #[inline]
    pub fn resize(&mut self, len: usize) -> Option<()> {
        self.reserve(len).map(|()| self.len = len)
    }

    /// It keeps its block.
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// For scratch space, whose content need not survive.
    pub fn renew(&mut self, len: usize) -> Option<&mut [u8]> {
        if len > self.capacity {
            *self = Self::default();
            self.reserve(len + len / 16)?;
        }
        self.resize(len).map(|()| &mut **self)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the block holds at least `len` bytes.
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

/// Where equally spaced rows lie in a buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spacing {
    pub at: usize,
    pub stride: usize,
}

impl From<(usize, usize)> for Spacing {
    fn from((at, stride): (usize, usize)) -> Self {
        Self { at, stride }
    }
}

/// `count` rows of `len` bytes, in a chunk and in the program's buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rows {
    pub len: usize,
    pub count: usize,
    pub chunk: Spacing,
    pub memory: Spacing,
}

impl Rows {
    /// The same rows, one after another in the chunk.
    #[inline]
    pub fn packed_at(self, at: usize) -> Self {
        Self { chunk: Spacing { at, stride: self.len }, ..self }
    }

    #[inline]
    fn fit(&self, Spacing { at, stride }: Spacing, room: usize) -> bool {
        let end = stride.checked_mul(self.count.saturating_sub(1)).and_then(|last| last.checked_add(at));
        end.and_then(|last| last.checked_add(self.len)).is_some_and(|end| end <= room)
    }

    /// # Safety
    /// The rows must lie within both buffers, which must be apart.
    #[inline]
    unsafe fn copy(&self, (from, source): (*const u8, Spacing), (to, target): (*mut u8, Spacing)) {
        let each = |len: usize| {
            for row in 0..self.count {
                // SAFETY: the caller's promise.
                unsafe {
                    let row_start = from.add(source.at + row * source.stride);
                    to.add(target.at + row * target.stride).copy_from_nonoverlapping(row_start, len);
                }
            }
        };
        // A call of `memcpy` for each element would take five times as long.
        match self.len {
            1 => each(1),
            2 => each(2),
            4 => each(4),
            8 => each(8),
            len => each(len),
        }
    }
}

/// The buffer of a read or write, which several threads may fill at once, each the elements of its own chunk.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: no element of a transfer lies in two chunks, so threads never touch the same byte.
unsafe impl Send for Memory<'_> {}
// SAFETY: as above.
unsafe impl Sync for Memory<'_> {}

impl<'a> From<&'a mut [u8]> for Memory<'a> {
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData }
    }
}

impl Memory<'_> {
    /// # Safety
    /// The selected elements within these bytes must be readable, and writable if they are to be filled.
    #[inline]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    pub fn address(&self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn put(&self, rows: Rows, chunk: &[u8]) {
        assert!(rows.fit(rows.chunk, chunk.len()) && rows.fit(rows.memory, self.len));
        // SAFETY: checked above.
        unsafe { rows.copy((chunk.as_ptr(), rows.chunk), (self.start, rows.memory)) };
    }

    #[inline]
    pub fn get(&self, rows: Rows, chunk: &mut [u8]) {
        assert!(rows.fit(rows.chunk, chunk.len()) && rows.fit(rows.memory, self.len));
        // SAFETY: checked above.
        unsafe { rows.copy((self.start, rows.memory), (chunk.as_mut_ptr(), rows.chunk)) };
    }

    /// Lends a run of selected elements to be filled.
    #[inline]
    pub fn fill<T>(&self, at: usize, len: usize, fill: impl FnOnce(&mut [u8]) -> T) -> T {
        assert!(at <= self.len && len <= self.len - at);
        // SAFETY: the run lies within the buffer, and belongs to one chunk.
        fill(unsafe { std::slice::from_raw_parts_mut(self.start.add(at), len) })
    }
}
