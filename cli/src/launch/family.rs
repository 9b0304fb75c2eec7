//! The processes that a program has started, wherever they have got to.
//!
//! The command adopts those whose parents end, so all of them stay its descendants.

use std::collections::HashSet;

use libc::pid_t;
use procfs::process::{Stat, all_processes};
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct Family {
    /// Our descendants from before the program started, such as those that an earlier run left behind.
    strangers: HashSet<pid_t>,
}

impl Family {
    /// Those that are started from now on.
    pub fn from_now() -> Self {
        Self { strangers: Self::default().members().iter().map(|process| process.pid).collect() }
    }

    pub fn includes(&self, child: pid_t) -> bool {
        !self.strangers.contains(&child)
    }

    pub fn members(&self) -> Vec<Stat> {
        let mut children: FxHashMap<pid_t, Vec<Stat>> = FxHashMap::default();
        for process in all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok()) {
            children.entry(process.ppid).or_default().push(process);
        }
        let (mut members, mut parents) = (Vec::new(), vec![std::process::id() as pid_t]);
        while let Some(parent) = parents.pop() {
            for child in children.remove(&parent).into_iter().flatten().filter(|child| self.includes(child.pid)) {
                parents.push(child.pid);
                members.push(child);
            }
        }
        members
    }
}
