//! The version-1 B-tree, which indexes every dataset of the earliest format.
//!
//! A node's children lie between keys. A key has the size and mask of the chunk that follows it, and that chunk's offset,
//! with one more axis on which every chunk is at 0.

use super::nodes::{NodeKind, Part, Storage};
use super::numbering::Numbering;
use crate::hdf5::Dims;
use crate::metadata::cursor::{Cursor, Result, Unexpected, expect};

const HEAD: u64 = 24;

pub struct OldTree {
    /// The shape of a chunk, and last the size of an element.
    pub shape: Dims,
    pub most_children: u64,
}

struct Key {
    bytes: u64,
    mask: u64,
    coordinates: Dims,
}

impl OldTree {
    /// `first` is the number at which the node's range begins.
    pub fn read(
        &self,
        storage: &Storage,
        numbering: &Numbering,
        address: u64,
        expected_level: Option<u8>,
        first: u64,
    ) -> Result<Vec<Part>> {
        let rank = self.shape.len() - 1;
        let key_bytes = 8 + 8 * self.shape.len() as u64;
        let node = storage.read_node(address, HEAD + self.most_children * (key_bytes + 8) + key_bytes)?;
        let mut cursor = Cursor::new(&node);
        cursor.expect(b"TREE\x01")?;
        let level = cursor.number(1)? as u8;
        let children = cursor.number(2)?;
        expect(expected_level.is_none_or(|expected| expected == level) && children <= self.most_children)?;
        let _siblings = cursor.take(16)?;

        let mut chunks = Vec::with_capacity(if level == 0 { children as usize } else { 0 });
        let mut parts = vec![Part::chunks(first, Vec::new())];
        let mut key = Key { bytes: 0, mask: 0, coordinates: self.shape.clone() };
        let mut next = Key { bytes: 0, mask: 0, coordinates: self.shape.clone() };
        self.read_key(&mut cursor, &mut key)?;
        for _ in 0..children {
            let child = cursor.address()?.ok_or(Unexpected)?;
            self.read_key(&mut cursor, &mut next)?;
            // HDF5 searches by halves, so only with keys in order is it sure to find what we do.
            expect(key.coordinates[rank] == 0 && key.coordinates[..] < next.coordinates[..])?;
            let position = numbering.position(&key.coordinates);
            if level > 0 {
                parts.push(Part::node(position.before, Some(child), NodeKind::OldTree { level: Some(level - 1) }));
            } else if position.is_chunk {
                chunks.push((position.before, storage.chunk(child, key.bytes, key.mask)?));
            }
            std::mem::swap(&mut key, &mut next);
        }
        if level == 0 {
            return Ok(vec![Part::chunks(first, chunks)]);
        }
        let last = numbering.position(&key.coordinates);
        parts.push(Part::chunks(if key.coordinates[rank] == 0 { last.before } else { last.next() }, Vec::new()));
        Ok(parts)
    }

    #[inline]
    fn read_key(&self, cursor: &mut Cursor, key: &mut Key) -> Result<()> {
        key.bytes = cursor.number(4)?;
        key.mask = cursor.number(4)?;
        for (coordinate, &side) in key.coordinates.iter_mut().zip(&self.shape) {
            let offset = cursor.number(8)?;
            // Dividing is most of the work, and most offsets need none.
            *coordinate = if side == 1 || offset == 0 { offset } else { offset / side };
            expect(*coordinate * side == offset)?;
        }
        Ok(())
    }
}
