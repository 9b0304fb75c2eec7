//! The forms in which a report is shown.

mod answers;
pub mod json;
pub mod page;
pub mod tables;
pub mod terminal;
