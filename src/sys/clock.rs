//! The processor's cycle counter. It times every HDF5 call, for which `clock_gettime` is too slow.

use std::time::Instant;

use once_cell::race::OnceBox;

pub use super::processor::{ticks, ticks_per_microsecond};

static ORIGIN: OnceBox<(Instant, u64)> = OnceBox::new();

/// Starts measuring the counter's rate. Call it before the first interval that [`tick_ns`] is to convert.
pub fn start() -> (Instant, u64) {
    *ORIGIN.get_or_init(|| Box::new((Instant::now(), ticks())))
}

/// Nanoseconds per tick.
pub fn tick_ns() -> f64 {
    let (instant, origin) = start();
    instant.elapsed().as_nanos() as f64 / ticks().saturating_sub(origin).max(1) as f64
}
