//! What the accounts keep for the sake of findings. `watching` fills it in.

use crate::stats::findings::{CacheBuildup, Circumstances, DatasetProfile, FileProfile, Ranking, Threads, Waits};

#[derive(Default)]
pub enum Watched {
    #[default]
    Not,
    Dataset(Box<DatasetProfile>),
    File(Box<FileProfile>),
}

/// What is gathered across a library's datasets.
#[derive(Default)]
pub struct Watching {
    /// As of the last round.
    pub(super) circumstances: Circumstances,
    pub(super) transfers: u64,
    /// The bytes of reads that may have been the first of their data.
    pub fresh_bytes: u64,
    /// How many files in a row have been opened with a transfer between them, and the transfers by the last.
    pub(super) opened_in_turn: (u64, u64),
    pub(super) effort: u64,
    pub(super) known_chunks: u64,
    pub(super) threads: Threads,
    pub waits: Waits,
    pub(super) buildup: CacheBuildup,
    pub(super) ranking: Ranking,
}
