//! Reads which sources a virtual dataset has from its file, as HDF5's format specification lays them out.
//!
//! HDF5 tells them only through a copy of the creation list, which takes 6 kB and two dataspaces for each mapping. In
//! the file, the dataset's header has a layout message, which points to an object in a global heap that lists them.

use super::cursor::{Cursor, Result, Unexpected, expect};
use super::file::{Blocks, File, LAYOUT};

/// The class of a layout.
const VIRTUAL: u8 = 3;
/// Flags of a mapping since HDF5 2.0: a name is that of an earlier mapping, or the file is the dataset's own.
const SHARES_FILE: u64 = 1;
const SHARES_PATH: u64 = 2;
const IS_SAME_FILE: u64 = 4;

/// The names of a file, or "." for the virtual dataset's own, and of a dataset in it. In either, `%b` stands for the
/// number of a block and `%%` for `%`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct SourceName {
    pub file: Vec<u8>,
    pub path: Vec<u8>,
}

fn skip_selection(cursor: &mut Cursor) -> Result<()> {
    const HYPERSLAB: u64 = 2;
    let length = match (cursor.number(4)?, cursor.number(4)?) {
        (_, 1) => {
            let _reserved = cursor.take(4)?;
            cursor.number(4)?
        }
        (HYPERSLAB, 2) => {
            let _flags = cursor.take(1)?;
            cursor.number(4)?
        }
        (HYPERSLAB, 3) => {
            let is_regular = cursor.number(1)? & 1 == 1;
            let width = cursor.number(1)?;
            let rank = cursor.number(4)?;
            let numbers_per_axis = if is_regular { 4 } else { cursor.number(width)?.saturating_mul(2) };
            numbers_per_axis.saturating_mul(rank * width)
        }
        _ => return Err(Unexpected),
    };
    cursor.take(length).map(drop)
}

fn heap_object(file: &File, blocks: &dyn Blocks, heap: u64, index: u64) -> Result<Vec<u8>> {
    const HEAD: u64 = 16;
    let head = file.read_block(blocks, heap, HEAD)?;
    let mut head = Cursor::new(&head);
    head.expect(b"GCOL\x01\0\0\0")?;
    let objects = file.read_block(blocks, heap + HEAD, head.number(8)?.saturating_sub(HEAD))?;
    let mut objects = Cursor::new(&objects);
    loop {
        let own_index = objects.number(2)?;
        objects.take(6)?;
        let size = objects.number(8)?;
        let object = objects.take(size)?;
        if own_index == index {
            return Ok(object.into());
        }
        objects.take(size.wrapping_neg() % 8)?;
    }
}

/// The different sources in a heap object, in their order.
fn sources_in(object: &[u8]) -> Result<Vec<SourceName>> {
    let mut cursor = Cursor::new(object);
    let version = cursor.number(1)?;
    expect(version <= 1)?;
    let mut names: Vec<(&[u8], &[u8])> = Vec::new();
    for _ in 0..cursor.number(8)? {
        let flags = if version == 0 { 0 } else { cursor.number(1)? };
        let file = if flags & IS_SAME_FILE != 0 {
            b"."
        } else if flags & SHARES_FILE != 0 {
            names.get(cursor.number(8)? as usize).ok_or(Unexpected)?.0
        } else {
            cursor.string()?
        };
        let path = if flags & SHARES_PATH != 0 {
            names.get(cursor.number(8)? as usize).ok_or(Unexpected)?.1
        } else {
            cursor.string()?
        };
        skip_selection(&mut cursor)?;
        skip_selection(&mut cursor)?;
        names.push((file, path));
    }
    let mut seen = rustc_hash::FxHashSet::default();
    names.retain(|&names| seen.insert(names));
    Ok(names.into_iter().map(|(file, path)| SourceName { file: file.into(), path: path.into() }).collect())
}

/// The different sources of the dataset at this address, which fails unless it is virtual.
pub fn sources_of(blocks: &dyn Blocks, dataset: u64) -> Result<Vec<SourceName>> {
    let file = File::open(blocks)?;
    let layout = file.message(blocks, dataset, LAYOUT)?.ok_or(Unexpected)?;
    let mut layout = Cursor::new(&layout);
    expect(layout.number(1)? >= 4)?;
    layout.expect(&[VIRTUAL])?;
    sources_in(&heap_object(&file, blocks, layout.number(8)?, layout.number(4)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATASET: u64 = 72;

    /// A superblock, a header of the old format, and a heap with three mappings to two sources.
    fn image() -> Vec<u8> {
        let all = [&3u32.to_le_bytes()[..], &1u32.to_le_bytes(), &[0; 8]].concat();
        let mapping = |names: &[u8]| [names, &all, &all].concat();
        let mappings = [mapping(b"a.h5\0x\0"), mapping(b".\0y\0"), mapping(b"a.h5\0x\0")].concat();
        let object = [&[0][..], &3u64.to_le_bytes(), &mappings].concat();
        let sizes = [object.len() as u64 + 32, object.len() as u64].map(u64::to_le_bytes);
        let addresses = [0, u64::MAX, 144 + object.len() as u64, u64::MAX, 0, 0].map(u64::to_le_bytes);
        let superblock = [&b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08"[..], &[0; 9], addresses.as_flattened()].concat();
        let header = [1, 0, 1, 0, 1, 0, 0, 0, 24, 0, 0, 0, 0, 0, 0, 0, 8, 0, 16, 0, 0, 0, 0, 0];
        let layout = [4, 3, 112, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0];
        let heap = [b"GCOL\x01\0\0\0", &sizes[0][..], &[1, 0, 0, 0, 0, 0, 0, 0], &sizes[1], &object].concat();
        [&superblock[..], &header, &layout, &heap].concat()
    }

    fn sources(image: &[u8]) -> Option<Vec<SourceName>> {
        sources_of(&image.to_vec(), DATASET).ok()
    }

    #[test]
    fn each_source_is_listed_once_and_no_damage_is_a_fault() {
        let (image, source) = (image(), |file: &str, path: &str| SourceName { file: file.into(), path: path.into() });
        assert_eq!(sources(&image), Some(vec![source("a.h5", "x"), source(".", "y")]));
        for at in 0..image.len() {
            assert_eq!(sources(&image[..at]), None);
            for byte in [0, 1, 2, 3, 0x10, 0x80, 0xff] {
                let mut damaged = image.clone();
                damaged[at] = byte;
                assert!(sources(&damaged).is_none_or(|sources| sources.len() <= 3));
            }
        }
    }
}
