//! The one ceiling on the chunk data that the process holds, clean or pending.
//!
//! A budget that the user has given is the process's own. An `auto` one is shared by the processes of a job: each may
//! hold one slice of it, which is about what HDF5's own cache would take, and must lease any more.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::MIB;
use crate::ledger::Meter;
use crate::system::bytes::Buffer;
use crate::system::leases::{Leases, SLICES};
use crate::system::own_heap::room_for_mappings;
use crate::system::ranks::share_of_memory;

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

pub fn set_limit(bytes: Option<u64>) {
    LIMIT.store(bytes.unwrap_or_else(|| MOST.min(share_of_memory().min(room_for_mappings()) / SHARE)), Relaxed);
    IS_SHARED.store(bytes.is_none(), Relaxed);
    super::cache::adopt_budget();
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
pub(super) fn lease_for(bytes: u64, leases: &mut Leases) -> u64 {
    while GRANTED.load(Relaxed) < bytes.min(within_reach()) {
        IS_EXHAUSTED.store(!leases.take_one(), Relaxed);
        note_grant(leases);
    }
    GRANTED.load(Relaxed)
}

/// Gives back the slices that are not in use. The others may have done the same since we last asked.
pub(super) fn return_leases(leases: &mut Leases) {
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

/// Clean chunks give way if need be.
fn take(bytes: u64) -> Option<()> {
    let with_more = |used| Some(used + bytes).filter(|&used| used <= GRANTED.load(Relaxed));
    let try_take = || USED.fetch_update(Relaxed, Relaxed, with_more).ok();
    let used = bytes + try_take().or_else(|| super::cache::shed(bytes).then(try_take)?)?;
    for mark in [&HIGH, &PEAK].into_iter().filter(|mark| used > mark.load(Relaxed)) {
        mark.fetch_max(used, Relaxed);
    }
    Some(())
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

/// A buffer that counts against the budget, and in its dataset's account.
pub struct Held {
    buffer: Buffer,
    charged: usize,
    /// The size of the block as the account knows it.
    counted: usize,
    meter: Option<Arc<Meter>>,
}

impl Held {
    #[inline]
    pub fn new(meter: Option<Arc<Meter>>) -> Self {
        Self { buffer: Buffer::default(), charged: 0, counted: 0, meter }
    }

    pub fn of(len: usize, meter: Option<Arc<Meter>>) -> Option<Self> {
        let mut held = Self::new(meter);
        held.grow(len + OVERHEAD, len)?;
        held.resize(len).map(|()| held)
    }

    #[inline]
    pub fn charged(&self) -> usize {
        self.charged
    }

    pub fn meter(&self) -> Option<&Arc<Meter>> {
        self.meter.as_ref()
    }

    /// Takes another's block, and keeps its own charge.
    pub fn swap_buffer(&mut self, mut other: Self) {
        std::mem::swap(&mut self.buffer, &mut other.buffer);
        std::mem::swap(&mut self.counted, &mut other.counted);
    }

    /// Raises the charge and the capacity. The capacity may be the larger, since untouched pages take no memory.
    pub fn grow(&mut self, charge: usize, capacity: usize) -> Option<()> {
        self.buffer.reserve(capacity)?;
        let more = charge.saturating_sub(self.charged);
        if more > 0 {
            take(more as u64)?;
        }
        if let Some(meter) = &self.meter {
            meter.held(more as i64, std::mem::replace(&mut self.counted, self.buffer.capacity()), self.counted);
        }
        self.charged += more;
        Some(())
    }
}

impl Deref for Held {
    type Target = Buffer;

    #[inline]
    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl DerefMut for Held {
    #[inline]
    fn deref_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(meter) = &self.meter {
            meter.held(-(self.charged as i64), self.counted, 0);
        }
        USED.fetch_sub(self.charged as u64, Relaxed);
    }
}
