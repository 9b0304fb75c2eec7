//! The records of the log. docs/log.md defines them; fields may be added, never changed.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;

use super::Counters;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Process {
        format: u32,
        host: String,
        command: Vec<String>,
        settings: BTreeMap<&'static str, String>,
        h5tame: &'static str,
    },
    Library(LibraryRecord),
    Dataset {
        library: u32,
        file: String,
        path: String,
        /// Only in a roll-up: how many datasets joined it since its previous record.
        #[serde(skip_serializing_if = "Option::is_none")]
        datasets: Option<u64>,
        /// Why a transfer was last left to HDF5.
        #[serde(skip_serializing_if = "Option::is_none")]
        passed_through: Option<&'static str>,
        #[serde(flatten)]
        counters: Counters,
    },
    File {
        library: u32,
        file: String,
        #[serde(flatten)]
        notes: FileNotes,
        #[serde(flatten)]
        counters: Counters,
    },
    Totals {
        library: u32,
        #[serde(flatten)]
        counters: Counters,
    },
    Finding(Finding),
}

#[derive(Clone, Debug, Serialize)]
pub struct LibraryRecord {
    pub library: u32,
    pub path: String,
    pub version: String,
    pub attached: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
}

/// What we did with a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct FileNotes {
    /// The size that we want its metadata cache to have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata_cache_bytes: Option<u64>,
    /// Why it is only counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_through: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: &'static str,
    pub message: String,
    pub advice: &'static str,
    pub library: u32,
    pub file: String,
    pub path: String,
}

/// A name as text. A byte that is not UTF-8 becomes `\xNN`, so that different names stay different.
pub fn text(name: &[u8]) -> String {
    name.utf8_chunks().fold(String::with_capacity(name.len()), |mut text, chunk| {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| write!(text, "\\x{byte:02x}").expect("a string takes any text"));
        text
    })
}
