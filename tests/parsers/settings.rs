//! The table of settings against arbitrary variables, and against values whose meaning is known.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use arbitrary::{Result, Unstructured};

use crate::table::{Limit, Settings, TABLE};

/// What values are made of, right and wrong, so that random ones get past the first check.
const PIECES: &str = "0|1|5|64|999|1024|4294967296|18446744073709551615|999999999|.|,|_|-|+|e| |\t|\r|\n|\"|'|\x1b[2J|\
    \u{a0}|\u{feff}|\u{202e}|K|m|G|T|E|i|B|ns|µs|ms|s|min|h|years|inf|nan|auto|keep|on|0x|stderr|stdout|~/|%p";

fn read(name: &[u8], value: &[u8]) -> (Settings, Vec<String>) {
    Settings::from_variables([(OsStr::from_bytes(name), OsStr::from_bytes(value))].into_iter())
}

fn meaning(mut settings: Settings) -> Settings {
    settings.given.clear();
    settings
}

fn any_text(input: &mut Unstructured) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for _ in 0..input.int_in_range(0..=6)? {
        match input.ratio(7, 8)? {
            true => text.extend(input.choose_iter(Vec::from_iter(PIECES.split('|')))?.bytes()),
            false => text.push(input.arbitrary()?),
        }
    }
    Ok(text)
}

/// A size as a person reads it: a number, in which blanks and underscores group digits, and the first letter of a unit.
fn size_in(text: &str) -> Option<f64> {
    let text = text.to_lowercase().replace([' ', '_'], "");
    let (number, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit() || c == '.')? + 1);
    let power = "bkmgtpe".find(unit.chars().next().unwrap_or('b'))?;
    Some(number.parse::<f64>().ok()? * 1024f64.powi(power as i32))
}

pub fn any_variable_is_understood_or_named_in_one_line(input: &mut Unstructured) -> Result<()> {
    let setting = &TABLE[input.choose_index(TABLE.len())?];
    let mut name = setting.variable().into_bytes();
    if input.int_in_range(0..=9)? == 9 {
        name.extend(any_text(input)?);
    }
    let mut value = any_text(input)?;
    if input.int_in_range(0..=9)? == 9 {
        value.extend(input.bytes(input.len())?);
    }
    let ((settings, complaints), value) = (read(&name, &value), OsStr::from_bytes(&value));
    if let [complaint] = &complaints[..] {
        assert_eq!(settings, Settings::defaults());
        assert!(complaint.starts_with(&setting.variable()) && !complaint.contains(char::is_control), "{complaint:?}");
        return Ok(());
    }
    assert!(complaints.is_empty() && settings.interval >= Duration::from_millis(1), "{value:?}");
    let (policy, given) = (settings.policy(), &settings.given[setting.name]);
    assert!(policy.threads <= Some(crate::table::MOST_THREADS), "{value:?}");
    let bytes = |limit| if let Limit::Bytes(bytes) = limit { Some(bytes) } else { None };
    let sizes = [policy.budget, bytes(policy.chunk_cache), bytes(policy.metadata_cache), bytes(policy.free_lists)];
    for size in sizes.into_iter().flatten() {
        assert!(size_in(given).is_some_and(|meant| (meant - size as f64).abs() <= 1.0), "{value:?} gave {size}");
    }
    // The log has each setting as it was given, and that gives the same again. A path need not be text.
    assert!(setting.name == "log" || read(&name, given.as_bytes()).0 == settings, "{value:?}");
    Ok(())
}

fn in_any_case(input: &mut Unstructured, text: &str) -> Result<String> {
    text.chars().map(|c| Ok(if input.arbitrary()? { c.to_ascii_uppercase() } else { c })).collect()
}

/// A number of eighths, which decimals give exactly, with a unit from a list of spellings.
fn quantity(input: &mut Unstructured, eighths: u64, units: &str) -> Result<String> {
    let (blank, unit) = (input.choose(&["", " "])?, input.choose_iter(Vec::from_iter(units.split('|')))?);
    Ok(format!("{}{blank}{unit}", eighths as f64 / 8.0))
}

pub fn typed_forms_equal_clean_ones(input: &mut Unstructured) -> Result<()> {
    let eighths = input.int_in_range(8..=1024)?;
    let (name, clean, typed) = match input.int_in_range(0..=3)? {
        0 => {
            let name = *input.choose(&["budget", "chunk_cache", "metadata_cache", "free_lists"])?;
            let units = [(10, "k|kb|kib"), (20, "m|mb|mib"), (30, "g|gb|gib")];
            let (bits, units) = *input.choose(&units[..if name == "budget" { 3 } else { 2 }])?;
            (name, (eighths << (bits - 3)).to_string(), quantity(input, eighths, units)?)
        }
        1 => {
            let units = [(1, "ms|msec"), (1000, "|s|sec|seconds"), (60_000, "m|min|minutes"), (3_600_000, "h|hours")];
            let (milliseconds, units) = *input.choose(&units)?;
            ("interval", format!("{}us", eighths * milliseconds * 125), quantity(input, eighths, units)?)
        }
        2 => {
            let words = input.choose(&[["on", "1", "yes", "true"], ["off", "0", "no", "false"]])?;
            (*input.choose(&["trim", "counters"])?, words[0].into(), input.choose(words)?.to_string())
        }
        _ => {
            let words = "mode=observe mode=off reads=direct writes=direct dataspaces=keep groups=keep threads=7 \
                         log=stderr chunk_cache=keep";
            let (name, word) = input.choose_iter(Vec::from_iter(words.split(' ')))?.split_once('=').unwrap();
            (name, word.into(), word.into())
        }
    };
    let [before, inside, after] = [(); 3].map(|()| input.choose(&["", " ", "\t", "\r", "\r\n"]).unwrap_or(&""));
    let (quote, typed) = (input.choose(&["", "\"", "'"])?, in_any_case(input, &typed)?);
    let typed = format!("{before}{quote}{inside}{typed}{inside}{quote}{after}");
    let (settings, complaints) = read(in_any_case(input, &format!("h5tame_{name}"))?.as_bytes(), typed.as_bytes());
    assert_eq!(complaints, [""; 0]);
    let mut expected = Settings::defaults();
    expected.set(name, clean.as_bytes()).unwrap();
    assert_eq!(meaning(settings), meaning(expected), "{typed:?}");
    Ok(())
}
