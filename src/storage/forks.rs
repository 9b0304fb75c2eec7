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
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A few times what a small commit takes.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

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
        while word & CHILD_IS_COMMITTING != 0 && began.elapsed() < LONGEST_WAIT {
            std::thread::sleep(POLL_INTERVAL);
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
        if self.word.compare_exchange(self.at_last_fork, claimed, SeqCst, SeqCst).is_err() {
            return None;
        }
        let outcome = commit();
        self.word.fetch_and(!CHILD_IS_COMMITTING, SeqCst);
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // Parent and child share the word and agree on its value at the fork, so one `Forks` can play both.
    fn forked() -> Forks {
        let mut forks = Forks::new().unwrap();
        forks.before_fork();
        forks
    }

    #[test]
    fn a_child_may_not_commit_once_its_parent_has_written_but_a_later_child_may() {
        let mut forks = forked();
        assert!(!forks.parent_writes());
        assert!(!forks.is_untouched());
        assert_eq!(forks.if_nobody_has_written(|| "committed"), None);
        forks.before_fork();
        assert!(forks.is_untouched());
        assert_eq!(forks.if_nobody_has_written(|| "committed"), Some("committed"));
    }

    #[test]
    fn only_one_child_commits_and_the_parent_learns_of_it_once() {
        let forks = forked();
        assert_eq!(forks.if_nobody_has_written(|| "first"), Some("first"));
        assert_eq!(forks.if_nobody_has_written(|| "second"), None);
        assert!(forks.parent_writes());
        assert!(!forks.parent_writes());
    }
}
