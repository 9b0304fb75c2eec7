//! What to tell the user about a file, from its journal and its superblock. Nothing else in it is looked at.

use std::fs::File;
use std::io::Result;
use std::path::Path;

use super::format::device::Device;
use super::format::journal::NoJournal;
use super::format::recovery::Condition;
use super::format::superblock::{self, Superblock};
use crate::shell;

/// The exit statuses.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Status {
    Sound = 0,
    Failed = 1,
    NeedsRecovery = 3,
    Damaged = 4,
}

pub struct Verdict {
    pub status: Status,
    /// To follow the file's name. Further lines are indented.
    pub text: String,
}

impl Verdict {
    /// `condition` is that of the file before it was mended, if it has been.
    pub fn of(path: &Path, file: &File, condition: &Condition, is_mended: bool) -> Result<Self> {
        let (status, text) = match condition {
            Condition::Torn(_) if is_mended => (Status::Sound, "recovered: the interrupted flush is now complete"),
            Condition::Torn(_) => {
                let text = "needs recovery: a flush was interrupted, and its journal can complete it".into();
                return Ok(Self { status: Status::NeedsRecovery, text });
            }
            Condition::NotBegun(_) | Condition::Applied(_) if is_mended => {
                (Status::Sound, "needed no recovery; removed a journal that was left over")
            }
            Condition::NotBegun(_) | Condition::Applied(_) => {
                (Status::Sound, "needs no recovery; a journal is left over, which does no harm")
            }
            Condition::Mismatched => (
                Status::Damaged,
                "left alone: its journal does not match, so something else has changed the file since the kill",
            ),
            Condition::NoJournal(NoJournal::Damaged) => (
                Status::Damaged,
                "left alone: its journal is damaged\n  \
                 If a kill did that, the file is as of its last flush. If anything else did, it may be torn.",
            ),
            Condition::NoJournal(NoJournal::UnknownVersion(version)) => {
                let text = format!("left alone: its journal has format {version}, which needs a later h5tame");
                return Ok(Self { status: Status::Damaged, text });
            }
            Condition::NoJournal(NoJournal::Absent) => {
                return Ok(match damage(path, file)? {
                    Some(damage) => Self { status: Status::Damaged, text: format!("left alone: {damage}") },
                    None => Self { status: Status::Sound, text: "needs no recovery".into() },
                });
            }
        };
        Ok(match damage(path, file)? {
            Some(damage) => Self { status: Status::Damaged, text: format!("{text}\n  Besides, {damage}") },
            None => Self { status, text: text.into() },
        })
    }
}

/// What the superblock shows to be wrong.
fn damage(path: &Path, file: &File) -> Result<Option<String>> {
    let found = superblock::find(file)?;
    let Some((offset, superblock)) = found.as_ref().and_then(|(at, bytes)| Some((*at, Superblock::parse(bytes)?)))
    else {
        return Ok(Some("its superblock is damaged, or of an unknown version".into()));
    };
    let (length, end, root) = (file.length()?, offset.saturating_add(superblock.end), superblock.root);

    // The header of a group never begins with a zero, and is among the last things that a first flush stores.
    let mut header = [0];
    file.read(offset.saturating_add(root).min(length), &mut header)?;
    if header == [0] {
        return Ok(Some(
            "it has no root group, so its writer ended before the first flush\n  \
             HDF5 cannot open it. With --checkpoint 30s, h5tame flushes for a program that does not."
                .into(),
        ));
    }
    if length < end {
        return Ok(Some(format!(
            "it has {length} bytes, and its superblock says {end}\n  \
             Unless it is the first of a family of files, a kill, a full disk or a copy has cut it short."
        )));
    }
    if !superblock.has_writers_flags() {
        return Ok(None);
    }

    // h5clear would take a leading dash for an option.
    let name =
        shell::quoted(if path.to_string_lossy().starts_with('-') { Path::new(".").join(path) } else { path.into() });
    if superblock.are_flags_heeded() {
        return Ok(Some(
            format!(
                "it was never closed, and its writer ran without h5tame's journal or without a lock\n  \
             Without the journal, a kill can tear flushed data, which h5tame cannot mend.\n  \
             HDF5 refuses the file. If no program is writing it, keep a copy and run: h5clear --status {name}"
            ) + &past_the_end(length, end, &name),
        ));
    }
    Ok(Some(
        "it was never closed, and its writer ran without h5tame's journal\n  \
         HDF5 may open it, but a kill can then tear flushed data, which h5tame cannot mend."
            .to_string()
            + &past_the_end(length, end, &name),
    ))
}

/// What was stored after the last flush lies there, and an index may point to it already.
fn past_the_end(length: u64, end: u64, name: &str) -> String {
    if length == end {
        return String::new();
    }
    format!("\n  If reading fails with \"addr overflow\", keep a copy and run: h5clear --increment=0 {name}")
}
