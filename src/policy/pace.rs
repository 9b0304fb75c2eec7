//! Keeps work that the program did not ask for to a share of the time.

use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Share {
    pub one_in: u32,
    /// What may be spent at once after a quiet time.
    pub at_first: Duration,
}

/// Until when the work so far has used up its share.
#[derive(Default)]
pub struct Pace(Option<Instant>);

impl Pace {
    /// The time now, if the work may be done.
    pub fn begin(&self, share: Share) -> Option<Instant> {
        Some(Instant::now()).filter(|&now| self.0.is_none_or(|until| until <= now + share.at_first * share.one_in))
    }

    pub fn end(&mut self, share: Share, began: Instant) {
        self.0 = Some(self.0.map_or(began, |until| until.max(began)) + began.elapsed() * share.one_in);
    }
}
