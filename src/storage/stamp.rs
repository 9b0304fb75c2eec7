//! Whether a file is still what it was when its chunks were cached.
//!
//! Stock's cache is small and ends with a dataset's handle, so it soon sees what another process writes. Ours may hold
//! a chunk for longer than the file is open, and does so only while the file's size and times of change stay the same.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

/// A file's times come from a clock that ticks up to 10 ms apart, or in whole seconds on some file systems. A change
/// within the same tick as the last leaves them as they are.
const TICK: Duration = Duration::from_millis(11);
const WHOLE_SECONDS_TICK: Duration = Duration::from_secs(2);

/// A file's size and times of change, at one moment.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Stamp {
    /// Stands for the size and the time of the last write.
    content: u64,
    /// Since 1970. A program can set the other time, but not this one.
    inode_changed: Duration,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let numbers = [file.size(), file.mtime() as u64, file.mtime_nsec() as u64].map(u64::to_le_bytes);
        let inode_changed = Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
        Self { content: xxhash_rust::xxh3::xxh3_64(numbers.as_flattened()), inode_changed }
    }

    /// Whether any further change is sure to give another stamp. A server's clock may be ahead of ours.
    fn is_reliable(&self, now: SystemTime) -> bool {
        let tick = if self.inode_changed.subsec_nanos() == 0 { WHOLE_SECONDS_TICK } else { TICK };
        let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        now.abs_diff(self.inode_changed) > tick
    }

    /// Never `UNPROVEN`.
    fn digest(&self) -> u64 {
        (self.content ^ self.inode_changed.as_nanos() as u64).max(UNPROVEN + 1)
    }
}

/// One file with one content, under whatever name. No change leads back to an earlier version, and a new file that gets
/// the inode of a deleted one has a later stamp.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct FileVersion {
    device: u64,
    inode: u64,
    stamp: Stamp,
}

impl FileVersion {
    /// `None` if the file could change and keep its stamp. `now` must be from before it was asked for that.
    pub fn of(file: &Metadata, now: SystemTime) -> Option<Self> {
        let stamp = Stamp::of(file);
        if !file.is_file() || !stamp.is_reliable(now) {
            return None;
        }
        Some(Self { device: file.dev(), inode: file.ino(), stamp })
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    #[cfg(test)]
    pub fn example() -> Self {
        Self { device: 1, inode: 1, stamp: Stamp { content: 1, inode_changed: Duration::ZERO } }
    }
}

/// What a new stamp shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    None,
    /// What was cached may be stale, and what is cached from now on is good.
    Possible,
    /// Something else has written to the file.
    Certain,
}

const UNPROVEN: u64 = 0;

/// Follows the stamp of one open file. Any thread may ask whether it is unchanged; all else is for the turn's holder.
#[derive(Default)]
pub struct StampWatch {
    /// The digest of a stamp under which cached chunks are good, or `UNPROVEN`.
    proven: AtomicU64,
    /// The last stamp's `content`, or 0 before the first.
    content: AtomicU64,
}

impl StampWatch {
    #[inline]
    pub fn is_unchanged(&self, stamp: Stamp) -> bool {
        self.proven.load(Relaxed) == stamp.digest()
    }

    /// Whether it has been given a stamp.
    #[inline]
    pub fn has_begun(&self) -> bool {
        self.content.load(Relaxed) != 0
    }

    /// Says what has happened since the last stamp, and goes by this one from now on.
    pub fn update(&self, stamp: Stamp) -> Change {
        if self.is_unchanged(stamp) {
            return Change::None;
        }
        let is_proof = stamp.is_reliable(SystemTime::now());
        self.proven.store(if is_proof { stamp.digest() } else { UNPROVEN }, Relaxed);
        match self.content.swap(stamp.content, Relaxed) {
            earlier if earlier == 0 || earlier == stamp.content => Change::Possible,
            _ => Change::Certain,
        }
    }

    /// For the stamp that this process's own writes have given the file. What it caches includes those.
    pub fn accept(&self, stamp: Stamp) {
        self.proven.store(stamp.digest(), Relaxed);
        self.content.store(stamp.content, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed_ago(content: u64, ago: Duration) -> Stamp {
        let then = (SystemTime::now() - ago).duration_since(SystemTime::UNIX_EPOCH).unwrap();
        Stamp { content, inode_changed: Duration::new(then.as_secs(), then.subsec_nanos().max(1)) }
    }

    #[test]
    fn a_change_within_the_last_tick_proves_nothing() {
        let at = |seconds, nanos| Stamp { content: 1, inode_changed: Duration::new(seconds, nanos) };
        let now = SystemTime::UNIX_EPOCH + Duration::new(100, 500_000_000);
        let reliable = [at(100, 495_000_000), at(100, 400_000_000), at(99, 0), at(98, 0)].map(|at| at.is_reliable(now));
        assert_eq!(reliable, [false, true, false, true]);
    }

    #[test]
    fn a_file_has_no_version_in_the_tick_of_its_last_change() {
        let file = std::fs::metadata("Cargo.toml").unwrap();
        let changed = SystemTime::UNIX_EPOCH + Stamp::of(&file).inode_changed;
        assert_eq!(FileVersion::of(&file, changed + TICK / 2), None);
        assert!(FileVersion::of(&file, changed + 2 * WHOLE_SECONDS_TICK).is_some());
    }

    #[test]
    fn a_write_is_a_certain_change_and_a_new_name_a_possible_one() {
        let (watch, hour) = (StampWatch::default(), Duration::from_secs(3600));
        let (first, renamed, written) = (changed_ago(1, 3 * hour), changed_ago(1, 2 * hour), changed_ago(2, hour));
        let changes = [first, first, renamed, renamed, written].map(|stamp| watch.update(stamp));
        assert_eq!(changes, [Change::Possible, Change::None, Change::Possible, Change::None, Change::Certain]);
    }
}
