//! The datasets of files that have closed: which of them the program comes back to, and how long their chunks wait.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::replacement::Serial;
use crate::storage::FileVersion;

/// Chunks wait this many times as long as the program has stayed away from their dataset. Even if it picks its files at
/// random, few gaps are that much longer than the longest so far.
const GAPS: u32 = 4;
/// A busy machine or a garbage collector can hold any program up for a part of this.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// A program that stays away for longer spends little of its time on decoding chunks again.
pub const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// The longest gap shrinks by one part in this many at each return, so that a single pause is forgotten.
const FADING: u32 = 8;
/// So many datasets without chunks are remembered, in some 200 kB. That is all that a scan of many files leaves.
const MOST_REMEMBERED: usize = 1792;
/// So many may wait with their chunks. Looking through them all takes a tenth of a millisecond.
const MOST_WAITING: usize = 1 << 14;

/// Stands for one copy of HDF5, from its start to `H5close`, and with one set of filters.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Reader(pub u64);

/// All that a dataset's decoded chunks depend on.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct DatasetVersion {
    pub reader: Reader,
    pub file: FileVersion,
    pub address: u64,
}

/// A dataset for as long as its file is open once.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    pub dataset: DatasetVersion,
    /// From a close to the next open, of late. `None` if the program has not come back to it in time.
    pub longest_gap: Option<Duration>,
}

#[derive(Clone, Copy)]
struct Closed {
    serial: Serial,
    at: Instant,
    longest_gap: Duration,
}

impl Closed {
    fn has_waited_enough(&self, now: Instant) -> bool {
        now - self.at >= (GAPS * self.longest_gap).clamp(SHORTEST_WAIT, LONGEST_WAIT)
    }
}

/// A dataset is taken out while it is open, so no two ever have the same serial.
#[derive(Default)]
pub struct ClosedDatasets {
    waiting: FxHashMap<DatasetVersion, Closed>,
    remembered: FxHashMap<DatasetVersion, Closed>,
}

impl ClosedDatasets {
    /// Gives the serial that the dataset had, if any.
    pub fn open(&mut self, dataset: DatasetVersion, now: Instant) -> (Opening, Option<Serial>) {
        let closed = self.waiting.remove(&dataset).or_else(|| self.remembered.remove(&dataset));
        let longest_gap = closed
            .filter(|closed| now - closed.at <= LONGEST_WAIT)
            .map(|closed| (now - closed.at).max(closed.longest_gap - closed.longest_gap / FADING));
        (Opening { dataset, longest_gap }, closed.map(|closed| closed.serial))
    }

    /// Says whether the dataset's chunks are to wait.
    pub fn close(&mut self, opening: Opening, serial: Serial, has_anything_to_keep: bool, now: Instant) -> bool {
        let closed = Closed { serial, at: now, longest_gap: opening.longest_gap.unwrap_or_default() };
        let has_room = self.waiting.len() < MOST_WAITING && !self.waiting.contains_key(&opening.dataset);
        let waits = opening.longest_gap.is_some() && has_anything_to_keep && has_room;
        if waits {
            self.waiting.insert(opening.dataset, closed);
        } else {
            self.remember(opening.dataset, closed);
        }
        waits
    }

    fn remember(&mut self, dataset: DatasetVersion, closed: Closed) {
        if self.remembered.len() == MOST_REMEMBERED {
            self.remembered.clear();
        }
        self.remembered.insert(dataset, closed);
    }

    pub fn any_wait(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Gives those whose chunks are to go now.
    pub fn take_idle(&mut self, now: Instant) -> Vec<Serial> {
        let idle: Vec<_> = self.waiting.extract_if(|_, closed| closed.has_waited_enough(now)).collect();
        if self.waiting.is_empty() {
            self.waiting = FxHashMap::default();
        }
        for &(dataset, closed) in &idle {
            self.remember(dataset, closed);
        }
        idle.into_iter().map(|(_, closed)| closed.serial).collect()
    }

    /// Gives those whose chunks were waiting.
    pub fn forget(&mut self, reader: Reader) -> Vec<Serial> {
        self.remembered.retain(|dataset, _| dataset.reader != reader);
        self.waiting.extract_if(|dataset, _| dataset.reader == reader).map(|(_, closed)| closed.serial).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Program {
        closed: ClosedDatasets,
        now: Instant,
    }

    impl Program {
        fn new() -> Self {
            Self { closed: ClosedDatasets::default(), now: Instant::now() }
        }

        /// Says whether the dataset's chunks wait afterwards.
        fn read(&mut self, address: u64) -> bool {
            let dataset = DatasetVersion { reader: Reader(0), file: FileVersion::example(), address };
            let (opening, serial) = self.closed.open(dataset, self.now);
            assert!(serial.is_none_or(|serial| serial == Serial(address)));
            self.closed.close(opening, Serial(address), true, self.now)
        }

        /// Says how many datasets lose their chunks meanwhile.
        fn pause(&mut self, seconds: f64) -> usize {
            self.now += Duration::from_secs_f64(seconds);
            self.closed.take_idle(self.now).len()
        }
    }

    #[test]
    fn chunks_wait_from_the_second_close_and_for_as_long_as_the_gaps_suggest() {
        let mut program = Program::new();
        assert!(!program.read(1) && program.read(1));
        assert_eq!([program.pause(0.9), program.pause(2.1)], [0, 1]);
        assert!(program.read(1));
        assert_eq!([program.pause(11.0), program.pause(2.0)], [0, 1]);
        assert!((0..100).all(|_| program.read(1)));
        assert_eq!(program.pause(1.1), 1);
        program.pause(60.0);
        assert!(!program.read(1));
    }

    #[test]
    fn a_scan_of_many_files_leaves_little_and_displaces_nothing_that_waits() {
        let mut program = Program::new();
        assert!(!program.read(0) && program.read(0));
        assert!((1..100_000).all(|address| !program.read(address)));
        assert!(program.closed.remembered.capacity() <= MOST_REMEMBERED);
        assert_eq!(program.closed.forget(Reader(1)), []);
        assert_eq!(program.closed.forget(Reader(0)), [Serial(0)]);
    }
}
