//! HDF5's free lists and the C heap: how much they may keep, and when to hand it back.

use std::time::{Duration, Instant};

use crate::settings::Limit;
use crate::{KIB, MIB};

/// The arguments of `H5set_free_list_limits`: for regular, array and block lists, the limit on all and on each.
/// The limits on each are HDF5's own, since lower ones cost time; those on all are a quarter of its 4 and 16 MiB.
/// Limits of zero would cost up to 30% more CPU.
const FREE_LISTS: [u64; 6] = [MIB, 64 * KIB, MIB, 256 * KIB, 4 * MIB, MIB];
/// Less is what opening and closing one file leaves, and the next open takes again.
const WORTH_TRIMMING: u64 = 2 * MIB;
/// So much is returned at once, whatever the program does next. While files are still open, it has to be more: the
/// freed blocks then lie between live ones, and take many more system calls to return.
const PLENTY: u64 = 128 * MIB;
const PLENTY_AT_THE_END: u64 = 32 * MIB;
/// Trims that may prove useless take no more than one part in this many of the time.
const PACE: u32 = 40;
/// zlib's state, the largest block that a small chunk brings with it, is about a quarter of this.
const LEAST_CHURN_BLOCK: usize = MIB as usize;
/// glibc tunes its thresholds up to 32 MiB.
const MOST_CHURN_BLOCK: usize = 31 * MIB as usize;

/// `None` leaves the limits alone. A program that sets its own, where -1 means none, may only lower ours.
pub fn free_list_limits(limit: Limit, programs: Option<[i32; 6]>) -> Option<[i32; 6]> {
    let ours = match limit {
        Limit::Keep => return None,
        Limit::Auto => FREE_LISTS,
        Limit::Bytes(bytes) => [bytes; 6],
    };
    let programs = programs.unwrap_or([-1; 6]);
    Some(std::array::from_fn(|n| u64::try_from(programs[n]).map_or(ours[n], |theirs| theirs.min(ours[n])) as i32))
}

/// The size of block that glibc should keep in its heap, once HDF5 has asked for `request` bytes while moving data.
/// Filtering a chunk holds several buffers of about its size at once.
#[inline]
pub fn churn_block(request: usize) -> usize {
    request.saturating_mul(2).clamp(LEAST_CHURN_BLOCK, MOST_CHURN_BLOCK)
}

/// What libhdf5 has done to the heap since the last trim.
#[derive(Clone, Copy)]
pub struct HeapChange {
    /// How far its memory rose above the level of that trim.
    pub rise: u64,
    /// How far it has fallen from there.
    pub fall: u64,
}

/// When to trim the C heap.
#[derive(Default)]
pub struct TrimPace {
    /// How long the last trim took, and until when it has used up the time for trims.
    last: Option<(Duration, Instant)>,
}

impl TrimPace {
    /// After the last file has closed, a release that has begun is completed, since no later call may come.
    pub fn is_due(
        &self,
        HeapChange { rise, fall }: HeapChange,
        all_closed: bool,
        now: impl FnOnce() -> Instant,
    ) -> bool {
        let Some((took, resting_until)) = self.last.filter(|_| fall >= WORTH_TRIMMING) else {
            return fall >= WORTH_TRIMMING;
        };
        // In a heap that takes long to walk, plenty is more.
        let is_plenty = fall >= PLENTY && refault(fall) >= took;
        is_plenty || all_closed && (fall >= PLENTY_AT_THE_END || rise < WORTH_TRIMMING) || now() >= resting_until
    }

    /// All attached `libraries` trim the same heap, and share the time for it.
    pub fn trimmed(&mut self, bytes: u64, libraries: u32, began: Instant, ended: Instant) {
        self.last = Some((ended - began, ended + (ended - began + refault(bytes)) * PACE * libraries));
    }
}

/// What it costs the program to fault returned memory in again.
fn refault(bytes: u64) -> Duration {
    Duration::from_nanos(bytes / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_cycles_are_seldom_trimmed_and_a_large_release_always() {
        let (start, mut pace) = (Instant::now(), TrimPace::default());
        let at = |ms| start + Duration::from_millis(ms);
        let cycle = |bytes| HeapChange { rise: bytes, fall: bytes };
        assert!(!pace.is_due(cycle(MIB), true, || at(0)) && pace.is_due(cycle(8 * MIB), false, || at(0)));
        pace.trimmed(8 * MIB, 1, at(0), at(2));
        assert!(!pace.is_due(cycle(8 * MIB), true, || at(100)) && pace.is_due(cycle(8 * MIB), true, || at(500)));
        assert!(pace.is_due(cycle(PLENTY), false, || at(3)));
        assert!(pace.is_due(HeapChange { rise: 0, fall: 8 * MIB }, true, || at(3)));
    }

    #[test]
    fn a_program_can_lower_the_free_list_limits_but_not_lift_them() {
        assert_eq!(
            free_list_limits(Limit::Bytes(100), Some([-1, 0, 50, 100, 200, -1])),
            Some([100, 0, 50, 100, 100, 100])
        );
        assert_eq!(free_list_limits(Limit::Keep, Some([0; 6])), None);
    }
}
