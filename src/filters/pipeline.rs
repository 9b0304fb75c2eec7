//! Whether we can apply all of a dataset's filters, and if not, which one is in the way.

use std::fmt;

use super::filter::{CHECKSUM, Filter, OnNoise};
use super::plugins::{Lease, Proofs, Refusal};
use crate::hdf5::{FilterEntry, H5Z_FILTER_DEFLATE, H5Z_FILTER_FLETCHER32, H5Z_FILTER_SHUFFLE, Session};

pub struct Pipeline {
    /// `None` if only HDF5 can apply them.
    pub filters: Option<Vec<Filter>>,
    /// Set then, and also if only HDF5 may encode.
    pub obstacle: Option<Obstacle>,
}

pub struct Obstacle {
    id: i32,
    name: String,
    refusal: Refusal,
}

impl Obstacle {
    fn at(entry: &FilterEntry, refusal: Refusal) -> Self {
        Self { id: entry.id, name: entry.name.clone(), refusal }
    }

    /// The filter's number, if loading a plug-in might help.
    pub fn missing_filter(&self) -> Option<i32> {
        if self.refusal == Refusal::NotRegistered { Some(self.id) } else { None }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "filter {}", self.id)?;
        if !self.name.is_empty() {
            write!(out, " ({})", self.name)?;
        }
        write!(out, " {}", self.refusal.text())
    }
}

impl Pipeline {
    pub fn of(hdf5: &Session, proofs: &mut Proofs, lease: &Lease, entries: &[FilterEntry], chunk_bytes: usize) -> Self {
        let mut filters: Vec<Filter> = Vec::new();
        let mut obstacle = None;
        let mut bytes = chunk_bytes;
        for entry in entries {
            let filter = match entry.id {
                H5Z_FILTER_DEFLATE | H5Z_FILTER_SHUFFLE | H5Z_FILTER_FLETCHER32 => built_in(hdf5, entry),
                _ => proofs.plugin(hdf5, lease, entry, bytes).map(Filter::Plugin),
            };
            let filter = match filter.and_then(|filter| following(&filters, filter)) {
                Ok(filter) => filter,
                Err(refusal) => return Self { filters: None, obstacle: Some(Obstacle::at(entry, refusal)) },
            };
            // Stock fails in the call that evicts such a chunk, which we could not tell in advance.
            if filter.on_noise() == OnNoise::Fails || filter.on_noise() == OnNoise::Declines && !entry.is_optional {
                obstacle = Some(Obstacle::at(entry, Refusal::MayFail));
            }
            if matches!(filter, Filter::Fletcher32) {
                bytes += CHECKSUM;
            }
            filters.push(filter);
        }
        Self { filters: Some(filters), obstacle }
    }
}

fn built_in(hdf5: &Session, entry: &FilterEntry) -> Result<Filter, Refusal> {
    let filter = match (entry.id, &entry.parameters[..]) {
        (H5Z_FILTER_DEFLATE, &[level @ 0..=9]) => Filter::Deflate(level as u8),
        (H5Z_FILTER_SHUFFLE, &[size @ 1..=u32::MAX]) => Filter::Shuffle(size as usize),
        (H5Z_FILTER_FLETCHER32, _) => Filter::Fletcher32,
        _ => return Err(Refusal::Parameters),
    };
    if hdf5.has_filter(entry.id) { Ok(filter) } else { Err(Refusal::NotRegistered) }
}

/// A plug-in or a compressor must know the size of its plain data.
fn following(earlier: &[Filter], filter: Filter) -> Result<Filter, Refusal> {
    if !filter.is_cheap() && earlier.iter().any(Filter::compresses) {
        return Err(Refusal::SecondCompressor);
    }
    Ok(filter)
}
