//! How Blosc2 lays out a chunk of several axes: cut into blocks of one shape, which follow one another in C order. Those
//! at the edges are padded.

use smallvec::SmallVec;

use super::framing::{check, take, take_number};
use crate::filters::error::CodecError;

pub type Shape = SmallVec<[usize; 4]>;

pub struct Blocks {
    shape: Shape,
    block: Shape,
    element_bytes: usize,
}

/// A shape of up to so many elements, with sides that are doubled in turn from the last.
pub fn block_shape(shape: &[usize], most_elements: usize) -> Shape {
    let mut block: Shape = shape.iter().map(|&side| side.min(2)).collect();
    loop {
        let before = block.clone();
        for axis in (0..shape.len()).rev() {
            let side = (2 * block[axis]).min(shape[axis]);
            if block.iter().product::<usize>() / block[axis] * side <= most_elements {
                block[axis] = side;
            }
        }
        if block == before {
            return block;
        }
    }
}

/// An array of MessagePack's, whose numbers have this type and width.
fn take_shape(layer: &mut &[u8], rank: usize, (tag, width): (u8, usize)) -> Result<Shape, CodecError> {
    const ARRAY: usize = 0x90;
    check(take_number(layer, 1)? == ARRAY + rank)?;
    let side = |_| {
        check(take(layer, 1)? == [tag])?;
        take_number(layer, width)
    };
    (0..rank).map(side).collect()
}

impl Blocks {
    /// From a frame's "b2nd" metalayer. The array must have this shape, and be one chunk of Blosc2's.
    pub fn described(mut layer: &[u8], shape: &[usize], element_bytes: usize) -> Result<Self, CodecError> {
        const INT64: (u8, usize) = (0xd3, 8);
        const INT32: (u8, usize) = (0xd2, 4);
        // An array of seven fields, and the first version.
        const START: [u8; 2] = [0x97, 0];
        let rank = shape.len();
        check(take(&mut layer, START.len())? == START && take_number(&mut layer, 1)? == rank)?;
        check(*take_shape(&mut layer, rank, INT64)? == *shape && *take_shape(&mut layer, rank, INT32)? == *shape)?;
        let block = take_shape(&mut layer, rank, INT32)?;
        check(block.iter().zip(shape).all(|(block, &side)| (1..=side).contains(block)))?;
        let mut blocks = Self { shape: shape.into(), block, element_bytes };
        // Last axes that no block cuts are as good as a wider element, and a short one would make for tiny copies.
        while blocks.shape.len() > 1 && blocks.shape.last() == blocks.block.last() {
            blocks.shape.pop();
            blocks.element_bytes *= blocks.block.pop().unwrap_or(1);
        }
        Ok(blocks)
    }

    pub fn padded_bytes(&self) -> usize {
        let sides = self.shape.iter().zip(&self.block).map(|(side, &block)| side.next_multiple_of(block));
        sides.product::<usize>() * self.element_bytes
    }

    /// Copies the elements from their blocks into C order.
    pub fn gather(&self, blocks: &[u8], plain: &mut [u8]) {
        let last = self.shape.len() - 1;
        let block_bytes = self.block.iter().product::<usize>() * self.element_bytes;
        let run = self.block[last] * self.element_bytes;
        for (mut number, row) in plain.chunks_exact_mut(self.shape[last] * self.element_bytes).enumerate() {
            // How far apart neighbours along the axis lie: blocks, and elements within a block.
            let mut block_stride = self.shape[last].div_ceil(self.block[last]) * block_bytes;
            let mut stride = run;
            let mut start = 0;
            for (&side, &block) in self.shape[..last].iter().zip(&self.block[..last]).rev() {
                let index = number % side;
                number /= side;
                start += index / block * block_stride + index % block * stride;
                block_stride *= side.div_ceil(block);
                stride *= block;
            }
            for (n, part) in row.chunks_mut(run).enumerate() {
                part.copy_from_slice(&blocks[start + n * block_bytes..][..part.len()]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_come_out_of_padded_blocks_in_c_order() {
        let blocks = Blocks { shape: [3, 3][..].into(), block: [2, 2][..].into(), element_bytes: 1 };
        let padded = [1, 2, 4, 5, 3, 0, 6, 0, 7, 8, 0, 0, 9, 0, 0, 0];
        assert_eq!(blocks.padded_bytes(), padded.len());
        let mut plain = [0; 9];
        blocks.gather(&padded, &mut plain);
        assert_eq!(plain, [1, 2, 3, 4, 5, 6, 7, 8, 9]);
    }

    #[test]
    fn a_block_is_as_square_as_its_chunk_allows() {
        assert_eq!(*block_shape(&[1, 1000, 1000], 32_768), [1, 128, 256]);
        assert_eq!(*block_shape(&[500, 3], 100), [32, 3]);
        assert_eq!(*block_shape(&[5, 5], 1000), [5, 5]);
    }
}
