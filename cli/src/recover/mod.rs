//! `h5tame recover`: completes a commit that a kill has torn, with the library's own code and without HDF5.

mod access;
#[path = "../../../src/storage/format/mod.rs"]
mod format;
mod verdict;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use self::format::recovery::Condition;
use self::format::superblock;
use self::verdict::{Status, Verdict};
use crate::launch::Ending;
use crate::shell;

/// Mends files whose writer was killed within a flush
///
/// Under h5tame, a kill nearly always leaves a file as of its last flush, and it needs nothing. A kill within a flush
/// leaves a journal at the file's end, from which this completes that flush, as the next open for writing under h5tame
/// would. It changes no file that is in use, is not HDF5, or has a journal that does not match it.
#[derive(clap::Args)]
#[command(after_help = "\
Exit status:
  0  No file needs anything more
  1  A file is missing, in use or not HDF5, or cannot be read or changed
  2  A wrong option
  3  With --check, a file needs recovery
  4  A file may have damage that h5tame cannot mend
  With several files, it is the highest of these.

Examples:
  h5tame recover data.h5
  h5tame recover --check runs/*.nc")]
pub struct Arguments {
    /// HDF5 or netCDF-4 files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only say what each file needs, and change nothing
    #[arg(long)]
    check: bool,
}

pub fn run(arguments: &Arguments) -> Ending {
    let mut worst = Status::Sound;
    for path in &arguments.files {
        let name = shell::quoted(path);
        match recover(path, arguments.check) {
            Ok(Verdict { status, text }) => {
                // A reader that has gone must not keep the other files from being mended.
                writeln!(std::io::stdout(), "{name}: {text}").ok();
                worst = worst.max(status);
            }
            Err(error) => {
                shell::say(format_args!("{name}: {error:#}"));
                worst = worst.max(Status::Failed);
            }
        }
    }
    Ending::Status(worst as i32)
}

/// A file is opened for writing only if it has to be changed.
fn recover(path: &Path, only_checks: bool) -> Result<Verdict> {
    let file = access::open_to_read(path)?;
    let condition = examine(&file)?;
    let has_journal = !matches!(condition, Condition::NoJournal(_) | Condition::Mismatched);
    if only_checks || !has_journal {
        let verdict = Verdict::of(path, &file, &condition, false).context("cannot be read")?;
        if has_journal || verdict.status != Status::Sound {
            access::ensure_no_writer(path)?;
        }
        return Ok(verdict);
    }

    drop(file);
    access::ensure_no_writer(path)?;
    let file = access::open_to_change(path)?;
    // Anything may have happened to it between the two locks.
    let condition = examine(&file)?;
    condition.mend(&file).and_then(|()| file.sync_data()).context("could not be mended; it is safe to try again")?;
    Verdict::of(path, &file, &condition, true).context("cannot be read")
}

fn examine(file: &File) -> Result<Condition> {
    ensure!(superblock::find(file).context("cannot be read")?.is_some(), "is not an HDF5 or netCDF-4 file");
    Condition::of(file).context("cannot be read")
}
