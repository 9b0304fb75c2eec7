//! The one ceiling on the chunk data that the process holds, clean or pending.
//!
//! A budget that the user has given is the process's own. An `auto` one is shared by the processes of a job: each may
//! hold one slice of it, which is about what HDF5's own cache would take, and must lease any more.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::MIB;
use crate::sys::leases::{Leases, SLICES};
use crate::sys::node_share::share_of_memory;
use crate::sys::own_heap::room_for_mappings;

/// By default: this share of the memory that the process or rank may use, and at most this much.
const SHARE: u64 = 8;
const MOST: u64 = 1024 * MIB;
/// What our records take for each chunk, which matters for tiny ones.
pub const OVERHEAD: usize = 192;

static LIMIT: AtomicU64 = AtomicU64::new(0);
static IS_SHARED: AtomicBool = AtomicBool::new(false);
/// How much may be held without another lease.
static GRANTED: AtomicU64 = AtomicU64::new(0);
/// Set while the job's other processes are known to have all the other slices.
static IS_EXHAUSTED: AtomicBool = AtomicBool::new(false);
static USED: AtomicU64 = AtomicU64::new(0);
/// The highest that `USED` has been since the C heap was last trimmed.
static HIGH: AtomicU64 = AtomicU64::new(0);
static PEAK: AtomicU64 = AtomicU64::new(0);

pub fn peak() -> u64 {
    PEAK.load(Relaxed)
}

/// `None` stands for `auto`. The cache has to shed what no longer fits.
pub fn set_limit(bytes: Option<u64>) {
    LIMIT.store(bytes.unwrap_or_else(|| MOST.min(share_of_memory().min(room_for_mappings()) / SHARE)), Relaxed);
    IS_SHARED.store(bytes.is_none(), Relaxed);
}

fn slice() -> u64 {
    limit() / SLICES as u64
}

fn note_grant(leases: &Leases) {
    let is_leased = IS_SHARED.load(Relaxed) && leases.are_possible();
    let granted = if is_leased { limit().min((1 + leases.len() as u64) * slice()) } else { limit() };
    GRANTED.store(granted, Relaxed);
}

/// Leases slices until `bytes` may be held, or none is left. Says how much may be held.
pub fn lease_for(bytes: u64, leases: &mut Leases) -> u64 {
    while GRANTED.load(Relaxed) < bytes.min(within_reach()) {
        IS_EXHAUSTED.store(!leases.take_one(), Relaxed);
        note_grant(leases);
    }
    GRANTED.load(Relaxed)
}

/// Gives back the slices that are not in use. The others may have done the same since we last asked.
pub fn return_leases(leases: &mut Leases) {
    leases.keep(if IS_SHARED.load(Relaxed) { (used() / slice().max(1)) as usize } else { 0 });
    IS_EXHAUSTED.store(false, Relaxed);
    note_grant(leases);
}

/// The most that this process can come to hold, for all that it knows.
#[inline]
pub fn within_reach() -> u64 {
    if IS_EXHAUSTED.load(Relaxed) { GRANTED.load(Relaxed) } else { limit() }
}

#[inline]
pub fn limit() -> u64 {
    LIMIT.load(Relaxed)
}

#[inline]
pub fn used() -> u64 {
    USED.load(Relaxed)
}

/// How much has been given back to the C heap since [`trimmed`].
#[inline]
pub fn fall() -> u64 {
    HIGH.load(Relaxed).saturating_sub(used())
}

pub fn trimmed() {
    HIGH.store(used(), Relaxed);
}

/// Counts scratch space that has been freed.
pub fn gave_back(bytes: usize) {
    HIGH.fetch_add(bytes as u64, Relaxed);
}

/// Takes so many bytes of what has been granted. False if they are not free.
pub fn try_take(bytes: u64) -> bool {
    let with_more = |used| Some(used + bytes).filter(|&used| used <= GRANTED.load(Relaxed));
    let Ok(before) = USED.fetch_update(Relaxed, Relaxed, with_more) else { return false };
    for mark in [&HIGH, &PEAK] {
        if before + bytes > mark.load(Relaxed) {
            mark.fetch_max(before + bytes, Relaxed);
        }
    }
    true
}

#[inline]
pub fn release(bytes: u64) {
    USED.fetch_sub(bytes, Relaxed);
}

/// Memory that counts against the budget, and that its owner keeps within what is [`affordable`](Self::affordable).
#[derive(Default)]
pub struct Charge(u64);

impl Charge {
    pub fn affordable(&self) -> u64 {
        within_reach().saturating_sub(used().saturating_sub(self.0))
    }

    #[inline]
    pub fn set(&mut self, bytes: u64) {
        if bytes != self.0 {
            USED.fetch_add(bytes.wrapping_sub(self.0), Relaxed);
            self.0 = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
