//! What is wrong with a program's use of HDF5, and what to change. docs/findings.md describes each finding.
//!
//! The handlers say what they see; the judging is done here, without HDF5.

mod leaked;

use serde::Serialize;
use serde_json::{Map, Value};

/// What h5tame did about a finding in this run.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cured {
    #[default]
    No,
    Partly,
    Yes,
}

/// A later one with the same library, code, file and path replaces an earlier one.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub code: &'static str,
    /// Names in it have been made printable.
    pub message: String,
    pub advice: String,
    pub advice_c: String,
    pub advice_h5py: String,
    pub cured: Cured,
    pub evidence: Map<String, Value>,
    /// For how many datasets or groups it stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    pub library: u32,
    pub file: String,
    pub path: String,
}

/// A finding's evidence, from pairs of a name and a number, a string or a list of numbers.
macro_rules! evidence {
    ($($name:ident: $value:expr),* $(,)?) => {
        serde_json::Map::from_iter([$((stringify!($name).to_owned(), serde_json::Value::from($value))),*])
    };
}
pub(crate) use evidence;
