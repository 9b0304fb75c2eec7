//! Which of the processes that have inherited an open file may still put held bytes in it.
//!
//! A child inherits its parent's overlay. If the parent goes on writing, those bytes go stale. If it ends at once, as
//! a daemon's parent does, nobody but the child can store them. So they share a count of who has written.

use std::io::Result;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::sys::shared_word::SharedWord;

const CHILD_IS_COMMITTING: u64 = 1 << 63;
const CHILD_HAS_WRITTEN: u64 = 1 << 62;
/// A child that takes longer to commit has been killed or stopped.
const PATIENCE: Duration = Duration::from_secs(5);
const NAP: Duration = Duration::from_micros(200);

pub struct Forks {
    /// The two flags, and the count.
    word: SharedWord,
    at_last_fork: u64,
}

impl Forks {
    pub fn new() -> Result<Self> {
        Ok(Self { word: SharedWord::new()?, at_last_fork: 0 })
    }

    pub fn before_fork(&mut self) {
        self.at_last_fork = self.word.load(SeqCst);
    }

    /// In the parent, before it changes the file. Says whether a child may have changed it since the last time.
    pub fn parent_writes(&self) -> bool {
        let mut word = self.word.fetch_add(1, SeqCst);
        if word & (CHILD_IS_COMMITTING | CHILD_HAS_WRITTEN) == 0 {
            return false;
        }
        let began = Instant::now();
        while word & CHILD_IS_COMMITTING != 0 && began.elapsed() < PATIENCE {
            std::thread::sleep(NAP);
            word = self.word.load(SeqCst);
        }
        self.word.fetch_and(!(CHILD_IS_COMMITTING | CHILD_HAS_WRITTEN), SeqCst);
        true
    }

    /// In a child: whether no process has written since the fork, so far.
    pub fn is_untouched(&self) -> bool {
        self.word.load(SeqCst) == self.at_last_fork
    }

    /// In a child: runs `commit` unless any process has written since the fork, and keeps the parent waiting meanwhile.
    pub fn if_nobody_has_written<T>(&self, commit: impl FnOnce() -> T) -> Option<T> {
        let claimed = (self.at_last_fork + 1) | CHILD_IS_COMMITTING | CHILD_HAS_WRITTEN;
        self.word.compare_exchange(self.at_last_fork, claimed, SeqCst, SeqCst).ok()?;
        let outcome = commit();
        self.word.fetch_and(!CHILD_IS_COMMITTING, SeqCst);
        Some(outcome)
    }
}
