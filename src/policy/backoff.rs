//! When serving a dataset is not worth what it costs to begin.

use rustc_hash::FxHashMap;

/// An examination takes about as long as a small transfer. After this many that served one such transfer and no more,
/// only one dataset in `PROBE` is examined at its first.
const UNREPAID: u32 = 16;
const PROBE: u32 = 64;
/// A transfer of fewer elements is small.
const SMALL: u64 = 1 << 14;
/// Handling a chunk of this size repays an examination by itself.
const LARGE_CHUNK: usize = 256 << 10;
/// Twice the most transfers in a row that are left to HDF5 without being examined.
const LONGEST_REST: u32 = 4095;
const STEADY: u32 = 16;
/// After serving has proved a loss, HDF5 gets this many times as many transfers as it took to find that out. Each
/// new trial empties HDF5's cache, so the number doubles with each loss.
const ASIDE: u64 = 256;

/// Whether a library's datasets have repaid being examined.
#[derive(Default)]
pub struct Examinations {
    unrepaid: u32,
    spared: u32,
}

impl Examinations {
    pub fn is_small(elements: u64) -> bool {
        elements < SMALL
    }

    pub fn may_skip(&mut self) -> bool {
        self.spared = (self.spared + 1) % PROBE;
        self.unrepaid >= UNREPAID && self.spared != 0
    }

    pub fn examined(&mut self, is_first_transfer: bool, chunk_bytes: usize) {
        self.unrepaid =
            if is_first_transfer && chunk_bytes < LARGE_CHUNK { self.unrepaid.saturating_add(1) } else { 0 };
    }

    #[inline]
    pub fn repaid(&mut self) {
        self.unrepaid = 0;
    }
}

/// Tells a dataset again when its file is opened anew, or its like in the next file of a series.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct DatasetSignature {
    pub address: u64,
    /// How many elements its first transfer selects.
    pub elements: u64,
}

/// Datasets whose files have closed before examining them was repaid.
#[derive(Default)]
pub struct BriefDatasets {
    /// How many openings were last spared an examination, and how many of those are left.
    spared: FxHashMap<DatasetSignature, (u32, u32)>,
}

impl BriefDatasets {
    /// A dataset that is spared is examined after all if it has more transfers than this.
    pub const TRANSFERS: u32 = 256;
    const MOST: usize = 2048;

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spared.is_empty()
    }

    /// At a dataset's first transfer.
    pub fn spares(&mut self, dataset: DatasetSignature) -> bool {
        let Some((_, left @ 1..)) = self.spared.get_mut(&dataset) else { return false };
        *left -= 1;
        true
    }

    /// For a dataset that was examined.
    pub fn file_closed(&mut self, dataset: DatasetSignature, has_repaid: bool) {
        if has_repaid {
            self.spared.remove(&dataset);
            return;
        }
        if self.spared.len() == Self::MOST {
            self.spared.clear();
        }
        let length = self.spared.get(&dataset).map_or(0, |&(length, _)| (4 * length + 4).min(PROBE));
        self.spared.insert(dataset, (length, length));
    }
}

/// Leaves a dataset to HDF5 for twice as long each time that serving it was cut short.
#[derive(Default)]
pub struct Backoff {
    left: u32,
    length: u32,
    /// Transfers since it was last cut short.
    served: u64,
    /// The same, for those that held the turn.
    streak: u32,
    /// Transfers that are still to be left to HDF5 because of a loss, and the losses so far.
    aside: u64,
    losses: u32,
}

impl Backoff {
    /// Counts a transfer, and says whether it is to be left to HDF5.
    #[inline]
    pub fn skips(&mut self) -> bool {
        if self.aside > 0 {
            self.aside -= 1;
            return true;
        }
        let is_resting = self.left > 0;
        self.left -= u32::from(is_resting);
        is_resting
    }

    #[inline]
    pub fn served(&mut self, transfers: u64) {
        self.served = self.served.saturating_add(transfers);
    }

    /// Whether so many transfers have been served since it was last cut short.
    pub fn has_served(&self, transfers: u64) -> bool {
        self.served >= transfers
    }

    /// Counts a transfer that was served. False for the first few after the dataset has had to rest.
    pub fn is_steady(&mut self) -> bool {
        self.streak = self.streak.saturating_add(1);
        self.length == 0 || self.streak > STEADY
    }

    /// Serving this many transfers has cost more than HDF5 would have.
    pub fn step_aside(&mut self, transfers: u64) {
        self.aside = transfers.saturating_mul(ASIDE).saturating_mul(2u64.saturating_pow(self.losses));
        self.losses += 1;
    }

    /// For an interruption that has cost nothing.
    pub fn interrupted_at_no_cost(&mut self) {
        self.length = 0;
    }

    /// `enough` is how many transfers would have repaid this interruption.
    pub fn interrupted(&mut self, enough: u64) {
        self.length =
            if std::mem::take(&mut self.served) >= enough { 0 } else { (2 * self.length + 1).min(LONGEST_REST) };
        (self.left, self.streak) = (self.length / 2, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100,000 transfers are served, when every so many are followed by an interruption that takes ten.
    fn served(every: u32) -> usize {
        let (mut rest, mut is_active) = (Backoff::default(), false);
        let mut transfer = |n: &u32| {
            let serves = !rest.skips();
            rest.served(serves.into());
            is_active |= serves;
            if n.is_multiple_of(every) && std::mem::take(&mut is_active) {
                rest.interrupted(10);
            }
            serves
        };
        (1..=100_000).filter(&mut transfer).count()
    }

    #[test]
    fn a_dataset_that_never_repays_is_seldom_examined_until_it_does() {
        let (mut brief, dataset) = (BriefDatasets::default(), DatasetSignature { address: 800, elements: 1 });
        let mut examined_in = |openings: u32, has_repaid: bool| {
            let mut examined = 0;
            for _ in 0..openings {
                assert!(!brief.spares(DatasetSignature { elements: 2, ..dataset }));
                if !brief.spares(dataset) {
                    brief.file_closed(dataset, has_repaid);
                    examined += 1;
                }
            }
            examined
        };
        assert_eq!(examined_in(2, false), 2);
        assert!(examined_in(1000, false) < 20);
        assert!(examined_in(1000, true) >= 1000 - PROBE);
    }

    #[test]
    fn only_a_dataset_that_is_interrupted_too_often_is_left_alone() {
        assert!(served(1) < 100 && served(9) < 1000);
        assert_eq!(served(10), 100_000);
    }
}
