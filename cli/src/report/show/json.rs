//! The whole report as JSON, in a form that is also safe on a terminal and inside a page's script element.

use std::io::{Result, Write};

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{Formatter, Serializer};

use super::answers::Answers;
use crate::report::Report;
use crate::report::text::is_unprintable;

/// The version of the layout in docs/reference/report.md. Fields may be added within one.
const LAYOUT: u32 = 1;

#[derive(Serialize)]
pub struct Document<'a> {
    report: u32,
    h5tame: &'static str,
    answers: Answers,
    #[serde(flatten)]
    content: &'a Report,
}

impl<'a> Document<'a> {
    pub fn new(content: &'a Report) -> Self {
        Self { report: LAYOUT, h5tame: env!("CARGO_PKG_VERSION"), answers: Answers::new(content), content }
    }
}

pub fn write(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    value.serialize(&mut Serializer::with_formatter(&mut *out, Inert))?;
    writeln!(out)
}

pub fn text(value: &Value) -> String {
    let mut line = Vec::new();
    write(&mut line, value).expect("a vector takes any JSON");
    String::from_utf8_lossy(line.trim_ascii_end()).into_owned()
}

/// Escapes more than JSON requires. A parser gets the same strings back.
struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> Result<()> {
        let mut start = 0;
        for (at, c) in text.char_indices().filter(|&(_, c)| c == '<' || is_unprintable(c)) {
            write!(out, "{}\\u{:04x}", &text[start..at], u32::from(c))?;
            start = at + c.len_utf8();
        }
        out.write_all(&text.as_bytes()[start..])
    }
}
