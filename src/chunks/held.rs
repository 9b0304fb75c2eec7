//! The memory of one chunk.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::error::ChunkError;
use crate::policy::budget;
use crate::stats::Meter;
use crate::sys::bytes::Buffer;

/// A buffer that counts against the budget, and in its dataset's account.
pub struct Held {
    buffer: Buffer,
    charged: usize,
    /// The size of the block as the account knows it.
    counted: usize,
    meter: Option<Arc<Meter>>,
    /// Of the stored bytes that a clean chunk was decoded from, if its dataset wants that. 0 if it does not exist.
    pub fingerprint: u64,
}

impl Held {
    #[inline]
    pub fn new(meter: Option<Arc<Meter>>) -> Self {
        Self { buffer: Buffer::default(), charged: 0, counted: 0, meter, fingerprint: 0 }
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

    /// Raises the charge and the capacity. The capacity may be the larger, since untouched pages take no memory. `take`
    /// takes so many bytes from the budget, or gives false.
    pub fn grow(&mut self, charge: usize, capacity: usize, take: impl FnOnce(u64) -> bool) -> Result<(), ChunkError> {
        self.buffer.reserve(capacity)?;
        let more = charge.saturating_sub(self.charged);
        if more > 0 && !take(more as u64) {
            return Err(ChunkError::NoRoom);
        }
        if let Some(meter) = &self.meter {
            meter.held(more as i64, std::mem::replace(&mut self.counted, self.buffer.capacity()), self.counted);
        }
        self.charged += more;
        Ok(())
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
