//! A map that is given so many bytes, and hands back its lesser entries when it has used them.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// What an allocator adds to a block, with rounding.
pub const BLOCK_OVERHEAD: usize = 24;

/// The heap that something holds, beyond its own size. It is asked at each change, so it must be quick.
pub trait Footprint {
    fn footprint(&self) -> usize;
}

impl Footprint for String {
    fn footprint(&self) -> usize {
        self.capacity() + BLOCK_OVERHEAD
    }
}

impl Footprint for u64 {
    fn footprint(&self) -> usize {
        0
    }
}

impl<T: Footprint> Footprint for Option<T> {
    fn footprint(&self) -> usize {
        self.as_ref().map_or(0, T::footprint)
    }
}

impl<T: Footprint> Footprint for Vec<T> {
    fn footprint(&self) -> usize {
        self.capacity() * size_of::<T>() + BLOCK_OVERHEAD + self.iter().map(T::footprint).sum::<usize>()
    }
}

impl<A: Footprint, B: Footprint> Footprint for (A, B) {
    fn footprint(&self) -> usize {
        self.0.footprint() + self.1.footprint()
    }
}

/// Values are boxed, so that sorting them takes little more memory.
pub struct Bounded<K, V> {
    entries: FxHashMap<K, Box<V>>,
    used: usize,
    room: usize,
}

impl<K: Eq + Hash + Footprint, V: Default + Footprint> Bounded<K, V> {
    pub fn new(room: usize) -> Self {
        Self { entries: FxHashMap::default(), used: 0, room }
    }

    /// A hash table is half empty, on average.
    fn cost(key: &K, value: &V) -> usize {
        2 * size_of::<(K, Box<V>)>() + size_of::<V>() + BLOCK_OVERHEAD + key.footprint() + value.footprint()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(Box::as_ref)
    }

    /// A new entry begins as the default.
    pub fn update<R>(&mut self, key: K, change: impl FnOnce(&mut V) -> R) -> R {
        let value = match self.entries.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let value = Box::default();
                self.used += Self::cost(entry.key(), &value);
                entry.insert(value)
            }
        };
        self.used -= value.footprint();
        let result = change(value);
        self.used += value.footprint();
        result
    }

    pub fn remove(&mut self, key: &K) -> Option<Box<V>> {
        let (key, value) = self.entries.remove_entry(key)?;
        self.used -= Self::cost(&key, &value);
        Some(value)
    }

    /// Nothing while there is room. Otherwise `sort` puts the best first, and those that fit in half the room stay.
    pub fn shed(&mut self, sort: impl FnOnce(&mut [(K, Box<V>)])) -> Vec<(K, Box<V>)> {
        if self.used <= self.room {
            return Vec::new();
        }
        let mut entries = Vec::from_iter(self.entries.drain());
        sort(&mut entries);
        self.used = 0;
        let stays = |(key, value): &mut (K, Box<V>)| {
            let used = self.used + Self::cost(key, value);
            let fits = used <= self.room / 2 || self.used == 0;
            self.used = if fits { used } else { self.used };
            fits
        };
        self.entries.extend(entries.extract_if(.., stays));
        entries
    }

    pub fn into_entries(self) -> Vec<(K, Box<V>)> {
        self.entries.into_iter().collect()
    }
}
