//! The heap for our own bookkeeping, apart from the program's.
//!
//! In the C heap, our long-lived records would pin pages that we mean to give back and would skew what we measure.
//! It also lets `_exit` write the log from a signal handler that interrupted `malloc`.
//!
//! Rust aborts when an allocation fails. So addresses are kept in reserve for when the system gives no more, and using
//! them is a fault, after which we let go of all that we can.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use dlmalloc::Dlmalloc;

use super::lock::{Lock, LockHandle};
use super::lock_order::Rank;
use super::processor::page_size;

/// From this size on, a block is a mapping of its own, so that a table that has been outgrown returns to the system.
const MAPPED: usize = 64 << 10;

struct OwnHeap(Lock<Dlmalloc<Pages>>);

/// Set while the heap must make do with the pages that it has. Its lock is held meanwhile.
static IS_FROZEN: AtomicBool = AtomicBool::new(false);

/// Mappings that are never unmapped. `trim` empties them instead.
struct Pages;

/// The start and size of a mapping that has never been touched, and so takes no memory.
static RESERVE: Lock<(usize, usize)> = Lock::new(Rank::OwnHeapReserve, (0, 0));
/// Enough to store what we hold, and to go on counting.
const LEAST_RESERVE: usize = 4 << 20;

fn map_anew(size: usize) -> Option<usize> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping overlaps nothing.
    let block = unsafe { libc::mmap(null_mut(), size, access, kind, -1, 0) };
    (block != libc::MAP_FAILED).then_some(block as usize)
}

fn map(size: usize) -> *mut u8 {
    let (size, mut reserve) = (size.next_multiple_of(page_size()), RESERVE.lock());
    let Some(block) = map_anew(size) else {
        super::faults::note();
        let Some(left) = reserve.1.checked_sub(size) else { return null_mut() };
        reserve.1 = left;
        return (reserve.0 + left) as *mut u8;
    };
    // A large block is a table, which will double.
    let wanted = LEAST_RESERVE + if size > LEAST_RESERVE / 4 { 2 * size } else { 0 };
    if reserve.1 < wanted && !super::faults::any() {
        match map_anew(wanted).map(|start| std::mem::replace(&mut *reserve, (start, wanted))) {
            None => super::faults::note(),
            Some((_, 0)) => {}
            Some((start, size)) => {
                // SAFETY: nothing of it has been given out. If this fails, only addresses are wasted.
                unsafe { libc::munmap(start as _, size) };
            }
        }
    }
    block as *mut u8
}

/// Unmaps half of the reserve, so that the C heap can have the room.
pub fn share_reserve() {
    let mut reserve = RESERVE.lock();
    let half = reserve.1 / 2 / page_size() * page_size();
    reserve.1 -= half;
    // SAFETY: nothing of it has been given out.
    unsafe { libc::munmap((reserve.0 + reserve.1) as _, half) };
}

/// How much more the process may map under `ulimit -v` and `ulimit -d`, which count pages that are never used.
pub fn room_for_mappings() -> u64 {
    // Each with its field of /proc/self/statm.
    let room = [(libc::RLIMIT_AS, 0), (libc::RLIMIT_DATA, 5)].map(|(resource, field)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::getrlimit(resource, &mut limit) };
        let used = || std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(field)?.parse::<u64>().ok();
        let pages = (limit.rlim_cur != libc::RLIM_INFINITY).then(used).flatten().unwrap_or(0);
        limit.rlim_cur.saturating_sub(pages * page_size() as u64)
    });
    room[0].min(room[1])
}

// SAFETY: it gives fresh, zeroed pages, and declines everything else.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let block = if IS_FROZEN.load(Relaxed) { null_mut() } else { map(size) };
        (block, if block.is_null() { 0 } else { size }, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        page_size()
    }
}

/// Returns free pages to the system, wherever they lie. It finds them by taking every large block that is free.
pub fn trim() {
    let (mut heap, mut taken) = (HEAP.0.lock(), null_mut::<(*mut u8, usize)>());
    IS_FROZEN.store(true, Relaxed);
    // SAFETY: each block is ours until it is freed with its size. Its first words link it to the one before, and the
    // pages that are emptied lie after them.
    unsafe {
        for size in [256, 64, 16, 4].map(|pages| pages * page_size()) {
            while let Some(block) = NonNull::new(heap.malloc(size, 16)).map(NonNull::as_ptr) {
                let first = (block as usize + 16).next_multiple_of(page_size());
                libc::madvise(
                    first as _,
                    (block as usize + size - first) / page_size() * page_size(),
                    libc::MADV_DONTNEED,
                );
                block.cast::<(*mut u8, usize)>().write((taken.cast(), size));
                taken = block.cast();
            }
        }
        while let Some(&(before, size)) = taken.as_ref() {
            heap.free(taken.cast(), size, 16);
            taken = before.cast();
        }
    }
    IS_FROZEN.store(false, Relaxed);
}

#[global_allocator]
static HEAP: OwnHeap = OwnHeap(Lock::new(Rank::OwnHeap, Dlmalloc::new_with_allocator(Pages)));

pub fn lock() -> &'static LockHandle {
    HEAP.0.handle()
}

pub fn reserve_lock() -> &'static LockHandle {
    RESERVE.handle()
}

fn is_mapped(layout: Layout) -> bool {
    layout.size() >= MAPPED && layout.align() <= page_size()
}

// SAFETY: both sources return fresh blocks of the size and alignment asked for, and a block's layout names its source.
unsafe impl GlobalAlloc for OwnHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !is_mapped(layout) {
            // SAFETY: the caller gives a valid layout.
            return unsafe { self.0.lock().malloc(layout.size(), layout.align()) };
        }
        map(layout.size())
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
