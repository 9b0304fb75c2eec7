//! The table that `H5TAME_LOG=stderr` prints at exit, built from the same records as a log file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Counters;
use super::records::{LibraryRecord, Record};

const SHOWN: usize = 20;
/// When twice this many datasets are known, the lesser half is forgotten, which bounds the memory.
const KEPT: usize = 1000;
const NAME_WIDTH: usize = 100;

#[derive(Default)]
pub struct Summary {
    libraries: Vec<LibraryRecord>,
    totals: BTreeMap<u32, Counters>,
    datasets: BTreeMap<(u32, String, String), Counters>,
    findings: Vec<String>,
}

fn rank(counters: &Counters) -> Reverse<(u64, u64)> {
    Reverse((counters.peak_bytes, counters.bytes_read + counters.bytes_written))
}

/// A name that cannot steer the terminal or flood it.
fn printable(name: &str) -> String {
    let escape = |c: char| if matches!(c, '"' | '\'' | '\\') { c.into() } else { c.escape_debug().to_string() };
    let characters: Vec<String> = name.chars().map(escape).collect();
    match characters.len().checked_sub(NAME_WIDTH) {
        None | Some(0) => characters.concat(),
        Some(excess) => {
            format!("{}...{}", characters[..NAME_WIDTH / 2].concat(), characters[NAME_WIDTH / 2 + excess..].concat())
        }
    }
}

fn size(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes} B"),
        unit => format!("{:.1} {}iB", bytes as f64 / (1u64 << (10 * unit)) as f64, b" KMGTPE"[unit as usize] as char),
    }
}

fn row(cells: [String; 9], name: &str) -> String {
    format!("{}  {name}\n", cells.map(|cell| format!("{cell:>11}")).concat())
}

fn counters_row(c: &Counters, name: &str) -> String {
    let [peak, live, read, written] = [c.peak_bytes, c.live_bytes, c.bytes_read, c.bytes_written].map(size);
    let [reads, writes, allocs] = [c.reads, c.writes, c.allocs].map(|count| count.to_string());
    let (disk, time) = (size(c.disk_bytes_read + c.disk_bytes_written), format!("{:.3} s", c.hdf5_ns as f64 / 1e9));
    row([peak, live, allocs, reads, read, writes, written, disk, time], name)
}

impl Summary {
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Library(library) => self.libraries.push(library),
            Record::Totals { library, counters } => self.totals.entry(library).or_default().extend(&counters),
            Record::Dataset { library, file, path, counters, .. } => {
                self.datasets.entry((library, file, path)).or_default().extend(&counters);
                if self.datasets.len() > 2 * KEPT {
                    self.datasets = self.top(KEPT).into_iter().collect();
                }
            }
            Record::Finding(finding) if self.findings.len() < SHOWN => {
                let place = printable(&format!("{}:{}", finding.file, finding.path));
                self.findings.push(format!("h5tame: {place}: {} {}\n", finding.message, finding.advice));
            }
            Record::Finding(_) | Record::Process { .. } | Record::File { .. } => {}
        }
    }

    fn top(&mut self, count: usize) -> Vec<((u32, String, String), Counters)> {
        let mut datasets: Vec<_> = std::mem::take(&mut self.datasets).into_iter().collect();
        datasets.sort_by_key(|(_, counters)| rank(counters));
        datasets.truncate(count);
        datasets
    }

    /// Empty if nothing was added.
    pub fn into_text(mut self, pid: u32) -> String {
        let mut text = String::new();
        for LibraryRecord { library, path, version, reason, .. } in &self.libraries {
            let state = reason.map_or("attached".into(), |reason| format!("not attached: {reason}"));
            text +=
                &format!("h5tame: process {pid}, library {library}: HDF5 {version}, {}, {state}\n", printable(path));
        }
        if !self.totals.is_empty() {
            let header = ["peak", "live", "allocs", "reads", "read", "writes", "written", "disk", "in HDF5"];
            text += &row(header.map(String::from), &format!("top {SHOWN} datasets by peak memory"));
        }
        for ((_, file, path), counters) in self.top(SHOWN) {
            text += &counters_row(&counters, &printable(&format!("{file}:{path}")));
        }
        for (library, counters) in &self.totals {
            text += &counters_row(counters, &format!("total of library {library}"));
        }
        text + &self.findings.concat()
    }
}
