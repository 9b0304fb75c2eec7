//! The memory of one chunk.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::cache;
use crate::policy::budget::{self, OVERHEAD};
use crate::stats::Meter;
use crate::sys::bytes::Buffer;

/// Clean chunks give way if need be.
fn take(bytes: u64) -> Option<()> {
    (budget::try_take(bytes) || cache::shed(bytes) && budget::try_take(bytes)).then_some(())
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
        budget::release(self.charged as u64);
    }
}
