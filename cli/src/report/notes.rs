//! What a reader of the report should know about the logs behind it.

use super::text::number;

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    NotALog,
    Empty,
    CutOff,
    BadLine,
    UnknownType,
    Copy,
    SharedPid,
}

/// The first note on each topic, and how many more there were.
#[derive(Default)]
pub struct Notes(Vec<(Topic, String, u64)>);

impl Notes {
    pub fn add(&mut self, topic: Topic, sentence: impl FnOnce() -> String) {
        match self.0.iter_mut().find(|note| note.0 == topic) {
            Some((_, _, more)) => *more += 1,
            None => self.0.push((topic, sentence(), 0)),
        }
    }

    pub fn into_sentences(self) -> Vec<String> {
        let sentence = |(_, first, more)| match more {
            0 => first,
            _ => format!("{first} The same goes for {} more.", number(more)),
        };
        self.0.into_iter().map(sentence).collect()
    }
}
