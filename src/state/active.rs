//! The *active* datasets: writable ones that may have pending writes, or be open to the fast path.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::hdf5::{FileNumber, ObjectKey};

#[derive(Default)]
pub struct ActiveDatasets {
    /// Their addresses. No set is empty.
    by_file: FxHashMap<FileNumber, FxHashSet<u64>>,
}

impl ActiveDatasets {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_file.is_empty()
    }

    #[inline]
    pub fn contains(&self, key: ObjectKey) -> bool {
        self.by_file.get(&key.file).is_some_and(|addresses| addresses.contains(&key.address))
    }

    pub fn insert(&mut self, key: ObjectKey) {
        self.by_file.entry(key.file).or_default().insert(key.address);
    }

    /// Says whether it was active.
    pub fn remove(&mut self, key: ObjectKey) -> bool {
        let Some(addresses) = self.by_file.get_mut(&key.file) else { return false };
        let was_active = addresses.remove(&key.address);
        if addresses.is_empty() {
            self.by_file.remove(&key.file);
        }
        was_active
    }

    pub fn files(&self) -> Vec<FileNumber> {
        self.by_file.keys().copied().collect()
    }

    /// Removes those of a file, and gives them in the order in which they lie there.
    pub fn take_file(&mut self, file: FileNumber) -> Vec<ObjectKey> {
        let Some(addresses) = self.by_file.remove(&file) else { return Vec::new() };
        let mut addresses = Vec::from_iter(addresses);
        addresses.sort_unstable();
        addresses.into_iter().map(|address| ObjectKey { file, address }).collect()
    }

    /// Undoes [`take_file`](Self::take_file) for some of them.
    pub fn put_back(&mut self, file: FileNumber, keys: &[ObjectKey]) {
        if !keys.is_empty() {
            self.by_file.entry(file).or_default().extend(keys.iter().map(|key| key.address));
        }
    }
}
