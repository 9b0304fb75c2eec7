//! The version-2 B-tree, which indexes a dataset that has several unlimited axes. Its inner nodes have chunks too.

use super::nodes::{NodeKind, Part, Storage};
use super::numbering::{Numbering, Position};
use crate::hdf5::{Dims, StoredChunk};
use crate::metadata::cursor::{CHECKSUM, Cursor, Result, Unexpected, expect};

const HEADER: u64 = 38;
/// A node's signature, version and type.
const HEAD: u64 = 6;
/// A tree of this depth has room for more chunks than a file can hold.
const MOST_DEPTH: u64 = 10;

pub struct NewTree {
    rank: usize,
    node_bytes: u64,
    record_bytes: u64,
    /// The sizes of two counts that follow a child's address: of its own records, and by its depth, of all below it.
    count_bytes: u64,
    total_bytes: Vec<u64>,
}

fn type_of(storage: &Storage) -> u8 {
    if storage.is_filtered { 11 } else { 10 }
}

fn bytes_for(count: u64) -> u64 {
    u64::from(count.max(1).ilog2() / 8 + 1)
}

impl NewTree {
    /// Also gives its root.
    pub fn open(storage: &Storage, address: u64, rank: usize) -> Result<(Self, Part)> {
        let header = storage.read_node(address, HEADER)?;
        let mut cursor = Cursor::checked(&header)?;
        cursor.expect(b"BTHD\0")?;
        cursor.expect(&[type_of(storage)])?;
        let node_bytes = cursor.number(4)?;
        let record_bytes = cursor.number(2)?;
        let depth = cursor.number(2)?;
        let _when_to_split_and_merge = cursor.take(2)?;
        let root = cursor.address()?;
        let records = cursor.number(2)? as u16;
        expect(storage.is_entry_size(record_bytes.saturating_sub(8 * rank as u64)) && depth <= MOST_DEPTH)?;

        let room = node_bytes.saturating_sub(HEAD + CHECKSUM);
        let mut most_below = room / record_bytes;
        let count_bytes = bytes_for(most_below);
        let mut total_bytes = vec![0];
        for below in 0..depth as usize {
            let pointer = 8 + count_bytes + total_bytes[below];
            let most = room.saturating_sub(pointer) / (record_bytes + pointer);
            most_below = (most + 1).saturating_mul(most_below).saturating_add(most);
            total_bytes.push(bytes_for(most_below));
        }
        let tree = Self { rank, node_bytes, record_bytes, count_bytes, total_bytes };
        Ok((tree, Part::node(0, root, NodeKind::NewTree { depth: depth as u8, records })))
    }

    /// `first` is the number at which the node's range begins.
    pub fn read(
        &self,
        storage: &Storage,
        numbering: &Numbering,
        address: u64,
        (depth, records): (u8, u16),
        mut first: u64,
    ) -> Result<Vec<Part>> {
        let count = u64::from(records);
        let total_bytes = self.total_bytes[usize::from(depth.saturating_sub(1))];
        let pointers = if depth == 0 { 0 } else { (count + 1) * (8 + self.count_bytes + total_bytes) };
        let node = storage.read_node(address, self.node_bytes)?;
        let used = Cursor::new(&node).take(HEAD + count * self.record_bytes + pointers + CHECKSUM)?;
        let mut cursor = Cursor::checked(used)?;
        cursor.expect(if depth == 0 { b"BTLF\0" } else { b"BTIN\0" })?;
        cursor.expect(&[type_of(storage)])?;

        let records = self.read_records(storage, numbering, &mut cursor, count)?;
        let chunk_of = |&(at, chunk): &(Position, StoredChunk)| at.is_chunk.then_some((at.before, chunk));
        if depth == 0 {
            return Ok(vec![Part::chunks(first, records.iter().filter_map(chunk_of).collect())]);
        }
        let mut parts = Vec::new();
        for child in 0..=records.len() {
            let address = cursor.address()?.ok_or(Unexpected)?;
            let kind = NodeKind::NewTree { depth: depth - 1, records: cursor.number(self.count_bytes)? as u16 };
            cursor.take(total_bytes)?;
            parts.push(Part::node(first, Some(address), kind));
            if let Some(record) = records.get(child) {
                parts.push(Part::chunks(record.0.before, chunk_of(record).into_iter().collect()));
                first = record.0.next();
            }
        }
        Ok(parts)
    }

    fn read_records(
        &self,
        storage: &Storage,
        numbering: &Numbering,
        cursor: &mut Cursor,
        count: u64,
    ) -> Result<Vec<(Position, StoredChunk)>> {
        let mut records = Vec::with_capacity(count as usize);
        let mut previous = Dims::new();
        for _ in 0..count {
            let chunk = storage.entry(cursor, self.record_bytes - 8 * self.rank as u64)?.ok_or(Unexpected)?;
            let coordinates: Dims = (0..self.rank).map(|_| cursor.number(8)).collect::<Result<_>>()?;
            expect(previous < coordinates)?;
            records.push((numbering.position(&coordinates), chunk));
            previous = coordinates;
        }
        Ok(records)
    }
}
