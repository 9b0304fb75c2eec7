//! The glibc heap that a loaded libhdf5 allocates from. Each `dlmopen` namespace has its own.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

use super::processor::page_size;

/// The entry points of one glibc allocator.
#[derive(Clone, Copy)]
pub struct CHeap {
    malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void),
    usable_size: unsafe extern "C" fn(*mut c_void) -> usize,
    trim: unsafe extern "C" fn(usize) -> c_int,
}

/// What glibc takes for a request: a word of header, in steps of 16 bytes, 32 at least.
#[inline]
pub fn footprint(request: usize) -> u64 {
    (request as u64).saturating_add(8 + 15).max(32) & !15
}

impl CHeap {
    /// `None` for another allocator, such as jemalloc, which looks after itself.
    ///
    /// # Safety
    /// `find` must give the addresses of functions that one loaded object defines, and which outlives the result.
    pub unsafe fn of(find: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        let entry_points = [find("malloc")?, find("free")?, find("malloc_usable_size")?, find("malloc_trim")?];
        let [malloc, free, usable_size, trim] = entry_points;
        // SAFETY: these are the functions' declarations in <malloc.h>.
        unsafe {
            Some(Self { malloc: cast(malloc), free: cast(free), usable_size: cast(usable_size), trim: cast(trim) })
        }
    }

    /// # Safety
    /// `block` must be live and from this heap.
    #[inline]
    pub unsafe fn footprint_of(&self, block: *mut c_void) -> u64 {
        // SAFETY: the caller's promise.
        footprint(unsafe { (self.usable_size)(block) })
    }

    /// Returns free memory to the system.
    pub fn trim(&self) {
        // SAFETY: takes no pointer, and locks the heap itself.
        unsafe { (self.trim)(0) };
    }

    /// Makes glibc keep blocks up to this size in its heap, and twice as much free at the heap's end.
    ///
    /// Otherwise it shrinks and regrows the heap around each compressed chunk, and small gzip writes take six times as
    /// long. Freeing a mapped block raises both thresholds. `mallopt` could too, but would end their tuning for good.
    pub fn expect_blocks_of(&self, bytes: usize) {
        // SAFETY: the block is freed at once, untouched; freeing null is allowed.
        unsafe { (self.free)(black_box((self.malloc)(bytes))) };
    }
}

/// Returns the free memory of the heap that our own buffers are on. Under another allocator, that of glibc has none.
pub fn trim_buffers() {
    // SAFETY: takes no pointer, and locks the heap itself.
    unsafe { libc::malloc_trim(0) };
}

/// Reads an address as a pointer to a function.
///
/// # Safety
/// `F` must be the type of the function at `address`, or an `Option` of it.
#[inline]
pub unsafe fn cast<F: Copy>(address: usize) -> F {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: the sizes match, and the caller vouches for the type.
    unsafe { std::mem::transmute_copy(&address) }
}

/// Gives back those pages of a block that hold only zeros. They read as before, and return when written.
///
/// # Safety
/// The block must be live heap memory that no other thread writes meanwhile.
pub unsafe fn release_zero_pages(block: usize, size: usize) {
    let first = block.next_multiple_of(page_size());
    let count = (block + size).saturating_sub(first) / page_size();
    // SAFETY: the pages lie within the block.
    let pages = unsafe { std::slice::from_raw_parts(first as *const u64, count * page_size() / 8) }
        .chunks_exact(page_size() / 8);
    let zero: Vec<bool> = pages.map(|page| page.iter().fold(0, |any, word| any | word) == 0).collect();
    let mut start = first;
    for run in zero.chunk_by(|a, b| a == b) {
        if run[0] {
            // SAFETY: heap memory is private and anonymous, so the kernel refills these pages with the same zeros.
            unsafe { libc::madvise(start as *mut c_void, run.len() * page_size(), libc::MADV_DONTNEED) };
        }
        start += run.len() * page_size();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releasing_zero_pages_changes_no_byte() {
        let mut block = vec![0u8; 10 * page_size() + 100];
        for at in [0, 3 * page_size() + 7, 4 * page_size() - 1, block.len() - 1] {
            block[at] = 9;
        }
        let before = block.clone();
        // SAFETY: the vector is ours.
        unsafe { release_zero_pages(block.as_mut_ptr() as usize + 1, block.len() - 1) };
        assert_eq!(block, before);
    }
}
