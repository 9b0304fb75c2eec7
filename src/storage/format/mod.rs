//! What is on disk: the journal, the superblock, and mending a file that was torn in a commit.
//!
//! The command compiles this folder too, so it uses nothing else of the library.

pub mod device;
pub mod journal;
pub mod recovery;
pub mod superblock;
