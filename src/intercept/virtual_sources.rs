//! Chooses the chunk cache of a virtual dataset, which each of its sources inherits, from a look at a few of them.
//!
//! Stock HDF5 opens a source only when the program reads from it, so the look must have no effect that anyone can see.
//! While it lasts, libhdf5's `flock` does nothing, and its `open` fails for a file that it has open for writing, since
//! closing a second id of that would flush it. These hooks hold for every route, such as an external link on the way.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::open::Imposed;
use super::{Library, Work};
use crate::hdf5::{self, Chunking, Id, ObjectKey, Source};
use crate::limits::chunk_cache;
use crate::settings::Limit;
use crate::system::resources;

/// Ends the look when it is dropped, as it is by a panic too.
struct Sampling<'a>(&'a AtomicBool);

impl Drop for Sampling<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

impl Library {
    fn begin_sampling(&self) -> Sampling<'_> {
        self.is_sampling.store(true, Relaxed);
        Sampling(&self.is_sampling)
    }

    /// Whether libhdf5 is opening a file for our look at a source.
    #[inline]
    pub fn is_sampling(&self) -> bool {
        self.is_sampling.load(Relaxed) && self.handlers_lock().is_mine()
    }

    /// Opening anything but a plain file could wait for ever, or wake another process.
    pub fn may_sample(&self, name: &[u8]) -> bool {
        let Ok(file) = std::fs::metadata(OsStr::from_bytes(name)) else { return false };
        file.is_file() && !self.disk.descriptors().open.keys().any(|&fd| resources::writes_to(fd, &file))
    }
}

impl Work<'_> {
    /// For a dataset that has just been opened. `None` unless it is virtual, and its sources would hold too much.
    pub fn cache_for_virtual(&mut self, id: Id, key: ObjectKey, access: Id, limit: Limit) -> Option<Imposed> {
        let file = self.open.files.get(&key.file).filter(|file| !file.is_writable)?;
        // A virtual dataset's mappings are in a global heap, which most files never read.
        let disk = &self.library.disk;
        let has_heap = disk.with(file.descriptor, |seen| seen.has_global_heap);
        if !has_heap.unwrap_or_else(|| disk.descriptors().any_global_heap) {
            return None;
        }
        if let Some(&cost) = file.brief_virtuals.get(&key.address) {
            self.open.datasets.get_mut(&key)?.virtual_since = Some((Instant::now(), cost));
            return None;
        }
        if !self.hdf5.may_be_virtual(id) {
            return None;
        }
        let began = Instant::now();
        let sources = self.sources_of(key)?;
        let asked = self.asked_cache(key.file, access)?;
        let samples = self.sample(key, &sources)?;
        self.open.datasets.get_mut(&key)?.virtual_since = Some((began, began.elapsed()));
        // A name with a block number in it stands for any number of sources.
        let is_pattern = |name: &[u8]| name.windows(2).any(|pair| pair == b"%b");
        let is_open_ended = sources.iter().any(|source| is_pattern(&source.file) || is_pattern(&source.path));
        let count = if is_open_ended { u64::MAX } else { sources.len() as u64 };
        let ours = match limit {
            Limit::Bytes(bytes) => chunk_cache::sized(bytes, asked, samples.first()?, false),
            _ => chunk_cache::for_virtual_sources(asked, count, &samples),
        }?;
        let inherited = Imposed { ours, shown: asked };
        if !self.open.inherited.contains(&inherited) {
            self.open.inherited.push(inherited);
        }
        Some(Imposed { ours, shown: self.hdf5.chunk_cache_in(access) })
    }

    /// `None` unless the dataset is virtual, and in a file that is only read.
    fn sources_of(&mut self, key: ObjectKey) -> Option<Vec<Source>> {
        let descriptor = self.tamed_descriptor(key.file)?;
        if self.open.files.get(&key.file)?.is_writable {
            return None;
        }
        let (size, file) = (resources::file_size(descriptor)?, self.library.disk.bytes_of(descriptor)?);
        hdf5::sources_of(key.address, |offset, bytes| {
            if offset.checked_add(bytes)? > size {
                return None;
            }
            let mut block = vec![0; bytes as usize];
            file.read(offset, &mut block)?;
            Some(block)
        })
    }

    /// How the first, the middle and the last source are chunked, as far as they can be found.
    fn sample(&mut self, key: ObjectKey, sources: &[Source]) -> Option<Vec<Chunking>> {
        let mut places = vec![0, sources.len() / 2, sources.len().checked_sub(1)?];
        places.dedup();
        self.with_file_id(key.file, |work, file| {
            // A file that we had reached through a link would stay open, and without its lock.
            if work.hdf5.keeps_linked_files(file) {
                return None;
            }
            let _sampling = work.library.begin_sampling();
            Some(places.into_iter().filter_map(|place| work.source_chunking(file, &sources[place])).collect())
        })
    }

    /// Looks for a source where HDF5 usually finds it. The answer is only a hint, so a miss does no harm.
    fn source_chunking(&self, own_file: Id, source: &Source) -> Option<Chunking> {
        let hdf5 = self.hdf5;
        let (name, path) = (first_block(&source.file), first_block(&source.path));
        let chunking_in = |file| hdf5.chunking(hdf5.open_dataset(file, &path)?.id);
        if name == b"." {
            return chunking_in(own_file);
        }
        let (own_name, name) = (hdf5.file_name(own_file)?, Path::new(OsStr::from_bytes(&name)));
        let beside = Path::new(OsStr::from_bytes(&own_name)).parent()?;
        let places = [beside.join(name), name.into(), beside.join(name.file_name()?)];
        places.iter().find_map(|place| chunking_in(hdf5.open_for_reading(place.as_os_str().as_bytes())?.id))
    }
}

/// A source's name with `%b` as block 0 and `%%` as `%`.
fn first_block(name: &[u8]) -> Vec<u8> {
    let (mut plain, mut bytes) = (Vec::new(), name.iter());
    while let Some(&byte) = bytes.next() {
        plain.push(if byte == b'%' && bytes.next() == Some(&b'b') { b'0' } else { byte });
    }
    plain
}
