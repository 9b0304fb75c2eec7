//! The forms that a setting's value may take. An error is the cause, in a few words.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Limit {
    #[default]
    Auto,
    Keep,
    Bytes(u64),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum LogTarget {
    #[default]
    None,
    Stderr,
    /// `pattern` is relative to `directory`, which was current when the setting was read.
    Path {
        directory: PathBuf,
        pattern: Vec<u8>,
    },
}

/// Drops the blanks, line ends and quotes that environment files leave around a value.
pub fn unwrapped(value: &[u8]) -> &[u8] {
    match value.trim_ascii() {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner.trim_ascii(),
        bare => bare,
    }
}

pub fn word<T: Copy>(value: &[u8], words: &[(&str, T)]) -> Result<T, String> {
    let found = words.iter().find(|(word, _)| word.as_bytes().eq_ignore_ascii_case(value));
    found.map(|&(_, meaning)| meaning).ok_or_else(|| "not a known word".into())
}

pub fn switch(value: &[u8]) -> Result<bool, String> {
    let on = ["on", "1", "yes", "true"].map(|word| (word, true));
    let off = ["off", "0", "no", "false"].map(|word| (word, false));
    word(value, &[on, off].concat())
}

fn number_text(value: &[u8]) -> Result<String, String> {
    if value.contains(&b',') {
        return Err("a comma could mark decimals or thousands, so write a point or nothing".into());
    }
    let zero = if matches!(value, [b'.', b'0'..=b'9', ..]) { "0" } else { "" };
    Ok(format!("{zero}{}", String::from_utf8_lossy(value).to_lowercase()))
}

pub fn count(value: &[u8], most: usize) -> Result<usize, String> {
    let count = number_text(value)?.parse().map_err(|_| "not a whole number")?;
    if count <= most { Ok(count) } else { Err("out of range".into()) }
}

/// Every unit is a power of 1,024, however it is spelled.
pub fn size(value: &[u8], range: RangeInclusive<u64>) -> Result<u64, String> {
    let text = number_text(value)?;
    let (bare, prefixes) = (text.strip_suffix('b').unwrap_or(&text), ['k', 'm', 'g', 't', 'p', 'e']);
    let number = bare.strip_suffix('i').unwrap_or(bare).strip_suffix(prefixes).unwrap_or(bare).replace([' ', '_'], "");
    // parse-size overlooks a broken exponent or unit, and wraps around when it rounds more digits than 64 bits hold.
    if number.parse::<f64>().is_err() || number.matches(char::is_numeric).count() > u64::MAX.ilog10() as usize {
        return Err("not a size".into());
    }
    let bytes = parse_size::Config::new().with_binary().parse_size(text).map_err(|_| "not a size")?;
    if range.contains(&bytes) { Ok(bytes) } else { Err(format!("{bytes} bytes is out of range")) }
}

pub fn limit(value: &[u8], range: RangeInclusive<u64>) -> Result<Limit, String> {
    word(value, &[("auto", Limit::Auto), ("keep", Limit::Keep)]).or_else(|_| size(value, range).map(Limit::Bytes))
}

/// A bare number is in seconds.
pub fn interval(value: &[u8]) -> Result<Duration, String> {
    let text = number_text(value)?;
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let interval = humantime::parse_duration(&(text + unit)).map_err(|_| "not a time")?;
    if interval < Duration::from_millis(1) { Err("too short".into()) } else { Ok(interval) }
}

pub fn interval_or_off(value: &[u8]) -> Result<Option<Duration>, String> {
    if switch(value) == Ok(false) { Ok(None) } else { interval(value).map(Some) }
}

pub fn log_target(value: &[u8]) -> Result<LogTarget, String> {
    if value.is_empty() || switch(value) == Ok(false) || value.eq_ignore_ascii_case(b"none") {
        return Ok(LogTarget::None);
    }
    if value.eq_ignore_ascii_case(b"stderr") {
        return Ok(LogTarget::Stderr);
    }
    if switch(value).is_ok() || value.eq_ignore_ascii_case(b"stdout") {
        return Err(format!("not a path (for a file of that name, write ./{})", OsStr::from_bytes(value).display()));
    }
    // Only a shell expands a tilde, and only when it is not quoted.
    Ok(match (value.strip_prefix(b"~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => LogTarget::Path { directory: home, pattern: rest.into() },
        _ => LogTarget::Path { directory: std::env::current_dir().unwrap_or_default(), pattern: value.into() },
    })
}
