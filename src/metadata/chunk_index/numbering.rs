//! Numbers a dataset's chunks in the order in which its index has them.

use crate::hdf5::Dims;
use crate::metadata::cursor::{Result, Unexpected};

pub struct Numbering {
    /// The axis that counts slowest. The others follow in their own order.
    first_axis: usize,
    /// In that order: how many chunks lie along each axis, and how many numbers a step along it takes.
    sides: Dims,
    steps: Dims,
}

/// Where a key of a tree lies among the chunks.
#[derive(Clone, Copy)]
pub struct Position {
    /// How many chunks come before it.
    pub before: u64,
    /// Whether it is itself one of them. A tree may also have chunks that lie beyond the extent.
    pub is_chunk: bool,
}

impl Numbering {
    /// `sides` are in chunks, and in the dataset's order.
    pub fn new(mut sides: Dims, first_axis: usize) -> Result<Self> {
        sides[..=first_axis].rotate_right(1);
        let mut steps = sides.clone();
        let mut count = 1u64;
        for (step, &side) in steps.iter_mut().zip(&sides).rev() {
            *step = count;
            count = count.checked_mul(side).ok_or(Unexpected)?;
        }
        Ok(Self { first_axis, sides, steps })
    }

    pub fn count(&self) -> u64 {
        self.sides[0] * self.steps[0]
    }

    /// `coordinates` are in chunks, and in the dataset's order.
    #[inline]
    pub fn position(&self, coordinates: &[u64]) -> Position {
        let mut before = 0;
        for (place, (&side, &step)) in self.sides.iter().zip(&self.steps).enumerate() {
            let axis = if place == 0 { self.first_axis } else { place - usize::from(place <= self.first_axis) };
            if coordinates[axis] >= side {
                return Position { before: before + side * step, is_chunk: false };
            }
            before += coordinates[axis] * step;
        }
        Position { before, is_chunk: true }
    }
}

impl Position {
    /// The number of the first chunk that comes after it.
    pub fn next(self) -> u64 {
        self.before + u64::from(self.is_chunk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_beyond_the_extent_lies_between_the_chunks_around_it() {
        let numbering = Numbering::new([2, 3, 4][..].into(), 0).unwrap();
        let positions = [[1, 2, 3], [0, 1, 9], [0, 3, 0], [7, 0, 0]].map(|key| numbering.position(&key));
        assert_eq!(positions.map(|at| (at.before, at.is_chunk)), [(23, true), (8, false), (12, false), (24, false)]);
    }

    #[test]
    fn an_unlimited_axis_counts_slowest() {
        let numbering = Numbering::new([2, 3, 4][..].into(), 1).unwrap();
        assert_eq!([[0, 0, 1], [1, 0, 0], [0, 1, 0]].map(|key| numbering.position(&key).before), [1, 4, 8]);
    }
}
