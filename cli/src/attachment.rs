//! Says after a run which HDF5 the library attached to, or why there was none.

use std::path::Path;

use crate::logs::Logs;
use crate::obstacles;
use crate::program::Program;
use crate::report::{Library, Report, printable};
use crate::shell::say;

/// The three wheels of one Python fit. More are a program's own copies, which the report lists.
const MOST_NAMED: usize = 4;

/// What this run's logs hold. `None` if there are none to read, or they cannot be read.
pub fn read(logs: Option<&Logs>) -> Option<Report> {
    let news = logs.filter(|logs| logs.can_be_read_back())?.news();
    Report::read_from(&news).inspect_err(|error| say(format_args!("cannot read the log: {error:#}"))).ok()
}

pub fn any(report: &Report) -> bool {
    report.libraries().iter().any(|library| library.attached)
}

fn describe(library: &Library) -> String {
    format!("HDF5 {} ({})", printable(&library.version), printable(&library.path))
}

pub fn name_attached(report: &Report) {
    let attached: Vec<_> = report.libraries().iter().filter(|library| library.attached).collect();
    attached.iter().take(MOST_NAMED).for_each(|library| say(format_args!("attached to {}", describe(library))));
    if attached.len() > MOST_NAMED {
        say(format_args!("attached to {} more", attached.len() - MOST_NAMED));
    }
}

/// Says nothing if every HDF5 was attached, as far as is known.
pub fn explain_unattached(report: Option<&Report>, program: &Program, library: &Path) {
    let libraries = report.map_or(&[][..], Report::libraries);
    let opening = if report.is_some_and(any) { "one HDF5 was not attached" } else { "no HDF5 was attached" };
    for refused in libraries.iter().filter(|library| !library.attached).take(MOST_NAMED) {
        let reason = printable(refused.reason.as_deref().unwrap_or("the log gives no reason"));
        say(format_args!("{opening}: {} ran untouched, because {reason}.", describe(refused)));
    }
    if libraries.is_empty() {
        match (obstacles::in_command(&program.words, library), report) {
            (Some(obstacle), Some(_)) => say(format_args!("{opening}: {obstacle}")),
            // Its children may have been attached all the same.
            (Some(obstacle), None) => say(obstacle),
            (None, Some(_)) => say(format_args!("{opening}: {}", obstacles::never_loaded(&program.words))),
            (None, None) => {}
        }
    }
}
