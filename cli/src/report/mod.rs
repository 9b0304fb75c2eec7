//! `h5tame report`: merges logs, and says what is wrong and what to change.

mod text;

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

pub use text::{duration, printable, size};

/// Says what the logs show: findings, leaks, memory and datasets
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  h5tame report log.jsonl")]
pub struct Arguments {
    /// Log files, or folders of them
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    print!("{}", Report::read(&arguments.logs)?.brief());
    Ok(())
}

/// A libhdf5 that one or more of the processes loaded.
#[derive(Deserialize, PartialEq)]
pub struct Library {
    pub path: String,
    pub version: String,
    pub attached: bool,
    /// Why it was not attached.
    pub reason: Option<String>,
}

#[derive(Default)]
pub struct Report {
    libraries: Vec<Library>,
    hdf5_ns: u64,
    peak_bytes: u64,
}

impl Report {
    /// Merges log files, and the logs in folders.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        Self::read_from(&paths.iter().map(|path| (path.clone(), 0)).collect::<Vec<_>>())
    }

    /// The same, but each file from a byte offset: the size that it had before a run.
    pub fn read_from(paths: &[(PathBuf, u64)]) -> Result<Self> {
        let mut report = Self::default();
        for (path, offset) in paths {
            for entry in walkdir::WalkDir::new(path) {
                let entry = entry?;
                if !entry.file_type().is_dir() {
                    let mut file = File::open(entry.path())?;
                    file.seek(SeekFrom::Start(*offset))?;
                    report.add(file).with_context(|| printable(&entry.path().to_string_lossy()))?;
                }
            }
        }
        Ok(report)
    }

    fn add(&mut self, file: File) -> Result<()> {
        for line in BufReader::new(file).split(b'\n') {
            let record: Value = match serde_json::from_slice(&line?) {
                Err(error) if error.is_eof() => continue,
                record => record?,
            };
            if record["type"] == "totals" {
                self.hdf5_ns += record["hdf5_ns"].as_u64().unwrap_or(0);
                self.peak_bytes = self.peak_bytes.max(record["peak_bytes"].as_u64().unwrap_or(0));
            } else if record["type"] == "library" {
                let library = Library::deserialize(record)?;
                if !self.libraries.contains(&library) {
                    self.libraries.push(library);
                }
            }
        }
        Ok(())
    }

    /// Each distinct library once. Empty if no process loaded one.
    pub fn libraries(&self) -> &[Library] {
        &self.libraries
    }

    /// A few lines for the end of a run, safe for a terminal. Each ends in a newline.
    pub fn brief(&self) -> String {
        format!("{} in HDF5, whose heap peaked at {}.\n", duration(self.hdf5_ns as f64 / 1e9), size(self.peak_bytes))
    }
}
