//! The heap for our own bookkeeping, apart from the program's.
//!
//! In the C heap, our long-lived records would pin pages that we mean to give back and would skew what we measure.
//! It also lets `_exit` write the log from a signal handler that interrupted `malloc`.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;

use dlmalloc::Dlmalloc;

use super::lock::{Lock, RawLock};

/// From this size on, a block is a mapping of its own, so that a table that has been outgrown returns to the system.
const MAPPED: usize = 64 << 10;

struct OwnHeap(Lock<Dlmalloc>);

#[global_allocator]
static HEAP: OwnHeap = OwnHeap(Lock::new(Dlmalloc::new()));

pub fn lock() -> &'static RawLock {
    HEAP.0.raw()
}

fn is_mapped(layout: Layout) -> bool {
    layout.size() >= MAPPED && layout.align() <= 4096
}

// SAFETY: both sources return fresh blocks of the size and alignment asked for, and a block's layout names its source.
unsafe impl GlobalAlloc for OwnHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !is_mapped(layout) {
            // SAFETY: the caller gives a valid layout.
            return unsafe { self.0.lock().malloc(layout.size(), layout.align()) };
        }
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing.
        let block = unsafe { libc::mmap(null_mut(), layout.size(), access, kind, -1, 0) };
        if block == libc::MAP_FAILED { null_mut() } else { block.cast() }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a valid layout. A new mapping is zero already, and stays untouched.
        unsafe {
            if is_mapped(layout) { self.alloc(layout) } else { self.0.lock().calloc(layout.size(), layout.align()) }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives a block from `alloc` with its layout.
        unsafe {
            if is_mapped(layout) {
                libc::munmap(block.cast(), layout.size());
            } else {
                self.0.lock().free(block, layout.size(), layout.align());
            }
        }
    }
}
