//! What has happened to files inside HDF5's calls, and needs a handler's attention afterwards.

use std::io;
use std::os::fd::RawFd;

/// A write or a commit that the disk has refused, and that one of the program's calls must fail for.
pub struct Refusal {
    pub name: Vec<u8>,
    pub error: io::Error,
    /// Whether the file has closed, so that what was held is lost.
    pub is_final: bool,
}

#[derive(Default)]
pub struct Events {
    closed: Vec<RawFd>,
    needing_upkeep: Vec<RawFd>,
    refusals: Vec<Refusal>,
}

fn add_once(list: &mut Vec<RawFd>, fd: RawFd) {
    if !list.contains(&fd) {
        list.push(fd);
    }
}

impl Events {
    /// For a descriptor that a file in the tables uses.
    pub fn note_closed(&mut self, fd: RawFd) {
        add_once(&mut self.closed, fd);
    }

    pub fn take_closed(&mut self) -> Vec<RawFd> {
        std::mem::take(&mut self.closed)
    }

    /// For a file whose metadata cache or journal may need a change.
    pub fn ask_for_upkeep(&mut self, fd: RawFd) {
        add_once(&mut self.needing_upkeep, fd);
    }

    pub fn take_needing_upkeep(&mut self) -> Vec<RawFd> {
        std::mem::take(&mut self.needing_upkeep)
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        !self.closed.is_empty() || !self.needing_upkeep.is_empty()
    }

    /// One refusal is enough to fail a call, but each loss has to be counted.
    pub fn add_refusal(&mut self, refusal: Refusal) {
        if refusal.is_final || self.refusals.is_empty() {
            self.refusals.push(refusal);
        }
    }

    #[inline]
    pub fn has_refusals(&self) -> bool {
        !self.refusals.is_empty()
    }

    pub fn take_refusals(&mut self) -> Vec<Refusal> {
        std::mem::take(&mut self.refusals)
    }
}
