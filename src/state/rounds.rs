//! When it is time for work that no call asks for: a round over all files, or letting go of the codecs.

use std::time::{Duration, Instant};

/// All files are looked at this often, to shrink what is no longer needed.
const ROUND: Duration = Duration::from_millis(100);
/// With very many files, rounds get rarer instead of costlier: they take one part in so many of the time.
const SHARE_OF_TIME: u32 = 100;
const LONGEST_ROUND: Duration = Duration::from_secs(5);
/// Reading the clock takes as long as a small call, so it is read once in so many.
const CALLS_PER_CLOCK: u32 = 16;
/// A program that closes its last file this often keeps the codecs, whose memory takes half a millisecond to set up.
const REOPENS_WITHIN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Rounds {
    calls: u32,
    next: Option<Instant>,
    all_closed_at: Option<Instant>,
}

impl Rounds {
    /// How many calls on files and objects there have been. It wraps.
    pub fn calls(&self) -> u32 {
        self.calls
    }

    /// Counts such a call, and gives the time if a round is due.
    #[inline]
    pub fn count_call(&mut self) -> Option<Instant> {
        self.calls = self.calls.wrapping_add(1);
        if !self.calls.is_multiple_of(CALLS_PER_CLOCK) {
            return None;
        }
        let now = Instant::now();
        if now >= *self.next.get_or_insert(now + ROUND) { Some(now) } else { None }
    }

    pub fn end_round(&mut self, began: Instant) {
        self.next = Some(began + (began.elapsed() * SHARE_OF_TIME).clamp(ROUND, LONGEST_ROUND));
    }

    /// As the last open file closes. Says whether another is likely to be opened at once.
    pub fn note_all_closed(&mut self) -> bool {
        let now = Instant::now();
        self.all_closed_at.replace(now).is_some_and(|before| now - before <= REOPENS_WITHIN)
    }
}
