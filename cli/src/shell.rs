//! Speaking to the user: lines on stderr, and words that can be pasted into a shell.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::report::is_unprintable;

/// Prints lines in one write, so that they stay together. A stderr that has gone must not change our exit status.
pub fn print(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).ok();
}

pub fn say(message: impl Display) {
    print(&format!("h5tame: {message}\n"));
}

/// One word for a shell. What a terminal would obey or garble is escaped.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let plain = word.to_str().filter(|text| !text.contains(is_unprintable));
    plain
        .and_then(|text| shlex::try_quote(text).ok())
        .map_or_else(|| format!("$'{}'", word.as_bytes().escape_ascii()), String::from)
}

/// What to type to run this command again.
pub fn own_name() -> String {
    let is_us = |path: PathBuf| path.canonicalize().ok() == std::env::current_exe().ok();
    let typed = std::env::args_os().next().filter(|name| which::which(name).is_ok_and(is_us));
    if which::which("h5tame").is_ok_and(is_us) {
        return "h5tame".into();
    }
    quoted(typed.or(std::env::current_exe().ok().map(Into::into)).unwrap_or("h5tame".into()))
}
